"""What hints at a job's wait, beside the simulation: how long it has waited, and how its user's jobs have fared."""

import numpy as np
import pandas as pd

from gridharvest.analysis.forecasting.simulations import Situation
from gridharvest.simulator.jobs import Floats, Integers

WAITED, SIMULATED = range(2)
"""The columns of the time that a job has waited so far, and of the median of its simulated waits from now."""

_LATEST_OF_USER = 5
_LATEST_OF_QUEUE = 50
_SHORT_S = 60


def log_wait(seconds: Floats) -> Floats:
    """Return waits on the scale on which forecasts are learnt and scored. Parts of a minute count for little there."""
    return np.log1p(np.maximum(seconds, 0) / _SHORT_S)


def seconds_of(logs: Floats) -> Floats:
    """Undo `log_wait`."""
    return np.expm1(np.maximum(logs, 0)) * _SHORT_S


def recent_median_wait_s(situation: Situation) -> Floats:
    """Return for each present job the median wait of the latest jobs to start in its queue, or 0 if none has."""
    log = situation.log
    return np.nan_to_num(_of_latest(situation, log.jobs.queue.codes, log.start_s - log.jobs.submit_s, _LATEST_OF_QUEUE))


def signs_of(situation: Situation, simulated_s: Floats) -> Floats:
    """Return a row of signs for each present job, given its starts in the runs."""
    log, at_s, present = situation.log, situation.at_s, situation.present
    jobs = log.jobs
    # Where the log names no users, like requests stand for one.
    owner = np.where(jobs.user.codes < 0, log.kinds[:, 0], jobs.user.codes.astype(np.int64) * 2**20 + jobs.queue.codes)
    by_owner = pd.Series(situation.waiting).groupby(owner[present])
    turn = by_owner.cumsum().to_numpy()
    running = (by_owner.transform("size") - by_owner.transform("sum")).to_numpy()
    waited_s = at_s - jobs.submit_s[present]
    run_s = np.minimum(log.end_s, at_s) - log.start_s
    usual_run_s = np.nan_to_num(_of_latest(situation, owner, run_s, 4 * _LATEST_OF_USER, "mean"))
    since_start_s = np.fmin(_of_latest(situation, owner, at_s - log.start_s, 1), waited_s)
    pace_s = np.nan_to_num(_of_latest(situation, owner, at_s - log.start_s, _LATEST_OF_USER, "max")) / _LATEST_OF_USER
    own_wait_s = _of_latest(situation, owner, log.start_s - jobs.submit_s, _LATEST_OF_USER)
    queue_wait_s = recent_median_wait_s(situation)
    times_s = [
        waited_s,
        *np.quantile(simulated_s - situation.earliest_s, (1 / 2, 1 / 6, 5 / 6), axis=0, method="weibull"),
        since_start_s,
        # When its turn would come at the pace of its owner's latest starts, and if its owner is at a cap.
        turn * np.minimum(pace_s, waited_s),
        turn * usual_run_s / np.maximum(running, 1),
        np.where(np.isnan(own_wait_s), queue_wait_s, own_wait_s),
        queue_wait_s,
        np.nan_to_num(jobs.limit_s[present]),
    ]
    counts = [turn, running, jobs.cores[present], np.full(len(present), situation.waiting.sum())]
    return np.column_stack([*map(log_wait, times_s), *map(np.log1p, counts)])


def _of_latest(situation: Situation, group: Integers, values: Floats, count: int, figure: str = "median") -> Floats:
    """Return for each present job a figure of the `values` of the jobs of its group that started last, or NaN."""
    start_s = situation.log.start_s
    wanted = group[situation.present]
    started = np.flatnonzero(np.isfinite(start_s) & np.isin(group, wanted))
    started = started[np.argsort(start_s[started], kind="stable")]
    latest = pd.Series(values[started], group[started]).groupby(level=0).tail(count)
    figures: Floats = latest.groupby(level=0).agg(figure).reindex(wanted).to_numpy()
    return figures
