"""Fit one kind of hardware to its readings: an idle draw, and what a core and a GPU of each workload add."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import nnls

from gridharvest.analysis.calibration.power.readings import Readings
from gridharvest.simulator.jobs import Flags, Floats, Integers

FEWEST_JOBS = 5
ASSUMED_IDLE_SHARE = 0.4
# Two draws can be told apart if the share of the node behind one varies this much with the other held fixed.
_LEAST_SPREAD = 0.05
_PLAUSIBLE_IDLE_SHARES = (0.05, 0.95)
# A reading this many times the usual highest is a counter that wrapped.
_GLITCH = 10
# Each workload is drawn towards the usual figure with the weight of so many of its jobs. That settles what the
# readings leave open, such as whether a workload's cores or its GPUs draw the power.
_PRIOR_JOBS = 0.05


class Use(NamedTuple):
    """By workload, for how long the measured jobs held cores or GPUs, and the energy that those added."""

    held_s: Floats
    energy_j: Floats


@dataclass(frozen=True)
class NodeFit:
    """What the readings of `jobs` jobs say of one kind of hardware."""

    jobs: int
    idle_w: float
    idle_is_fitted: bool
    cores: Use
    gpus: Use
    """Without any time held if the GPUs' draw cannot be told from that of the cores, which then includes it."""
    had_gpus: bool


class _Sample(NamedTuple):
    """The readings to fit. `nodes` is how many nodes' idle draw each has in it."""

    rows: Integers
    watts: Floats
    nodes: Floats
    weights: Floats
    shows_idle: bool


def fit_node(readings: Readings, workload: Integers, workload_count: int) -> NodeFit | None:
    """Return the fit, or None if the readings are too few. `workload` is each job's number, below `workload_count`."""
    if (sample := _sample(readings)) is None:
        return None
    jobs, hardware = readings.jobs, readings.hardware
    cores = _busy(jobs, "cores", "cpu_efficiency")
    gpus = _busy(jobs, "gpus", "gpu_utilization")
    core_load = readings.in_its_reading(cores)[sample.rows] / hardware.cores
    gpu_load = readings.in_its_reading(gpus)[sample.rows] / max(hardware.gpus, 1)
    shows_gpus = bool(hardware.gpus) and _varies(gpu_load, [core_load], sample)
    gpu_loads = [gpu_load] if shows_gpus else []
    parts = [_ByWorkload(readings, sample, amounts, workload) for amounts in ([cores, gpus] if shows_gpus else [cores])]

    def fitted(idle_w: float | None) -> tuple[float, list[Use]]:
        idle_w, rates = _solve(sample, parts, idle_w)
        uses = [Use(np.zeros(workload_count), np.zeros(workload_count))] * 2
        for place, (part, rate, held) in enumerate(zip(parts, rates, ("cores", "gpus"), strict=False)):
            uses[place] = part.use(rate, jobs[held].to_numpy(), jobs["wall_s"].to_numpy(), workload_count)
        return idle_w, uses

    idle_is_fitted = sample.shows_idle and _varies(core_load, gpu_loads, sample)
    if idle_is_fitted:
        idle_w, uses = fitted(None)
        sizes = (hardware.cores, hardware.gpus)
        added_w = sum(
            size * use.energy_j.sum() / (use.held_s.sum() or 1) for size, use in zip(sizes, uses, strict=True)
        )
        least, most = _PLAUSIBLE_IDLE_SHARES
        idle_is_fitted = least < idle_w / (idle_w + added_w) < most
    if not idle_is_fitted:
        idle_w, uses = fitted(_assumed_idle_w(sample, core_load, gpu_loads, workload[sample.rows]))
    return NodeFit(len(sample.rows), idle_w, idle_is_fitted, uses[0], uses[1], had_gpus=bool(gpu_load.any()))


def _sample(readings: Readings) -> _Sample | None:
    """Return the readings of whole nodes or, where those are too few, also those of a job's own part of a node."""
    jobs = readings.jobs
    node_cores = readings.hardware.cores
    cores, watts = jobs["cores"].to_numpy(), jobs["watts"].to_numpy()
    # Where a site is modelled as single cores, a reading is of all those that were in use on the host.
    nodes = np.maximum(jobs["nodes"].to_numpy(), readings.in_its_reading(cores) if node_cores == 1 else 0)
    usable: Flags = ~np.isnan(watts)
    usable &= watts / nodes <= _GLITCH * np.quantile((watts / nodes)[usable], 0.75, method="lower")
    is_alone = readings.is_located & (readings.on_its_nodes(cores) < 1.01 * cores)
    of_whole_nodes = jobs["reads_others"].to_numpy() | is_alone | (cores == nodes * node_cores)
    shows_idle = bool(np.count_nonzero(usable & of_whole_nodes) >= FEWEST_JOBS)
    rows = np.flatnonzero(usable & (of_whole_nodes | (not shows_idle)))
    if len(rows) < FEWEST_JOBS:
        return None
    # The error that counts is that of a node's watts, for each second that a node was read.
    weights = jobs["wall_s"].to_numpy() / nodes
    idle_nodes = np.where(of_whole_nodes, nodes, cores / node_cores)
    return _Sample(rows, watts[rows], idle_nodes[rows], weights[rows] / weights[rows].sum(), shows_idle)


def _busy(jobs: pd.DataFrame, held: str, efficiency: str) -> Floats:
    """Return the cores or GPUs of each job, counted as more if it kept them busier than the jobs usually do."""
    known = jobs.dropna(subset=efficiency)
    held_s = known[held] * known["wall_s"]
    used_s = (held_s * known[efficiency]).sum()
    factor = (jobs[efficiency] * held_s.sum() / used_s).fillna(1) if used_s else 1
    busy: Floats = (jobs[held] * factor).to_numpy()
    return busy


def _varies(load: Floats, others: list[Floats], sample: _Sample) -> bool:
    """Tell whether a load varies from reading to reading in a way that neither the nodes nor the `others` explain."""
    roots = np.sqrt(sample.weights)
    columns = np.column_stack([sample.nodes, *others]) * roots[:, None]
    unexplained = load * roots - columns @ np.linalg.lstsq(columns, load * roots)[0]
    return bool(np.linalg.norm(unexplained) >= _LEAST_SPREAD * np.linalg.norm(sample.nodes * roots))


def _assumed_idle_w(sample: _Sample, core_load: Floats, gpu_loads: list[Floats], workload: Integers) -> float:
    """Return a usual share of the draw with all cores busy, but no more than any workload's nodes drew."""
    roots = np.sqrt(sample.weights)
    load = ASSUMED_IDLE_SHARE * sample.nodes + (1 - ASSUMED_IDLE_SHARE) * core_load
    busy_w = nnls(np.column_stack([load, *gpu_loads]) * roots[:, None], sample.watts * roots)[0][0]
    known = np.bincount(workload) >= FEWEST_JOBS
    watts, nodes = (np.bincount(workload, sample.weights * each)[known] for each in (sample.watts, sample.nodes))
    return float(np.min(watts / nodes, initial=ASSUMED_IDLE_SHARE * busy_w))


class _ByWorkload:
    """The busy cores or GPUs behind each reading, with a column for each workload that has any."""

    def __init__(self, readings: Readings, sample: _Sample, amounts: Floats, workload: Integers) -> None:
        self._rows = sample.rows
        self._amounts = amounts
        self._workload = workload
        self._present = np.unique(workload[amounts > 0])
        by_workload = (readings.in_its_reading(amounts * (workload == each))[sample.rows] for each in self._present)
        self.columns = sparse.hstack([sparse.csc_array(column[:, None]) for column in by_workload], "csc")
        readings_with_it = np.maximum(np.diff(self.columns.indptr), 1)
        self.priors = _PRIOR_JOBS * (self.columns.power(2).T @ sample.weights) / readings_with_it

    def use(self, rates: Floats, held: Floats, wall_s: Floats, workload_count: int) -> Use:
        """Return what the measured jobs held and added, if a busy core or GPU draws each column's rate."""
        by_workload = np.zeros(workload_count)
        by_workload[self._present] = rates
        watts = by_workload[self._workload] * self._amounts
        workload = self._workload[self._rows]
        sums = [np.bincount(workload, (each * wall_s)[self._rows], workload_count) for each in (held, watts)]
        return Use(*np.array(sums, np.float64))


def _solve(sample: _Sample, parts: list[_ByWorkload], idle_w: float | None) -> tuple[float, list[Floats]]:
    """Return the idle draw, which is fitted unless given, and each part's watts by column. None is negative."""
    columns = [part.columns for part in parts]
    # The squared distance of each rate from the rates' weighted mean.
    penalties = [np.diag(part.priors) - np.outer(part.priors, part.priors) / part.priors.sum() for part in parts]
    if idle_w is None:
        columns.append(sparse.csc_array(sample.nodes[:, None]))
        penalties.append(np.zeros((1, 1)))
    design = sparse.hstack(columns, "csr")
    weighted = design.T.multiply(sample.weights)
    products = (weighted @ design + sparse.block_diag(penalties)).toarray()
    target = weighted @ (sample.watts - (idle_w or 0) * sample.nodes)
    # The solver takes a square root of the normal equations, which is small however many the readings are.
    scale = np.sqrt(products.diagonal())
    scale[scale == 0] = 1
    root = np.linalg.cholesky(products / np.outer(scale, scale) + 1e-10 * np.eye(len(scale)))
    watts = nnls(root.T, np.linalg.solve(root, target / scale))[0] / scale
    rates = np.split(watts, np.cumsum([len(part.priors) for part in parts]))
    return float(rates[-1][0]) if idle_w is None else idle_w, rates[:-1]
