"""Replay the store's jobs on a site, and compare with another."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.selection import Selection
from gridharvest.analysis.simulation.replay import Replay, read_replay
from gridharvest.analysis.simulation.speeds import on_one_scale
from gridharvest.simulator.outcome import Outcome, Summary
from gridharvest.simulator.policies import Policy
from gridharvest.simulator.running import run_jobs
from gridharvest.simulator.site import Downtime, Site

_UNFIT_NAMED = 5


@dataclass(frozen=True)
class Simulation:
    summary: Summary
    before: Summary | None
    """The same jobs on the site compared against. Both are metered to the later one's end."""
    notes: list[str]
    replay: Replay
    outcome: Outcome

    @cached_property
    def jobs(self) -> pd.DataFrame:
        """One row per job. A job that can never fit has no start."""
        outcome = self.outcome

        def instants(seconds: Any) -> pd.DatetimeIndex:
            return pd.DatetimeIndex(np.round(seconds * 1e6).astype("datetime64[us]"), tz="UTC")

        def by_pool(names: list[str]) -> Any:
            return pd.Categorical(names).take(outcome.pool, allow_fill=True)

        return pd.DataFrame(
            {
                "job_id": self.replay.job_id.to_pandas(),
                "submitted_at": instants(outcome.jobs.submit_s),
                "started_at": instants(outcome.start_s),
                "ended_at": instants(outcome.end_s),
                "wait_s": outcome.wait_s.round(6),
                "wall_s": outcome.wall_s.round(6),
                "cores": outcome.jobs.cores,
                "site": by_pool([outcome.sites[pool.site].name for pool in outcome.pools]),
                "node_type": by_pool([pool.nodes.name for pool in outcome.pools]),
            }
        )

    def document(self) -> dict[str, Any]:
        """What `simulate --json` prints."""
        outcome = self.outcome
        homes = np.array([pool.site for pool in outcome.pools])[outcome.pool[outcome.pool >= 0]]
        counts = np.bincount(homes, minlength=len(outcome.sites))
        return {
            **asdict(self.summary),
            "skipped_jobs": self.replay.skipped,
            "sites": [{"site": site.name, "jobs": int(jobs)} for site, jobs in zip(outcome.sites, counts, strict=True)],
            "synthetic": any(site.synthetic for site in outcome.sites),
            **({"before": asdict(self.before)} if self.before else {}),
            "notes": self.notes,
        }


def simulate(
    connection: duckdb.DuckDBPyConnection,
    site: Site | Sequence[Site],
    selection: Selection = Selection(),  # noqa: B008
    *,
    policy: str | Policy | None = None,
    downtime: Sequence[Downtime] = (),
    against: Site | Sequence[Site] | None = None,
    progress: Callable[[str], None] | None = None,
) -> Simulation:
    """Run the selected jobs on a site, or on several behind a broker.

    With no site selected, the jobs are those of the store's sites that have the simulated sites' names, or else
    all jobs. `against` runs them on the site as it was too, under its own policy. `downtime` applies to every site.
    """
    sites, earlier = _listed(site), _listed(against or [])
    stored = {name for (name,) in connection.execute(f"SELECT DISTINCT site FROM {selection.jobs}").fetchall()}
    own = sorted(stored & {each.name for each in [*sites, *earlier]}) if len(stored) > 1 else []
    replay = read_replay(connection, selection, own)

    def run(sites: list[Site], policy: str | Policy | None) -> Outcome:
        sites, speeds = on_one_scale(connection, selection, sites, replay.cpu_model.categories)
        sites = [each.model_copy(update={"downtime": [*each.downtime, *downtime]}) for each in sites]
        return run_jobs(replay.at_speeds(speeds), sites, policy, progress)

    outcome = run(sites, policy)
    notes = [f"The jobs are those of {', '.join(own) or 'all sites'}; --site chooses."] if len(stored) > 1 else []
    notes += _notes(replay, outcome)
    if not earlier:
        return Simulation(outcome.summary(), None, notes, replay, outcome)
    before = run(earlier, None)
    until_s = max(before.last_end_s, outcome.last_end_s)
    return Simulation(outcome.summary(until_s), before.summary(until_s), notes, replay, outcome)


def _listed(site: Site | Sequence[Site]) -> list[Site]:
    return [site] if isinstance(site, Site) else list(site)


def _notes(replay: Replay, outcome: Outcome) -> list[str]:
    notes = []
    if any(site.synthetic for site in outcome.sites):
        notes.append("The site is synthetic.")
    if len(unfit := np.flatnonzero(outcome.pool < 0)):
        named = [f"{replay.job_id[index]} ({replay.jobs.cores[index]:,} cores)" for index in unfit[:_UNFIT_NAMED]]
        more = ", ..." if len(unfit) > _UNFIT_NAMED else "."
        notes.append(f"{len(unfit):,} job(s) can never fit and did not run: {', '.join(named)}{more}")
    if replay.skipped:
        notes.append(f"{replay.skipped:,} record(s) with no run time or no cores were not replayed.")
    if undated := np.count_nonzero(~replay.dated):
        notes.append(f"{undated:,} job(s) have no times: they are submitted together at the beginning (assumed).")
    if len(outcome.sites) > 1:
        notes.append("The sites share one queue; their own policies, limits and priorities do not apply.")
    unscaled = np.isnan(outcome.jobs.speed).sum()
    if unscaled and any(pool.nodes.speed != 1 for pool in outcome.pools):
        notes.append(f"{unscaled:,} job(s) ran on a CPU of unknown speed and keep their run time on any node.")
    return notes
