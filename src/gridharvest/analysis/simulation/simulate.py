"""Replay the store's jobs on a site, and compare with another."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import date
from functools import cached_property
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.demand_response.comparison import Comparison, compare
from gridharvest.analysis.demand_response.declarations import declare
from gridharvest.analysis.jobs.plain_values import as_instant
from gridharvest.analysis.jobs.selection import Selectable, Selection, selected
from gridharvest.analysis.presenting.documents import as_records
from gridharvest.analysis.presenting.readable import listed
from gridharvest.analysis.simulation.inputs import Generate, SiteOrFile, as_generate, as_sites, generated, recorded
from gridharvest.analysis.simulation.replay import Replay
from gridharvest.analysis.simulation.speeds import on_one_scale
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.cluster import Policy
from gridharvest.simulator.jobs import Jobs
from gridharvest.simulator.long_arrays import parts_of
from gridharvest.simulator.model.rules import Downtime
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.outcome import Outcome, Summary
from gridharvest.simulator.running import run_jobs

_UNFIT_NAMED = 5


@dataclass(frozen=True)
class Simulation:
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
        """One row per job. A job that can never fit has no start."""
        return self._jobs_in(slice(None))

    @cached_property
    def power(self) -> pd.DataFrame:
        """The site's power over time: `Comparison.power`, with `time` for each row's start."""
        return pd.concat(self.power_in_parts(), ignore_index=True)

    def jobs_in_parts(self) -> Iterator[pd.DataFrame]:
        """`jobs`, for a run too long to hold as one table."""
        return map(self._jobs_in, parts_of(len(self.outcome.jobs)))

    def power_in_parts(self) -> Iterator[pd.DataFrame]:
        """`power`, likewise."""
        if not self.response:
            raise AnalysisError("power over time is metered only with demand_response; DemandResponse() will do")
        for spans in self.response.power_in_parts():
            yield pd.DataFrame({"time": _instants(spans.pop("start_s")), **spans}, copy=False)

    def _jobs_in(self, part: slice) -> pd.DataFrame:
        outcome = self.outcome
        submit_s, wait_s, wall_s = outcome.jobs.submit_s[part], outcome.wait_s[part], outcome.wall_s[part]

        def by_pool(names: list[str]) -> Any:
            return pd.Categorical(names).take(outcome.pool[part], allow_fill=True)

        columns = {
            "job_id": self.replay.job_id[part].to_pandas(),
            "submitted_at": _instants(submit_s),
            "started_at": _instants(submit_s + wait_s),
            "ended_at": _instants(submit_s + wait_s + wall_s),
            "wait_s": wait_s.round(6),
            "wall_s": wall_s.round(6),
            "cores": outcome.jobs.cores[part].copy(),
            "site": by_pool([outcome.sites[pool.site].name for pool in outcome.pools]),
            "node_type": by_pool([pool.nodes.name for pool in outcome.pools]),
            "energy_j": outcome.job_energy_j[part].copy(),
        }
        losses = self.response.losses if self.response else {}
        return pd.DataFrame(columns | {name: values[part].copy() for name, values in losses.items()}, copy=False)

    def document(self) -> dict[str, Any]:
        """What `simulate --json` prints."""
        outcome = self.outcome
        homes = np.array([pool.site for pool in outcome.pools])[outcome.pool[outcome.pool >= 0]]
        counts = np.bincount(homes, minlength=len(outcome.sites))
        return {
            **asdict(self.summary),
            **self._response_document(),
            "skipped_jobs": self.replay.skipped,
            "sites": [{"site": site.name, "jobs": int(jobs)} for site, jobs in zip(outcome.sites, counts, strict=True)],
            "synthetic": self.synthetic,
            "power_assumed": bool(_assumed_power(outcome) or (self.response and self.response.assumptions)),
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
    downtime: Sequence[Downtime | tuple[date | str, date | str]] = (),
    against: SiteOrFile | Sequence[SiteOrFile] | None = None,
    demand_response: DemandResponse | None = None,
    generate: Generate | float | None = None,
    progress: Callable[[str], None] | None = None,
    **filters: Any,
) -> Simulation:
    """Run the selected jobs on a site, or on several behind a broker.

    With no site selected, the jobs are those of the store's sites that have the simulated sites' names, or else
    all jobs. `against` runs them on the site as it was too, under its own policy. `downtime` applies to every site.
    `demand_response` makes nodes fall back, and compares with the same run without that.
    With `generate`, a number of days or a `Generate`, the jobs are synthetic and `connection` may be None.
    A site may be the path of its file, and `policy` a name, a class or an instance.
    """
    selection = selected(selection, filters)
    sites, earlier, generate = as_sites(site), as_sites(against or []), as_generate(generate)
    closed = [_as_downtime(span) for span in downtime]
    if not isinstance(demand_response, DemandResponse | None):
        raise AnalysisError(f"demand_response takes what read_demand_response(file) returns, not {demand_response!r}")
    if earlier and demand_response:
        raise AnalysisError("demand response is compared with the same site without fallback, not against another")
    earlier_policy = earlier[0].scheduler.trusted_policy(policy) if len(earlier) == 1 else None
    if generate:
        replay, notes = generated(generate, sites, demand_response)
    else:
        replay, notes = recorded(connection, selection, [*sites, *earlier], demand_response)

    def prepared(sites: list[Site]) -> tuple[Jobs, list[Site]]:
        jobs = replay.jobs
        if connection and not generate:
            sites, speeds = on_one_scale(connection, selection.whole_load, sites, replay.cpu_model.categories)
            jobs = replay.at_speeds(speeds)
        return jobs, [each.model_copy(update={"downtime": [*each.downtime, *closed]}) for each in sites]

    jobs, sites = prepared(sites)
    response = None
    if demand_response:
        jobs, unmatched = declare(jobs, replay.job_id, demand_response.accept)
        response = compare(jobs, sites, demand_response, policy, progress)
        notes += unmatched + response.notes
    outcome = response.outcome if response else run_jobs(jobs, sites, policy, progress)
    until_s, before = response.until_s if response else outcome.last_end_s, None
    if earlier:
        as_it_was = run_jobs(*prepared(earlier), earlier_policy, progress)
        until_s = max(until_s, as_it_was.last_end_s)
        before = as_it_was.summary(until_s)
    synthetic = bool(generate) or any(each.synthetic for each in sites)
    notes += notes_on(replay, outcome)
    return Simulation(outcome.summary(until_s), before, notes, replay, outcome, synthetic, response)


def _instants(seconds: Any) -> pd.DatetimeIndex:
    instants = np.empty(len(seconds), "datetime64[us]")
    for part in parts_of(len(seconds)):
        instants[part] = np.round(seconds[part] * 1e6).astype(instants.dtype)
    return pd.DatetimeIndex(instants, tz="UTC", copy=False)


def _assumed_power(outcome: Outcome) -> list[str]:
    return sorted({nodes.name for _, nodes in outcome.pools if nodes.power and nodes.power.assumed})


def _as_downtime(span: object) -> Downtime:
    if isinstance(span, Downtime):
        return span
    if isinstance(span, list | tuple) and len(span) == 2:
        start, end = (as_instant(bound, "downtime") for bound in span)
        if start < end:
            return Downtime(start=start, end=end)
    raise AnalysisError(f"downtime takes pairs of a start and a later end, not {span!r}")


def notes_on(replay: Replay, outcome: Outcome) -> list[str]:
    notes = []
    if any(site.synthetic for site in outcome.sites):
        notes.append("The site is synthetic.")
    if assumed := _assumed_power(outcome):
        notes.append(f"Energy rests on assumed power figures for {', '.join(assumed)}; put yours in the site file.")
    if len(unfit := np.flatnonzero(outcome.pool < 0)):
        named = [f"{replay.job_id[index]} ({replay.jobs.cores[index]:,} cores)" for index in unfit[:_UNFIT_NAMED]]
        some = listed(named, _UNFIT_NAMED, count=len(unfit))
        notes.append(f"{len(unfit):,} job(s) can never fit and did not run: {some}.")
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
