"""Change a site or scenario by dotted keys, such as `accept.share` or `nodes.standard.count`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from gridharvest.analysis.simulation.inputs import Generate
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.model.parts import Part
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.model.site import Site

Settings = Mapping[str, Any]
Model = TypeVar("Model", bound=Part)

_SHORT_FOR = {"policy": "scheduler.policy", "method": "windows.method"}
_CHOICES = (".method", ".placement", ".per")
# A window's depth is one or the other.
_REPLACES = {"share": "cap_w", "cap_w": "share"}
# These are settled when the files and the store are read, which is done once.
_FIXED_KEYS = ("name", "format", "recorded_speeds")
_FIXED_PREFIXES = ("accept.file", "accept.extra")


class Setup(NamedTuple):
    """Everything that a sweep can vary."""

    site: Site
    scenario: DemandResponse | None
    generate: Generate | None

    def changed(self, settings: Settings) -> "Setup":
        """Return the setup with these settings put in. Raises `AnalysisError` for one that cannot be."""
        site = {}
        scenario = {}
        generate = self.generate
        for typed, value in settings.items():
            key = _SHORT_FOR.get(typed.lower(), typed)
            if key.endswith(_CHOICES) and isinstance(value, str):
                value = value.lower()
            head = key.split(".")[0]
            if head in _FIXED_KEYS or key.startswith(_FIXED_PREFIXES):
                raise AnalysisError(f"{key} cannot be varied")
            if key == "load" and generate:
                if not isinstance(value, int | float) or not value > 0:
                    raise AnalysisError(f"load={value}: the load is a positive number")
                generate = replace(generate, load=value)
            elif head in Site.model_fields:
                site[key] = value
            elif head in DemandResponse.model_fields and self.scenario:
                scenario[key] = value
            elif key == "load" or head in DemandResponse.model_fields:
                raise AnalysisError(f"varying {typed} needs {'--generate' if key == 'load' else '--demand-response'}")
            else:
                raise AnalysisError(f"unknown setting {key}; name one such as accept.share, windows.share or policy")
        if not site.keys() & {"scheduler", "scheduler.policy"}:
            # The changed site no longer knows that its policy came from a file.
            self.site.scheduler.trusted_policy()
        return Setup(_changed(self.site, site), self.scenario and _changed(self.scenario, scenario), generate)

    def reseeded(self, step: int) -> "Setup":
        """Return the setup with `step` added to each of its seeds."""
        scenario = self.scenario
        generate = self.generate
        if scenario:
            accept = scenario.accept.model_copy(update={"seed": scenario.accept.seed + step})
            scenario = scenario.model_copy(update={"accept": accept})
        return Setup(self.site, scenario, generate and replace(generate, seed=generate.seed + step))

    @property
    def is_random(self) -> bool:
        return bool(self.generate or (self.scenario and 0 < self.scenario.accept.share < 1))


def _changed(model: Model, settings: Settings) -> Model:
    if not settings:
        return model
    document = model.model_dump()
    for key, value in settings.items():
        _assign(document, key.split("."), value, key)
    try:
        return type(model).model_validate(document)
    except ValidationError as error:
        fault = error.errors()[0]
        tried = ", ".join(f"{key}={value}" for key, value in settings.items())
        raise AnalysisError(f"{tried}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None


def _assign(place: Any, steps: list[str], value: Any, key: str) -> None:
    """Put `value` at the path `steps` in a document.

    In a list, a step is an item's name or number; any other step applies to every item.
    """
    step, *rest = steps
    if isinstance(place, list) and place and all(isinstance(item, dict) for item in place):
        named = [item for number, item in enumerate(place) if rest and step in (item.get("name"), str(number))]
        for item in named or place:
            _assign(item, rest if named else steps, value, key)
    elif not isinstance(place, dict) or (rest and step not in place):
        raise AnalysisError(f"cannot vary {key}: the file has nothing at {'.'.join(steps)}")
    elif rest:
        _assign(place[step], rest, value, key)
    else:
        place[step] = value
        if key.startswith("windows") and step in _REPLACES and value is not None:
            place[_REPLACES[step]] = None
