"""Turn each job's times into one figure: the log of its core-seconds per unit of work."""

import numpy as np

from gridharvest.analysis.performance.grouped import Array, means, quantiles
from gridharvest.analysis.performance.sampling.sample import Sample

TIME_BASES = ("auto", "cpu", "wall")
_SHORTEST_S = 5
_LEAST_BUSY_CORES = 0.5
_EQUAL_WORK = 1.02


def add_costs(sample: Sample, time: str) -> None:
    """Replace the jobs' times by `cost` and `on_cpu`, which says whether that is from CPU time.

    Jobs that cannot be timed are left out. `wall_s` is kept only in a sample that has start times.
    """
    jobs = sample.jobs
    size = len(sample.works)
    if time != "auto":
        sample.leave_out(jobs[f"{time}_s"] <= 0, f"no {time.replace('cpu', 'CPU')} time", name_workloads=False)
    jobs["on_cpu"] = (jobs["cpu_s"] > 0) & (time != "wall")
    cost = jobs.pop("cpu_s")
    idle = np.zeros(len(sample), dtype=bool)
    if not jobs["on_cpu"].all():
        busy_cores = _busy_cores(sample, cost)[jobs["work"]]
        cost = np.where(jobs["on_cpu"], cost, jobs["wall_s"] * busy_cores)
        idle = ~jobs["on_cpu"] & (busy_cores < _LEAST_BUSY_CORES)
    if "at" not in jobs:
        del jobs["wall_s"]
    jobs["cost"] = np.log(cost)
    sample.leave_out(idle, "no CPU time, in a workload that mostly waits")
    sample.leave_out_works(means(jobs["work"], jobs["cost"], size) < np.log(_SHORTEST_S), "too short to time")
    _divide_by_work(sample)


def _busy_cores(sample: Sample, cpu_s: Array) -> Array:
    """Return each class's CPU seconds per elapsed second, by which jobs with no CPU time compare with the rest."""
    jobs = sample.jobs
    cores = sample.works["cores"].to_numpy()
    both = jobs["on_cpu"] & (jobs["wall_s"] > 0)
    (seen,) = quantiles(jobs["work"][both], cpu_s[both] / jobs["wall_s"][both], [0.5], len(cores))
    return np.where(np.isnan(seen), cores, seen).astype(np.float32)


def _divide_by_work(sample: Sample) -> None:
    """Make the costs per unit of work where that is known, and mark those classes as `per_unit`."""
    jobs = sample.jobs
    size = len(sample.works)
    amount = jobs.pop("work_units")
    known = amount > 0
    counted = np.bincount(jobs["work"][known], minlength=size)
    if ((counted > 0) & (counted < np.bincount(jobs["work"], minlength=size))).any():
        # Where every job that counts its work did the same amount, so did the others.
        least, usual, most = quantiles(jobs["work"][known], amount[known], [0.05, 0.5, 0.95], size)
        usual = np.where((most <= _EQUAL_WORK * least) & (counted >= 5), usual, 0).astype(np.float32)
        amount = np.where(known, amount, usual[jobs["work"]])
        known = amount > 0
        sample.split_works("per_unit", known)
    jobs["cost"] -= np.log(amount, out=np.zeros_like(amount), where=known)
    sample.works["per_unit"] = np.bincount(jobs["work"][known], minlength=len(sample.works)) > 0
