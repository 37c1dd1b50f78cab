"""Replay the store's jobs on a site, and compare with another."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridharvest.analysis.demand_response.comparison import Comparison, compare
from gridharvest.analysis.demand_response.declarations import declare
from gridharvest.analysis.jobs.selection import Selectable, Selection, selected
from gridharvest.analysis.presenting.documents import as_records
from gridharvest.analysis.simulation.cases import AnyPolicy, Case, Progress
from gridharvest.analysis.simulation.changes import Changes, Settings
from gridharvest.analysis.simulation.differences import Waits, WhatIf, compared, labelled_progress, rerun_count
from gridharvest.analysis.simulation.downtime import as_downtime, with_downtime
from gridharvest.analysis.simulation.growth import Growth, is_copy
from gridharvest.analysis.simulation.inputs import (
    Generate,
    SiteOrFile,
    as_sites,
    as_work,
    generated_jobs,
    recorded_jobs,
)
from gridharvest.analysis.simulation.notes import assumed_power, notes_on
from gridharvest.analysis.simulation.refusals import check_what_if
from gridharvest.analysis.simulation.replay import Replay
from gridharvest.common.access import store_of
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.jobs import Floats, Integers
from gridharvest.simulator.model.rules import Downtime
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.model.site import Site, Trust
from gridharvest.simulator.outcome import Outcome, Summary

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
    what_if: WhatIf | None = None
    """Wherever there is a `before`, the waits by partition, account and size, with intervals."""
    trust: Trust | None = None
    """What the site file says that it can be trusted for."""
    load: float = 1
    """The recorded jobs were grown or thinned by this factor."""
    store: Path | None = None
    """Where the jobs came from. Files of the results are no more open than it."""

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
        if self.load > 1:
            columns["synthetic"] = is_copy(ids)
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
            **self._what_if_document(),
            "verdict": self.trust.verdict if self.trust else None,
            "notes": self.notes,
        }

    def _what_if_document(self) -> dict[str, Any]:
        if not (what_if := self.what_if):
            return {}
        about = {"changes": what_if.changes, "load": self.load, "reruns": what_if.reruns}
        return {"what_if": {**about, "waits": as_records(what_if.waits)}}

    def _response_document(self) -> dict[str, Any]:
        if not self.response:
            return {}
        return {**self.response.figures, "users": as_records(self.response.users)}


def simulate(
    connection: duckdb.DuckDBPyConnection | None,
    site: SiteOrFile | Sequence[SiteOrFile],
    selection: Selectable = Selection(),
    *,
    policy: AnyPolicy = None,
    downtime: Sequence[DowntimeSpan] = (),
    against: SiteOrFile | Sequence[SiteOrFile] | None = None,
    add: Mapping[str, int] | None = None,
    retire: Mapping[str, int] | None = None,
    settings: Settings | None = None,
    load: float = 1,
    seed: int = 1,
    reruns: int | None = None,
    force: bool = False,
    demand_response: DemandResponse | None = None,
    generate: Generate | float | None = None,
    progress: Progress | None = None,
    **filters: Any,
) -> Simulation:
    """Run the selected jobs on a site, or on several behind a broker.

    With no site selected, the jobs are those of the store's sites that have the simulated sites' names, or else
    all jobs. With `since`, the run begins with the jobs that were running or waiting then, and the figures on jobs
    leave those out. Each span of `downtime` is a start and an end, which close every site, or a start, an end and
    nodes. `demand_response` makes nodes fall back, and compares with the same run without that.
    With `generate`, a number of days or a `Generate`, the jobs are synthetic and `connection` may be None.
    A site may be the path of its file, and `policy` a name, a class or an instance.

    A what-if compares with the site as it was. That is `against`, under its own policy, or else the site before `add`
    and `retire` (numbers of nodes by type) and `settings` (values by dotted key) changed it. Both sides get `load`
    times the recorded work; with no other change, the comparison is with the recorded load. `reruns` with perturbed
    jobs give the intervals, and `seed` draws them. A what-if about something that the model lacks raises
    `AnalysisError`, unless `force` is set.
    """
    selection = selected(selection, filters)
    generate, growth = as_work(generate, load, seed)
    if not isinstance(demand_response, DemandResponse | None):
        raise AnalysisError(f"demand_response takes what read_demand_response(file) returns, not {demand_response!r}")
    changes = Changes(add or {}, retire or {}, settings or {})
    if demand_response and (against or changes):
        raise AnalysisError("demand response is compared with the same site without fallback, not against another")
    after, before = _cases(as_sites(site), as_sites(against or []), changes, policy, growth)
    if growth.load != 1 and not before and not demand_response:
        before = replace(after.afresh(), growth=replace(growth, load=1))

    cases = [after, before] if before else [after]
    sites, downtime_notes = with_downtime(connection, [case.sites for case in cases], list(map(as_downtime, downtime)))
    cases = [replace(case, sites=own) for case, own in zip(cases, sites, strict=True)]
    if generate:
        recorded, notes = generated_jobs(generate, sites[0], demand_response)
    else:
        recorded, notes = recorded_jobs(connection, selection, sites, demand_response)
        assert connection
        cases = [case.with_speeds(connection, selection, recorded) for case in cases]

    if before:
        notes += check_what_if(cases[1], cases[0], recorded, force)
        result = before_and_after(recorded, cases[1], cases[0], reruns, progress)
    else:
        result = _alone(recorded, cases[0], demand_response, progress)
    notes += downtime_notes + result.notes
    return replace(result, notes=notes, synthetic=result.synthetic or bool(generate), store=store_of(connection))


def _cases(
    sites: list[Site], against: list[Site], changes: Changes, policy: AnyPolicy, growth: Growth
) -> tuple[Case, Case | None]:
    """Return the case to simulate, and the one on the site as it was, if that is another."""
    given = Case(sites, policy, growth)
    before = None
    if against:
        before = Case(against, against[0].scheduler.trusted_policy(policy) if len(against) == 1 else None, growth)
    if not changes:
        return given, before
    if len(sites) != 1:
        raise AnalysisError("--add, --retire and --set change one site file; for several, edit one and use --against")
    return replace(given, sites=[changes.applied_to(sites[0], policy)]), before or given.afresh()


def _alone(recorded: Replay, case: Case, scenario: DemandResponse | None, progress: Progress | None) -> Simulation:
    replay = case.replay_of(recorded)
    if not scenario:
        return _simulation_of(recorded, case, replay, case.run(replay, progress))
    jobs, unmatched = declare(case.jobs_of(replay), replay.job_id, scenario.accept)
    response = compare(jobs, case.sites, scenario, case.policy, progress, initial=replay.initial_for(case.sites))
    result = _simulation_of(recorded, case, replay, response.outcome, response.until_s)
    return replace(result, response=response, notes=unmatched + response.notes + result.notes)


def before_and_after(
    recorded: Replay, before: Case, after: Case, reruns: int | None, progress: Progress | None
) -> Simulation:
    """Return the simulation of the case `after`, compared with `before`. The verdict is that of the site as it was."""
    reruns = rerun_count(reruns, len(recorded.jobs), before, after)
    cases = (before, after.afresh() if reruns else after)
    replay = after.replay_of(recorded)
    outcome = after.run(replay, labelled_progress(progress, "after"))
    old_replay = replay if before.growth == after.growth else before.replay_of(recorded)
    old_outcome = before.afresh().run(old_replay, labelled_progress(progress, "before"))
    until_s = max(outcome.last_end_s, old_outcome.last_end_s)
    old_summary = old_replay.summary_of(old_outcome, until_s)
    first = (Waits(old_replay, old_outcome), Waits(replay, outcome))
    del old_outcome

    trust = before.trust or after.trust
    what_if = compared(recorded, cases, first, reruns, trust.queues if trust else {}, progress)
    result = _simulation_of(recorded, after, replay, outcome, until_s)
    return replace(result, before=old_summary, what_if=what_if, trust=trust)


def _simulation_of(
    recorded: Replay, case: Case, replay: Replay, outcome: Outcome, until_s: float | None = None
) -> Simulation:
    return Simulation(
        summary=replay.summary_of(outcome, until_s),
        before=None,
        notes=case.growth.notes(recorded, replay) + notes_on(replay, outcome),
        replay=replay,
        outcome=outcome,
        synthetic=case.growth.load > 1 or any(site.synthetic for site in case.sites),
        trust=case.trust,
        load=case.growth.load,
    )


def _instants(seconds: Floats) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.round(seconds * 1e6).astype("datetime64[us]"), tz="UTC", copy=False)
