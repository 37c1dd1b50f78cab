"""How close simulated waits and completions are to the real ones."""

from dataclasses import dataclass

import numpy as np

from gridharvest.analysis.calibration.history import LONG_WAIT_S, History
from gridharvest.simulator.jobs import Floats

DAY_S = 86_400
WEEK_S = 7 * DAY_S


@dataclass(frozen=True)
class Score:
    """One model's scores. The wait figures are None where the log knows no waits, and the ratio if all are 0."""

    daily_accuracy: float
    weekly_accuracy: float
    wait_ks: float | None
    mean_wait_ratio: float | None
    mean_wait_s: float | None
    unfit_jobs: int
    """Jobs that the model could not run. They never complete and wait for ever, but stay out of the mean."""


def score(real: History, wait_s: Floats, wall_s: Floats, origin_s: float) -> Score:
    """Score simulated waits and wall times against the real ones. Days and weeks count from `origin_s`."""
    end_s = real.jobs.submit_s + wait_s + wall_s
    known = ~np.isnan(real.wait_s)
    unfit = np.isnan(wait_s)
    mean = float(wait_s[known & ~unfit].mean()) if (known & ~unfit).any() else None
    real_mean = mean_wait_s(real)
    return Score(
        daily_accuracy=accuracy(real.end_s - origin_s, end_s - origin_s, DAY_S),
        weekly_accuracy=accuracy(real.end_s - origin_s, end_s - origin_s, WEEK_S),
        wait_ks=wait_ks(real.wait_s[known], wait_s[known]) if known.any() else None,
        mean_wait_ratio=mean / real_mean if mean is not None and real_mean else None,
        mean_wait_s=mean,
        unfit_jobs=int(unfit.sum()),
    )


def mean_wait_s(real: History) -> float | None:
    """Return the mean of the waits that are known, or None."""
    known = real.wait_s[~np.isnan(real.wait_s)]
    return float(known.mean()) if len(known) else None


def accuracy(real_end_s: Floats, end_s: Floats, width_s: float) -> float:
    """Return 1 less the absolute error in completions, summed over bins of `width_s`, as a share of all jobs."""
    bins = np.floor(np.concatenate([real_end_s, end_s[~np.isnan(end_s)]]) / width_s).astype(np.int64)
    signs = np.where(np.arange(len(bins)) < len(real_end_s), -1, 1)
    bins -= bins.min()
    # A stray date would otherwise need billions of empty bins.
    if bins.max() > 10 * len(bins):
        bins = np.unique(bins, return_inverse=True)[1]
    return float(1 - np.abs(np.bincount(bins, signs)).sum() / len(real_end_s))


def wait_ks(real_s: Floats, simulated_s: Floats, from_s: float = LONG_WAIT_S) -> float:
    """Return the largest gap between the two cumulative distributions, at thresholds of `from_s` and more."""
    waits = np.concatenate([real_s, simulated_s])
    thresholds = np.unique(np.append(waits[waits >= from_s], from_s))
    return float(np.abs(share_within(real_s, thresholds) - share_within(simulated_s, thresholds)).max())


def share_within(wait_s: Floats, thresholds_s: Floats) -> Floats:
    """Return, for each threshold, the share of the waits that are no longer."""
    return np.searchsorted(np.sort(wait_s), thresholds_s, "right") / len(wait_s)
