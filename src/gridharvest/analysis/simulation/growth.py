"""More or less of the recorded work: a replay with some submissions copied, or left out."""

import math
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gridharvest.analysis.presenting.readable import counted, number, percent
from gridharvest.analysis.simulation.replay import Replay
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.generating import MAX_GENERATED_JOBS
from gridharvest.simulator.jobs import Flags, Floats, Integers, Jobs, labelled

MAX_LOAD = 100
_DAY_S = 86_400
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
# A burst that is more than this share of the jobs is copied job by job, or no load could be met closely.
_LARGEST_BURST = 0.01
_COPY_PREFIX = "synthetic-"


@dataclass(frozen=True)
class Growth:
    """`load` times the recorded work. At a load of 1 it is the replay itself, whatever the seed."""

    load: float = 1
    seed: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.load, Real) or not 0 < self.load <= MAX_LOAD:
            raise AnalysisError(f"load={self.load}: the load is a positive number up to {MAX_LOAD}, such as 1.3")

    def applied_to(self, replay: Replay) -> Replay:
        """Return the replay with whole submissions copied or left out. A greater load takes the same ones and more.

        Jobs from before the selected period stay as they are.
        """
        if self.load == 1:
            return replay
        if len(replay.jobs) * (self.load - 1) > MAX_GENERATED_JOBS:
            raise AnalysisError(f"a load of {self.load:g} would add more than {MAX_GENERATED_JOBS:,} jobs")
        submission = _submissions(replay)
        turn = _turns(replay.jobs, submission, self.seed)[submission]
        selected = ~replay.carried_over
        if self.load < 1:
            kept = selected & (turn < self.load)
            if not kept.any():
                raise AnalysisError(f"a load of {self.load:g} leaves none of the {counted(int(selected.sum()), 'job')}")
            return _rearranged(replay, [(np.flatnonzero(kept | ~selected), np.zeros(1))])
        parts = [(np.arange(len(turn)), np.zeros(1))]
        for copy in range(1, math.ceil(self.load)):
            copied = np.flatnonzero(selected & (turn < self.load - copy))
            parts.append((copied, _shifts_s(replay, submission, copy)[copied]))
        return _rearranged(replay, parts)

    def notes(self, recorded: Replay, grown: Replay) -> list[str]:
        """Return a sentence on what `applied_to` made of the `recorded` jobs, or none at a load of 1."""
        if self.load == 1:
            return []
        jobs, core_s = _totals(recorded)
        grown_jobs, grown_core_s = _totals(grown)
        amount = f"{counted(abs(grown_jobs - jobs), 'job')}, {percent(abs(grown_core_s / core_s - 1))} of the core time"
        if self.load < 1:
            return [f"A load of {number(self.load)} leaves out {amount}."]
        return [
            f"A load of {number(self.load)} adds {amount}. They are synthetic: copies of recorded submissions by the "
            "same users and accounts, whose caps they share."
        ]


def is_copy(job_id: pa.ChunkedArray) -> Flags:
    """Return which of these jobs a load above 1 has added."""
    return np.asarray(pc.starts_with(job_id, _COPY_PREFIX).fill_null(False))


def _totals(replay: Replay) -> tuple[int, float]:
    selected = ~replay.carried_over
    return int(selected.sum()), float((replay.jobs.cores * replay.jobs.run_s)[selected].sum())


def _submissions(replay: Replay) -> Integers:
    """Return for each job the number of its submission.

    One submission is a chain of dependencies, a job's attempts, an array with a limit, or a burst: what one user
    submitted in one instant, as the tasks of any array are.
    """
    jobs = replay.jobs
    positions = pd.Series(np.arange(len(jobs)))
    in_array = positions[jobs.array.codes >= 0]
    first_task = in_array.groupby(jobs.array.codes[in_array]).transform("first")
    bursts = positions.groupby([jobs.user.codes, jobs.submit_s])
    in_burst = (jobs.user.codes >= 0) & (bursts.transform("size") <= _LARGEST_BURST * len(jobs))
    links = np.concatenate(
        [
            jobs.depends_on,
            replay.earlier_attempts,
            np.column_stack([in_array, first_task]),
            np.column_stack([positions, bursts.transform("first")])[in_burst],
        ]
    )
    graph = coo_array((np.ones(len(links), bool), tuple(links.T)), shape=(len(jobs), len(jobs)))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)


def _turns(jobs: Jobs, submission: Integers, seed: int) -> Floats:
    """Return for each submission a number from 0 to 1. Those below any share are that share of each kind of work.

    A plain draw would miss the share by far, since a few large jobs have most of the core time.
    """
    _, first_job, sizes = np.unique(submission, return_index=True, return_counts=True)
    core_s = np.bincount(submission, jobs.cores * jobs.run_s)
    size_class = np.frexp(sizes)[1]
    by_kind = np.lexsort([core_s, size_class, jobs.queue.codes[first_job]])
    turns = np.empty(len(sizes))
    turns[by_kind] = (np.random.default_rng(seed).random() + _GOLDEN_RATIO * np.arange(len(sizes))) % 1
    return turns


def _shifts_s(replay: Replay, submission: Integers, copy: int) -> Floats:
    """Return how much later than each job its `copy`-th copy comes. What would pass the log's end goes to its start.

    Beside its original, a copy would double a burst rather than add one. Whole weeks or days keep the cycles.
    """
    jobs = replay.jobs
    selected_s = jobs.submit_s[~replay.carried_over]
    first_s = selected_s.min()
    span_s = selected_s.max() - first_s
    if not span_s:
        return np.zeros(len(jobs))
    step_s = next((step for step in (7 * _DAY_S, _DAY_S) if span_s >= 2 * step), span_s / 7.5)
    by_submission = pd.DataFrame({"submit_s": jobs.submit_s, "stays": jobs.reservation.codes >= 0}).groupby(submission)
    began_s = np.maximum(by_submission["submit_s"].transform("min").to_numpy(), first_s)
    step, within_s = np.divmod(began_s - first_s, step_s)
    steps = np.maximum((span_s - within_s) // step_s, step) + 1
    # A reservation does not move, so neither do its jobs.
    return np.where(by_submission["stays"].transform("any"), 0, ((step + copy) % steps - step) * step_s)


def _rearranged(replay: Replay, parts: list[tuple[Integers, Floats]]) -> Replay:
    """Return a replay of the `parts`: positions of jobs, and how much later they come. All but the first are copies."""
    source = np.concatenate([positions for positions, _ in parts])
    shift_s = np.concatenate([np.broadcast_to(shifts, len(positions)) for positions, shifts in parts])
    copy = np.repeat(np.arange(len(parts)), [len(positions) for positions, _ in parts])
    order = np.lexsort([replay.jobs.submit_s[source] + shift_s, replay.dated[source]])
    source = source[order]
    shift_s = shift_s[order]
    copy = copy[order]

    dependencies = []
    earlier_attempts = []
    initial = replay.initial
    for part in range(len(parts)):
        moved_to = np.full(len(replay.jobs), -1)
        moved_to[source[copy == part]] = np.flatnonzero(copy == part)
        dependencies.append(_whole_pairs(moved_to[replay.jobs.depends_on]))
        earlier_attempts.append(_whole_pairs(moved_to[replay.earlier_attempts]))
        if initial and part == 0:
            running = [each._replace(job=int(moved_to[each.job])) for each in initial.running]
            initial = replace(initial, running=running)

    jobs = replay.jobs.take(source)
    jobs = replace(
        jobs,
        submit_s=jobs.submit_s + shift_s,
        begin_s=jobs.begin_s + shift_s,
        array=_own_arrays(jobs.array, copy),
        depends_on=np.concatenate(dependencies),
    )
    prefixes = pa.array(["", *(f"{_COPY_PREFIX}{part}-" for part in range(1, len(parts)))], replay.job_id.type)
    nothing = pa.scalar("", replay.job_id.type)
    return replace(
        replay,
        jobs=jobs,
        job_id=pc.binary_join_element_wise(prefixes.take(copy), replay.job_id.take(source), nothing),
        cpu_model=replay.cpu_model[source],
        real_wait_s=np.where(copy > 0, np.nan, replay.real_wait_s[source]),
        dated=replay.dated[source],
        requests=None if replay.requests is None else replay.requests.iloc[source],
        first_submit_s=replay.first_submit_s[source] + shift_s,
        earlier_attempts=np.concatenate(earlier_attempts),
        initial=initial,
    )


def _whole_pairs(pairs: Integers) -> Integers:
    whole: Integers = pairs[(pairs >= 0).all(axis=1)]
    return whole


def _own_arrays(arrays: pd.Categorical, copy: Integers) -> pd.Categorical:
    """Return the jobs' arrays, with each copy of one as another array, so that it has its own limit."""
    keys = np.where(arrays.codes >= 0, arrays.codes + copy * len(arrays.categories), np.nan)
    codes, distinct = pd.factorize(keys)
    return labelled(codes, [str(number) for number in range(len(distinct))])
