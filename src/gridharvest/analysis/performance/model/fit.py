"""Fit `cost = work class + host + noise` to the jobs, with noise that follows Student's t."""

from collections.abc import Callable
from dataclasses import dataclass

import duckdb
import numpy as np
import pandas as pd
from scipy import sparse

from gridharvest.analysis.errors import AnalysisError
from gridharvest.analysis.performance.grouped import Array, order_by, ratio
from gridharvest.analysis.performance.model.cells import Cells
from gridharvest.analysis.performance.model.network import Network
from gridharvest.analysis.performance.sampling.costs import TIME_BASES, add_costs
from gridharvest.analysis.performance.sampling.fixed_time import leave_out_fixed_time
from gridharvest.analysis.performance.sampling.reading import read_sample
from gridharvest.analysis.performance.sampling.sample import Sample
from gridharvest.analysis.performance.sampling.users import split_by_user
from gridharvest.analysis.selection import Selection

FEWEST_JOBS = 5
_TAIL_DF = 4
_LEAST_SD = 0.005
# A small class borrows this many jobs' worth of spread from the others.
_BORROWED_DF = 4
_USUAL_SLOPE = 0.72
# Beyond these, the jobs of a class are not the same work.
_WIDEST_SD, _WIDEST_UNLABELLED_SD = 2.5, 0.5
_SETTLED_SD = 0.02
_MOST_ROUNDS = 40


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
    def time_basis(self) -> str:
        on_cpu = self.sample.jobs["on_cpu"]
        return "none" if not len(on_cpu) else "cpu" if on_cpu.all() else "mixed" if on_cpu.any() else "wall"


def fit_jobs(
    connection: duckdb.DuckDBPyConnection,
    selection: Selection = Selection(),
    time: str = "auto",
    *,
    with_times: bool = True,
    progress: Callable[[str], None] = lambda state: None,
) -> JobFit:
    """Read and fit the jobs. Pass the result as `fit` to several performance functions to do that only once.

    `time` is "cpu", "wall", or "auto" for CPU time wherever a job has it. Without `with_times` the fit is
    quicker and answers nothing about time. Raises `AnalysisError` if no job is selected.
    """
    if time not in TIME_BASES:
        raise AnalysisError(f"the time basis is one of {', '.join(TIME_BASES)}, not {time!r}")
    sample = read_sample(connection, selection, with_times=with_times)
    progress(f"{len(sample):,} jobs read")
    add_costs(sample, time)
    split_by_user(sample)
    jobs = sample.jobs
    alone = np.bincount(jobs["work"], minlength=len(sample.works)) == 1
    if alone.any():
        sample.leave_out(alone[jobs["work"]], "no other job did like work", name_workloads=False)
    leave_out_fixed_time(sample)
    sample.take(order_by(jobs["unit"].astype(np.int64) * len(sample.works) + jobs["work"]))

    progress(f"fitting {len(sample):,} jobs")
    jobs["residual"], jobs["tamed"], spread = _robust_fit(sample)
    widest = np.where(sample.works["unlabelled"], _WIDEST_UNLABELLED_SD, _WIDEST_SD)
    sample.leave_out_works(spread > widest, "times too unlike to be the same work")
    shape = (len(sample.units), len(sample.works))
    precision = (spread**-2)[jobs["work"]]
    tamed = jobs.pop("tamed")
    sums = precision * (jobs["cost"] - jobs["residual"] + tamed)
    values = [precision, sums, (precision * tamed**2).astype(np.float32), np.ones(len(sample), dtype=np.int32)]
    del precision, sums, tamed
    return JobFit(sample, Cells.of(jobs["unit"], jobs["work"], shape, values), spread)


def _robust_fit(sample: Sample) -> tuple[Array, Array, Array]:
    """Each job's residual, the same with the tails pulled in, and the spread of those in each class.

    Fitted values plus tamed residuals are Huber's pseudo-observations: least squares on them
    gives the robust estimate and its variance.
    """
    cost, work = sample.jobs["cost"], sample.jobs["work"].astype(np.int32, copy=False)
    shape = (len(sample.units), len(sample.works))
    if not len(cost):
        return cost, cost, np.ones(shape[1])
    unit_jobs = np.bincount(sample.jobs["unit"], minlength=shape[0])
    starts = np.r_[0, np.cumsum(unit_jobs)].astype(np.int32)
    # A host with few jobs cannot tell which of them is the outlier, so it is judged with its fleet.
    centre = pd.factorize(np.where(unit_jobs >= FEWEST_JOBS, np.arange(shape[0]), -1 - sample.fleets))[0]
    merge = sparse.csr_array((np.ones(shape[0]), (centre.astype(np.int32), np.arange(shape[0], dtype=np.int32))))
    pooled = merge if merge.shape[0] < shape[0] else None

    def matrix(values: Array) -> sparse.csr_array:
        return sparse.csr_array((values, work, starts), shape)

    def class_totals(values: Array) -> Array:
        totals: Array = matrix(values).T @ np.ones(shape[0])
        return totals

    def refit(weight: Array) -> float:
        """Move the residuals to the weighted least-squares fit; returns the typical move in standard deviations."""
        weighted = matrix(weight * residual)
        network = Network(matrix(weight) if pooled is None else pooled @ matrix(weight))
        row_sums = np.bincount(centre, weighted @ np.ones(shape[1]))
        column_sums = class_totals(weighted.data)
        rows, columns = network.effects(row_sums, column_sums, tolerance=1e-3)
        residual[:] -= np.repeat(rows[centre], unit_jobs)
        residual[:] -= columns[work]
        return float(np.sqrt(abs(rows @ row_sums + columns @ column_sums) / len(cost)))

    residual = cost.astype(float)
    class_jobs = class_totals(np.ones(len(cost)))
    residual -= ratio(class_totals(residual), class_jobs)[work]
    leverage = ratio(np.ones(centre.max() + 1), np.bincount(centre, unit_jobs))[centre]
    free = np.maximum(class_jobs - 1 - class_totals(np.repeat(leverage, unit_jobs)), 0)

    def variances(squares: Array, jobs: Array) -> Array:
        own = ratio(squares * class_jobs, jobs * free)
        usual = np.median(own[free >= 1]) if (free >= 1).any() else 0.2**2
        blended: Array = (own * free + usual * _BORROWED_DF) / (free + _BORROWED_DF)
        return np.maximum(blended, _LEAST_SD**2)

    # Wild classes get little say from the start, as they do in the end.
    scale = variances(ratio(class_totals(np.abs(residual)) ** 2, class_jobs), class_jobs)
    refit((1 / (scale + 0.1))[work])
    scale = variances(ratio(class_totals(np.abs(residual)) ** 2, class_jobs), class_jobs)
    # Many jobs settle in the mean long before the last host does, and cost much more per round.
    settled = _SETTLED_SD * min(1, len(cost) / 1e6)
    for _ in range(_MOST_ROUNDS):
        weight = residual**2
        squares = weight.copy()
        weight += (_TAIL_DF * scale)[work]
        np.divide(_TAIL_DF + 1, weight, out=weight)
        squares *= weight
        previous, scale = scale, variances(class_totals(squares), class_totals(weight))
        if refit(weight) < max(settled, 1e-3) and np.median(np.abs(np.log(scale / previous))) < 0.1:
            break
    del squares

    share = (_TAIL_DF * scale)[work]
    share /= share + residual**2
    # The slope of the influence function `share * residual`, up to the constant factor that cancels.
    slope = class_totals(share * (2 * share - 1)) + _BORROWED_DF * _USUAL_SLOPE * _TAIL_DF / (_TAIL_DF + 1)
    share *= residual
    share /= np.maximum(slope / (class_jobs + _BORROWED_DF), 0.25)[work]
    spread = np.sqrt(variances(class_totals(share**2), class_jobs))
    return residual.astype(np.float32), share.astype(np.float32), spread
