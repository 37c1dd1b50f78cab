"""Draw how long jobs will run, from the jobs like them and the time that they have run already."""

import numpy as np
import pandas as pd

from gridharvest.analysis.forecasting.job_log import JobLog
from gridharvest.simulator.jobs import Flags, Floats, Integers

# So many of a kind's latest finished jobs count, times the degree of likeness.
_LATEST = 30
# The next wider kind counts as so many like jobs.
_WEIGHT_OF_WIDER = 0.5
# Jobs with fewer like ones that have finished probably all err the same way.
_FEWEST_TO_GO_ALONE = 3
# Assumed of a job with no limit on a site where none has finished.
_UNKNOWN_RUN_S = 3600
_MOST_TIMES_LONGER = 10


class _Examples:
    """The lengths of the latest jobs of each kind, at one degree of likeness."""

    def __init__(self, kind: Integers, length: Floats, is_whole: Integers, start_s: Floats, most: int) -> None:
        self.kind = pd.factorize(kind)[0]
        started = np.flatnonzero(np.isfinite(start_s))
        latest_first = started[np.argsort(-start_s[started], kind="stable")]
        whole_so_far = pd.Series(is_whole[latest_first]).groupby(self.kind[latest_first]).cumsum().to_numpy()
        kept = latest_first[whole_so_far <= most]
        keys = self._keys(kept, length[kept])
        order = np.argsort(keys, kind="stable")
        self._sorted_keys = keys[order]
        self.job = kept[order]
        self.finished = np.bincount(self.kind[kept], is_whole[kept], len(kind))[self.kind]

    def _keys(self, jobs: Integers, length: Floats) -> Floats:
        """Return numbers that sort by kind and then by length."""
        keys: Floats = self.kind[jobs] + np.log1p(length) / 64
        return keys

    def longer_than(self, jobs: Integers, length: Floats) -> tuple[Integers, Integers]:
        """Return for each job where in `job` the longer ones of its kind begin, and how many there are."""
        first = np.searchsorted(self._sorted_keys, self._keys(jobs, length), "right")
        return first, np.searchsorted(self._sorted_keys, self.kind[jobs] + 1) - first


class RunTimes:
    """What a log that ends at `at_s` says of run times. Lengths are shares of the time limit, where a job has one."""

    def __init__(self, log: JobLog, at_s: float) -> None:
        self._has_limit = log.jobs.limit_s > 0
        self._scale = np.where(self._has_limit, np.minimum(log.jobs.limit_s, 1e9), 1)
        self._run_s = np.maximum(np.minimum(log.end_s, at_s) - log.start_s, 0)
        self._length = self._run_s / self._scale
        self._is_whole = np.isfinite(log.start_s) & np.isfinite(log.end_s) & ~log.was_interrupted
        self._is_running = np.isfinite(log.start_s) & np.isinf(log.end_s)
        self._given_s = log.given_run_s
        self._levels = [
            _Examples(kind, self._length, self._is_whole.astype(np.int64), log.start_s, _LATEST * degree)
            for degree, kind in enumerate(log.kinds.T, 1)
        ]

    def draw(self, jobs: Integers, random: np.random.Generator) -> Floats:
        """Return a whole run time for each of these positions in the log. A finished job keeps its own.

        Each job takes the length of a like one that ran longer than it has so far. If that one has not finished
        either, the draw goes on from its length, which is Kaplan and Meier's estimate.
        """
        closest = self._levels[0]
        alone = (closest.finished[jobs] >= _FEWEST_TO_GO_ALONE) | self._is_whole[jobs]
        stream = pd.factorize(np.where(alone, -1 - np.arange(len(jobs)), closest.kind[jobs]))[0]
        length = self._length[jobs]
        is_open = ~self._is_whole[jobs]
        for examples in self._levels:
            drawing = np.flatnonzero(is_open)
            while len(drawing):
                first, count = examples.longer_than(jobs[drawing], length[drawing])
                pick = (random.random(len(jobs))[stream[drawing]] * (count + _WEIGHT_OF_WIDER)).astype(np.int64)
                drawing, like = drawing[pick < count], examples.job[(first + pick)[pick < count]]
                length[drawing] = self._length[like]
                is_open[drawing] = ~self._is_whole[like]
                drawing = drawing[is_open[drawing]]
        guessed = _without_examples(length, self._has_limit[jobs], random.random(len(jobs))[stream])
        run_s = np.where(is_open, guessed, length) * self._scale[jobs]
        run_s = np.where(np.isnan(self._given_s[jobs]), run_s, self._given_s[jobs])
        least_s: Floats = np.where(self._is_running[jobs], self._run_s[jobs], 0) + 1
        return np.asarray(np.maximum(run_s, least_s))


def _without_examples(length: Floats, has_limit: Flags, chance: Floats) -> Floats:
    """Return lengths spread evenly up to the limit. A job with none is as likely as not to be half done."""
    unlimited = np.where(length > 0, length + time_to_come(length, chance), time_to_come(_UNKNOWN_RUN_S, chance))
    return np.where(has_limit, length + chance * np.maximum(1 - length, 0), unlimited)


def time_to_come(so_far: Floats | float, chance: Floats | float) -> Floats:
    """Return how much longer something lasts that is seen at a random point of its life. `chance` is from 0 to 1."""
    return np.asarray(so_far * np.minimum(chance / (1 - chance), _MOST_TIMES_LONGER))
