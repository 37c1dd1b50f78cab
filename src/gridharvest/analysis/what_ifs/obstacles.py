"""Find what keeps jobs waiting on a site that has nodes to spare, by taking away one cause after another."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gridharvest.analysis.presenting.readable import counted, duration, listed
from gridharvest.analysis.simulation.replay import Replay, is_held
from gridharvest.analysis.what_ifs.node_counts import NodeCounts
from gridharvest.simulator.jobs import Flags
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.outcome import Outcome


def why_nodes_do_not_help(counts: NodeCounts, bound_s: float) -> list[str]:
    """Return sentences on why the wait stays above the bound with the most nodes that were tried."""
    count = counts.most_tried
    case = counts.case_with(count)
    replay = counts.replay
    outcome = case.run(replay)
    wait_s = counts.p95_of(replay, outcome)
    in_question = counts.in_question(replay)
    if wait_s == np.inf:
        unfit = counted(int(np.isnan(outcome.wait_s[in_question]).sum()), "job")
        return [f"Even with {count:,} of them, {unfit} of {in_question.sum():,} can never run."]
    others = _types_used(outcome, in_question)
    if counts.nodes.name not in others:
        return [f"These jobs do not run on that type, but on {listed(others)}."]
    others.remove(counts.nodes.name)

    sentences = [f"With {count:,} of them it is still {duration(wait_s)}, and more change nothing."]
    # Jobs that are no longer held back would find too few nodes.
    case = counts.case_with(counts.ample)
    site = case.sites[0]
    causes: list[tuple[str, Callable[[Site], Site]]] = [
        ("the caps", _without_caps),
        ("the site file's random holds", lambda site: _with_scheduler(site, holds=[])),
        ("downtime and reservations", lambda site: site.model_copy(update={"downtime": [], "reservations": []})),
        ("the scheduler's delays", lambda site: _with_scheduler(site, dispatch_delay_s=0, requeue_delay_s=0)),
    ]
    # The requests stay those of the site as it is, under which holds replace the jobs' dependencies.
    replay = replace(replay, jobs=case.jobs_of(replay))
    steps = []
    for cause, without in causes:
        if without(site) != site:
            site = without(site)
            steps.append((cause, site, replay))
    if is_held(replay.jobs).any():
        steps.append(("the jobs' own dependencies, begin times and array limits", site, _set_free(replay)))
    removed: list[str] = []
    for cause, plainer_site, its_jobs in steps:
        shorter_s = counts.p95_of(its_jobs, replace(case.afresh(), sites=[plainer_site]).run(its_jobs))
        if shorter_s < wait_s:
            sentences.append(f"Without {cause}{' too' if removed else ''} it would be {duration(shorter_s)}.")
            removed.append(cause)
            wait_s = shorter_s
        if wait_s <= bound_s:
            return sentences
    if counts.nodes.since or counts.nodes.until:
        return [*sentences, f"The nodes of {counts.nodes.name} are not in service all the time."]
    if others:
        return [*sentences, f"The jobs also run on {listed(others)}, and some may need those nodes."]
    return sentences


def _types_used(outcome: Outcome, chosen: Flags) -> list[str]:
    pools = np.unique(outcome.pool[chosen & (outcome.pool >= 0)])
    return sorted({outcome.pools[pool].nodes.name for pool in pools})


def _with_scheduler(site: Site, **settings: object) -> Site:
    return site.model_copy(update={"scheduler": site.scheduler.model_copy(update=settings)})


def _without_caps(site: Site) -> Site:
    owners = {
        key: [owner.model_copy(update={"limits": []}) for owner in getattr(site, key)]
        for key in ("partitions", "qos", "accounts")
    }
    return _with_scheduler(site.model_copy(update=owners), limits=[], capacity=[])


def _set_free(replay: Replay) -> Replay:
    jobs = replay.jobs
    no_limit = np.zeros_like(jobs.array_limit)
    free = replace(jobs, depends_on=jobs.depends_on[:0], begin_s=np.full(len(jobs), np.nan), array_limit=no_limit)
    return replace(replay, jobs=free)
