"""Random holds, which stand in for the waiting that no cause explains."""

import numpy as np

from gridharvest.analysis.calibration.fitting.knobs import rounded
from gridharvest.analysis.calibration.fitting.loss import PERIOD_WEIGHTS, Loss
from gridharvest.analysis.calibration.history import History
from gridharvest.simulator import portable
from gridharvest.simulator.jobs import Floats
from gridharvest.simulator.model.scheduler import Hold

# In units of a long wait. Holds of days are left out: they say nothing about the months to come.
_MEAN_LENGTHS = (2, 16, 128)
_SHARES = (0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1)
_SHORT_S = 7200
_ROUNDS = 2
_NEEDS_GAIN = 0.005


def fit_holds(real: History, loss: Loss, wait_s: Floats, wall_s: Floats) -> list[Hold]:
    """Return the holds that, added to a simulation's waits, best give the log's distribution and daily completions.

    Nothing is simulated: a hold is taken to delay only its own job. Only half of the long holds that fit best are kept,
    since long waits of unknown cause often do not recur.
    """
    random = np.random.default_rng(0)
    means_s = [rounded(times * real.long_wait_s) for times in _MEAN_LENGTHS]
    lots = random.random((len(means_s), len(wait_s)))
    lengths_s = -portable.log(1 - random.random(lots.shape)) * np.array(means_s)[:, None]

    def error(shares: list[float]) -> float:
        held_s = wait_s + np.where(lots < np.array(shares)[:, None], lengths_s, 0).sum(axis=0)
        return portable.dot(loss.of_days(held_s, wall_s) + loss.of_distribution(held_s), PERIOD_WEIGHTS)

    shares: list[float] = [0] * len(means_s)
    least = error(shares)
    for length in list(range(len(means_s))) * _ROUNDS:
        for step in (1, -1):
            # One lot decides for all shares, so the error changes smoothly and the first rise ends the walk.
            place = _SHARES.index(shares[length])
            last = least
            for share in _SHARES[place::step][1:]:
                trial = [*shares[:length], share, *shares[length + 1 :]]
                found = error(trial)
                if found > last + _NEEDS_GAIN:
                    break
                last = found
                if found < least - _NEEDS_GAIN:
                    shares, least = trial, found
    return [
        Hold(share=share if mean_s <= _SHORT_S else share / 2, mean_s=mean_s)
        for share, mean_s in zip(shares, means_s, strict=True)
        if share
    ]
