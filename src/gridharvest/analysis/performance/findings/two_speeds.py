"""CPU models that run at two speeds, as with hyper-threading or overcommitted slots."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gridharvest.analysis.performance.findings.slow_nodes import hosts_against_peers
from gridharvest.analysis.performance.grouped import MEDIAN_MARGIN, Array
from gridharvest.analysis.performance.model.fit import JobFit

_COLUMNS = ["cpu_model", "between", "speed", "low", "high", "slow_share", "slow", "fast", "slow_sites"]
_LEAST_GAP = 0.1
_LEAST_SHARE = 0.2
FEWEST_IN_MODE = {"hosts": 3, "jobs": 20}
# Twice the log-likelihood that two modes must gain over one.
_LEAST_GAIN = 10
_MOST_JOBS_TESTED = 500_000


@dataclass(frozen=True)
class _Modes:
    border: float
    gap: float
    margin: float


def two_speed_models(fit: JobFit) -> pd.DataFrame:
    """Return the models whose hosts, or else whose jobs, fall into two speeds, as in `Findings.two_speed_models`."""
    units = fit.sample.units
    jobs = fit.sample.jobs
    model, names = pd.factorize(units["cpu_model"], sort=True)
    hosts = hosts_against_peers(fit, model + 1)
    tested = slice(None, None, 1 + len(fit.sample) // _MOST_JOBS_TESTED)
    unit = jobs["unit"][tested]
    work = jobs["work"][tested]
    residual = jobs["residual"][tested]
    job_model = model[unit]
    rows = []
    for number, name in enumerate(names):
        own = hosts[hosts["cpu_model"] == name]
        own = own[own["peer_group"].isin(own["peer_group"].mode()[:1])]
        values = own["offset"].to_numpy()
        sites = own["site"]
        between = "hosts"
        if (modes := _two_modes(values, between)) is None:
            mine = job_model == number
            values = residual[mine]
            sites = units["site"].iloc[unit[mine]]
            between = "jobs"
            modes = _two_modes(values, between)
            # Two kinds of job under one name split on every model; that is not the hardware.
            if modes is None or not _one_mode_elsewhere(residual[~mine & np.isin(work, work[mine])], modes):
                continue
        slow = values > modes.border
        slow_sites = sorted(sites[slow].dropna().unique())
        speeds = np.exp([-modes.gap, -modes.gap - modes.margin, modes.margin - modes.gap])
        rows.append((name, between, *speeds, slow.mean(), slow.sum(), (~slow).sum(), slow_sites))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _one_mode_elsewhere(residuals: Array, modes: _Modes) -> bool:
    if len(residuals) < 2 * FEWEST_IN_MODE["jobs"]:
        return False
    low, high = np.quantile(residuals, [0.15, 0.85])
    return bool(high - low < 0.7 * modes.gap)


def _two_modes(values: Array, between: str) -> _Modes | None:
    """Return the best split in two, or None unless two normal distributions explain the values far better than one."""
    tail = len(values) // 25
    ordered = np.sort(values.astype(float))[tail : len(values) - tail]
    count = len(ordered)
    fewest = max(FEWEST_IN_MODE[between], int(_LEAST_SHARE * len(values)) - tail)
    if count < 2 * fewest or not ordered.var():
        return None
    cuts = np.arange(fewest, count - fewest + 1)
    explained = np.cumsum(ordered - ordered.mean())[cuts - 1] ** 2 / (cuts * (count - cuts))
    cut = int(cuts[explained.argmax()])
    within = max(ordered.var() - explained.max(), 0.01**2)
    share = cut / count
    gain = count * (np.log(ordered.var() / within) + 2 * (share * np.log(share) + (1 - share) * np.log(1 - share)))
    gap = float(np.median(ordered[cut:]) - np.median(ordered[:cut]))
    if gain <= _LEAST_GAIN or gap <= _LEAST_GAP:
        return None
    margin = MEDIAN_MARGIN * float(np.sqrt(within / (count * share * (1 - share))))
    return _Modes(float(ordered[cut - 1 : cut + 1].mean()), gap, margin)
