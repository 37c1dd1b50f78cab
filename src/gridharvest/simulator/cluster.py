"""What a scheduling policy written in Python sees and does."""

from collections import OrderedDict
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numba import typeof

from gridharvest.common.errors import SimulationError
from gridharvest.simulator.assembly.build import with_more_room
from gridharvest.simulator.assembly.entries import Entries
from gridharvest.simulator.assembly.layout import EVICTIONS, Layout
from gridharvest.simulator.demand_response.calendar import Calendar, NodeState
from gridharvest.simulator.engine import loops
from gridharvest.simulator.engine.events import NEEDS_ROOM, OVER
from gridharvest.simulator.engine.references import PINNED_BYTES, reference_type
from gridharvest.simulator.engine.state import (
    CLOSED,
    CORES,
    NOW,
    REQUEUED,
    RUNNING,
    SUSPENDED,
    WAITING,
    WEIGHTED,
    State,
)
from gridharvest.simulator.engine.tables import NONE, Array
from gridharvest.simulator.jobs import Jobs
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.policies import Policy

INSTANTS_AT_A_TIME = 50_000
# A policy that keeps asking to be woken and never starts a job would run for ever.
_MOST_IDLE_CALLS = 1_000_000
_JOBS_AT_A_TIME = 4096
_NO_RESOURCES: Mapping[str, int] = MappingProxyType({})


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
    gpus: int
    gpu_model: str | None
    nodes: int
    """0 if it leaves their number to the scheduler."""
    whole_nodes: bool
    features: str | None
    qos: str | None
    reservation: str | None
    array: str | None
    resources: Mapping[str, int]


class Running(NamedTuple):
    """A running job. `expected_end_s` is when its time limit runs out."""

    job: Job
    start_s: float
    expected_end_s: float
    partition: str | None


class Nodes(NamedTuple):
    """One node type as it is now."""

    name: str
    speed: float
    cores: int
    free_cores: int
    open: bool
    """Whether any of its nodes is in service, outside the whole site's downtime and not stopped by a window."""
    saving_cores: int
    """Of `cores`, those on nodes that a window has put in the saving state."""
    stopped_cores: int
    """Of `cores`, those on nodes that a window has stopped."""
    idle_nodes: int
    free: dict[str, int]
    """What is left of each resource that the type states, on the nodes that have a core free. Memory is in bytes."""


class Cluster:
    """What a policy sees and does. Times are seconds since 1970-01-01 UTC."""

    def __init__(self, state: State, jobs: Jobs, entries: Entries, layout: Layout, calendar: Calendar | None) -> None:
        self._layout = layout
        self._calendar = calendar
        self._origin = float(jobs.submit_s.min())
        self._partition_of_entry = entries.partition
        self._unseen = _JobMaker(jobs, layout.rules.scheduler.default_time_limit_s)
        self._waiting: OrderedDict[int, Job] = OrderedDict()
        self._running: dict[int, Running] = {}
        self._runs: dict[int, int] = {}
        self._suspended: dict[int, Job] = {}
        self._requeued: dict[int, Job] = {}
        self._space = np.zeros(PINNED_BYTES, np.uint8)
        self._adopt(state)
        # Single fields are read much faster through their columns than through their rows.
        self._clock = _columns(np.asarray(state.clock))
        self._requests = _columns(state.work.requests)
        self._news: Any = state.logs.news
        self._started: list[int] = []
        self._run_table = _columns(state.running.runs)
        self.site: Site = layout.rules
        """The site file: its partitions, QOS, accounts, caps, licences and reservations."""
        self.now = self._origin
        self.free_cores = 0
        """Cores that no job uses. A job this wide may still not fit: ask `fits`."""

    def _adopt(self, state: State) -> None:
        """Let `_step` work on this state. Calling the compiled function itself spares Numba's look at the types."""
        self._state = state
        step = loops.step.compile((reference_type(state), *[typeof(0)] * 3))  # type: ignore[attr-defined]
        self._step = partial(step, loops.pin(state, self._space))

    @property
    def waiting(self) -> Collection[Job]:
        """The jobs that were waiting when this call began, in the order in which they became eligible."""
        return self._waiting.values()

    @property
    def running(self) -> Collection[Running]:
        """The jobs that are running, with those just started. It is a copy, so a loop over it may preempt."""
        return tuple(self._running.values())

    @property
    def suspended(self) -> Collection[Job]:
        """The jobs that go on by themselves once their cores are free again."""
        return self._suspended.values()

    @property
    def node_types(self) -> list[Nodes]:
        """The node types as they are now, in the order in which jobs try them."""
        return [self._node_type(kind) for kind in range(len(self._layout.kinds))]

    def _node_type(self, kind: int) -> Nodes:
        layout = self._layout
        machine = self._state.machine
        nodes = layout.kinds[kind].nodes
        groups = np.flatnonzero(layout.kind_of_group == kind)
        cores = np.array([layout.groups[group].nodes.count * nodes.cores for group in groups.tolist()])
        states = np.zeros(len(groups))
        if self._calendar:
            states = self._calendar.states[self._calendar.period_at(self._state.clock.now), groups]
        stopped = states >= NodeState.BOOTING
        # What is not on a node with a slot is on nodes that jobs hold whole.
        first = machine.kinds["tree"][kind]
        on_slots = machine.used[NOW, first : first + 2 * machine.kinds["width"][kind]]
        on_slots = on_slots[on_slots[:, CORES] < layout.capacity[kind, CORES]]
        idle = int(machine.idle_of_kind[NOW, kind])
        unfilled = idle + np.count_nonzero(on_slots[:, CORES])
        left = unfilled * layout.capacity[kind].astype(object) - on_slots.sum(axis=0)
        stated = [name for name in nodes.amounts if name == "cores" or nodes.placement != "pooled"]
        return Nodes(
            name=nodes.name,
            speed=nodes.speed,
            cores=int(cores.sum()),
            free_cores=int(cores.sum() - machine.groups["busy"][groups].sum()),
            open=bool(((machine.groups["closes_at"][groups] > CLOSED) & ~stopped).any()),
            saving_cores=int(cores[states == NodeState.SAVING].sum()),
            stopped_cores=int(cores[stopped].sum()),
            idle_nodes=idle,
            free={name: int(left[layout.resources.index(name)]) for name in stated},
        )

    @property
    def window(self) -> tuple[float, float] | None:
        """The start and end of the demand-response window that is in force, else of the next one that is known."""
        if not self._calendar:
            return None
        spans = self._calendar.spans + self._origin
        notice_s = self._calendar.scenario.notice_s
        for start, end in spans[spans[:, 1] > self.now][:1].tolist():
            if notice_s is None or start - notice_s <= self.now:
                return start, end
        return None

    def priority(self, job: Job) -> float:
        """Return a waiting job's priority under the order of the site's own policy. The highest goes first."""
        state = self._state
        queued = [entry for entry in self._entries(job, None) if state.work.entries["node"][entry]]
        if not queued:
            raise SimulationError(f"the policy asked for the priority of {job}, which is not waiting")
        key: float = min(self._step(loops.KEY, entry, 0) for entry in queued)
        if state.settings.order != WEIGHTED:
            return -key
        passing = state.queue.passing
        return float(passing.age_rate * passing.newest + state.shares.sharing.weight - key)

    def fits(self, job: Job, on: str | None = None, partition: str | None = None) -> bool:
        """Return whether resources, caps and closures let the job start now. `on` names a node type."""
        if job.cores > self.free_cores and self._running:
            return False
        return self._is_waiting(job) and self._try(loops.CHECK, job, on, partition) >= 0

    def start(self, job: Job, on: str | None = None, partition: str | None = None) -> None:
        """Start the job, in the first of its partitions in which it fits. Raise `SimulationError` if there is none."""
        if not self._is_waiting(job):
            raise SimulationError(f"the policy started {job}, which is not waiting")
        run = self._try(loops.START, job, on, partition)
        if run < 0:
            reason = "a cap holds it" if run == loops.HELD else "there is no room for it"
            raise SimulationError(f"the policy started {job} at {self.now:.0f}, but {reason}")
        self._note_running(job, run)
        self._started.append(job.id)
        self.free_cores = max(self.free_cores - job.cores, 0)

    def preempt(self, job: Job, how: str = "requeue") -> None:
        """Requeue, cancel or suspend a running job, which frees its cores at once."""
        if how not in EVICTIONS:
            raise SimulationError(f"the policy asked to {how!r} a job; use one of {', '.join(EVICTIONS)}")
        if how == "suspend" and not self._layout.by_node:
            raise SimulationError("a policy can suspend jobs only on a site whose scheduler has by_node: true")
        run = self._runs.get(job.id)
        if run is None or self._run_table["dispatched"].item(run) == self._clock["now"].item():
            raise SimulationError(f"the policy preempted {job}, which is not running or has only just started")
        self._step(loops.EVICT, run, EVICTIONS[how])
        self._note_stopped(job.id, EVICTIONS[how])
        self._count_free_cores()

    def wake_at(self, time_s: float) -> None:
        """Ask to be called at this time even if nothing happens. Of several pending times, the earliest is kept."""
        clock = self._state.clock
        if not time_s - self._origin > clock.now or not time_s > self.now:
            raise SimulationError(f"the policy asked to be woken at {time_s}, which is not after {self.now}")
        clock.wake = min(clock.wake, time_s - self._origin)

    def _is_waiting(self, job: Job) -> bool:
        return self._waiting.get(job.id) is job and job.id not in self._running

    def _entries(self, job: Job, partition: str | None) -> Collection[int]:
        first = self._requests["first_entry"].item(job.id)
        entries = range(first, first + self._requests["entries"].item(job.id))
        if partition is None:
            return entries
        if partition not in [each.name for each in self.site.partitions]:
            raise SimulationError(f"the policy named the partition {partition!r}, which the site does not have")
        return [entry for entry in entries if self._partition_name(entry) == partition]

    def _partition_name(self, entry: int) -> str | None:
        return self.site.partitions[self._partition_of_entry[entry]].name if self.site.partitions else None

    def _try(self, action: int, job: Job, on: str | None, partition: str | None) -> int:
        """Check or start the job in each partition and node type in turn. Return the engine's first yes, or its last
        no."""
        kinds = [NONE]
        if on is not None:
            kinds = [kind for kind, (_, nodes) in enumerate(self._layout.kinds) if nodes.name == on]
        if not kinds:
            raise SimulationError(f"the policy named the node type {on!r}, which the site does not have")
        result = loops.NO_ROOM
        for entry in self._entries(job, partition):
            for kind in kinds:
                result = int(self._step(action, entry, kind))
                if result >= 0:
                    return result
        return result

    def _note_running(self, job: Job, run: int) -> None:
        table = self._run_table
        start_s = self._origin + table["start"].item(run)
        expected_end_s = self._origin + table["expected_end"].item(run)
        self._running[job.id] = Running(job, start_s, expected_end_s, self._partition_name(table["entry"].item(run)))
        self._runs[job.id] = run

    def _note_stopped(self, index: int, stage: int) -> None:
        self._runs.pop(index, None)
        job = self._running.pop(index).job if index in self._running else self._suspended.pop(index, None)
        if job and stage in (SUSPENDED, REQUEUED):
            (self._suspended if stage == SUSPENDED else self._requeued)[index] = job

    def _count_free_cores(self) -> None:
        self.free_cores = max(self._clock["usable"].item() - self._state.machine.busy.item(NOW), 0)

    def _read_news(self) -> int:
        """Catch up with the arrivals, ends and resumptions since the last call, and return their number."""
        count: int = self._clock["news"].item()
        for index, run, stage in map(self._news.item, range(count)):
            if stage == WAITING:
                self._waiting[index] = self._taken_from(self._requeued, index)
            elif stage == RUNNING:
                self._note_running(self._taken_from(self._suspended, index), run)
            else:
                self._note_stopped(index, stage)
        self._clock["news"][()] = 0
        return count

    def _taken_from(self, known: dict[int, Job], index: int) -> Job:
        return known.pop(index) if index in known else self._unseen.take(index)

    def _run(self, policy: Policy) -> Iterator[State]:
        calls = 0
        idle_calls = 0
        while (status := self._step(loops.ADVANCE, 0, 0)) != OVER:
            if status == NEEDS_ROOM:
                self._adopt(with_more_room(self._state))
                continue
            idle_calls = 0 if self._read_news() else idle_calls + 1
            if idle_calls > _MOST_IDLE_CALLS:
                raise SimulationError(f"the policy was woken {_MOST_IDLE_CALLS:,} times in a row and started nothing")
            self.now = self._origin + self._clock["now"].item()
            self._count_free_cores()
            if policy.schedule(self) is not None:
                raise SimulationError("a policy's schedule() returns nothing; it calls cluster.start(job)")
            while self._started:
                del self._waiting[self._started.pop()]
            self._clock["news"][()] = 0
            calls += 1
            if calls % INSTANTS_AT_A_TIME == 0:
                yield self._state
        if left := sum(self._try(loops.CHECK_EMPTY, job, None, None) >= 0 for job in self._waiting.values()):
            raise SimulationError(f"the policy left {left:,} job(s) waiting on an idle site")
        yield self._state


def _columns(table: Any) -> dict[str, Array]:
    return {name: np.asarray(table[name]) for name in table.dtype.names}


class _JobMaker:
    """Makes `Job` objects some thousands at a time, which is far quicker than one by one, and only when needed."""

    def __init__(self, jobs: Jobs, default_limit_s: float | None) -> None:
        self._jobs = jobs
        self._default_limit_s = default_limit_s
        self._made: dict[int, Job] = {}
        self._spellings: dict[str, Array] = {}

    def take(self, index: int) -> Job:
        """Return the job at this position. Each can be taken once."""
        if index not in self._made:
            first = index - index % _JOBS_AT_A_TIME
            some = self._jobs.take(slice(first, first + _JOBS_AT_A_TIME))
            ids = range(first, first + len(some))
            columns = (self._column(some, name) for name in Job._fields[1:])
            self._made.update(zip(ids, map(Job._make, zip(ids, *columns, strict=True)), strict=True))
        return self._made.pop(index)

    def _column(self, jobs: Jobs, name: str) -> list[Any]:
        if name == "resources":
            rows = zip(*(amounts.tolist() for amounts in jobs.resources.values()), strict=True)
            return [dict(zip(jobs.resources, row, strict=True)) for row in rows] or [_NO_RESOURCES] * len(jobs)
        values = jobs.time_limits(self._default_limit_s) if name == "limit_s" else getattr(jobs, name)
        if isinstance(values, np.ndarray):
            # Equal numbers become one object, since millions of jobs may wait at once. NaN becomes None.
            distinct, codes = np.unique(values, return_inverse=True)
            return list(np.where(np.isnan(distinct), np.array(None), distinct.astype(object))[codes])
        if name not in self._spellings:
            # The code of a job with no label is -1, which finds the last entry.
            self._spellings[name] = np.array([*values.categories, None], object)
        return list(self._spellings[name][values.codes])


def run_policy(
    policy: Policy, state: State, jobs: Jobs, entries: Entries, layout: Layout, calendar: Calendar | None
) -> Iterator[State]:
    """Let the policy drive the engine to the end. Yield the state now and then, and at the end."""
    return Cluster(state, jobs, entries, layout, calendar)._run(policy)
