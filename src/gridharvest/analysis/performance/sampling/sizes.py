"""Take out of each job's cost what its size explains, where bytes or memory show the size."""

import numpy as np
import pandas as pd
from scipy import special

from gridharvest.analysis.performance.grouped import Array, means, pairs, ratio, variances_within
from gridharvest.analysis.performance.sampling.sample import Sample
from gridharvest.analysis.performance.sampling.size_regression import SizeRegression

# The first is the work's own. The others also depend on the machine, or grow with time.
SIGNS = {"disk_read_bytes": "bytes read", "disk_write_bytes": "bytes written", "max_rss_bytes": "peak memory"}
_FEWEST_JOBS = 8
_MOST_HARDWARE = 500
_LEAST_T = 3.2
# A later sign must leave this much less unexplained, and must explain this much on one machine.
_LATER_SIGN_HANDICAP, _LATER_SIGN_LEAST_SD = 2, 0.15
_LATER_SIGN_LEAST_FLAW = 0.3
_USUAL_NOISE_SD = 0.1
_GREATEST_FLAW = 3
_JOBS_AT_ONCE = 2**18


def allow_for_size(sample: Sample) -> None:
    """Set each class's `sign`, or leave it empty, and move the part of `cost` that the sign explains to `size`.

    `sign_flaw` is the share by which a sign that measures size badly may understate its effect.
    """
    signs = [sample.jobs.pop(name, None) for name in SIGNS]
    sample.works["sign"] = ""
    if all(sign is None for sign in signs) or not len(sample):
        return
    work, classes = sample.jobs["work"], len(sample.works)
    tested = sample.some_jobs() & ~sample.works["per_unit"].to_numpy()[work]
    choice, least = np.full(classes, -1), np.full(classes, np.inf)
    for place, sign in enumerate(signs):
        is_open = least > _LATER_SIGN_LEAST_SD**2 * _LATER_SIGN_HANDICAP
        if sign is not None and len(rows := _rows_with(sample, tested & is_open[work], sign)):
            unexplained = _Trial(sample, rows, sign).unexplained(is_first=place == 0)
            choice, least = np.where(unexplained < least, place, choice), np.minimum(unexplained, least)
    if (choice < 0).all():
        return

    chosen = np.full(len(sample), np.nan, np.float32)
    for place, sign in enumerate(signs):
        if sign is not None:
            np.copyto(chosen, sign, where=(choice == place)[work])
    sized = ~np.isnan(chosen)
    trial = _Trial(sample, np.flatnonzero(tested & sized), chosen)
    size = np.zeros(len(sample), np.float32)
    for start in range(0, len(size), _JOBS_AT_ONCE):
        part = slice(start, start + _JOBS_AT_ONCE)
        size[part] = np.nan_to_num(trial.regression.curve(work[part], chosen[part]))
    if trial.is_balanced:
        # Where a sign then differs from machine to machine, that is the machine's doing.
        cell, _, _ = pairs(2 * work + sized, sample.hardware[sample.jobs["unit"]])
        size -= means(cell, size)[cell]
    sample.jobs["size"] = size
    sample.jobs["cost"] -= sample.jobs["size"]
    sample.curve_errors = trial.regression.curve_errors
    sample.works["curve"] = np.arange(classes)
    sample.works["sign"] = np.array([*SIGNS.values(), ""])[choice]
    sample.works["sign_flaw"] = np.maximum(trial.flaw, _LATER_SIGN_LEAST_FLAW * (choice > 0))
    if not np.array_equal(sized, (choice >= 0)[work]):
        sample.split_works("sized", sized)
        sample.works.loc[sample.works["sized"] == 0, "sign"] = ""


def has_known_size(works: pd.DataFrame) -> Array:
    """For each work class, whether its cost is for each unit of work, or allows for a sign of size."""
    return (works["per_unit"] | (works["sign"] != "")).to_numpy()


def _rows_with(sample: Sample, tested: Array, sign: Array) -> Array:
    """The tested jobs that have the sign, of the classes in which most have it."""
    work, classes = sample.jobs["work"], len(sample.works)
    known = tested & ~np.isnan(sign)
    count = np.bincount(work[known], minlength=classes)
    enough = (count >= _FEWEST_JOBS) & (2 * count >= np.bincount(work[tested], minlength=classes))
    return np.flatnonzero(known & enough[work])


class _Trial:
    """The regression on one sign. `explained` and `left` are variances among a class's jobs on the same hardware."""

    def __init__(self, sample: Sample, rows: Array, sign: Array) -> None:
        work, sign, classes = sample.jobs["work"][rows], sign[rows].astype(float), len(sample.works)
        hardware = sample.hardware[sample.jobs["unit"][rows]]
        busiest_first = np.argsort(np.argsort(-np.bincount(hardware), kind="stable"))
        hardware = np.minimum(busiest_first[hardware], _MOST_HARDWARE)
        self.regression = SizeRegression(hardware, work, sample.jobs["cost"][rows].astype(float), sign, classes)
        cell, cell_works, _ = pairs(work, hardware)
        curve = self.regression.curve(work, sign)
        self.explained = variances_within(cell, work, curve, classes)
        self._between = np.bincount(work, (means(cell, curve)[cell] - means(work, curve)[work]) ** 2, classes)
        self._between_df = np.bincount(cell_works, minlength=classes) - 1
        self.left = variances_within(cell, work, self.regression.residual, classes)

    def unexplained(self, *, is_first: bool) -> Array:
        """By class: the variance that the sign leaves, or infinity where it does not explain the time."""
        fit = self.regression
        is_certain = fit.slope > _LEAST_T * np.sqrt((fit.slope_errors**2).mean(axis=0))
        matters = (3 * fit.slope**2 > fit.variance) & (10 * self.explained >= self.left)
        if is_first:
            return np.where(is_certain & matters, fit.variance, np.inf)
        matters &= self.explained > _LATER_SIGN_LEAST_SD**2
        return np.where(is_certain & matters, _LATER_SIGN_HANDICAP * fit.variance, np.inf)

    @property
    def is_balanced(self) -> bool:
        """Whether in most classes the machines' sizes agree far better than chance, as when all ran the same jobs."""
        testable = (self._between_df > 0) & (self.explained > 0)
        chances = special.chdtr(self._between_df[testable], self._between[testable] / self.explained[testable])
        return bool(2 * np.count_nonzero(chances < 0.01) > len(chances))

    @property
    def flaw(self) -> Array:
        """Frisch's bound: all scatter beyond the usual noise may be size that the sign missed."""
        return np.clip(ratio(self.left - _USUAL_NOISE_SD**2, self.explained), 0, _GREATEST_FLAW)
