"""How long a number of slots take over a number of jobs, as random draws.

Each slot takes the next job when it is free. The end is the latest of start plus run time, over all jobs.
"""

import numpy as np
from scipy import special

from gridharvest.simulator.jobs import Floats

DRAWS = 2000
# Start times are found by playing so many slots; after so many rounds they only repeat.
_SLOTS_PLAYED = 1000
_ROUNDS_KEPT = 20
# Jobs are taken in blocks that grow from the last job backwards, since the last ones matter most.
_BLOCK_EDGES = np.unique(np.round(np.append(0, 1.4 ** np.arange(112))))
_FEWEST_IN_TAIL = 2
_MOST_IN_TAIL = 40
_LARGEST_LOG_EXCESS = 20


class RunTimes:
    """A model of run times, from the seconds that each of three or more jobs held its slot at speed 1.

    Those seconds include the job's failed attempts.
    """

    def __init__(self, seen_s: Floats) -> None:
        random = np.random.default_rng(0)
        self.mean_s = float(seen_s.mean())
        self._seen_s = np.sort(seen_s)
        self._luck = random.normal(size=(DRAWS, 1)) * seen_s.std() / self.mean_s

        runs = random.choice(seen_s, (_SLOTS_PLAYED, 3 * _ROUNDS_KEPT))
        runs *= self.mean_s / runs.mean()
        self._starts_s = np.sort(runs.cumsum(axis=1) - runs, axis=None)[: _SLOTS_PLAYED * _ROUNDS_KEPT]

        # A production has longer jobs than its sample. They follow a log-normal tail whose slope is itself uncertain.
        count = len(seen_s)
        in_tail = min(max(count // 3, _FEWEST_IN_TAIL), _MOST_IN_TAIL)
        self._share_below = np.arange(1, count + 1) / (count + 1)
        logs = np.log(self._seen_s[-1 - in_tail :])
        scores = special.ndtri(self._share_below[-1 - in_tail :])
        slope = (logs - logs[0]).sum() / (scores - scores[0]).sum()
        self._tail_s = self._seen_s[-1 - in_tail]
        self._tail_score = scores[0]
        self._slopes = slope * in_tail / random.gamma(in_tail, size=(DRAWS, 1))

        self._chances = random.random((DRAWS, len(_BLOCK_EDGES) - 1))
        self._longest_in_block_s = self._longest_s(np.diff(_BLOCK_EDGES), self._chances)

    def start_s(self, rounds: Floats) -> Floats:
        """Return the time by which the slots have started `rounds` jobs each, on average."""
        skipped = np.maximum(np.floor(rounds) + 1 - _ROUNDS_KEPT, 0)
        return np.asarray(self._starts_s[((rounds - skipped) * _SLOTS_PLAYED).astype(int)] + skipped * self.mean_s)

    def rounds_started(self, seconds: Floats) -> Floats:
        """Return how many jobs each slot has started by these times, on average: the inverse of `start_s`."""
        skipped = np.maximum(np.ceil((seconds - self._starts_s[-1]) / self.mean_s), 0)
        started = np.searchsorted(self._starts_s, seconds - skipped * self.mean_s, "right")
        return np.asarray(started / _SLOTS_PLAYED + skipped)

    def ends_s(self, jobs: float, slots: float) -> Floats:
        """Return `DRAWS` draws of the time from the first start to the last end."""
        whole = int(np.searchsorted(_BLOCK_EDGES, jobs)) - 1
        edges = np.append(_BLOCK_EDGES[: whole + 1], jobs)
        first_block = self._longest_s(np.diff(edges[-2:]), self._chances[:, [whole]])
        longest_s = np.hstack([self._longest_in_block_s[:, :whole], first_block])
        starts_s = self.start_s((jobs - (edges[:-1] + edges[1:]) / 2) / slots)
        return np.asarray((starts_s * np.exp(self._luck / np.sqrt(jobs)) + longest_s).max(axis=1))

    def _longest_s(self, counts: Floats, chances: Floats) -> Floats:
        """Return the run time below which the longest of `counts` jobs stays with each of `chances`."""
        share_above = -np.expm1(np.log(chances) / counts)
        beyond = -special.ndtri(share_above) - self._tail_score
        tail_s = self._tail_s * np.exp(np.minimum(self._slopes * beyond, _LARGEST_LOG_EXCESS))
        body_s = np.interp(1 - share_above, self._share_below, self._seen_s)
        return np.asarray(np.where(beyond > 0, tail_s, body_s))
