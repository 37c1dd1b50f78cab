"""How the waits differ between two cases, by partition, account and size, and how much of that is chance."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from gridharvest.analysis.simulation.cases import Case, Progress
from gridharvest.analysis.simulation.contrast import changes_between
from gridharvest.analysis.simulation.replay import Replay
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.jobs import Floats, Jobs, labelled
from gridharvest.simulator.model.site import Site, Trust
from gridharvest.simulator.outcome import Outcome
from gridharvest.simulator.policies import built_in

MEAN_WAIT = "mean_wait_s"
P95_WAIT = "p95_wait_s"
UNNAMED = "(none)"
MIN_RERUNS = 3
MAX_RERUNS = 1000
# By default a small log is rerun 20 times, and a larger one less often, down to 5 times from 400,000 jobs on.
_USUAL_RERUNS = (5, 20)
_JOBS_IN_ALL_RERUNS = 2_000_000
_PERIODS = 50
_SHARES = np.linspace(0.01, 0.99, 99)


@dataclass(frozen=True)
class WhatIf:
    """The waits before and after a change."""

    changes: list[str]
    """In words, how the two sides differ."""
    reruns: int
    waits: pd.DataFrame
    """One row for each `figure` (`mean_wait_s`, `p95_wait_s`) of each group, which `by` (all, partition, account,
    size) and `name` identify. `before`, `after` and `change` each have an interval, as `change_low` to `change_high`.
    `jobs` and `unfit_jobs` count after, and `jobs_before` and `unfit_jobs_before`. `grade` is from the verdict."""
    percentiles: pd.DataFrame
    """The wait that a `share` of all jobs stays within, `before` and `after`."""
    periods: pd.DataFrame
    """The mean wait, `before` and `after`, of the jobs submitted in the period from `start_s` on."""

    def rows(self, by: str, figure: str) -> pd.DataFrame:
        """Return the rows of `waits` for one figure and one way of grouping."""
        return self.waits[(self.waits["by"] == by) & (self.waits["figure"] == figure)].reset_index(drop=True)


class Scatter:
    """How figures vary about those of a first run. It keeps sums, so its size does not grow with the reruns."""

    def __init__(self, first: Floats) -> None:
        self._first = first
        self._count = np.zeros_like(first)
        self._sum = np.zeros_like(first)
        self._squares = np.zeros_like(first)

    def add(self, values: Floats) -> None:
        offsets = values - self._first
        self._count += ~np.isnan(offsets)
        self._sum += np.nan_to_num(offsets)
        self._squares += np.nan_to_num(offsets) ** 2

    def interval(self) -> tuple[Floats, Floats]:
        """Return Student's 95% interval for one more rerun, widened to hold the first run. NaN with too few reruns."""
        count = np.where(self._count >= MIN_RERUNS, self._count, np.nan)
        mean = self._sum / count
        variance = np.maximum(self._squares - count * mean**2, 0) / (count - 1)
        # The last digits of t depend on the C library.
        margin = stdtrit(count - 1, 0.975).round(9) * np.sqrt(variance * (1 + 1 / count))
        return self._first + np.minimum(mean - margin, 0), self._first + np.maximum(mean + margin, 0)


def rerun_count(reruns: int | None, job_count: int, *cases: Case) -> int:
    """Return how often to rerun: as asked, or else as the log's length allows. Policies in Python are too slow."""
    if reruns is not None:
        if reruns != 0 and reruns not in range(MIN_RERUNS, MAX_RERUNS + 1):
            raise AnalysisError(f"an interval takes from {MIN_RERUNS} to {MAX_RERUNS:,} reruns, and 0 gives none")
        return int(reruns)
    policies = [case.policy or case.sites[0].scheduler.policy for case in cases]
    if not all(isinstance(policy, str) and built_in(policy) for policy in policies):
        return 0
    return int(np.clip(_JOBS_IN_ALL_RERUNS // job_count, *_USUAL_RERUNS))


class Waits:
    """What a comparison keeps of one run."""

    def __init__(self, replay: Replay, outcome: Outcome) -> None:
        self._replay = replay
        self._selected = ~replay.carried_over
        self._wait_s = pd.Series(outcome.wait_s[self._selected])

    def by_group(self, site: Site) -> pd.DataFrame:
        """Return the figures and counts of each group, by `by` and `name`. `site` names the default partition."""
        jobs = self._replay.jobs
        labels = {
            "all": labelled(np.zeros(len(jobs), np.int8), ["all"]),
            "partition": partitions_of(jobs, site),
            "account": _filled(jobs.group, UNNAMED),
            "size": _sizes(jobs),
        }
        tables = {}
        for by, names in labels.items():
            groups = self._wait_s.groupby(pd.Series(names[self._selected]), observed=True)
            ran = groups.count()
            figures = {MEAN_WAIT: groups.mean(), P95_WAIT: groups.quantile(0.95)}
            tables[by] = pd.DataFrame({"jobs": ran, "unfit_jobs": groups.size() - ran, **figures}).rename(index=str)
        return pd.concat(tables, names=["by", "name"])

    def percentiles(self) -> Floats:
        return np.asarray(self._wait_s.quantile(_SHARES), np.float64)

    def by_period(self, starts_s: Floats) -> Floats:
        period = np.searchsorted(starts_s[1:], self._replay.jobs.submit_s[self._selected], "right")
        return np.asarray(self._wait_s.groupby(period).mean().reindex(range(len(starts_s))), np.float64)


def partitions_of(jobs: Jobs, site: Site) -> pd.Categorical:
    """Return the queue or partitions that each job names, or else the site's default."""
    defaults = [each.name for each in site.partitions if each.default] + [each.name for each in site.partitions]
    return _filled(jobs.queue, defaults[0] if defaults else UNNAMED)


def _filled(labels: pd.Categorical, missing: str) -> pd.Categorical:
    names = sorted({*labels.categories, missing})
    return pd.Categorical(pd.Series(labels.set_categories(names)).fillna(missing))


def _sizes(jobs: Jobs) -> pd.Categorical:
    """Return each job's class of size: by its GPUs if it has any, and otherwise by its cores."""
    names = _size_names("core", 4) + _size_names("GPU", 2)
    by_cores = (np.frexp(jobs.cores - 1)[1] + 1) // 2
    by_gpus = len(_size_names("core", 4)) + np.frexp(np.maximum(jobs.gpus, 1) - 1)[1]
    return labelled(np.where(jobs.gpus > 0, by_gpus, by_cores), names)


def _size_names(unit: str, factor: int) -> list[str]:
    """Return the names of classes that end at the powers of `factor`, as "1 core", "2-4 cores" and "5-16 cores"."""
    names = [f"1 {unit}"]
    for power in range(64):
        least = factor**power + 1
        most = factor ** (power + 1)
        names.append(f"{least}-{most} {unit}s" if least < most else f"{most} {unit}s")
    return names


def compared(
    recorded: Replay,
    cases: tuple[Case, Case],
    first: tuple[Waits, Waits],
    reruns: int,
    trust: Trust | None,
    progress: Progress | None,
) -> WhatIf:
    """Return the waits of the `first` runs before and after, with intervals from `reruns` of both `cases`.

    Both sides of a rerun get the same perturbed jobs, and the interval of the change comes from their differences.
    """
    site = cases[1].sites[0]
    before, after = (waits.by_group(site) for waits in first)
    groups = after.index.append(before.index.difference(after.index, sort=False))
    figures = _side_by_side(before, after, groups)
    scatter = Scatter(figures)
    for rerun in range(1, reruns + 1):
        shown = labelled_progress(progress, f"rerun {rerun} of {reruns}")
        old, new = (waits.by_group(site) for waits in _rerun(recorded, cases, rerun, shown))
        scatter.add(_side_by_side(old, new, groups))

    table = _table(before.reindex(groups), after.reindex(groups), figures, scatter)
    table["grade"] = table["name"].map(trust.queues if trust else {}).astype("str").where(table["by"] == "partition")
    table.loc[table["by"] == "all", "grade"] = trust.grade if trust else None
    submit_s = recorded.jobs.submit_s[~recorded.carried_over]
    starts_s = np.unique(np.linspace(submit_s.min(), submit_s.max(), _PERIODS, endpoint=False))
    sides = dict(zip(("before", "after"), first, strict=True))
    percentiles = pd.DataFrame({"share": _SHARES} | {side: waits.percentiles() for side, waits in sides.items()})
    periods = pd.DataFrame({"start_s": starts_s} | {side: waits.by_period(starts_s) for side, waits in sides.items()})
    return WhatIf(changes_between(*cases), reruns, table, percentiles, periods)


def _rerun(recorded: Replay, cases: tuple[Case, Case], rerun: int, progress: Progress | None) -> Iterator[Waits]:
    before, after = cases
    replay = before.replay_of(recorded, rerun)
    yield Waits(replay, before.afresh().run(replay, progress))
    if after.growth != before.growth:
        replay = after.replay_of(recorded, rerun)
    yield Waits(replay, after.afresh().run(replay, progress))


def labelled_progress(progress: Progress | None, label: str) -> Progress | None:
    """Return a function that shows how far one of several runs is."""
    return (lambda state: progress(f"{label}, {state}")) if progress else None


def _side_by_side(before: pd.DataFrame, after: pd.DataFrame, groups: pd.Index) -> Floats:
    """Return three rows: each figure of each group before, after, and its change."""
    old, new = (table.reindex(groups)[[MEAN_WAIT, P95_WAIT]].to_numpy(float).ravel() for table in (before, after))
    return np.array([old, new, new - old])


def _table(before: pd.DataFrame, after: pd.DataFrame, figures: Floats, scatter: Scatter) -> pd.DataFrame:
    counts = ["jobs", "unfit_jobs"]
    groups = after[counts].join(before[counts].add_suffix("_before")).fillna(0).astype(int).reset_index()
    table = groups.merge(pd.DataFrame({"figure": [MEAN_WAIT, P95_WAIT]}), how="cross")
    low, high = scatter.interval()
    low[:2] = np.maximum(low[:2], 0)
    columns: dict[str, Any] = {}
    for row, side in enumerate(("before", "after", "change")):
        columns |= {side: figures[row], f"{side}_low": low[row], f"{side}_high": high[row]}
    return table.assign(**columns)
