"""Hosts and sites whose speed stepped up or down, and when."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from gridharvest.analysis.performance.findings.discovery import FALSE_DISCOVERY_RATE, q_values
from gridharvest.analysis.performance.grouped import (
    MAD_PER_SD,
    MEDIAN_MARGIN,
    Array,
    codes,
    medians,
    order_by,
    pairs,
    quantiles,
)
from gridharvest.analysis.performance.model.fit import JobFit

_COLUMNS = ["level", "host", "site", "changed_at", "speed", "low", "high", "jobs_before", "jobs_after", "q_value"]
FEWEST_JOBS = 8
_LEAST_STEP = {"host": 0.09, "site": 0.05}
_CLIP_SD = 3
_WIDEST_SD = 0.3
_TIME_BINS = 40
_DEEPEST_SPLIT = 3


@dataclass(frozen=True)
class _Jobs:
    """Dated jobs. `level` is the clipped residual."""

    unit: Array
    work: Array
    at: Array
    residual: Array
    level: Array
    weight: Array


def speed_changes(fit: JobFit) -> pd.DataFrame:
    """Return the steps in the speed of sites and hosts, as `Findings.speed_changes` describes."""
    units = fit.sample.units
    dated = steady_jobs(fit)
    unit = fit.sample.jobs["unit"][dated]
    work = fit.sample.jobs["work"][dated]
    residual = fit.sample.jobs["residual"][dated]
    if len(unit) < 2 * FEWEST_JOBS:
        return pd.DataFrame(columns=_COLUMNS)
    spread = fit.spread.astype(np.float32)[work]
    limit = _CLIP_SD * spread
    jobs = _Jobs(unit, work, fit.times[dated], residual, np.clip(residual, -limit, limit), 1 / (spread**2 + 0.02**2))
    site = codes(units, ["site"])
    found = [
        _changes("site", jobs, units, site, np.zeros_like(site)),
        _changes("host", jobs, units, np.arange(len(units)), site),
    ]
    table = pd.concat(found).sort_values(["level", "site", "host", "changed_at"], ascending=[False, True, True, True])
    return table.reset_index(drop=True)


def steady_jobs(fit: JobFit) -> Array:
    """Mark the jobs that can show a change of speed. Work of varying size drifts by itself."""
    work = fit.sample.jobs["work"]
    telling = (fit.has_known_size | (fit.spread < _WIDEST_SD))[work] & _clear_of_the_edges(fit)
    if not np.isnan(fit.unlabelled_levels).all():
        telling &= fit.is_like_work(work, fit.sample.jobs["cost"])
    return np.asarray(telling)


def _clear_of_the_edges(fit: JobFit) -> Array:
    """Mark the jobs that started well inside their site's log.

    A log holds the jobs that ended in some span, so its first starts are long jobs and its last are short.
    """
    jobs = fit.sample.jobs
    at = fit.times
    site = codes(fit.sample.units, ["site"]).astype(np.int32)[jobs["unit"]]
    ends = pd.Series(np.where(at > 0, at + jobs["wall_s"], np.nan)).groupby(site).agg(["min", "max"])
    first, last = ends.reindex(range(len(fit.sample.units))).to_numpy().T
    (long,) = quantiles(jobs["work"], jobs["wall_s"], [0.9])
    clear: Array = (at >= first[site]) & (at + long[jobs["work"]] <= last[site])
    return clear


def _changes(level: str, jobs: _Jobs, units: pd.DataFrame, series_of_unit: Array, peers_of_unit: Array) -> pd.DataFrame:
    """Return the steps in each series, which is a host or a site, that its peer group did not see too."""
    series = series_of_unit.astype(np.int32)[jobs.unit]
    # By series, and within it by time.
    order = order_by(series.astype(np.int64) << 32 | jobs.at)
    ends = np.cumsum(np.bincount(series))
    # Without hosts that moved together, a site's change of speed cannot be told from a change in its users' work.
    named = np.bincount(series_of_unit, units["host"].notna())[series_of_unit] > 0
    rows = []
    tests = 0
    unexplained = None
    for members in np.split(order, ends[:-1]):
        if len(members) < 2 * FEWEST_JOBS or not named[jobs.unit[members[0]]]:
            continue
        tests += 1
        for start, cut, end, p_value in _steps(jobs.level[members], jobs.weight[members], jobs.at[members]):
            before = members[start:cut]
            after = members[cut:end]
            step = _site_step(jobs, before, after) if level == "site" else _step(jobs, before, after)
            if abs(step) < _LEAST_STEP[level]:
                continue
            if unexplained is None:
                peers = peers_of_unit.astype(np.int32)[jobs.unit]
                unexplained = jobs.level - _seen_by_peers(jobs, series, peers, across_workloads=level == "host")
            whole = _change_in_mean(jobs.level, jobs.weight, before, after)
            own = _change_in_mean(unexplained, jobs.weight, before, after)
            # What its peers saw too is a change in the work, or in the host's whole site.
            if own * np.sign(whole) >= 0.6 * abs(whole):
                host, site = units.loc[jobs.unit[members[0]], ["host", "site"]]
                when = pd.Timestamp(int(jobs.at[after[0]]), unit="s", tz="UTC")
                host = host if level == "host" else None
                margin = MEDIAN_MARGIN * np.sqrt(_variance_of_mean(jobs, before) + _variance_of_mean(jobs, after))
                speeds = np.exp([-step, -step - margin, margin - step])
                rows.append((level, host, site, when, *speeds, len(before), len(after), p_value))
    table = pd.DataFrame(rows, columns=_COLUMNS)
    table["q_value"] = q_values(table["q_value"].to_numpy(float), tests)
    return table[table["q_value"] <= FALSE_DISCOVERY_RATE]


def _change_in_mean(values: Array, weight: Array, before: Array, after: Array) -> Any:
    return np.average(values[after], weights=weight[after]) - np.average(values[before], weights=weight[before])


def _steps(level: Array, weight: Array, at: Array) -> Iterator[tuple[int, int, int, float]]:
    """Find steps by binary segmentation. Yield the cut before, the cut itself, the cut after, and its p-value."""
    cuts = {}
    spans = [(0, len(level))]
    for _ in range(_DEEPEST_SPLIT):
        found = [(start, end, _best_cut(level[start:end], weight[start:end], at[start:end])) for start, end in spans]
        spans = []
        for start, end, (cut, p_value) in found:
            if p_value < FALSE_DISCOVERY_RATE:
                cuts[start + cut] = p_value
                spans += [(start, start + cut), (start + cut, end)]
    bounds = [0, *sorted(cuts), len(level)]
    for start, cut, end in zip(bounds, bounds[1:-1], bounds[2:], strict=False):
        yield start, cut, end, cuts[cut]


def _best_cut(level: Array, weight: Array, at: Array) -> tuple[int, float]:
    """Return the index at which the level most likely stepped, and the p-value of that step."""
    count = len(level)
    cuts = np.flatnonzero(at[1:] > at[:-1]) + 1
    cuts = cuts[(cuts >= FEWEST_JOBS) & (cuts <= count - FEWEST_JOBS)]
    if not len(cuts):
        return 0, 1.0
    weights = np.cumsum(weight, dtype=float)
    sums = np.cumsum(weight * level, dtype=float)
    left = weights[cuts - 1]
    right = weights[-1] - weights[cuts - 1]
    before = sums[cuts - 1] / left
    after = (sums[-1] - sums[cuts - 1]) / right
    gains = (after - before) ** 2 * left * right / weights[-1]
    best = int(gains.argmax())
    cut = int(cuts[best])
    # Differences between neighbours show the noise whatever steps there are. Neighbouring jobs may be
    # alike, as when they ran side by side, so the differences between runs of jobs count too.
    singly = np.mean(np.diff(level) ** 2 / (1 / weight[1:] + 1 / weight[:-1]))
    starts = np.arange(0, count, max(2, int(count**0.4)))
    run_weights = np.add.reduceat(weight, starts)
    run_means = np.add.reduceat(weight * level, starts) / run_weights
    in_runs = np.median(np.diff(run_means) ** 2 / (1 / run_weights[1:] + 1 / run_weights[:-1])) / MAD_PER_SD**2
    variance = max(singly, in_runs, 1e-4)
    z = -special.ndtri(max(special.stdtr(2 * count / 3, -np.sqrt(gains[best] / variance)), 1e-300))
    if z < 2:
        return cut, 1.0
    # Miller and Siegmund's tail probability of the largest z over all cuts.
    span = 2 * np.log((count - FEWEST_JOBS) / FEWEST_JOBS)
    return cut, float(np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) * ((z - 1 / z) * span + 4 / z))


def _variance_of_mean(jobs: _Jobs, rows: Array) -> float:
    level = jobs.level[rows]
    share = jobs.weight[rows] / jobs.weight[rows].sum()
    return float(share**2 @ (level - share @ level) ** 2)


def _step(jobs: _Jobs, before: Array, after: Array) -> float:
    """Return the change in the weighted median residual."""
    earlier, later = (
        np.quantile(jobs.residual[side], 0.5, weights=jobs.weight[side], method="inverted_cdf")
        for side in (before, after)
    )
    return float(later - earlier)


def _site_step(jobs: _Jobs, before: Array, after: Array) -> float:
    """Return the median host's step, or 0 unless two thirds of the hosts moved that way: a few are not their site."""
    size = int(jobs.unit[-1]) + 1
    earlier = medians(jobs.unit[before], jobs.residual[before], size)
    later = medians(jobs.unit[after], jobs.residual[after], size)
    moves = (later - earlier)[~np.isnan(later - earlier)]
    if not len(moves):
        return _step(jobs, before, after)
    step = float(np.median(moves))
    return step if np.mean(moves * step > 0) >= 2 / 3 else 0.0


def _seen_by_peers(jobs: _Jobs, series: Array, peers: Array, across_workloads: bool) -> Array:
    """Return, for each job, the mean residual of like work at about that time in the other series of its peer group."""
    edges = np.quantile(jobs.at[:: 1 + len(series) // 100_000], np.linspace(0, 1, _TIME_BINS + 1)[1:-1])
    moment = np.searchsorted(edges, jobs.at).astype(np.int32) + peers * _TIME_BINS

    def of_others(cell: Array) -> tuple[Array, Array]:
        own, its_cell, _ = pairs(cell, series)
        totals = np.bincount(own, jobs.level)
        counts = np.bincount(own)
        total = (np.bincount(its_cell, totals)[its_cell] - totals).astype(np.float32)[own]
        count = (np.bincount(its_cell, counts)[its_cell] - counts).astype(np.float32)[own]
        return total, count + 0.5

    # Where no peer ran that work just then, their other work stands in.
    prior = np.divide(*of_others(moment)) if across_workloads else 0.0
    total, count = of_others(pairs(moment, jobs.work)[0].astype(np.int32))
    seen: Array = (total + 0.5 * prior) / count
    return seen
