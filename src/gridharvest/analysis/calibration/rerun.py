"""Run a site's recorded jobs again, to hold a model's waits against the real ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import duckdb
import numpy as np

from gridharvest.analysis.calibration.history import History
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.simulation.attempts import simulated_interruptions
from gridharvest.analysis.simulation.replay import Replay, is_held, read_replay
from gridharvest.common.instants import instant_at
from gridharvest.simulator.jobs import Floats, InitialState, Jobs
from gridharvest.simulator.model.site import NodeType, Site
from gridharvest.simulator.policies import built_in
from gridharvest.simulator.running import run_jobs

_AMPLE_NODES = 100


class Run(NamedTuple):
    """Each job's simulated wait and wall time; NaN if it can never run."""

    wait_s: Floats
    wall_s: Floats


@dataclass(frozen=True)
class Rerun:
    """A replay's jobs as `simulate` runs them. All arrays are about the jobs of `real`."""

    replay: Replay
    site: Site
    """It says at which speeds the jobs were recorded, and which of their requests apply."""
    progress: Callable[[str], None] | None = None

    @cached_property
    def real(self) -> History:
        """The dated jobs, less those that are only carried over from before the selected period."""
        return self._recorded.take(slice(self._carried_over, None))

    def on(self, site: Site) -> Run:
        """Simulate the jobs on this variant of the site."""
        outcome = run_jobs(self._jobs_for(site), site, progress=self.progress, initial=self._initial)
        return Run(outcome.wait_s[self._carried_over :], outcome.wall_s[self._carried_over :])

    def with_calendar(self) -> "Rerun":
        """Return the same, on a site whose downtime also has the spans of two hours or more in which nothing ran."""
        downtime = [*self.site.downtime, *self._recorded.downtime()]
        return replace(self, site=self.site.model_copy(update={"downtime": downtime}))

    @cached_property
    def _recorded(self) -> History:
        replay = self.replay
        # The baselines draw no holds, so they need what the jobs waited for.
        without_holds = self.site.model_copy(update={"scheduler": self.site.scheduler.model_copy(update={"holds": []})})
        return History(self._jobs_for(without_holds), replay.real_wait_s[replay.dated_part], replay.knows_eligibility)

    @cached_property
    def _initial(self) -> InitialState | None:
        return self.replay.initial_for([self.site])

    @cached_property
    def _carried_over(self) -> int:
        return int(np.count_nonzero(self.replay.carried_over))

    def _jobs_for(self, site: Site) -> Jobs:
        jobs = self.replay.at_speeds(self.site.recorded_speeds).jobs_for([site])
        return jobs if self.replay.dated.all() else jobs.take(self.replay.dated_part)


def waits_with_no_queue(jobs: Jobs, site: Site, *, downtime: bool = False) -> Floats:
    """Return each job's wait if only its dependencies, begin time and array limit kept it.

    With `downtime`, so do the spans in which the whole site is closed.
    """
    closed = [span for span in site.downtime if downtime and not span.nodes]
    if not (closed or is_held(jobs).any()):
        return np.zeros(len(jobs))
    own = {name: getattr(jobs, name) for name in ("depends_on", "begin_s", "array", "array_limit")}
    nodes = NodeType(name="all", count=_AMPLE_NODES, cores=math.ceil(len(jobs) / _AMPLE_NODES), placement="pooled")
    ample = Site(name="ample", nodes=[nodes], downtime=closed, timezone=site.timezone)
    # Any policy would do, and the site's own needs no further part of the engine to be compiled.
    policy = site.scheduler.policy if built_in(site.scheduler.policy) else None
    return run_jobs(Jobs.of(jobs.submit_s, jobs.run_s, 1, **own), ample, policy).wait_s


def as_simulated(
    connection: duckdb.DuckDBPyConnection,
    selection: Selection,
    replay: Replay,
    site: Site,
    *,
    marked: str = "false",
    most_jobs: int | None = None,
) -> Replay:
    """Return the selection's `replay` less the attempts whose loss the site simulates itself.

    With `most_jobs`, it has only about so many of the latest, and begins from the real state before the first of them.
    """
    submit_s = replay.jobs.submit_s[replay.dated & ~replay.carried_over]
    lost_states = simulated_interruptions([site]) if len(replay.earlier_attempts) else set()
    if most_jobs and len(submit_s) > most_jobs:
        selection = replace(selection, since=instant_at(submit_s[-most_jobs]))
    elif not lost_states:
        return replay
    return read_replay(connection, selection, marked, lost_states=lost_states, carry_over=True)
