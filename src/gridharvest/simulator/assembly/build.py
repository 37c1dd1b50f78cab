"""Put the engine's state together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridharvest.common.errors import SimulationError
from gridharvest.simulator import portable
from gridharvest.simulator.assembly import priorities, shielding
from gridharvest.simulator.assembly.budget import build_budget, demands_of, most_savings
from gridharvest.simulator.assembly.counters import build_counters, find_owners
from gridharvest.simulator.assembly.entries import Entries
from gridharvest.simulator.assembly.layout import Layout
from gridharvest.simulator.assembly.machine import build_machine, build_running, find_levels, plan_size
from gridharvest.simulator.assembly.priority_changes import priority_changes
from gridharvest.simulator.assembly.queue import build_queue
from gridharvest.simulator.assembly.timeline import build_timeline
from gridharvest.simulator.demand_response.calendar import Calendar
from gridharvest.simulator.engine.heaps import new_heap
from gridharvest.simulator.engine.state import (
    CONSERVATIVE,
    EASY,
    EMPTY,
    WEIGHTED,
    Attempt,
    Clock,
    Entry,
    InitialRun,
    Logs,
    News,
    Placement,
    Progress,
    Queue,
    Request,
    Settings,
    Shares,
    State,
    Work,
)
from gridharvest.simulator.engine.tables import Array, Table, enlarged, lists_of, record_of, table_of
from gridharvest.simulator.jobs import Floats, InitialState, Jobs
from gridharvest.simulator.model.scheduler import Hold
from gridharvest.simulator.policies import Rule

# A job joins, starts and stops at most twice between two looks at the news.
_NEWS_PER_JOB = 6


class Built(NamedTuple):
    state: State
    entries: Entries


def build_state(
    jobs: Jobs, layout: Layout, rule: Rule, in_python: bool, calendar: Calendar | None, initial: InitialState | None
) -> Built:
    """Return the state in which a run begins. `in_python` says whether a policy in Python will drive it."""
    site = layout.rules
    origin = float(jobs.submit_s.min())
    begins_at = max(initial.at_s - origin, 0.0) if initial else 0.0
    entries = Entries(jobs, layout)
    speed = np.where(np.isnan(jobs.speed), site.unknown_cpu_speed, jobs.speed)
    requests = _requests(jobs, entries, speed, origin, site.scheduler.holds)
    submit_s = entries.asked.submit_s - origin
    terms = shielding.no_terms(entries, layout)
    if calendar and len(calendar.spans):
        terms = shielding.terms_of(calendar, entries, layout, submit_s, requests["limit"][entries.job])
        requests["sensitivity"] = terms.sensitivity[requests["first_entry"]]
    demands = None
    if calendar and calendar.caps:
        demands = demands_of(calendar, entries, layout, submit_s, requests["limit"][entries.job])

    labels = priorities.labels_compared(rule.order, site.scheduler) | ({"qos"} if site.preempt_modes else set())
    owners = find_owners(entries, site.caps, labels)
    counting = build_counters(entries, owners, site)
    usage = [each._replace(at_s=each.at_s - origin) for each in initial.usage] if initial else []
    fair_share = priorities.build_fair_share(entries.asked, owners.samples, site, rule.order, begins_at, usage)
    levels = find_levels(entries, layout)
    traits = demands.traits() if demands else []
    queue, first_class, like, family_samples = build_queue(
        entries, layout, rule.order, owners, counting, fair_share.of_owner, levels.of_entry, terms, traits
    )
    events = list(terms.events)
    if rule.order == WEIGHTED and site.earlier_priorities:
        events += priority_changes(entries, family_samples, layout, fair_share, origin)
    keys = priorities.entry_keys(entries, submit_s, layout, rule.order)
    entry_table = table_of(Entry, len(entries), job=entries.job, key=keys, first_class=first_class, like=like)

    most_running = min(len(jobs), layout.cores)
    most_pieces = min(len(jobs) * plan_size(entries, layout), layout.cores)
    first_free_view = EMPTY + 1 + (len(queue.lines) if rule.backfill == EASY else 0)
    running = build_running(levels, first_free_view, len(jobs) if layout.by_node else most_running)
    views = first_free_view + len(running.view_levels) + 1
    machine = build_machine(entries, layout, origin, views, most_pieces, terms.paces)
    keeps_news = in_python or rule.backfill == CONSERVATIVE
    scheduler = site.scheduler
    settings = record_of(
        Settings,
        order=rule.order,
        backfill=rule.backfill,
        by_node=layout.by_node,
        ages=rule.order == WEIGHTED and site.ever_weighs("age"),
        preempts=bool(levels.preemptors),
        keeps_news=keeps_news,
        logs_placements=calendar is not None,
        stretches_limits=calendar is None or calendar.scenario.stretch_limits,
        has_budget=demands is not None,
        begins_at=begins_at,
        dispatch_delay=scheduler.dispatch_delay_s,
        requeue_delay=scheduler.requeue_delay_s,
        backfill_depth=scheduler.backfill_depth or (200 if rule.backfill == CONSERVATIVE else 500),
        backfill_interval=scheduler.backfill_interval_s,
        backfill_window=scheduler.backfill_window_s,
        backfill_resolution=scheduler.backfill_resolution_s,
        main_pass_delay=scheduler.main_pass_delay_s,
        main_pass_gap=scheduler.main_pass_gap_s,
        fastest=layout.speeds.max(),
        slowest=layout.speeds.min(),
        sites=len(layout.sites),
        most_running=most_running,
        most_pieces=most_pieces,
        most_savings=most_savings(calendar.caps, layout, most_pieces) if calendar and demands else 0,
    )
    state = State(
        settings=settings,
        clock=record_of(
            Clock,
            next_ready=requests["ready"].min(),
            wake=np.inf,
            backfill_at=np.inf,
            main_pass_at=np.inf,
            last_main_pass=-np.inf,
            last_finish=-np.inf,
            usable=layout.cores,
            free_piece=2 * machine.plan_size,
        ),
        timeline=build_timeline(layout, (origin, float(jobs.submit_s.max())), events),
        work=_work(jobs, requests, entry_table, *_initial_runs(initial, jobs, speed, layout)),
        machine=machine,
        queue=queue,
        caps=counting.caps,
        shares=_shares(fair_share, queue),
        running=running,
        budget=build_budget(calendar, demands, jobs, layout, queue, family_samples, machine, running),
        logs=Logs(
            attempts=table_of(Attempt, len(jobs) + 2 * most_running),
            placements=table_of(Placement, 2 * (len(jobs) + most_pieces) if calendar else 0),
            news=table_of(News, _NEWS_PER_JOB * len(jobs) if keeps_news else 0),
        ),
    )
    return Built(state, entries)


def with_more_room(state: State) -> State:
    """Return the state with room for twice as much as its growing tables hold."""
    clock = state.clock
    settings = state.settings
    logs = state.logs
    machine = state.machine
    attempts = 2 * (clock.attempts + settings.most_running)
    placements = 2 * (clock.placements + settings.most_pieces) if settings.logs_placements else 0
    pieces = 2 * (machine.plan_size + clock.pieces_in_use + settings.most_pieces)
    savings = 2 * (state.budget.governor.savings + settings.most_savings)
    return state._replace(
        budget=state.budget._replace(savings=enlarged(state.budget.savings, savings)),
        machine=machine._replace(pieces=enlarged(machine.pieces, pieces), held=enlarged(machine.held, pieces)),
        logs=logs._replace(
            attempts=enlarged(logs.attempts, attempts), placements=enlarged(logs.placements, placements)
        ),
    )


def _requests(jobs: Jobs, entries: Entries, speed: Floats, origin: float, holds: Sequence[Hold]) -> Table[Request]:
    has_one_each = len(entries) == len(jobs)
    first_entry = entries.job if has_one_each else np.searchsorted(entries.job, np.arange(len(jobs)))
    firsts = slice(None) if has_one_each else first_entry
    submit_s = jobs.submit_s - origin
    return table_of(
        Request,
        len(jobs),
        submit=submit_s,
        ready=np.fmax(_held_until(submit_s, holds), jobs.begin_s - origin),
        work=jobs.run_s * speed,
        limit=entries.limit_s[firsts] * speed,
        memory=entries.memory[firsts],
        first_entry=first_entry,
        entries=1 if has_one_each else np.bincount(entries.job),
    )


def _held_until(submit_s: Floats, holds: Sequence[Hold]) -> Floats:
    times = submit_s.copy() if holds else submit_s
    for hold in holds:
        # Seeded by the mean, so that a greater share holds the same jobs and some more.
        chance, length = np.random.default_rng(round(hold.mean_s)).random((len(times), 2)).T
        held = np.flatnonzero(chance < hold.share)
        times[held] -= np.round(hold.mean_s * portable.log(1 - length[held]))
    return times


def _work(
    jobs: Jobs, requests: Table[Request], entries: Table[Entry], initial_runs: Table[InitialRun], hosts: Array
) -> Work:
    dependent, needed = jobs.depends_on.T
    progress = table_of(Progress, len(jobs))
    if len(dependent):
        progress["unmet"] = np.bincount(dependent, minlength=len(jobs))
    successor_starts, successors = lists_of(needed, dependent, len(jobs))
    return Work(
        requests=requests,
        progress=progress,
        entries=entries,
        arrivals=np.argsort(requests["ready"], kind="stable").astype(np.int32),
        releases=new_heap(len(jobs)),
        successor_starts=successor_starts,
        successors=successors,
        initial_runs=initial_runs,
        initial_hosts=hosts,
    )


def _initial_runs(
    initial: InitialState | None, jobs: Jobs, speed: Floats, layout: Layout
) -> tuple[Table[InitialRun], Array]:
    """Return the jobs that are running at first, in the order of their starts, and the pools of their hosts."""
    running = sorted(initial.running, key=lambda each: (each.start_s, each.job)) if initial else []
    at_s = initial.at_s if initial else 0.0
    if len({each.job for each in running}) < len(running):
        raise SimulationError("a job is running twice in the initial state")
    pools: list[int] = []
    ends = []
    for job, start_s, hosts in running:
        if not (0 <= job < len(jobs) and jobs.submit_s[job] <= at_s and start_s <= at_s < start_s + jobs.run_s[job]):
            raise SimulationError(f"job {job} of the initial state is not one that is running at {at_s:.0f}")
        if layout.by_node and len(layout.sites) == 1:
            pools += layout.nodes_called(hosts)
        ends.append(len(pools))
    table = table_of(
        InitialRun,
        len(running),
        job=[each.job for each in running],
        done=[(at_s - each.start_s) * speed[each.job] for each in running],
        first_host=[0, *ends][:-1],
        end_host=ends,
    )
    return table, np.array(pools, np.int32)


def _shares(fair_share: priorities.FairShare, queue: Queue) -> Shares:
    count = len(fair_share.associations)
    associations = fair_share.of_owner[queue.classes["owner"]] if fair_share.sharing.is_on else np.arange(0)
    class_starts, classes = lists_of(associations, np.arange(len(associations)), count)
    ranking = np.arange(count, dtype=np.int32)
    return Shares(fair_share.sharing, fair_share.associations, ranking, np.zeros_like(ranking), class_starts, classes)
