"""The work that a site is given."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from gridharvest.common.errors import SimulationError

Floats = NDArray[np.float64]

# Shorter jobs count as this long, or they would swamp the mean slowdown.
SLOWDOWN_FLOOR_S = 10


@dataclass(frozen=True)
class Jobs:
    """One entry per job in each array; build it with `Jobs.of`. Jobs submitted together keep their order."""

    submit_s: Floats
    """Seconds since 1970-01-01 UTC."""
    run_s: Floats
    cores: NDArray[np.int64]
    limit_s: Floats
    """NaN where unknown, as in the next two."""
    memory_bytes: Floats
    """For the whole job."""
    speed: Floats
    """Of the node on which `run_s` was measured. Where unknown, the job takes `run_s` on any node."""
    cpu_efficiency: Floats
    """The share of its time that a slower CPU stretches. Where unknown, all of it."""
    declared: NDArray[np.bool_]
    """Whether it accepts the effects of demand response."""
    user: pd.Categorical
    group: pd.Categorical
    queue: pd.Categorical
    workload: pd.Categorical

    @classmethod
    def of(cls, submit_s: ArrayLike, run_s: ArrayLike, cores: ArrayLike, **optional: Any) -> Self:
        """`optional` takes any of the other fields. A single number stands for all jobs."""
        count = len(np.atleast_1d(submit_s))
        columns: dict[str, Any] = {"submit_s": submit_s, "run_s": run_s, **optional}
        for name in ("submit_s", "run_s", "limit_s", "memory_bytes", "speed", "cpu_efficiency"):
            columns[name] = np.broadcast_to(np.asarray(columns.get(name, np.nan), np.float64), count)
        columns["declared"] = np.broadcast_to(np.asarray(columns.get("declared", False), bool), count)
        for name in ("user", "group", "queue", "workload"):
            unknown = pd.Categorical.from_codes(np.full(count, -1, np.int8), pd.Index([], dtype=str))
            columns[name] = pd.Categorical(columns.get(name, unknown))
            if len(columns[name]) != count:
                raise SimulationError(f"{name} has {len(columns[name])} values for {count} jobs")
        jobs = cls(cores=np.broadcast_to(np.asarray(cores, np.int64), count), **columns)
        sound = (np.abs(jobs.submit_s) < 1e15) & (jobs.run_s > 0) & (jobs.run_s < 1e15) & (jobs.cores > 0)
        if not sound.all() or (jobs.speed <= 0).any():
            raise SimulationError("every job needs a submission time, and a positive run time, size and speed")
        return jobs

    def __len__(self) -> int:
        return len(self.submit_s)

    def time_limits(self, default_s: float | None) -> Floats:
        """A missing limit is the default, and no limit is below the run time."""
        return np.maximum(np.where(self.limit_s > 0, np.minimum(self.limit_s, 1e15), default_s or 0), self.run_s)

    def take(self, which: slice | NDArray[Any]) -> Self:
        return type(self)(**{field.name: getattr(self, field.name)[which] for field in fields(self)})
