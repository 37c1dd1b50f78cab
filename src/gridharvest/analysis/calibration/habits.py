"""Users who wait for their own jobs, on any machine: chains of dependencies, throttled arrays, personal limits."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridharvest.analysis.calibration.history import History
from gridharvest.analysis.calibration.loss import Loss
from gridharvest.analysis.calibration.scoring import DAY_S
from gridharvest.analysis.calibration.settings import Knob, rounded
from gridharvest.simulator import portable
from gridharvest.simulator.jobs import Floats, Jobs
from gridharvest.simulator.model.scheduler import Limit, Scheduler
from gridharvest.simulator.model.site import NodeType, Site
from gridharvest.simulator.running import run_jobs

KNOB = "users' own limits"

_CAPS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512, 1024)
_FEWEST_WAITERS = 20
_FEWEST_DAYS = 3
_LEAST_SHARE_EXPLAINED = 0.1
_LISTED = (5, 15, 30)
# A habit belongs to one user's jobs of about one size: 1 to 3 cores, 4 to 15, and so on.
_SIZES = 32


def own_limits(real: History, loss: Loss, explained_s: Floats, dispatch_delay_s: float) -> Knob:
    """A cap for each user whose waits it explains better than the model's `explained_s` do.

    A habit holds no job longer, and no greater backlog, than the log shows for it: the user may change.
    """
    users = real.jobs.user
    kind = users.codes.astype(np.int64) * _SIZES + portable.log2(real.jobs.cores).astype(np.int64) // 2
    long_waits = pd.Series(real.wait_s).where(real.wait_s > real.long_wait_s).groupby(kind)
    chosen = (long_waits.transform("count") >= _FEWEST_WAITERS).to_numpy() & (users.codes >= 0)
    if not chosen.any():
        return Knob(KNOB, [])
    jobs, kind, patience_s = real.jobs.take(chosen), kind[chosen], long_waits.quantile(0.9)
    day = ((jobs.submit_s - jobs.submit_s.min()) // DAY_S).astype(np.int64)
    kind_days, kind_day = np.unique(kind << 32 | day, return_inverse=True)
    longest_s, errors, trials = patience_s[kind].to_numpy(), loss.by_job(explained_s)[chosen], []
    for cap in _CAPS:
        capped_s, wait_s = _waits_alone(jobs, kind, cap, dispatch_delay_s), explained_s.copy()
        wait_s[chosen] = np.maximum(wait_s[chosen], np.minimum(capped_s, longest_s))
        gain = pd.Series(np.bincount(kind_day, errors - loss.by_job(wait_s)[chosen]), kind_days >> 32)
        # A habit shows on several days, and still pays without the best of them.
        days, by_kind = (gain > 0).groupby(level=0).sum(), gain.groupby(level=0)
        trials.append((by_kind.sum() - by_kind.max()).where(days >= _FEWEST_DAYS, 0).rename(cap))
        if capped_s.max() <= real.long_wait_s:
            break
    gains = pd.concat(trials, axis=1)
    best, best_cap = gains.max(axis=1), gains.idxmax(axis=1)
    convincing = best[best > _LEAST_SHARE_EXPLAINED * pd.Series(errors).groupby(kind).sum()].nlargest(max(_LISTED))
    backlog = pd.Series(real.take(chosen).backlog(kind)).groupby(kind).max()
    limits = [
        Limit(
            user=users.categories[habit // _SIZES],
            min_cores=4 ** (habit % _SIZES),
            max_cores=4 ** (habit % _SIZES + 1) - 1,
            jobs=int(best_cap[habit]),
            at_most_s=rounded(patience_s[habit]),
            at_most_waiting=rounded(backlog[habit]),
        )
        for habit in convincing.index
    ]
    counts = sorted({min(count, len(limits)) for count in _LISTED} - {0})
    return Knob(KNOB, [{"limits": limits[:count]} for count in counts])


def _waits_alone(jobs: Jobs, kind: NDArray[np.int64], cap: int, dispatch_delay_s: float) -> Floats:
    """A machine with `cap` slots serves one kind after the other, each in a stretch of time of its own."""
    kind, submit_s = pd.factorize(kind)[0], jobs.submit_s - jobs.submit_s.min()
    stretch_s = np.ceil(submit_s.max() + np.bincount(kind, jobs.run_s + dispatch_delay_s)) + 1
    alone = Jobs.of(submit_s + (np.cumsum(stretch_s) - stretch_s)[kind], jobs.run_s, 1)
    scheduler = Scheduler(policy="fcfs", dispatch_delay_s=dispatch_delay_s)
    return run_jobs(
        alone, Site(name="slots", nodes=[NodeType(name="slot", count=cap, cores=1)], scheduler=scheduler)
    ).wait_s
