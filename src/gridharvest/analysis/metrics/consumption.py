"""What each account or user consumed in each window: the figures of `usage`, in Prometheus's base units."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd
from prometheus_client.core import Metric

from gridharvest.analysis.accounting.usage import usage
from gridharvest.analysis.metrics.scope import Scope, gauge

# Where no queue is read, most of the last hour's work is not in the store yet.
_WINDOWS = ("30d", "7d", "1d")
# Each metric's column of `usage`, the factor to its unit, and its meaning.
_FIGURES = {
    "core_seconds": ("core_hours", 3600, "Core time allocated"),
    "gpu_seconds": ("gpu_hours", 3600, "GPU time allocated"),
    "billing_seconds": ("billing_hours", 3600, "Time at the back end's charge rate"),
    "co2_grams": ("co2_kg", 1000, "Carbon dioxide emitted"),
    "cost": ("cost", 1, "Cost at the configured rates"),
}
_AMOUNTS = [*(column for column, _, _ in _FIGURES.values()), "energy_kwh", "apportioned_kwh", "estimated_kwh"]
_JOULES_PER_KWH = 3.6e6


def consumption_figures(scope: Scope, subject: str) -> Iterator[Metric]:
    """Yield the usage, energy and cost of each "account" or "user"."""
    whole = _usage(scope, subject, _WINDOWS[0])
    if whole.empty:
        return
    # Whoever is missing from a shorter window used nothing of what is known of them.
    nothing = whole * 0
    shorter = [_usage(scope, subject, window) for window in _WINDOWS[1:]]
    windows = [whole, *(pd.concat([used, nothing.drop(used.index, errors="ignore")]) for used in shorter)]
    rows = pd.concat(windows, keys=_WINDOWS, names=["window"]).reset_index()
    rows[subject] = scope.labels.of_names(rows, subject, "core_hours")
    rows["site"] = scope.labels.of_sites(rows["site"])

    keys = ["site", subject, "window"]
    for name, (column, factor, meaning) in _FIGURES.items():
        yield gauge(
            f"{subject}_{name}", f"{meaning} in the window", rows.assign(value=rows[column] * factor), keys, "value"
        )
    known = rows.dropna(subset="energy_kwh").fillna({"apportioned_kwh": 0, "estimated_kwh": 0})
    measured = (known["energy_kwh"] - known["apportioned_kwh"] - known["estimated_kwh"]).clip(lower=0)
    bases = {"measured": measured, "apportioned": known["apportioned_kwh"], "estimated": known["estimated_kwh"]}
    energy = pd.concat(known[keys].assign(basis=basis, value=kwh * _JOULES_PER_KWH) for basis, kwh in bases.items())
    yield gauge(
        f"{subject}_energy_joules",
        "Energy used in the window by jobs that have ended",
        energy,
        [*keys, "basis"],
        "value",
    )


def _usage(scope: Scope, subject: str, window: str) -> pd.DataFrame:
    """Return the amounts used in the `window`, indexed by site and `subject`."""
    selection = replace(scope.selection, since=scope.start_of(window), until=scope.at)
    keys = ["site", subject]
    rows = usage(scope.connection, selection, by=keys, flat=True).rows
    table = pd.DataFrame(rows, columns=[*keys, *_AMOUNTS])
    return table.fillna(dict.fromkeys(keys, "")).set_index(keys).astype(float)
