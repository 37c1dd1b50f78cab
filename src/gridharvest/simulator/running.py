"""Run jobs on a site, or on several behind a broker."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from gridharvest.common.errors import SimulationError
from gridharvest.simulator.assembly.whole import build_state
from gridharvest.simulator.cluster import INSTANTS_AT_A_TIME, Policy, run_policy
from gridharvest.simulator.demand_response.calendar import lay_out, with_power
from gridharvest.simulator.demand_response.metering import meter
from gridharvest.simulator.engine.conservative import no_bookings, run_conservative
from gridharvest.simulator.engine.easy import run_easy
from gridharvest.simulator.engine.state import State, Table
from gridharvest.simulator.jobs import Jobs
from gridharvest.simulator.long_arrays import in_parts, set_aside
from gridharvest.simulator.model.pools import pools_of
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.model.scheduler import Scheduler
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.outcome import Outcome
from gridharvest.simulator.policies import BUILT_IN, load_policy, policy_instance

_PLACEMENTS_AT_A_TIME = 1_000_000


def run_jobs(
    jobs: Jobs,
    site: Site | Sequence[Site],
    policy: str | Policy | type[Policy] | None = None,
    progress: Callable[[str], None] | None = None,
    scenario: DemandResponse | None = None,
) -> Outcome:
    """Simulate the jobs. `policy`, a name, a class or an instance, replaces the site's own.

    Several sites share one queue, as they do behind DIRAC: a job is bound to a site only when that site has room
    for it. Their nodes and downtime apply, and of the scheduler settings only `drain_s`.

    With a `scenario`, nodes fall back in its windows, `jobs.declared` says who accepts that, and power is metered
    over time, with assumed figures where the site has none.
    """
    sites = [site] if isinstance(site, Site) else list(site)
    if not len(jobs) or not sites:
        raise SimulationError("a simulation needs at least one job and one site")
    scheduler = sites[0].scheduler if len(sites) == 1 else Scheduler()
    policy = scheduler.trusted_policy() if policy is None else policy
    if isinstance(policy, str) and policy.lower() not in BUILT_IN:
        policy = load_policy(policy)
    elif not isinstance(policy, str):
        policy = policy_instance(policy)
    scheduler = scheduler.model_copy(update={"policy": policy.lower() if isinstance(policy, str) else ""})
    origin, calendar = float(jobs.submit_s.min()), None
    if scenario:
        sites = [with_power(each, scenario)[0] for each in sites]
        calendar = lay_out(scenario, sites, (origin, float(jobs.submit_s.max())))
    pools = calendar.pools if calendar else pools_of(sites)
    state = build_state(jobs, sites, pools, scheduler, calendar)
    set_aside()

    placements = []
    if isinstance(policy, str):
        pauses = _run_built_in(state, scheduler)
    else:
        pauses = run_policy(policy, state, jobs, scheduler.default_time_limit_s, pools, calendar)
    for _ in pauses:
        if progress:
            progress(f"{state.clock['ended'][0]:,} of {len(jobs):,} jobs")
        if state.clock["logged"][0] >= _PLACEMENTS_AT_A_TIME:
            placements.append(_take_placements(state))
    placements.append(_take_placements(state))
    table, core_seconds = state.jobs, state.machine.pools["core_seconds"].copy()
    # Each table is let go as soon as it has been read, to make room for what is made of it.
    del state
    unfit, killed = table["launched"] == 0, table["killed"] > 0
    table["start"][unfit], table["pool"][unfit] = np.nan, -1
    start_s, end_s, watts, pool = (
        in_parts(len(jobs), table[name].__getitem__, table[name].dtype) for name in ("start", "end", "watts", "pool")
    )
    del table
    wall_s = in_parts(len(jobs), lambda part: end_s[part] - start_s[part])
    outcome = Outcome(
        jobs=jobs,
        sites=sites,
        pools=pools,
        wait_s=in_parts(len(jobs), lambda part: start_s[part] - (jobs.submit_s[part] - origin)),
        wall_s=wall_s,
        pool=pool,
        job_energy_j=np.multiply(watts, wall_s, out=watts),
        core_seconds=core_seconds,
        killed=killed,
    )
    if not calendar:
        return outcome
    metered = meter(calendar, jobs, (start_s, end_s), placements, outcome.service_spans() - origin)
    return replace(outcome, job_energy_j=metered.job_energy_j, meter=metered)


def _run_built_in(state: State, scheduler: Scheduler) -> Iterator[None]:
    """Pauses now and then, since compiled code cannot be interrupted."""
    bookings = (
        no_bookings(len(state.jobs), scheduler.backfill_depth or 200) if scheduler.policy == "conservative" else None
    )
    while run_conservative(state, INSTANTS_AT_A_TIME, bookings) if bookings else run_easy(state, INSTANTS_AT_A_TIME):
        yield


def _take_placements(state: State) -> Table:
    """The log then starts again, so that little of it is ever in memory."""
    count, state.clock["logged"] = int(state.clock["logged"][0]), 0
    return in_parts(count, state.placements.__getitem__, state.placements.dtype)
