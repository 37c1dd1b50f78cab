"""What a scheduling policy written in Python sees and does."""

from collections import OrderedDict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numba import typeof

from gridharvest.common.errors import SimulationError
from gridharvest.simulator.demand_response.calendar import Calendar, NodeState
from gridharvest.simulator.engine import stepping
from gridharvest.simulator.engine.state import CLOSED, NOW, State, Table
from gridharvest.simulator.jobs import Jobs
from gridharvest.simulator.long_arrays import parts_of
from gridharvest.simulator.model.pools import Pool

INSTANTS_AT_A_TIME = 50_000
# A policy that keeps asking to be woken and never starts a job would run for ever.
_MOST_IDLE_CALLS = 1_000_000


class Job(NamedTuple):
    """What a scheduler knows of a job. Its run time is not among it."""

    id: int
    submit_s: float
    cores: int
    limit_s: float
    memory_bytes: float | None
    user: str | None
    group: str | None
    queue: str | None
    workload: str | None
    declared: bool
    """Whether it accepts the effects of demand response."""


class Running(NamedTuple):
    job: Job
    start_s: float
    expected_end_s: float


class Nodes(NamedTuple):
    """One node type as it is now."""

    name: str
    speed: float
    cores: int
    free_cores: int
    open: bool
    saving_cores: int
    stopped_cores: int
    """Of `cores`, those on nodes that a window has put in the saving state, and stopped."""


class Cluster:
    """What a policy sees and does. Times are seconds since 1970-01-01 UTC."""

    def __init__(
        self, state: State, jobs: Jobs, default_limit_s: float | None, pools: Sequence[Pool], calendar: Calendar | None
    ) -> None:
        self._state, self._pools, self._origin = state, pools, float(jobs.submit_s.min())
        self._calendar = calendar
        self._arrivals = _as_they_arrive(jobs, state.arrivals, default_limit_s)
        self._waiting: OrderedDict[int, Job] = OrderedDict()
        self._started: list[int] = []
        self._running: dict[int, Running] = {}
        # Calling the compiled function itself spares working out the state's type at every call.
        self._step = stepping.step.compile((typeof(state), typeof(0), typeof(0)))  # type: ignore[attr-defined]
        self._starts, self._expected_ends = state.jobs["start"], state.jobs["expected_end"]
        self._usable = state.machine.totals["usable"]
        self.now = self._origin
        self.free_cores = 0
        """Cores that no job uses. A job this wide may still not fit: ask `fits`."""

    @property
    def waiting(self) -> Collection[Job]:
        """The jobs that were waiting when this call began, in order of arrival."""
        return self._waiting.values()

    @property
    def running(self) -> Collection[Running]:
        return self._running.values()

    @property
    def node_types(self) -> list[Nodes]:
        table, calendar = self._state.machine.pools, self._calendar
        states = calendar.states[calendar.period_at(self._state.clock["now"][0])] if calendar else [0] * len(table)
        types: dict[int, Nodes] = {}
        for (_, nodes), pool, state in zip(self._pools, table, states, strict=True):
            cores, stopped = nodes.count * nodes.cores, bool(state >= NodeState.BOOTING)
            so_far = types.get(pool["kind"]) or Nodes(nodes.name, nodes.speed, 0, 0, False, 0, 0)
            types[pool["kind"]] = so_far._replace(
                cores=so_far.cores + cores,
                free_cores=so_far.free_cores + cores - int(pool["busy"]),
                open=so_far.open or bool(pool["closes_at"] > CLOSED and not stopped),
                saving_cores=so_far.saving_cores + cores * bool(state == NodeState.SAVING),
                stopped_cores=so_far.stopped_cores + cores * stopped,
            )
        return list(types.values())

    @property
    def window(self) -> tuple[float, float] | None:
        """Start and end of the fallback window that is in force, else of the next one that is known."""
        if not self._calendar:
            return None
        spans, notice_s = self._calendar.spans + self._origin, self._calendar.scenario.notice_s
        for start, end in spans[spans[:, 1] > self.now][:1].tolist():
            if notice_s is None or start - notice_s <= self.now:
                return start, end
        return None

    def fits(self, job: Job, on: str | None = None) -> bool:
        """Whether the job can start now, given cores, memory, limits and downtime; `on` names a node type."""
        if job.cores > self.free_cores and self._running:
            return False
        return self._try(stepping.CHECK, job, on) == stepping.DONE

    def start(self, job: Job, on: str | None = None) -> None:
        """Raises `SimulationError` unless the job fits."""
        if (result := self._try(stepping.START, job, on)) != stepping.DONE:
            reason = "a limit holds it" if result == stepping.HELD else "there is no room for it"
            raise SimulationError(f"the policy started {job} at {self.now:.0f}, but {reason}")
        start_s, expected_end_s = self._starts.item(job.id), self._expected_ends.item(job.id)
        self._running[job.id] = Running(job, self._origin + start_s, self._origin + expected_end_s)
        self._started.append(job.id)
        self.free_cores = max(self.free_cores - job.cores, 0)

    def wake_at(self, time_s: float) -> None:
        """Be called at this time even if nothing happens. Of several pending times, the earliest is kept."""
        clock = self._state.clock
        if not time_s - self._origin > clock["now"][0] or not time_s > self.now:
            raise SimulationError(f"the policy asked to be woken at {time_s}, which is not after {self.now}")
        clock["wake"] = min(clock["wake"][0], time_s - self._origin)

    def _try(self, action: int, job: Job, on: str | None) -> int:
        if self._waiting.get(job.id) is not job or job.id in self._running:
            if action == stepping.CHECK:
                return stepping.NO_ROOM
            raise SimulationError(f"the policy started {job}, which is not waiting")
        if on is None:
            return self._step(self._state, action, job.id)  # type: ignore[no-any-return]
        named = [index for index, pool in enumerate(self._pools) if pool.nodes.name == on]
        if not named:
            raise SimulationError(f"the policy named the node type {on!r}, which the site does not have")
        rows = self._state.jobs["choices"]
        own_row, result = rows[job.id], stepping.NO_ROOM
        for pool in named:
            if result == stepping.NO_ROOM and pool in self._state.machine.choices[own_row]:
                rows[job.id] = pool
                result = self._step(self._state, action, job.id)
        rows[job.id] = own_row
        return result

    def _run(self, policy: "Policy") -> Iterator[None]:
        state, arrived, ended, idle_calls = self._state, 0, 0, 0
        now, arrivals_seen, ends_seen = (state.clock[name] for name in ("now", "next_arrival", "ended"))
        lanes = state.jobs["lane"]
        for call, _ in enumerate(iter(lambda: self._step(state, stepping.ADVANCE, 0), stepping.OVER), 1):
            if not call % INSTANTS_AT_A_TIME:
                yield
            idle_calls += 1
            while arrived < arrivals_seen.item():
                job = next(self._arrivals)
                if lanes.item(job.id) >= 0:
                    self._waiting[job.id] = job
                arrived, idle_calls = arrived + 1, 0
            while ended < ends_seen.item():
                del self._running[state.ended.item(ended)]
                ended, idle_calls = ended + 1, 0
            if idle_calls > _MOST_IDLE_CALLS:
                raise SimulationError(f"the policy was woken {_MOST_IDLE_CALLS:,} times in a row and started nothing")
            self.now = self._origin + now.item()
            self.free_cores = max(self._usable.item() - state.machine.empty.item(NOW, -1), 0)
            if policy.schedule(self) is not None:
                raise SimulationError("a policy's schedule() returns nothing; it calls cluster.start(job)")
            while self._started:
                del self._waiting[self._started.pop()]
        if left := sum(self._step(state, stepping.CHECK_EMPTY, index) == stepping.DONE for index in self._waiting):
            raise SimulationError(f"the policy left {left:,} job(s) waiting on an idle site")


def _as_they_arrive(jobs: Jobs, order: Table, default_limit_s: float | None) -> Iterator[Job]:
    names = ("user", "group", "queue", "workload")
    # The code of a job with no label is -1, which finds the last entry.
    spellings = {name: np.append(getattr(jobs, name).categories.to_numpy(object), [None]) for name in names}
    for part in parts_of(len(jobs)):
        some = jobs.take(order[part])
        labels = (spellings[name][getattr(some, name).codes] for name in names)
        numbers = map(_as_objects, (some.submit_s, some.cores, some.time_limits(default_limit_s), some.memory_bytes))
        columns = (order[part], *numbers, *labels, some.declared)
        yield from map(Job._make, zip(*(column.tolist() for column in columns), strict=True))


def _as_objects(numbers: Table) -> Table:
    """NaN becomes None. Equal numbers become one object, since millions of jobs may wait at once."""
    distinct, which = np.unique(numbers, return_inverse=True)
    objects = distinct.astype(object)
    objects[np.isnan(distinct)] = None
    return objects[which]


class Policy(Protocol):
    def schedule(self, cluster: Cluster) -> object:
        """Start any of the waiting jobs. Called whenever jobs wait and something has changed."""


def run_policy(
    policy: Policy,
    state: State,
    jobs: Jobs,
    default_limit_s: float | None,
    pools: Sequence[Pool],
    calendar: Calendar | None,
) -> Iterator[None]:
    """Pauses now and then."""
    return Cluster(state, jobs, default_limit_s, pools, calendar)._run(policy)
