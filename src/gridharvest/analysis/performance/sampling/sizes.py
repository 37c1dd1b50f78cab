"""Take out of each job's cost what its size explains, where bytes or memory show the size."""

import numpy as np
import pandas as pd
from scipy import special

from gridharvest.analysis.performance.grouped import Array, means, pairs, ratio, variances_within
from gridharvest.analysis.performance.sampling.sample import Sample
from gridharvest.analysis.performance.sampling.size_regression import SizeRegression

# The first is the work's own. The others also depend on the machine, or grow with time.
SIZE_PROXIES = {"disk_read_bytes": "bytes read", "disk_write_bytes": "bytes written", "max_rss_bytes": "peak memory"}
_FEWEST_JOBS = 8
_MOST_HARDWARE = 500
_LEAST_T = 3.2
# A later proxy must leave this much less unexplained, and must explain this much on one machine.
_LATER_PROXY_HANDICAP = 2
_LATER_PROXY_LEAST_SD = 0.15
_LATER_PROXY_LEAST_FLAW = 0.3
_USUAL_NOISE_SD = 0.1
_GREATEST_FLAW = 3


def allow_for_size(sample: Sample) -> None:
    """Set each class's `proxy`, or leave it empty, and move the part of `cost` that the proxy explains to `size`.

    `proxy_flaw` is the share by which a proxy that measures size badly may understate its effect.
    """
    proxies = [sample.jobs.pop(name, None) for name in SIZE_PROXIES]
    sample.works["proxy"] = ""
    if all(proxy is None for proxy in proxies) or not len(sample):
        return
    work = sample.jobs["work"]
    classes = len(sample.works)
    tested = sample.some_jobs() & ~sample.works["per_unit"].to_numpy()[work]
    choice = np.full(classes, -1)
    least = np.full(classes, np.inf)
    for place, proxy in enumerate(proxies):
        is_open = least > _LATER_PROXY_LEAST_SD**2 * _LATER_PROXY_HANDICAP
        if proxy is not None and len(rows := _rows_with(sample, tested & is_open[work], proxy)):
            unexplained = _ProxyFit(sample, rows, proxy).unexplained(is_first=place == 0)
            choice = np.where(unexplained < least, place, choice)
            least = np.minimum(unexplained, least)
    if (choice < 0).all():
        return

    chosen = np.full(len(sample), np.nan, np.float32)
    for place, proxy in enumerate(proxies):
        if proxy is not None:
            np.copyto(chosen, proxy, where=(choice == place)[work])
    sized = ~np.isnan(chosen)
    trial = _ProxyFit(sample, np.flatnonzero(tested & sized), chosen)
    size = np.nan_to_num(trial.regression.curve(work, chosen)).astype(np.float32)
    if trial.is_balanced:
        # Where a proxy then differs from machine to machine, that is the machine's doing.
        cell, _, _ = pairs(2 * work + sized, sample.hardware[sample.jobs["unit"]])
        size -= means(cell, size)[cell]
    sample.jobs["size"] = size
    sample.jobs["cost"] -= sample.jobs["size"]
    sample.curve_errors = trial.regression.curve_errors
    sample.works["curve"] = np.arange(classes)
    sample.works["proxy"] = np.array([*SIZE_PROXIES.values(), ""])[choice]
    sample.works["proxy_flaw"] = np.maximum(trial.flaw, _LATER_PROXY_LEAST_FLAW * (choice > 0))
    if not np.array_equal(sized, (choice >= 0)[work]):
        sample.split_works("sized", sized)
        sample.works.loc[sample.works["sized"] == 0, "proxy"] = ""


def has_known_size(works: pd.DataFrame) -> Array:
    """Mark the work classes whose cost is for each unit of work, or allows for a proxy for size."""
    return (works["per_unit"] | (works["proxy"] != "")).to_numpy()


def _rows_with(sample: Sample, tested: Array, proxy: Array) -> Array:
    """Return the tested jobs that have the proxy, of the classes in which most have it."""
    work = sample.jobs["work"]
    classes = len(sample.works)
    known = tested & ~np.isnan(proxy)
    count = np.bincount(work[known], minlength=classes)
    enough = (count >= _FEWEST_JOBS) & (2 * count >= np.bincount(work[tested], minlength=classes))
    return np.flatnonzero(known & enough[work])


class _ProxyFit:
    """The regression on one proxy. `explained` and `left` are variances among a class's jobs on the same hardware."""

    def __init__(self, sample: Sample, rows: Array, proxy: Array) -> None:
        work = sample.jobs["work"][rows]
        proxy = proxy[rows].astype(float)
        classes = len(sample.works)
        hardware = sample.hardware[sample.jobs["unit"][rows]]
        busiest_first = np.argsort(np.argsort(-np.bincount(hardware), kind="stable"))
        hardware = np.minimum(busiest_first[hardware], _MOST_HARDWARE)
        self.regression = SizeRegression(hardware, work, sample.jobs["cost"][rows].astype(float), proxy, classes)
        cell, cell_works, _ = pairs(work, hardware)
        curve = self.regression.curve(work, proxy)
        self.explained = variances_within(cell, work, curve, classes)
        self._between = np.bincount(work, (means(cell, curve)[cell] - means(work, curve)[work]) ** 2, classes)
        self._between_df = np.bincount(cell_works, minlength=classes) - 1
        self.left = variances_within(cell, work, self.regression.residual, classes)

    def unexplained(self, *, is_first: bool) -> Array:
        """Return, by class, the variance that the proxy leaves, or infinity where it does not explain the time."""
        fit = self.regression
        is_certain = fit.slope > _LEAST_T * np.sqrt((fit.slope_errors**2).mean(axis=0))
        matters = (3 * fit.slope**2 > fit.variance) & (10 * self.explained >= self.left)
        if is_first:
            return np.where(is_certain & matters, fit.variance, np.inf)
        matters &= self.explained > _LATER_PROXY_LEAST_SD**2
        return np.where(is_certain & matters, _LATER_PROXY_HANDICAP * fit.variance, np.inf)

    @property
    def is_balanced(self) -> bool:
        """Whether in most classes the machines' sizes agree far better than chance, as when all ran the same jobs."""
        testable = (self._between_df > 0) & (self.explained > 0)
        chances = special.chdtr(self._between_df[testable], self._between[testable] / self.explained[testable])
        return bool(2 * np.count_nonzero(chances < 0.01) > len(chances))

    @property
    def flaw(self) -> Array:
        """Frisch's bound: all scatter beyond the usual noise may be size that the proxy missed."""
        return np.clip(ratio(self.left - _USUAL_NOISE_SD**2, self.explained), 0, _GREATEST_FLAW)
