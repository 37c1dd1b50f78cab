"""From the store to cells: choose the jobs, tame their outliers, and add them up."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import duckdb
import numpy as np

from gridharvest.analysis.jobs.selection import Selectable, Selection, selected
from gridharvest.analysis.performance.grouped import Array, medians, order_by
from gridharvest.analysis.performance.model.cells import Cells
from gridharvest.analysis.performance.model.robust import RobustFit
from gridharvest.analysis.performance.sampling.costs import TIME_BASES, add_costs
from gridharvest.analysis.performance.sampling.fixed_time import leave_out_fixed_time
from gridharvest.analysis.performance.sampling.kinds import split_by_kind
from gridharvest.analysis.performance.sampling.reading import read_sample
from gridharvest.analysis.performance.sampling.sample import Sample
from gridharvest.analysis.performance.sampling.sizes import allow_for_size, has_known_size
from gridharvest.analysis.performance.sampling.users import split_by_user
from gridharvest.common.errors import AnalysisError

# Beyond these, the jobs of a class are not the same work.
_WIDEST_SD = 2.5
_WIDEST_UNLABELLED_SD = 0.5
_STEADY_SD = 0.15
_WIDEST_UNLABELLED_GAP = np.log(2)


@dataclass(frozen=True)
class JobFit:
    """The jobs of one selection, fitted once for any number of questions."""

    sample: Sample
    """Its jobs are ordered by unit, and have a `residual`."""
    cells: Cells
    spread: Array
    """The standard deviation of one job's cost in each work class, with outliers tamed."""

    @property
    def times(self) -> Array:
        """When each job started, in seconds since 1970; 0 is unknown."""
        if "at" not in self.sample.jobs:
            raise AnalysisError("this fit knows no times: call fit_jobs with with_times=True")
        return self.sample.jobs["at"]

    @property
    def has_known_size(self) -> Array:
        """For each work class, whether its costs allow for the size of its jobs."""
        return has_known_size(self.sample.works)

    @cached_property
    def unlabelled_levels(self) -> Array:
        """For each class that only its user holds together, the median cost; NaN for the others."""
        jobs = self.sample.jobs
        doubtful = self.sample.works["unlabelled"].to_numpy() & ~self.has_known_size
        rows = doubtful[jobs["work"]] if doubtful.any() else slice(0)
        return medians(jobs["work"][rows], jobs["cost"][rows], len(doubtful))

    def is_like_work(self, work: Array, cost: Array) -> Array:
        """Mark the costs that can show a host's speed. A user's unnamed jobs do so only if they are much alike."""
        level = self.unlabelled_levels[work]
        is_alike = (self.spread[work] < _STEADY_SD) & (np.abs(cost - level) < _WIDEST_UNLABELLED_GAP)
        return np.asarray(np.isnan(level) | is_alike)

    @property
    def time_basis(self) -> str:
        """What the jobs were timed by: "cpu", "wall", "mixed", or "none" if there are no jobs."""
        on_cpu = self.sample.jobs["on_cpu"]
        if not len(on_cpu):
            return "none"
        if on_cpu.all():
            return "cpu"
        return "mixed" if on_cpu.any() else "wall"


def fit_jobs(
    connection: duckdb.DuckDBPyConnection,
    selection: Selectable = Selection(),
    time: str = "auto",
    *,
    with_times: bool = True,
    gpus: bool = False,
    progress: Callable[[str], None] = lambda state: None,
    **filters: Any,
) -> JobFit:
    """Read and fit the jobs. Pass the result as `fit` to several performance functions to do that only once.

    `time` is "cpu", "wall", or "auto" for CPU time wherever a job has it. Without `with_times` the fit is
    quicker and answers nothing about time. With `gpus` it is of the GPU jobs instead, by their wall time.
    Raises `AnalysisError` if no job is selected.
    """
    selection = selected(selection, filters)
    if time not in TIME_BASES:
        raise AnalysisError(f"the time basis is one of {', '.join(TIME_BASES)}, not {time!r}")
    if gpus and time == "cpu":
        raise AnalysisError("CPU time says nothing about a GPU; GPU models are compared by wall time")
    sample = read_sample(connection, selection, with_times=with_times, gpus=gpus)
    progress(f"{len(sample):,} jobs read")
    add_costs(sample, "wall" if gpus else time)
    split_by_user(sample)
    allow_for_size(sample)
    split_by_kind(sample)
    jobs = sample.jobs
    alone = np.bincount(jobs["work"], minlength=len(sample.works)) == 1
    if alone.any():
        sample.leave_out(alone[jobs["work"]], "no other job did like work", name_workloads=False)
    leave_out_fixed_time(sample)
    sample.take(order_by(jobs["unit"].astype(np.int64) * len(sample.works) + jobs["work"]))

    progress(f"fitting {len(sample):,} jobs")
    return fit_sample(sample)


def fit_sample(sample: Sample) -> JobFit:
    """Fit a sample whose jobs have a `cost` and are ordered by unit and class. The sample is changed in place."""
    jobs = sample.jobs
    jobs["residual"], jobs["tamed"], spread = _tame(sample)
    sample.works["spread"] = spread
    widest = np.where(sample.works["unlabelled"], _WIDEST_UNLABELLED_SD, _WIDEST_SD)
    sample.leave_out_works(spread > widest, "times too unlike to be the same work")
    shape = (len(sample.units), len(sample.works))
    precision = (spread**-2)[jobs["work"]]
    tamed = jobs.pop("tamed")
    sums = precision * (jobs["cost"] - jobs["residual"] + tamed)
    values = [
        precision,
        sums,
        np.minimum(precision * tamed**2, 9, dtype=np.float32),
        np.ones(len(sample), dtype=np.int32),
    ]
    if "size" in jobs:
        values.append(precision * jobs["size"])
    return JobFit(sample, Cells.of(jobs["unit"], jobs["work"], shape, values), spread)


def _tame(sample: Sample) -> tuple[Array, Array, Array]:
    """Return each job's residual, the same with outliers tamed, and each class's standard deviation."""
    if not len(sample):
        return np.zeros(0), np.zeros(0), np.ones(len(sample.works))
    fit = RobustFit(sample)
    return fit.residual.astype(np.float32), fit.tamed.astype(np.float32), fit.spread
