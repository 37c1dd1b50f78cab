"""A sweep's main figures, in everyday units and words."""

from typing import NamedTuple

import pandas as pd

from gridharvest.analysis.presenting.readable import duration, number
from gridharvest.analysis.sweeps.sweep import Sweep


class Figure(NamedTuple):
    """One result of a run, and how to show it."""

    name: str
    """Its column in `Sweep.runs`."""
    words: str
    unit: str
    size: float
    """One `unit`, measured in the column's own unit."""
    meaning: str = ""
    more_is_better: bool = False

    @property
    def title(self) -> str:
        return f"{self.words} ({self.unit})" if self.unit else self.words

    def spelled(self, amount: float) -> str:
        return duration(amount * self.size) if self.unit == "min" else f"{number(amount)} {self.unit}"


_KWH = 3.6e6
SAVED = Figure(
    "energy_saved_j",
    "Saved overall",
    "kWh",
    _KWH,
    "Energy saved over the whole run, once the delayed work is made up. Below 0, the site uses more than without "
    "demand response.",
    True,
)
SAVED_IN_WINDOWS = Figure(
    "in_windows_energy_saved_j",
    "Saved in windows",
    "kWh",
    _KWH,
    "Energy saved during the windows, the hours in which the site cuts its power. Some of it is used again later.",
    True,
)
UNDECLARED_WAIT = Figure(
    "undeclared_mean_wait_increase_s",
    "Undeclared: added wait",
    "min",
    60,
    "Undeclared jobs are those whose owners did not agree to be delayed. This is their mean wait, less that without "
    "demand response. It is below 0 if they gain by going ahead of declared jobs.",
)
DECLARED_WAIT = Figure(
    "declared_mean_wait_increase_s",
    "Declared: added wait",
    "min",
    60,
    "Declared jobs are those whose owners agreed to be delayed or slowed in the windows. This is their added wait.",
)
ENERGY = Figure(
    "energy_j", "Energy", "kWh", _KWH, "What the nodes use, busy or idle, from the first submission to the last end."
)
WAIT = Figure("mean_wait_s", "Mean wait", "min", 60, "From a job's submission to its start.")
_WITH_RESPONSE = (
    SAVED_IN_WINDOWS,
    SAVED,
    UNDECLARED_WAIT,
    DECLARED_WAIT,
    Figure(
        "declared_mean_run_increase_s",
        "Declared: added run",
        "min",
        60,
        "How much longer a declared job runs on average, since nodes in their saving state are slower.",
    ),
    Figure(
        "shortfall_share",
        "Shortfall",
        "%",
        0.01,
        "The share of the planned cut, in node-hours, that did not happen because jobs kept those nodes at full power.",
    ),
    Figure(
        "break_even_discount",
        "Break-even discount",
        "%",
        0.01,
        "The discount on declared jobs that the money saved would pay for. Below 0, the cut loses money.",
        True,
    ),
)
_WITHOUT_RESPONSE = (
    Figure("utilization", "Utilization", "%", 0.01, "The share of the cores' time that jobs hold."),
    ENERGY,
    WAIT,
    Figure("p95_wait_s", "95th percentile wait", "min", 60, "One job in twenty waits longer."),
    Figure("completions_per_day", "Completions per day", "", 1),
)


def main_figures(result: Sweep) -> list[Figure]:
    """Return the figures that the page and the terminal show for this sweep."""
    wanted = _WITH_RESPONSE if SAVED.name in result.runs else _WITHOUT_RESPONSE
    return [figure for figure in wanted if figure.name in result.runs]


def trade_off(result: Sweep) -> tuple[Figure, list[Figure]]:
    """Return the energy figure by which combinations are ranked, and the waits that pay for it."""
    return (SAVED, [UNDECLARED_WAIT, DECLARED_WAIT]) if SAVED.name in result.runs else (ENERGY, [WAIT])


def over_seeds(result: Sweep, name: str, part: str = "mean") -> "pd.Series[float]":
    """Return, for each combination, the `mean`, `low` or `high` of any figure of the runs."""
    return result.summary.loc[result.summary["figure"] == name, part].reset_index(drop=True)


def headline(result: Sweep, part: str = "mean") -> pd.DataFrame:
    """Return a row for each combination: its settings, and the main figures' `mean`, `low` or `high` in their units.

    A group with no jobs has no added wait, not one of 0.
    """
    table = result.runs.loc[result.runs["replicate"] == 1, result.varied].reset_index(drop=True)
    for figure in main_figures(result):
        values = over_seeds(result, figure.name, part) / figure.size
        group = figure.name.partition("_")[0]
        has_group = group in ("declared", "undeclared")
        table[figure.title] = values.where(over_seeds(result, f"{group}_jobs") > 0) if has_group else values
    return table


def names_of(table: pd.DataFrame, keys: list[str]) -> "pd.Series[str]":
    """Return each row's settings as text, as in "method=stop, accept.share=0.5"."""
    rows = table[keys].to_numpy(object).tolist()
    names = [", ".join(f"{key}={value}" for key, value in zip(keys, row, strict=True)) or "all" for row in rows]
    return pd.Series(names, table.index)
