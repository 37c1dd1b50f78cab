"""Run jobs on a site, or on several behind a broker."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from gridharvest.common.errors import SimulationError
from gridharvest.simulator.assembly.backfill import build_planner, build_profiles
from gridharvest.simulator.assembly.build import build_state, with_more_room
from gridharvest.simulator.assembly.layout import Layout
from gridharvest.simulator.cluster import INSTANTS_AT_A_TIME, run_policy
from gridharvest.simulator.demand_response.calendar import lay_out, with_power
from gridharvest.simulator.demand_response.metering import meter
from gridharvest.simulator.engine import loops
from gridharvest.simulator.engine.events import NEEDS_ROOM, OVER
from gridharvest.simulator.engine.state import BY_SUBMISSION, CONSERVATIVE, NO_BACKFILL, PERIODIC, State
from gridharvest.simulator.jobs import InitialState, Jobs
from gridharvest.simulator.model.pools import pools_of
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.outcome import Outcome, read_outcome
from gridharvest.simulator.policies import Policy, Rule, built_in, resolved


def run_jobs(
    jobs: Jobs,
    site: Site | Sequence[Site],
    policy: str | Policy | type[Policy] | None = None,
    progress: Callable[[str], None] | None = None,
    scenario: DemandResponse | None = None,
    initial: InitialState | None = None,
) -> Outcome:
    """Simulate the jobs, and return when and where each ran. `policy`, a name, class or instance, replaces the site's.

    Several sites share one queue, as they do behind DIRAC: a job is bound to a site only when that site has room
    for it. Their nodes and downtime apply, and of their other rules only `drain_s`.

    With a `scenario`, nodes fall back in its windows, `jobs.declared` says who accepts that, and power is metered
    over time, with assumed figures where the site has none. With `initial`, the run begins from that state.
    """
    sites = [site] if isinstance(site, Site) else list(site)
    if not len(jobs) or not sites:
        raise SimulationError("a simulation needs at least one job and one site")
    rules = sites[0] if len(sites) == 1 else _broker(sites[0])
    chosen = resolved(rules.scheduler.trusted_policy() if policy is None else policy)
    # A policy in Python is told each job's priority under the site's own order.
    site_order = (built_in(rules.scheduler.policy) or Rule(BY_SUBMISSION, NO_BACKFILL)).order
    rule = chosen if isinstance(chosen, Rule) else Rule(site_order, NO_BACKFILL)
    calendar = None
    if scenario:
        sites = [with_power(each, scenario)[0] for each in sites]
        calendar = lay_out(scenario, sites, (float(jobs.submit_s.min()), float(jobs.submit_s.max())))
    by_node = rule.backfill == PERIODIC or rules.scheduler.by_node or bool(rules.preempt_modes)
    layout = Layout(sites, rules, calendar.pools if calendar else pools_of(sites), by_node)
    state, entries = build_state(jobs, layout, rule, rule is not chosen, calendar, initial)

    if isinstance(chosen, Rule):
        steps = _run_built_in(state, layout)
    else:
        steps = run_policy(chosen, state, jobs, entries, layout, calendar)
    for state in steps:
        if progress:
            progress(f"{state.clock.settled:,} of {len(jobs):,} jobs")
    outcome = read_outcome(state, jobs, layout, entries.partition, initial)
    if not calendar:
        return outcome
    placements = state.logs.placements[: state.clock.placements]
    savings = state.budget.savings[: state.budget.governor.savings]
    del state, entries, steps
    origin = float(jobs.submit_s.min())
    service = outcome.service_spans() - origin
    metered = meter(calendar, sites, jobs, outcome.attempt_log, placements, savings, service)
    return replace(outcome, job_energy_j=metered.job_energy_j, meter=metered)


def compile_engine(policy: str) -> None:
    """Compile the engine for a built-in policy, unless it is cached, so that other processes find it ready."""
    site = Site.model_validate({"name": "one core", "nodes": [{"name": "node", "count": 1, "cores": 1}]})
    run_jobs(Jobs.of(submit_s=[0], run_s=1, cores=1), site, policy)


def _broker(first: Site) -> Site:
    """Return a site with no rules, which stands for the one queue in front of several."""
    return Site.model_construct(
        name="broker", nodes=first.nodes, timezone=first.timezone, reference_speed=first.unknown_cpu_speed
    )


def _run_built_in(state: State, layout: Layout) -> Iterator[State]:
    """Run to the end. Yield the state now and then, since compiled code cannot be interrupted, and at the end."""
    backfill = state.settings.backfill
    profiles = build_profiles(state, layout) if backfill == CONSERVATIVE else None
    planner = build_planner(state, layout) if backfill == PERIODIC else None
    status = None
    while status != OVER:
        if profiles:
            status = loops.run_conservative(state, INSTANTS_AT_A_TIME, profiles)
        elif planner:
            status = loops.run_periodic(state, INSTANTS_AT_A_TIME, planner)
        else:
            status = loops.run_easy(state, INSTANTS_AT_A_TIME)
        if status == NEEDS_ROOM:
            state = with_more_room(state)
        yield state
