"""The work that a site is given, the state in which a run finds the site, and the attempts that it makes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from gridharvest.common.errors import SimulationError

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

# Shorter jobs count as this long, or they would swamp the mean slowdown.
SLOWDOWN_FLOOR_S = 10


_FLOATS = ("submit_s", "run_s", "limit_s", "memory_bytes", "speed", "cpu_efficiency", "begin_s", "load")
_COUNTS = ("cores", "gpus", "nodes", "task_cores", "asked_cores", "asked_nodes", "array_limit")
_FLAGS = ("declared", "whole_nodes", "even")
_LABELS = ("user", "group", "queue", "workload", "qos", "gpu_model", "features", "reservation", "array")
_NO_LABELS = pd.CategoricalDtype(pd.Index([], dtype=str))


@dataclass(frozen=True)
class Jobs:
    """The jobs of a run, with one entry for each in every array. Build it with `Jobs.of`."""

    submit_s: Floats
    """In seconds since 1970-01-01 UTC. Jobs that are submitted together keep their order."""
    run_s: Floats
    cores: Integers
    """For the whole job, as are memory, GPUs and resources."""
    limit_s: Floats
    """The time limit. It is NaN where unknown, as are the next five."""
    memory_bytes: Floats
    speed: Floats
    """The speed of the node on which `run_s` was measured. Where unknown, the site's `reference_speed`."""
    cpu_efficiency: Floats
    """The share of its time that a slower CPU stretches. Where unknown, all of it."""
    begin_s: Floats
    """The job may not start before this instant."""
    load: Floats
    """A factor on what its cores and GPUs really draw, which no scheduler sees. Where unknown, its workload's."""
    gpus: Integers
    nodes: Integers
    """How many nodes it asks for, or 0 to leave that to the scheduler."""
    task_cores: Integers
    """The cores of one of its tasks, or 0 if unknown. Where nodes are chosen one by one, no task is split, and a job
    that asks for no number of nodes and no GPUs may be spread over any."""
    asked_cores: Integers
    asked_nodes: Integers
    """The cores and nodes that it asked for if it is given more, and else 0. Only the size factor goes by them."""
    array_limit: Integers
    """How many jobs of its `array` may run at once, or 0 for any number."""
    declared: Flags
    """Whether it accepts the effects of demand response."""
    whole_nodes: Flags
    """Whether it shares its nodes with no other job."""
    even: Flags
    """Whether each of its `nodes` must give the same number of cores."""
    user: pd.Categorical
    group: pd.Categorical
    """Its account."""
    queue: pd.Categorical
    """Its partition, or several with commas between them."""
    workload: pd.Categorical
    qos: pd.Categorical
    gpu_model: pd.Categorical
    features: pd.Categorical
    """What its nodes must have, such as `ib&(epyc|xeon)`."""
    reservation: pd.Categorical
    array: pd.Categorical
    resources: Mapping[str, Integers]
    """Other resources of nodes, and licences, by name."""
    depends_on: Integers
    """Rows of two positions in these arrays: a job, and one that must end before it may start."""

    @classmethod
    def of(cls, submit_s: ArrayLike, run_s: ArrayLike, cores: ArrayLike, **optional: Any) -> Self:
        """Return jobs from their columns. A single number or label stands for all jobs.

        `optional` takes any of the other fields. It also takes `per_node`, which maps `memory_bytes`, `gpus` or the
        name of a resource to the amount on each of a job's `nodes`. Such jobs spread their cores evenly.
        """
        count = len(np.atleast_1d(submit_s))
        given: dict[str, Any] = {"submit_s": submit_s, "run_s": run_s, "cores": cores, **optional}
        per_node = given.pop("per_node", {})
        if unknown := given.keys() - {each.name for each in fields(cls)}:
            raise SimulationError(f"jobs have no field {min(unknown)!r}")
        columns: dict[str, Any] = {name: _labels(name, given.get(name), count) for name in _LABELS}
        columns |= {name: _numbers(name, given.get(name, np.nan), np.float64, count) for name in _FLOATS}
        columns |= {name: _numbers(name, given.get(name, 0), np.int64, count) for name in _COUNTS}
        columns |= {name: _numbers(name, given.get(name, False), np.bool_, count) for name in _FLAGS}
        resources = given.get("resources", {})
        columns["resources"] = {name: _numbers(name, each, np.int64, count) for name, each in resources.items()}
        columns["depends_on"] = np.asarray(given.get("depends_on", ()), np.int64).reshape(-1, 2)
        for name, amounts in per_node.items():
            _add_per_node(columns, name, _numbers(name, amounts, np.int64, count))
        jobs = cls(**columns)
        jobs._check()
        return jobs

    def _check(self) -> None:
        sound = (np.abs(self.submit_s) < 1e15) & (self.run_s > 0) & (self.run_s < 1e15) & (self.cores > 0)
        if not sound.all() or (self.speed <= 0).any():
            raise SimulationError("every job needs a submission time, and a positive run time, size and speed")
        if (self.load < 0).any() or np.isinf(self.load).any():
            raise SimulationError("a job's load is a finite factor of 0 or more")
        counts = [*(getattr(self, name) for name in _COUNTS), *self.resources.values()]
        if any((each < 0).any() for each in counts):
            raise SimulationError("a job cannot ask for a negative number of GPUs, nodes or any other resource")
        if ((self.depends_on < 0) | (self.depends_on >= len(self))).any():
            raise SimulationError(f"depends_on takes positions of jobs, from 0 to {len(self) - 1}")

    def __len__(self) -> int:
        return len(self.submit_s)

    def time_limits(self, default_s: float | None) -> Floats:
        """Return each job's time limit. A missing one is `default_s`, and none is below the run time."""
        return np.maximum(np.where(self.limit_s > 0, np.minimum(self.limit_s, 1e15), default_s or 0), self.run_s)

    def take(self, which: slice | NDArray[Any]) -> Self:
        """Return some of the jobs. Their dependencies on the others are dropped."""
        columns = {name: getattr(self, name)[which] for name in (*_FLOATS, *_COUNTS, *_FLAGS, *_LABELS)}
        links = self.depends_on
        if len(links):
            new_position = np.full(len(self), -1)
            new_position[which] = np.arange(len(columns["submit_s"]))
            links = new_position[links]
            links = links[(links >= 0).all(axis=1)]
        resources = {name: amounts[which] for name, amounts in self.resources.items()}
        return type(self)(**columns, resources=resources, depends_on=links)


def labelled(codes: NDArray[Any], names: Sequence[str]) -> pd.Categorical:
    """Return the column of labels that these positions in `names` stand for. -1 stands for none."""
    return cast(pd.Categorical, pd.Categorical.from_codes(codes, dtype=pd.CategoricalDtype(list(names))))


def _numbers(name: str, values: ArrayLike, kind: type[np.generic], count: int) -> NDArray[Any]:
    numbers = np.asarray(values, kind)
    if numbers.size not in (1, count):
        raise SimulationError(f"{name} has {numbers.size} values for {count} jobs")
    return np.broadcast_to(numbers, count)


def _labels(name: str, values: Any, count: int) -> pd.Categorical:
    if values is None:
        return pd.Categorical.from_codes(np.broadcast_to(np.int8(-1), count), dtype=_NO_LABELS, validate=False)
    labels = pd.Categorical([values] * count if isinstance(values, str) else values)
    if len(labels) != count:
        raise SimulationError(f"{name} has {len(labels)} values for {count} jobs")
    return labels


def _add_per_node(columns: dict[str, Any], name: str, amounts: Integers) -> None:
    asking = amounts > 0
    if (columns["nodes"][asking] == 0).any():
        raise SimulationError(f"a job that asks for {name} per node must say how many nodes it needs")
    totals = columns if name in ("memory_bytes", "gpus") else columns["resources"]
    totals[name] = np.where(asking, amounts * columns["nodes"], totals.get(name, 0))
    columns["even"] = columns["even"] | asking


class RunningJob(NamedTuple):
    """A job that is already running when a run begins."""

    job: int
    """Its position in the run's `Jobs`, whose `run_s` is its whole run time."""
    start_s: float
    hosts: Sequence[str] = ()
    """The nodes that it is on. They count where nodes are chosen one by one, if the site has them all."""


class PastUsage(NamedTuple):
    """Work that was done before a run begins, which counts towards fair share."""

    user: str | None
    group: str | None
    at_s: float
    """The instant from which it decays."""
    amount: float
    """Core-seconds, or billed seconds where partitions have their own `billing`."""


@dataclass(frozen=True)
class InitialState:
    """The site at the instant `at_s`, when a run begins. Jobs submitted earlier that are not running are waiting."""

    at_s: float
    running: Sequence[RunningJob] = field(default_factory=tuple)
    usage: Sequence[PastUsage] = field(default_factory=tuple)


class AttemptLog(NamedTuple):
    """Columns with a row for each unbroken span in which a job ran. Times are seconds from the first submission."""

    job: NDArray[Any]
    start: Floats
    end: Floats
    pool: NDArray[Any]
    partition: NDArray[Any]
    outcome: NDArray[Any]
    resumed: Flags
