"""The rules that may have made jobs wait, as knobs with values on the scale of this log."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gridharvest.analysis.calibration.fitting.knobs import Knob, rounded
from gridharvest.analysis.calibration.fitting.opening_hours import opening_hours_knobs
from gridharvest.analysis.calibration.fitting.site_caps import site_cap_knobs
from gridharvest.analysis.calibration.history import FEWEST_WAITERS, History
from gridharvest.analysis.presenting.readable import significant
from gridharvest.common.instants import instant_at
from gridharvest.simulator import portable
from gridharvest.simulator.model.scheduler import Capacity
from gridharvest.simulator.model.site import Site

_CAPACITY_PERIODS = 8
_CAPACITY_STEP = 1.1
_MOST_RANKED_QUEUES = 20
# With more jobs waiting than get a booking, the backfill is no longer conservative.
_CONSERVATIVE_DEPTH = 200


def cause_knobs(real: History, site: Site) -> list[Knob]:
    """Return a knob for each rule that this log gives a reason to try."""
    # Caps that the site has declared leave none to guess.
    caps = [] if site.scheduler.limits else [*site_cap_knobs(real), *opening_hours_knobs(real, site.timezone)]
    found = [
        _policy(real),
        _placement(site),
        _dispatch_delay(real),
        _capacity(real, site.cores),
        *_priorities(real),
        *caps,
        _default_time_limit(real),
        Knob("drain", [{"drain_s": seconds} for seconds in (7200, 43_200, 604_800) if site.downtime], of_machine=True),
    ]
    return [knob for knob in found if knob.options]


def _policy(real: History) -> Knob:
    names = ["fcfs", "sjf"]
    if real.backlog(np.zeros(len(real.jobs))).max() <= _CONSERVATIVE_DEPTH:
        names.append("conservative")
    return Knob("policy", [{"policy": name} for name in names], ordered=False, early=True, needs_gain=0.25)


def _placement(site: Site) -> Knob:
    """Where hosts are named, the records show how they were shared."""
    is_known = any(nodes.names or nodes.gpus for nodes in site.nodes)
    is_open = not is_known and any(nodes.cores > 1 for nodes in site.nodes)
    options = [{"placement": name} for name in ("whole", "pooled") if is_open]
    return Knob("placement", options, early=True, needs_gain=0.1, of_machine=True)


def _dispatch_delay(real: History) -> Knob:
    short = real.wait_s[real.wait_s < max(real.long_wait_s, 60)]
    typical = np.quantile(short, [0.05, 0.25, 0.5, 0.75]).tolist() if len(short) else []
    delays: set[float] = {rounded(wait_s) for wait_s in typical}
    # Logs count whole seconds, which hides a shorter delay; it matters only where all waits are short.
    if real.long_wait_s < 60:
        delays |= {0.25, 0.5, 0.75, 1}
    options = [{"dispatch_delay_s": delay} for delay in sorted(delays - {0})]
    return Knob("dispatch delay", options, ordered=False, early=True, of_machine=True, is_cause=False)


def _capacity(real: History, cores: int) -> Knob:
    """Offer the most cores seen in use in each period, and shares of that: a machine is seldom all in service."""
    order = np.argsort(real.start_s, kind="stable")
    starts = real.start_s[order]
    busy = real.in_use(real.jobs.cores, starts)
    steps: list[tuple[float, float]] = []
    for period in np.array_split(np.arange(len(starts)), _CAPACITY_PERIODS):
        peak = min(float(np.quantile(busy[period], 0.995)) / cores, 1)
        # Low use shows a small machine only if jobs were waiting.
        crowded = np.mean(real.wait_s[order[period]] > real.long_wait_s) > 0.05
        if not steps or peak > _CAPACITY_STEP * steps[-1][1] or (crowded and peak < steps[-1][1] / _CAPACITY_STEP**2):
            steps.append((starts[period[0]] // 3600 * 3600, peak))
        else:
            steps[-1] = (steps[-1][0], max(steps[-1][1], peak))

    def scaled(factor: float) -> list[Capacity]:
        during = [
            Capacity(since=instant_at(since) if place else None, share=significant(peak * factor, 3))
            for place, (since, peak) in enumerate(steps)
        ]
        # Too small a machine makes waits explode, so after these jobs it is taken to be halfway to its largest.
        largest = steps[0][1] if len(steps) == 1 else 1
        share = significant((during[-1].share + largest) / 2, 3)
        end = instant_at((max(real.jobs.submit_s.max(), steps[-1][0]) // 3600 + 1) * 3600)
        after = Capacity(since=end, share=share, basis={"share": "assumed: after the jobs that were fitted"})
        return during if share == during[-1].share else [*during, after]

    factors = (1, 0.97, 0.94, 0.9, 0.85, 0.78, 0.7, 0.6)
    return Knob("capacity", [{"capacity": scaled(factor)} for factor in factors])


def _priorities(real: History) -> Iterator[Knob]:
    wait = min(float(np.nanmean(real.wait_s)), 1e7)
    logs = pd.Series(portable.log(1 + real.wait_s / real.long_wait_s))
    by_queue = logs.groupby(pd.Series(real.jobs.queue)).agg(["mean", "count"])
    slowness = by_queue[by_queue["count"] >= FEWEST_WAITERS].nlargest(_MOST_RANKED_QUEUES, "count")["mean"]
    if len(slowness) > 1:
        leads = (slowness.median() - slowness).to_dict()
        tables = [{queue: rounded(wait * times * lead) for queue, lead in leads.items()} for times in (0.3, 2, 12)]
        yield Knob("queue priority", [{"priority": {"queues": table}} for table in tables])
    if len(real.jobs.user.categories) > 1:
        yield Knob("fair share", [{"priority": {"fair_share_s": rounded(wait * times)}} for times in (5, 40, 300)])
    if np.ptp(real.jobs.cores):
        sizes = [{"priority": {"size_s": rounded(wait * times)}} for times in (-100, -10, 10, 100)]
        yield Knob("priority by size", sizes, ordered=False)
    yield Knob("priority by length", [{"priority": {"length": weight}} for weight in (-1, 0.5, 2, 8)], ordered=False)


def _default_time_limit(real: History) -> Knob:
    missing = np.isnan(real.jobs.limit_s)
    limits = np.quantile(real.jobs.run_s[missing], [0.8, 0.99]).tolist() if missing.mean() > 0.05 else []
    return Knob("default limit", [{"default_time_limit_s": rounded(min(limit, 1e9))} for limit in limits])
