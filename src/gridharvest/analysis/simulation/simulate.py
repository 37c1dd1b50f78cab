"""Replay the store's jobs on a site, and compare with another."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import date
from functools import cached_property
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridharvest.analysis.demand_response.comparison import Comparison, compare
from gridharvest.analysis.demand_response.declarations import declare
from gridharvest.analysis.jobs.selection import Selectable, Selection, selected
from gridharvest.analysis.presenting.documents import as_records
from gridharvest.analysis.simulation.downtime import as_downtime, with_downtime
from gridharvest.analysis.simulation.inputs import (
    Generate,
    SiteOrFile,
    as_generate,
    as_sites,
    generated_jobs,
    recorded_jobs,
)
from gridharvest.analysis.simulation.notes import assumed_power, notes_on
from gridharvest.analysis.simulation.replay import Replay
from gridharvest.analysis.simulation.speeds import on_one_scale
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.jobs import Floats, Integers, Jobs
from gridharvest.simulator.model.rules import Downtime
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.outcome import Outcome, Summary
from gridharvest.simulator.policies import Policy
from gridharvest.simulator.running import run_jobs

_JOBS_AT_A_TIME = 250_000

DowntimeSpan = Downtime | tuple[date | str, date | str] | tuple[date | str, date | str, str | Sequence[str]]


@dataclass(frozen=True)
class Simulation:
    """The results of `simulate`."""

    summary: Summary
    before: Summary | None
    """The same jobs on the site compared against. Both are metered to the later one's end."""
    notes: list[str]
    replay: Replay
    outcome: Outcome
    synthetic: bool
    response: Comparison | None = None
    """With a demand-response scenario, the comparison with the same run without fallback."""

    @cached_property
    def jobs(self) -> pd.DataFrame:
        """One row for each selected job, with its first submission and its last attempt's start and end.

        A job that can never fit has no start.
        """
        return self._rows_of(self._listed, self._totals())

    @cached_property
    def power(self) -> pd.DataFrame:
        """The site's power over time: `Comparison.power`, with `time` for each row's start."""
        return pd.concat(self.power_in_parts(), ignore_index=True)

    def jobs_in_parts(self) -> Iterator[pd.DataFrame]:
        """Yield the rows of `jobs` a few at a time, for a run too long to hold as one table."""
        totals = self._totals()
        for first in range(0, len(self._listed), _JOBS_AT_A_TIME):
            yield self._rows_of(self._listed[first : first + _JOBS_AT_A_TIME], totals)

    def power_in_parts(self) -> Iterator[pd.DataFrame]:
        """Yield the rows of `power` a few at a time."""
        if not self.response:
            raise AnalysisError("power over time is metered only with demand_response; DemandResponse() will do")
        for spans in self.response.power_in_parts():
            yield pd.DataFrame({"time": _instants(spans.pop("start_s")), **spans}, copy=False)

    @cached_property
    def _listed(self) -> Integers:
        """The position of each selected job's last attempt."""
        listed = ~self.replay.carried_over
        listed[self.replay.earlier_attempts[:, 0]] = False
        return np.flatnonzero(listed)

    def _totals(self) -> dict[str, NDArray[Any]]:
        """Return the columns in which a requeued job has the sum over its replayed attempts."""
        totals: dict[str, NDArray[Any]] = {"energy_j": self.outcome.job_energy_j, "attempts": self.outcome.attempts}
        if self.response:
            totals["baseline_energy_j"] = self.response.baseline.job_energy_j
        earlier, last = self.replay.earlier_attempts.T
        if len(earlier):
            totals = {name: values.copy() for name, values in totals.items()}
            for values in totals.values():
                np.add.at(values, last, values[earlier])
        return totals

    def _rows_of(self, positions: Integers, totals: dict[str, NDArray[Any]]) -> pd.DataFrame:
        outcome = self.outcome
        submit_s = self.replay.first_submit_s[positions]
        wait_s = outcome.wait_s[positions] + (outcome.jobs.submit_s[positions] - submit_s)
        wall_s = outcome.wall_s[positions]

        def by_pool(names: list[str]) -> Any:
            return pd.Categorical(names).take(outcome.pool[positions], allow_fill=True)

        # Arrow would join all of the ids into one array to take some of them.
        ids = self.replay.job_id[positions[0] : positions[-1] + 1].take(positions - positions[0])
        columns = {
            "job_id": ids.to_pandas(),
            "submitted_at": _instants(submit_s),
            "started_at": _instants(submit_s + wait_s),
            "ended_at": _instants(submit_s + wait_s + wall_s),
            "wait_s": wait_s.round(6),
            "wall_s": wall_s.round(6),
            "cores": outcome.jobs.cores[positions],
            "site": by_pool([outcome.sites[pool.site].name for pool in outcome.pools]),
            "node_type": by_pool([pool.nodes.name for pool in outcome.pools]),
            "energy_j": totals["energy_j"][positions],
            "attempts": totals["attempts"][positions],
            "partition": outcome.partition[positions],
        }
        losses = self.response.losses if self.response else {}
        for name, values in losses.items():
            columns[name] = totals.get(name, values)[positions]
        return pd.DataFrame(columns, copy=False)

    def document(self) -> dict[str, Any]:
        """Return what `simulate --json` prints."""
        outcome = self.outcome
        pools_used = outcome.pool[(outcome.pool >= 0) & ~self.replay.carried_over]
        homes = np.array([pool.site for pool in outcome.pools])[pools_used]
        counts = np.bincount(homes, minlength=len(outcome.sites))
        return {
            **asdict(self.summary),
            **self._response_document(),
            "skipped_jobs": self.replay.skipped,
            "sites": [{"site": site.name, "jobs": int(jobs)} for site, jobs in zip(outcome.sites, counts, strict=True)],
            "synthetic": self.synthetic,
            "power_assumed": bool(assumed_power(outcome) or (self.response and self.response.assumptions)),
            **({"before": asdict(self.before)} if self.before else {}),
            "notes": self.notes,
        }

    def _response_document(self) -> dict[str, Any]:
        if not self.response:
            return {}
        return {**self.response.figures, "users": as_records(self.response.users)}


def simulate(
    connection: duckdb.DuckDBPyConnection | None,
    site: SiteOrFile | Sequence[SiteOrFile],
    selection: Selectable = Selection(),
    *,
    policy: str | Policy | type[Policy] | None = None,
    downtime: Sequence[DowntimeSpan] = (),
    against: SiteOrFile | Sequence[SiteOrFile] | None = None,
    demand_response: DemandResponse | None = None,
    generate: Generate | float | None = None,
    progress: Callable[[str], None] | None = None,
    **filters: Any,
) -> Simulation:
    """Run the selected jobs on a site, or on several behind a broker.

    With no site selected, the jobs are those of the store's sites that have the simulated sites' names, or else
    all jobs. `against` runs them on the site as it was too, under its own policy. With `since`, the run begins
    with the jobs that were running or waiting then, and the figures on jobs leave those out.
    Each span of `downtime` is a start and an end, which close every site, or a start, an end and nodes.
    `demand_response` makes nodes fall back, and compares with the same run without that.
    With `generate`, a number of days or a `Generate`, the jobs are synthetic and `connection` may be None.
    A site may be the path of its file, and `policy` a name, a class or an instance.
    """
    selection = selected(selection, filters)
    sites = as_sites(site)
    earlier = as_sites(against or [])
    generate = as_generate(generate)
    spans = [as_downtime(span) for span in downtime]
    if not isinstance(demand_response, DemandResponse | None):
        raise AnalysisError(f"demand_response takes what read_demand_response(file) returns, not {demand_response!r}")
    if earlier and demand_response:
        raise AnalysisError("demand response is compared with the same site without fallback, not against another")
    earlier_policy = earlier[0].scheduler.trusted_policy(policy) if len(earlier) == 1 else None
    (sites, earlier), downtime_notes = with_downtime(connection, [sites, earlier], spans)
    if generate:
        replay, notes = generated_jobs(generate, sites, demand_response)
    else:
        replay, notes = recorded_jobs(connection, selection, [sites, earlier], demand_response)

    def prepared(sites: list[Site]) -> tuple[Jobs, list[Site]]:
        if generate or not connection:
            return replay.jobs, sites
        sites, speeds = on_one_scale(connection, selection.whole_load, sites, replay.cpu_model.categories)
        return replay.at_speeds(speeds).jobs_for(sites), sites

    jobs, sites = prepared(sites)
    initial = replay.initial_for(sites)
    response = None
    if demand_response:
        jobs, unmatched = declare(jobs, replay.job_id, demand_response.accept)
        response = compare(jobs, sites, demand_response, policy, progress, initial=initial)
        notes += unmatched + response.notes
    outcome = response.outcome if response else run_jobs(jobs, sites, policy, progress, initial=initial)
    until_s = response.until_s if response else outcome.last_end_s
    before = None
    if earlier:
        as_it_was = run_jobs(*prepared(earlier), earlier_policy, progress, initial=replay.initial_for(earlier))
        until_s = max(until_s, as_it_was.last_end_s)
        before = replay.summary_of(as_it_was, until_s)
    synthetic = bool(generate) or any(each.synthetic for each in sites)
    notes += downtime_notes + notes_on(replay, outcome)
    return Simulation(replay.summary_of(outcome, until_s), before, notes, replay, outcome, synthetic, response)


def _instants(seconds: Floats) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.round(seconds * 1e6).astype("datetime64[us]"), tz="UTC", copy=False)
