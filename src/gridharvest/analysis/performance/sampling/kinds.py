"""Split the workloads that mix a light and a heavy kind of job."""

import numpy as np
import pandas as pd

from gridharvest.analysis.performance.grouped import Array, codes, means, medians, pairs, variances_within
from gridharvest.analysis.performance.sampling.sample import Sample

_REASON = "of two kinds of job in its workload, this hardware's could be either"
# Hardware of one model may run at two speeds, and a site with no named model even more so.
_LEAST_GAP = 0.6
_LEAST_GAP_OF_UNKNOWN_HARDWARE = 0.9
_FEWEST_OF_A_KIND = 3
_LEAST_SHARE_OF_A_KIND = 0.1
# In standard deviations of one kind. Halving an even spread gives 3.2.
_LEAST_SEPARATION = 5
# Twice the log-likelihood that two kinds must gain over one: in all, and before a cell counts.
_LEAST_GAIN = 20
_GAIN_BY_CHANCE = 5
_IMPLAUSIBLE_HARDWARE_GAP = 1.0
_UNDECIDED = 3
"""The kind of a job that could be light or heavy."""


def split_by_kind(sample: Sample) -> None:
    """Set `kind`: 1 for the light jobs of a mixed workload, 2 for its heavy ones, and otherwise 0."""
    sample.works["kind"] = 0
    if not len(sample):
        return
    family = _families(sample.works)
    # A first look at some jobs finds the candidates, and all their jobs decide.
    rows = np.flatnonzero(sample.some_jobs())
    for _ in range(2):
        mixed = _mixed_families(sample, rows, family)
        if not mixed.any():
            return
        rows = np.flatnonzero(mixed[family][sample.jobs["work"]])
    cells = _TwoWaySplit(sample, rows, family)
    border = _borders(cells)[cells.of_job]
    kind = np.zeros(len(sample), dtype=np.int8)
    kind[rows] = np.where(np.isnan(border), _UNDECIDED, 1 + (sample.jobs["cost"][rows] > border))
    sample.split_works("kind", kind)
    sample.leave_out(kind == _UNDECIDED, _REASON)


def _families(works: pd.DataFrame) -> Array:
    """Number the classes that share their kinds: costs for each unit of work compare across core counts."""
    alone = np.where(works["per_unit"], -1, np.arange(len(works)))
    return codes(works.assign(alone=alone), ["workload", "log", "user", "alone"])


class _TwoWaySplit:
    """The best split in two of each *cell*: a class's jobs on one kind of hardware. The arrays are by cell."""

    def __init__(self, sample: Sample, rows: Array, family: Array) -> None:
        unit = sample.jobs["unit"][rows]
        cost = sample.jobs["cost"][rows].astype(float)
        self.of_job, work, _ = pairs(sample.jobs["work"][rows], sample.hardware[unit])
        self.family = family[work]
        self.families = int(family.max()) + 1
        self.jobs = np.bincount(self.of_job)
        order = np.lexsort((cost, self.of_job))
        cell = self.of_job[order]
        starts = np.cumsum(self.jobs) - self.jobs
        self.middle = cost[order[starts + (self.jobs - 1) // 2]]

        centred = cost - means(self.of_job, cost)[self.of_job]
        below = np.arange(1, len(cell) + 1) - starts[cell]
        explained = np.cumsum(centred[order]) ** 2 / np.maximum(below * (self.jobs[cell] - below), 1)
        best = np.where(explained == np.maximum.reduceat(explained, starts)[cell], below, 0)
        lighter = np.maximum.reduceat(best, starts)
        self.is_heavy = np.empty(len(cell), dtype=bool)
        self.is_heavy[order] = below > lighter[cell]

        half = 2 * self.of_job + self.is_heavy
        centres = medians(half, cost, 2 * len(self.jobs))
        self.light = centres[::2]
        self.gap = np.nan_to_num(centres[1::2] - centres[::2])
        # From mean deviations, which stragglers move little.
        self.sd = 1.25 * means(self.of_job, np.abs(cost - self.middle[self.of_job]))
        self.kind_sd = np.maximum(1.25 * means(self.of_job, np.abs(cost - centres[half])), 0.02)
        self.fewer = np.minimum(lighter, self.jobs - lighter)
        is_named = means(self.of_job, sample.units[sample.model].notna().to_numpy()[unit]) > 0
        self.shows_kinds = (
            (self.fewer >= np.maximum(_FEWEST_OF_A_KIND, _LEAST_SHARE_OF_A_KIND * self.jobs))
            & (self.gap >= np.where(is_named, _LEAST_GAP, _LEAST_GAP_OF_UNKNOWN_HARDWARE))
            & (self.gap >= _LEAST_SEPARATION * self.kind_sd)
        )

    def usual(self, values: Array) -> Array:
        """Return, by family, the median over the cells that show both kinds."""
        return medians(self.family[self.shows_kinds], values[self.shows_kinds], self.families)

    def total(self, values: Array) -> Array:
        return np.bincount(self.family, values, self.families)


def _mixed_families(sample: Sample, rows: Array, family: Array) -> Array:
    """Mark the families in which the jobs in `rows` show a light and a heavy kind."""
    cells = _TwoWaySplit(sample, rows, family)
    share = np.clip(cells.fewer / cells.jobs, 1e-3, 0.5)
    entropy = -share * np.log(share) - (1 - share) * np.log(1 - share)
    gain = cells.jobs * (np.log(1 + share * (1 - share) * (cells.gap / cells.kind_sd) ** 2) - 2 * entropy)
    gap = cells.usual(cells.gap)
    is_telling = cells.shows_kinds | (cells.jobs >= 10)
    is_spread_out = is_telling & ~cells.shows_kinds & (3 * cells.sd > gap[cells.family])

    # Where each host has one kind, it is the hosts that differ.
    of_job = cells.family[cells.of_job]
    on_host, _, _ = pairs(cells.of_job, sample.jobs["unit"][rows])
    is_heavy = cells.is_heavy & cells.shows_kinds[cells.of_job]
    in_hosts = variances_within(on_host, of_job, is_heavy, cells.families)
    in_cells = variances_within(cells.of_job, of_job, is_heavy, cells.families)
    repeats = np.bincount(of_job, np.bincount(on_host)[on_host] > 1, cells.families)
    mixed: Array = (
        (cells.total(cells.shows_kinds * np.maximum(gain - _GAIN_BY_CHANCE, 0)) > _LEAST_GAIN)
        & ((cells.total(cells.shows_kinds) > 1) | (gap >= _LEAST_GAP_OF_UNKNOWN_HARDWARE))
        & (cells.total(is_spread_out * cells.jobs) < 0.2 * cells.total(cells.jobs))
        # Among many small cells, a few have several stragglers by chance.
        & (4 * cells.total(cells.shows_kinds * cells.jobs) >= cells.total(is_telling * cells.jobs))
        & ((2 * in_hosts > in_cells) | (repeats < 10))
    )
    return mixed


def _borders(cells: _TwoWaySplit) -> Array:
    """Return, by cell, the cost above which a job is heavy; NaN where its one kind could be either."""
    light = cells.usual(cells.light)[cells.family]
    gap = cells.usual(cells.gap)[cells.family]
    has_both = cells.shows_kinds | ((cells.fewer >= 2) & (np.abs(cells.gap - gap) < 0.2 * gap))
    to_light = np.abs(cells.middle - light)
    to_heavy = np.abs(cells.middle - light - gap)
    is_clear = np.maximum(to_light, to_heavy) > np.maximum(
        _IMPLAUSIBLE_HARDWARE_GAP, 2 * np.minimum(to_light, to_heavy)
    )
    by_nearest = cells.middle + np.where(to_light < to_heavy, gap, -gap) / 2
    return np.where(has_both, cells.light + cells.gap / 2, np.where(is_clear, by_nearest, np.nan))
