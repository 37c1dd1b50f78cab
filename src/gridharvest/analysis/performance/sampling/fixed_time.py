"""Find the workloads that take the same time on hardware which other workloads show to differ."""

import numpy as np
from scipy import sparse

from gridharvest.analysis.performance.grouped import (
    IQR_PER_SD,
    Array,
    codes,
    means,
    medians,
    pairs,
    quantiles,
    ratio,
    some_of_each,
)
from gridharvest.analysis.performance.model.network import Network
from gridharvest.analysis.performance.sampling.sample import Sample

_REASON = "runs for a fixed time, whatever the hardware"
_STEADY_SD = 0.05
# The share of other workloads' response to hardware below which a workload does not respond.
_LEAST_RESPONSE = 0.25
# Even a fixed-time job starts up and stops a little quicker on some hardware.
_OVERHEAD = 0.025
_JOBS_PER_CLASS_TESTED = 1000


def leave_out_fixed_time(sample: Sample) -> None:
    """Drop from the sample the classes whose time does not depend on the hardware."""
    jobs = sample.jobs
    size = len(sample.works)
    if not len(sample):
        return
    rows = some_of_each(jobs["work"], np.bincount(jobs["work"], minlength=size), _JOBS_PER_CLASS_TESTED)
    unit = jobs["unit"][rows]
    work = jobs["work"][rows]
    cost = jobs["cost"][rows]
    low, high = quantiles(work, cost, [0.25, 0.75], size)
    spread = np.nan_to_num(high - low) / IQR_PER_SD
    models = codes(sample.units, [sample.model])
    fixed = _same_on_many_models(models[unit], work, cost, spread)
    fixed |= _on_the_clock(sample.fleets[unit], work, cost, size) & ~sample.works["per_unit"].to_numpy()
    # Hosts are the last resort, for a store with one CPU model or none.
    for hardware in (models, sample.fleets, np.arange(len(sample.units))):
        rest = ~fixed[work]
        if rest.any():
            fixed |= _unresponsive(hardware[unit[rest]], work[rest], cost[rest], spread)
        if not (~fixed & (spread < _STEADY_SD))[work].any():
            break
    sample.leave_out_works(fixed, _REASON)


def _cells(hardware: Array, work: Array, cost: Array) -> tuple[Array, Array, Array, Array]:
    """Return the hardware, class, number of jobs and median cost of each pair of hardware and class."""
    cell, cell_hardware, cell_works = pairs(hardware, work)
    return cell_hardware, cell_works, np.bincount(cell), medians(cell, cost)


def _same_on_many_models(model: Array, work: Array, cost: Array, spread: Array) -> Array:
    """Mark the classes on which three CPU models agree to 1%, which they do not on real work."""
    _, works, counts, typical = _cells(model, work, cost)
    works = works[counts >= 3]
    typical = typical[counts >= 3]
    least, most = quantiles(works, typical, [0, 1], len(spread))
    same: Array = (np.bincount(works, minlength=len(spread)) >= 3) & (most - least < 0.01) & (spread < 0.02)
    return same


def _on_the_clock(fleet: Array, work: Array, cost: Array, size: int) -> Array:
    """Mark the classes that fill a slot: whole quarters of an hour, with none of the noise that other work has."""
    cell, _, works = pairs(fleet, work)
    enough = np.bincount(cell) >= 5
    low, middle, high = quantiles(cell, cost, [0.25, 0.5, 0.75])[:, enough]
    quarters = np.exp(middle) / 900
    exact = (high - low < 0.003) & (np.abs(np.round(quarters) / quarters - 1) < 0.01)
    clocked: Array = (means(works[enough], exact, size) > 0.8) & (high - low > 0.01).any()
    return clocked


def _unresponsive(hardware: Array, work: Array, cost: Array, spread: Array) -> Array:
    """Mark the classes whose time hardly follows the differences in hardware that the others show."""
    size = len(spread)
    places, works, counts, typical = _cells(hardware, work, cost)
    noise = (1.25 * spread[works]) ** 2 / counts
    weight = np.minimum(counts, 20.0)
    # Times that vary may match by chance, so they need more evidence.
    jobs = np.bincount(work, minlength=size)
    places_seen = np.bincount(works, minlength=size)
    testable = np.where(spread < _STEADY_SD, (jobs >= 8) & (places_seen >= 2), (jobs >= 40) & (places_seen >= 3))

    def average(values: Array) -> Array:
        return means(works, values, size, weight)

    typical -= medians(works, typical, size)[works]
    testable &= medians(works, np.abs(typical) - 1.5 * np.sqrt(noise), size) < _OVERHEAD
    # One straggler, or one job that ended early, must not pass for a response to hardware.
    typical = np.where(counts < 3, np.clip(typical, -0.5, 0.5), typical)
    seen = np.clip(typical, -0.5, 0.5)
    seen -= average(seen)[works]
    fixed = np.zeros(size, dtype=bool)
    # Fixed-time workloads flatten the first estimate of the hardware; each round removes some.
    for _ in range(4):
        precision = weight * np.where(fixed[works], 1e-6, 1) / (0.1 + spread[works] ** 2)
        network = Network(sparse.csr_array((precision, (places, works)), shape=(places.max() + 1, size)))
        effect, _ = network.effects(
            np.bincount(places, precision * typical), np.bincount(works, precision * typical, size)
        )
        effect_noise = ratio(np.bincount(places, precision**2 * noise), network.row_weights**2)[places]
        expected = effect[places] - average(effect[places])[works]
        signal = average(expected**2)
        slope = ratio(average(seen * expected), signal)
        slope_error = np.sqrt(
            ratio(average(weight * noise * expected**2), signal**2 * np.bincount(works, weight, size))
        )
        found = (
            testable
            & (signal > np.maximum(2 * average(effect_noise), 0.01**2))
            & (np.abs(slope) < _LEAST_RESPONSE)
            & (slope + 3 * slope_error < 0.6)
            & (average(np.abs(seen)) < _LEAST_RESPONSE * average(np.abs(expected)) + 1.5 * np.sqrt(average(noise)))
        )
        if not (found & ~fixed).any():
            break
        fixed |= found
    return fixed
