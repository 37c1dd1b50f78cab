"""Caps on single users who wait for their own jobs: chains of dependencies, throttled arrays, personal limits.

A cap applies to a *class*: one user's jobs of about one size (1 to 3 cores, 4 to 15, and so on).
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridharvest.analysis.calibration.fitting.knobs import Knob, rounded
from gridharvest.analysis.calibration.fitting.loss import Loss
from gridharvest.analysis.calibration.history import History
from gridharvest.analysis.calibration.scoring import DAY_S
from gridharvest.simulator import portable
from gridharvest.simulator.jobs import Floats, Jobs
from gridharvest.simulator.model.caps import Limit
from gridharvest.simulator.model.scheduler import Scheduler
from gridharvest.simulator.model.site import NodeType, Site
from gridharvest.simulator.running import run_jobs

USER_CAPS = "users' own caps"
"""The knob's name."""

_CAPS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512, 1024)
_FEWEST_WAITERS = 20
_FEWEST_DAYS = 3
_LEAST_SHARE_EXPLAINED = 0.1
_CAPS_TO_KEEP = (5, 15, 30)
# A class is numbered user * _SIZES + size.
_SIZES = 32


def user_caps_knob(real: History, loss: Loss, explained_s: Floats, dispatch_delay_s: float) -> Knob:
    """Return a knob that caps each class whose waits a cap explains better than the model's `explained_s` do.

    A cap holds no job longer, and no greater backlog, than the log shows for its class: the user may change.
    """
    users = real.jobs.user
    job_class = users.codes.astype(np.int64) * _SIZES + portable.log2(real.jobs.cores).astype(np.int64) // 2
    long_waits = pd.Series(real.wait_s).where(real.wait_s > real.long_wait_s).groupby(job_class)
    chosen = (long_waits.transform("count") >= _FEWEST_WAITERS).to_numpy() & (users.codes >= 0)
    if not chosen.any():
        return Knob(USER_CAPS, [])
    jobs = real.jobs.take(chosen)
    job_class = job_class[chosen]
    longest_wait_s = long_waits.quantile(0.9)
    longest_of_job_s = longest_wait_s[job_class].to_numpy()
    errors = loss.by_job(explained_s)[chosen]
    day = ((jobs.submit_s - jobs.submit_s.min()) // DAY_S).astype(np.int64)
    # One number for each pair, with the class in its upper 32 bits.
    class_days, class_day_of_job = np.unique(job_class << 32 | day, return_inverse=True)

    gains_by_cap = []
    for cap in _CAPS:
        capped_s = _waits_under_cap(jobs, job_class, cap, dispatch_delay_s)
        wait_s = explained_s.copy()
        wait_s[chosen] = np.maximum(wait_s[chosen], np.minimum(capped_s, longest_of_job_s))
        daily_gain = np.bincount(class_day_of_job, errors - loss.by_job(wait_s)[chosen])
        gains_by_cap.append(_lasting_gain(pd.Series(daily_gain, class_days >> 32)).rename(cap))
        if capped_s.max() <= real.long_wait_s:
            break
    gains = pd.concat(gains_by_cap, axis=1)
    best_gain = gains.max(axis=1)
    best_cap = gains.idxmax(axis=1)
    least_gain = _LEAST_SHARE_EXPLAINED * pd.Series(errors).groupby(job_class).sum()
    convincing = best_gain[best_gain > least_gain].nlargest(max(_CAPS_TO_KEEP))

    backlog = pd.Series(real.take(chosen).backlog(job_class)).groupby(job_class).max()
    caps = [
        Limit(
            user=users.categories[each // _SIZES],
            min_cores=4 ** (each % _SIZES),
            max_cores=4 ** (each % _SIZES + 1) - 1,
            jobs=int(best_cap[each]),
            at_most_s=rounded(longest_wait_s[each]),
            at_most_waiting=rounded(backlog[each]),
        )
        for each in convincing.index
    ]
    counts = sorted({min(count, len(caps)) for count in _CAPS_TO_KEEP} - {0})
    return Knob(USER_CAPS, [{"limits": caps[:count]} for count in counts])


def _lasting_gain(daily_gain: "pd.Series[float]") -> "pd.Series[float]":
    """Sum each class's daily gains but for its best day. A class that gains on too few days gets 0."""
    days_gained = (daily_gain > 0).groupby(level=0).sum()
    by_class = daily_gain.groupby(level=0)
    return (by_class.sum() - by_class.max()).where(days_gained >= _FEWEST_DAYS, 0)


def _waits_under_cap(jobs: Jobs, job_class: NDArray[np.int64], cap: int, dispatch_delay_s: float) -> Floats:
    """Return each job's wait if its class could run only `cap` jobs at once."""
    # One run on a machine of `cap` cores serves all classes, since each is moved to a stretch of time of its own.
    code = pd.factorize(job_class)[0]
    submit_s = jobs.submit_s - jobs.submit_s.min()
    stretch_s = np.ceil(submit_s.max() + np.bincount(code, jobs.run_s + dispatch_delay_s)) + 1
    offset_s = np.cumsum(stretch_s) - stretch_s
    site = Site(
        name="slots",
        nodes=[NodeType(name="slot", count=cap, cores=1)],
        scheduler=Scheduler(policy="fcfs", dispatch_delay_s=dispatch_delay_s),
    )
    return run_jobs(Jobs.of(submit_s + offset_s[code], jobs.run_s, 1), site).wait_s
