"""One side of a what-if, which can be run again on slightly different jobs."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace

import duckdb
import numpy as np

from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.simulation.growth import Growth
from gridharvest.analysis.simulation.replay import Replay
from gridharvest.analysis.simulation.speeds import on_one_scale
from gridharvest.simulator.jobs import Jobs
from gridharvest.simulator.model.site import Site, Trust
from gridharvest.simulator.outcome import Outcome
from gridharvest.simulator.policies import Policy
from gridharvest.simulator.running import run_jobs

RUN_TIME_SPREAD = 0.05

Progress = Callable[[str], None]
AnyPolicy = str | Policy | type[Policy] | None


@dataclass(frozen=True)
class Case:
    """Sites, the policy that replaces theirs if any, and how much of the recorded work they get."""

    sites: list[Site]
    policy: AnyPolicy
    growth: Growth
    speeds: Mapping[str, float] | None = None
    """The speed at which jobs ran, by CPU model. None for generated jobs, which have their own."""

    @property
    def trust(self) -> Trust | None:
        """The site file's verdict. None holds behind a broker, where the sites' own rules do not apply."""
        return self.sites[0].trust if len(self.sites) == 1 else None

    def with_speeds(self, connection: duckdb.DuckDBPyConnection, selection: Selection, recorded: Replay) -> "Case":
        """Return the case with its nodes and the recorded jobs on one scale of speed."""
        sites, speeds = on_one_scale(connection, selection.whole_load, self.sites, recorded.cpu_model.categories)
        return replace(self, sites=sites, speeds=speeds)

    def replay_of(self, recorded: Replay, rerun: int = 0) -> Replay:
        """Return the jobs at this case's load. Each `rerun` from 1 on has other run times, and other copies.

        Two cases with one seed get the same run times in the same rerun.
        """
        if rerun:
            recorded = _perturbed(recorded, np.random.default_rng([self.growth.seed, rerun]))
        return replace(self.growth, seed=self.growth.seed + rerun).applied_to(recorded)

    def jobs_of(self, replay: Replay) -> Jobs:
        return replay.jobs if self.speeds is None else replay.at_speeds(self.speeds).jobs_for(self.sites)

    def run(self, replay: Replay, progress: Progress | None = None) -> Outcome:
        return run_jobs(self.jobs_of(replay), self.sites, self.policy, progress, initial=replay.initial_for(self.sites))

    def afresh(self) -> "Case":
        """Return the case with its own copy of the policy, since an instance may remember a run."""
        return replace(self, policy=deepcopy(self.policy))


def _perturbed(replay: Replay, random: np.random.Generator) -> Replay:
    """Return the replay with each run time a little longer or shorter, but not beyond the job's time limit."""
    jobs = replay.jobs
    run_s = jobs.run_s * (1 + RUN_TIME_SPREAD * (2 * random.random(len(jobs)) - 1))
    limit_s = np.where(jobs.limit_s > 0, jobs.limit_s, np.inf)
    # A job that ran into its limit would do so again, and one that is running at the outset must not be over by then.
    stays = (jobs.run_s >= limit_s) | replay.carried_over
    return replace(replay, jobs=replace(jobs, run_s=np.where(stays, jobs.run_s, np.minimum(run_s, limit_s))))
