"""The power of each kind of hardware and the load of each workload, from the energy that jobs recorded."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gridharvest.analysis.calibration.power.readings import Hardware, Readings
from gridharvest.analysis.calibration.power.regression import FEWEST_JOBS, NodeFit, Use, fit_node
from gridharvest.analysis.calibration.power.stand_ins import ASSUMED_GPU_W, with_off_w
from gridharvest.analysis.presenting.readable import significant
from gridharvest.simulator.jobs import Floats
from gridharvest.simulator.model.power import MAX_LOAD, Load, Power

# The site file stays short: smaller workloads share one load.
_MOST_WORKLOADS = 100
_ROUNDS = 200


class Measured(NamedTuple):
    """The figures that readings gave. `other_load` is that of all workloads that `loads` lacks."""

    power: dict[Hardware, Power]
    loads: dict[str, Load]
    other_load: Load


def measured_power(readings: Sequence[Readings]) -> Measured:
    """Return the power of the hardware that has enough readings, and the loads of the workloads that have."""
    names = _largest_workloads(readings)
    fits = {}
    held_s, replayed_s = np.zeros((2, len(names) + 1))
    for each in readings:
        jobs = each.jobs
        # Number 0 is for all other workloads.
        workload = names.get_indexer(jobs["workload"]) + 1
        if fit := fit_node(each, workload, len(held_s)):
            fits[each.hardware] = fit
            held_s += np.bincount(workload, jobs["cores"] * jobs["wall_s"], len(held_s))
            replayed_s += np.bincount(workload, jobs["replayed_cores"] * jobs["wall_s"], len(held_s))
    if not fits:
        return Measured({}, {}, Load())
    core_w, core_loads = _rates_and_loads([fit.cores for fit in fits.values()])
    # Where records count only nodes, one core of a replay stands for a whole node.
    core_loads = (core_loads * _ratio(held_s, replayed_s, 1)).clip(0, MAX_LOAD)
    gpu_w, gpu_loads = _rates_and_loads([fit.gpus for fit in fits.values()])
    other_load, *loads = (
        Load(cores=round(cores, 3), gpus=round(gpus, 3)) for cores, gpus in zip(core_loads, gpu_loads, strict=True)
    )
    return Measured(
        {kind: _power(kind, fit, core_w[place], gpu_w[place]) for place, (kind, fit) in enumerate(fits.items())},
        {name: load for name, load in zip(names, loads, strict=True) if load != other_load},
        other_load,
    )


def _largest_workloads(readings: Sequence[Readings]) -> "pd.Index[str]":
    """Return the workloads with enough readings, those with the most energy first."""
    if not readings:
        return pd.Index([], dtype=str)
    jobs = pd.concat([each.jobs[["workload", "watts", "wall_s"]].dropna() for each in readings])
    energy_j = (jobs["watts"] * jobs["wall_s"]).groupby(jobs["workload"]).agg(["sum", "size"])
    largest: pd.Index[str] = energy_j.loc[energy_j["size"] >= FEWEST_JOBS, "sum"].nlargest(_MOST_WORKLOADS).index
    return largest


def _rates_and_loads(uses: Sequence[Use]) -> tuple[Floats, Floats]:
    """Return watts for a core or GPU of each kind of hardware, and a factor on them for each workload.

    Together they give back the energy of each kind and of each workload. A workload with no readings gets 1.
    """
    held_s, energy_j = np.array(uses).transpose(1, 0, 2)
    loads = np.ones(held_s.shape[1])
    for _ in range(_ROUNDS):
        rates = _ratio(energy_j.sum(axis=1), held_s @ loads, 0)
        loads = _ratio(energy_j.sum(axis=0), rates @ held_s, 1).clip(0, MAX_LOAD)
    return rates, loads


def _ratio(above: Floats, below: Floats, otherwise: float) -> Floats:
    ratio: Floats = np.divide(above, below, out=np.full(len(above), float(otherwise)), where=below > 0)
    return ratio


def _power(hardware: Hardware, fit: NodeFit, core_w: float, gpu_w: float) -> Power:
    watts = {"idle_w": fit.idle_w, "busy_w": fit.idle_w + core_w * hardware.cores}
    basis = {"idle_w": "assumed: a usual share of busy_w", "busy_w": f"fitted: the energy of {fit.jobs:,} jobs"}
    if fit.idle_is_fitted:
        basis["idle_w"] = "fitted: the same jobs' power, extended to no load"
    if fit.gpus.held_s.any():
        watts["gpu_w"], basis["gpu_w"] = gpu_w, "fitted: the same jobs"
    elif hardware.gpus and fit.had_gpus:
        watts["gpu_w"], basis["gpu_w"] = 0, "part of busy_w: jobs held GPUs in proportion to their cores"
    elif hardware.gpus:
        watts["gpu_w"], basis["gpu_w"] = ASSUMED_GPU_W, "assumed: none of these jobs had a GPU"
    return with_off_w(
        Power.model_validate({key: significant(each, 4) for key, each in watts.items()} | {"basis": basis})
    )
