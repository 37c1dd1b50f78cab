"""Replay the store's jobs on a site, and compare with another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

import duckdb

from gridharvest.analysis.demand_response.comparison import compare
from gridharvest.analysis.demand_response.declarations import declare
from gridharvest.analysis.jobs.selection import Selectable, Selection, selected
from gridharvest.analysis.simulation.cases import AnyPolicy, Case, Progress
from gridharvest.analysis.simulation.changes import Changes, Settings
from gridharvest.analysis.simulation.differences import Waits, compared, labelled_progress, rerun_count
from gridharvest.analysis.simulation.downtime import as_downtime, with_downtime
from gridharvest.analysis.simulation.growth import Growth
from gridharvest.analysis.simulation.inputs import Generate, SiteOrFile, as_sites, as_work, jobs_for_cases
from gridharvest.analysis.simulation.notes import notes_on
from gridharvest.analysis.simulation.refusals import check_what_if
from gridharvest.analysis.simulation.replay import Replay
from gridharvest.analysis.simulation.results import Simulation
from gridharvest.common.access import store_of
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.model.rules import Downtime
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.outcome import Outcome

DowntimeSpan = Downtime | tuple[date | str, date | str] | tuple[date | str, date | str, str | Sequence[str]]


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
    recorded, cases, notes = jobs_for_cases(connection, selection, generate, cases, demand_response)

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
    jobs, unmatched = declare(case.jobs_of(replay), replay.job_id, scenario)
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
    what_if = compared(recorded, cases, first, reruns, trust, progress)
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
