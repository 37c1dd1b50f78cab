"""A job that someone may submit, as they describe it."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AliasChoices, BeforeValidator, Field, ValidationError

from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.model.parts import Gibibytes, Part, Seconds

Described = str | Mapping[str, Any]
"""Text such as "partition=gpu gpus=2 time=4h", or a mapping with the same keys."""

# A value may hold commas and spaces, as in partition=gpu,debug or time=2 h.
_BEFORE_A_KEY = re.compile(r"[,;\s]+(?=[\w-]+\s*=)")


def _with_a_unit(value: Any) -> Any:
    """Refuse a bare number in text, since each scheduler has its own unit for one."""
    if isinstance(value, str) and value.replace(".", "", 1).isdigit():
        raise ValueError("give a unit, as in 90min or 16G")
    return value


_Duration = Annotated[Seconds, Field(gt=0), BeforeValidator(_with_a_unit)]
_Count = Annotated[int, Field(ge=1, le=10**8)]


class Description(Part):
    """What a job asks for. Sizes are for the whole job."""

    site: str | None = None
    partition: str | None = Field(None, validation_alias=AliasChoices("partition", "queue"))
    cores: _Count | None = Field(None, validation_alias=AliasChoices("cores", "cpus"))
    nodes: _Count | None = None
    """Without `cores`, the job takes these nodes whole."""
    gpus: _Count | None = None
    gpu_model: str | None = None
    memory: Annotated[Gibibytes, BeforeValidator(_with_a_unit)] | None = Field(
        None, validation_alias=AliasChoices("memory", "mem")
    )
    constraint: str | None = None
    time: _Duration | None = Field(None, validation_alias=AliasChoices("time", "limit"))
    """Its time limit."""
    run: _Duration | None = None
    """How long it will really run."""
    user: str | None = None
    account: str | None = Field(None, validation_alias=AliasChoices("account", "group"))
    qos: str | None = None
    name: str | None = None
    """The name or workload of earlier jobs like it."""

    @property
    def size(self) -> tuple[int | None, int | None, int | None]:
        return self.cores, self.nodes, self.gpus

    def as_queued(self) -> dict[str, Any]:
        """Return it in the columns of `live_jobs`."""
        return {
            "queue": self.partition,
            "cores": self.cores or (None if self.nodes else 1),
            "nodes": self.nodes,
            "gpus": self.gpus,
            "gpu_model": self.gpu_model,
            "requested_memory_bytes": round(self.memory * 2**30) if self.memory else None,
            "constraints": self.constraint,
            "time_limit_s": self.time,
            "user_name": self.user,
            "group_name": self.account,
            "qos": self.qos,
            "job_name": self.name,
        }


def read_description(described: Described) -> Description:
    """Return the description. Raises `AnalysisError`, naming the key, if it cannot be read."""
    pairs = _pairs_in(described) if isinstance(described, str) else described
    try:
        return Description.model_validate(pairs)
    except ValidationError as error:
        fault = error.errors()[0]
        problem = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            problem = f"it is none of {', '.join(name for name in Description.model_fields if name != 'basis')}"
        elif fault["type"] == "float_parsing":
            problem = "write a duration such as 90min or 1:30:00, or a size such as 16G"
        raise AnalysisError(f"in the job {described!r}, {''.join(map(str, fault['loc'][:1]))}: {problem}") from None


def _pairs_in(text: str) -> dict[str, str]:
    pairs = {}
    for part in _BEFORE_A_KEY.split(text.strip()):
        key, _, value = part.partition("=")
        if not value.strip():
            raise AnalysisError(f"describe a job by keys and values, as in 'cores=16 time=4h', not {text!r}")
        pairs[key.strip().lstrip("-").lower().replace("-", "_")] = value.strip()
    return pairs
