"""A sweep's main figures, in everyday units and words."""

from typing import NamedTuple

import pandas as pd

from gridharvest.analysis.presenting.readable import duration, number
from gridharvest.analysis.sweeps.results import Sweep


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

    @property
    def in_a_sentence(self) -> str:
        return self.words if self.words[1].isupper() else self.words.lower().replace(":", "")

    def spelled(self, amount: float) -> str:
        return duration(amount * self.size) if self.unit == "min" else f"{number(amount)} {self.unit}".strip()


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
CO2_SAVED = Figure(
    "co2_saved_kg", "CO2 saved", "kg", 1, "Energy saved or moved, times the carbon intensity at the time.", True
)
UNDECLARED_DELAY = Figure(
    "undeclared_mean_delay_s",
    "Undeclared: delay",
    "min",
    60,
    "Undeclared jobs are those whose owners did not agree to be delayed. A delay is a job's added wait plus its added "
    "run time, against the run without demand response. The mean is below 0 if they gain by going ahead of declared "
    "jobs.",
)
DECLARED_DELAY = Figure(
    "declared_mean_delay_s",
    "Declared: delay",
    "min",
    60,
    "Declared jobs are those whose owners agreed to be delayed or slowed. Their added wait includes any shifting, and "
    "they run longer on nodes in the saving state.",
)
MONEY_SAVED = Figure(
    "money_saved",
    "Money saved",
    "",
    1,
    "What the energy bill falls by, plus the supplier's reward, less its penalty.",
    True,
)
NET_BENEFIT = Figure(
    "net_benefit",
    "Net benefit",
    "",
    1,
    "Money saved, less the discounts paid and the cost of undeclared jobs' delay.",
    True,
)
ENERGY = Figure(
    "energy_j",
    "Energy",
    "kWh",
    _KWH,
    "What the nodes use, busy or idle, from the first submission until the last run of the same jobs ends.",
)
WAIT = Figure("mean_wait_s", "Mean wait", "min", 60, "From a job's submission to its start.")
_SAVINGS = (
    SAVED_IN_WINDOWS,
    SAVED,
    CO2_SAVED,
    Figure(
        "shortfall_share",
        "Shortfall",
        "%",
        0.01,
        "The share of the planned cut, in node-hours, that did not happen because jobs kept those nodes at full power.",
    ),
    Figure("shortfall_above_cap_j", "Above the cap", "kWh", _KWH, "Energy drawn above the windows' power cap."),
    Figure(
        "shortfall_avoided_node_s",
        "Shortfall avoided",
        "node-h",
        3600,
        "The shortfall of a scheduler that ignores declarations, less this one's.",
        True,
    ),
)
_DELAYS = (
    Figure("undeclared_mean_wait_increase_s", "Undeclared: added wait", "min", 60),
    Figure("undeclared_mean_run_increase_s", "Undeclared: added run", "min", 60),
    Figure("declared_mean_wait_increase_s", "Declared: added wait", "min", 60),
    Figure("declared_mean_run_increase_s", "Declared: added run", "min", 60),
    Figure(
        "delay_spared_s",
        "Delay spared",
        "min",
        60,
        "Undeclared jobs' mean delay under a scheduler that ignores declarations, less that under this one.",
        True,
    ),
)
_MONEY = (
    MONEY_SAVED,
    Figure(
        "declarations_add_money_saved",
        "By declarations",
        "",
        1,
        "The part of the money saved that the same cut would not save under a scheduler that ignores declarations.",
        True,
    ),
    Figure("discount_paid", "Discounts", "", 1, "The discount, times what declared jobs would have paid."),
    Figure("delay_cost", "Cost of delay", "", 1, "Undeclared jobs' delay, times their cores and its cost."),
    NET_BENEFIT,
    Figure(
        "net_break_even_discount",
        "Net break-even discount",
        "%",
        0.01,
        "The discount on declared jobs at which the net benefit is 0. Below 0, the cut is not worth its delays.",
        True,
    ),
)
_OF_WINDOWS = ("in_windows", "shortfall", "delay_spared", "declarations_add")
_WITHOUT_RESPONSE = (
    Figure("utilization", "Utilization", "%", 0.01, "The share of the cores' time that jobs hold."),
    ENERGY,
    WAIT,
    Figure("p95_wait_s", "95th percentile wait", "min", 60, "One job in twenty waits longer."),
    Figure("completions_per_day", "Completions per day", "", 1),
)


def has_response(result: Sweep) -> bool:
    """Return whether the sweep ran with demand response."""
    return SAVED.name in result.runs


def tables(result: Sweep) -> dict[str, list[Figure]]:
    """Return the figures that the page and the terminal list for this sweep, by the title of their table."""
    wanted: dict[str, tuple[Figure, ...]] = {"Every combination": _WITHOUT_RESPONSE}
    if has_response(result):
        wanted = {"Energy": _SAVINGS, "Delays": _DELAYS, "Money": _MONEY if MONEY_SAVED.name in result.runs else ()}
    names = set(result.runs.columns)
    if "in_windows_seconds" in names and not result.runs["in_windows_seconds"].any():
        names = {name for name in names if not name.startswith(_OF_WINDOWS)}
    known = {title: [each for each in figures if each.name in names] for title, figures in wanted.items()}
    return {title: figures for title, figures in known.items() if figures}


def main_figures(result: Sweep) -> list[Figure]:
    """Return the figures of `tables`, and the delays by which combinations are compared."""
    listed = [figure for figures in tables(result).values() for figure in figures]
    return listed + [figure for figure in (UNDECLARED_DELAY, DECLARED_DELAY) if figure.name in result.runs]


def trade_off(result: Sweep) -> tuple[Figure, list[Figure]]:
    """Return the figure by which combinations are ranked, and the delays or the wait that pay for it."""
    if not has_response(result):
        return ENERGY, [WAIT]
    aim = next((each for each in (NET_BENEFIT, CO2_SAVED) if each.name == result.aim), SAVED)
    return aim, [UNDECLARED_DELAY, DECLARED_DELAY]


def over_seeds(result: Sweep, name: str, part: str = "mean") -> "pd.Series[float]":
    """Return, for each combination, the `mean`, `low` or `high` of any figure of the runs."""
    return result.summary.loc[result.summary["figure"] == name, part].reset_index(drop=True)


def headline(result: Sweep, part: str = "mean") -> pd.DataFrame:
    """Return a row for each combination: its settings, and the main figures' `mean`, `low` or `high` in their units.

    A group with no jobs has no delay, not one of 0.
    """
    table = result.runs.loc[result.runs["replicate"] == 1, result.varied].reset_index(drop=True)
    for figure in main_figures(result):
        # Rounding takes away what is left of two equal sums, and adding 0 its sign.
        values = (over_seeds(result, figure.name, part) / figure.size).round(9) + 0.0
        group = "undeclared" if figure.name == "delay_spared_s" else figure.name.partition("_")[0]
        has_group = group in ("declared", "undeclared")
        table[figure.title] = values.where(over_seeds(result, f"{group}_jobs") > 0) if has_group else values
    return table


def names_of(table: pd.DataFrame, keys: list[str]) -> "pd.Series[str]":
    """Return each row's settings as text, as in "method=stop, accept.share=0.5"."""
    rows = table[keys].to_numpy(object).tolist()
    names = [", ".join(f"{key}={value}" for key, value in zip(keys, row, strict=True)) or "all" for row in rows]
    return pd.Series(names, table.index)
