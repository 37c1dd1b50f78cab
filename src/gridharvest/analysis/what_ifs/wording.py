"""A what-if in sentences and tables, for the terminal and the page."""

from typing import Any

import pandas as pd

from gridharvest.analysis.presenting.readable import Columns, counted, duration, listed, number, short, text
from gridharvest.analysis.simulation.cases import RUN_TIME_SPREAD
from gridharvest.analysis.simulation.differences import MEAN_WAIT, P95_WAIT, UNNAMED, WhatIf
from gridharvest.analysis.simulation.results import Simulation

FIGURES = {MEAN_WAIT: "mean wait", P95_WAIT: "95th-percentile wait"}
NO_VERDICT = "The site file has no verdict. `validate --site-file` tells how well it gives the recorded waits."
TRIED: Columns = {
    "nodes": ("Nodes", number),
    "p95_wait_s": ("95th-percentile wait", duration),
    "low": ("Low", duration),
    "high": ("High", duration),
    "unfit_jobs": ("Unfit jobs", number),
}
"""The columns of `FewestNodes.tried`."""
_MOST_PARTITIONS = 3


def groupings(what_if: WhatIf) -> list[str]:
    """Return those of partition, account and size that the records name."""
    named = what_if.waits[what_if.waits["name"] != UNNAMED]
    return [by for by in ("partition", "account", "size") if (named["by"] == by).any()]


def question(result: Simulation) -> str:
    """Return what was changed, as in "With 2 more nodes of gpu (2 to 4), at 1.3 times the load"."""
    assert result.what_if
    changes = result.what_if.changes
    words = f"With {listed(changes, len(changes))}" if changes else "With no change"
    if result.load != 1 and not any(change.endswith("times the load") for change in changes):
        words += f", both before and after at {result.load:g} times the load"
    return words


def lost_jobs(what_if: WhatIf) -> str | None:
    """Return a warning if more jobs can never run after the change than before it."""
    whole = what_if.rows("all", MEAN_WAIT).iloc[0]
    if whole["unfit_jobs"] <= whole["unfit_jobs_before"]:
        return None
    return (
        f"{counted(whole['unfit_jobs'], 'job')} can never run after the change, and {whole['unfit_jobs_before']:,} "
        "before it. The waits leave them out, and so make the change look better than it is."
    )


def answers(result: Simulation) -> list[str]:
    """Return a sentence on all jobs, and one on each of the partitions whose mean wait changes most beyond chance."""
    assert result.what_if
    sentences = [f"{question(result)}, {_movement(result.what_if.rows('all', MEAN_WAIT).iloc[0])}."]
    partitions = result.what_if.rows("partition", MEAN_WAIT)
    if len(partitions) > 1:
        clear = partitions[~_within_chance(partitions) & (partitions["change"].abs() > 0)]
        largest = clear.loc[clear["change"].abs().nlargest(_MOST_PARTITIONS).index]
        sentences += [f"In {short(row['name'])}, {_movement(row)}." for _, row in largest.iterrows()]
    return sentences


def _within_chance(rows: Any) -> Any:
    return (rows["change_low"] <= 0) & (rows["change_high"] >= 0)


def _movement(row: "pd.Series[Any]") -> str:
    figure = FIGURES[row["figure"]]
    if pd.isna(row["change"]):
        return f"the {figure} cannot be compared, since no job runs {'after' if row['jobs_before'] else 'before'}"
    if row["change"] == 0:
        return f"the {figure} stays {duration(row['before'])}"
    verb = "goes" if _within_chance(row) else "rises" if row["change"] > 0 else "falls"
    words = f"the {figure} {verb} from {duration(row['before'])} to {duration(row['after'])}"
    return words + (", which may be chance" if _within_chance(row) else "")


def signed(seconds: float) -> str:
    """Spell a change in time with its sign, unless it rounds to none."""
    if abs(seconds) < 0.05:
        return duration(0)
    return ("+" if seconds > 0 else "") + duration(seconds)


def interval_note(result: Simulation) -> str:
    """Return what the intervals cover, and what they do not."""
    assert result.what_if
    if not result.what_if.reruns:
        return "There are no intervals, so a small change may be chance; --reruns gives them."
    drawn = ", and draws anew which jobs the load adds or leaves out" if result.load != 1 else ""
    return (
        f"Intervals hold 95% of reruns, going by {result.what_if.reruns}. Each rerun changes every run time by up to "
        f"{RUN_TIME_SPREAD:.0%}, alike before and after{drawn}. They cover chance in the schedule, but not errors of "
        "the site file, other work in another period, or users who adapt."
    )


def table_of(what_if: WhatIf, by: str, figure: str) -> tuple[pd.DataFrame, Columns]:
    """Return one figure's rows for one way of grouping, and the columns to show. Accounts go by their jobs."""
    rows = what_if.rows(by, figure)
    if by == "account":
        rows = rows.sort_values("jobs", ascending=False, kind="stable")
    columns: Columns = {"name": (by.capitalize(), text), "jobs": ("Jobs", number)}
    if what_if.waits[["unfit_jobs", "unfit_jobs_before"]].any(axis=None):
        columns |= {"unfit_jobs_before": ("Unfit before", number), "unfit_jobs": ("Unfit after", number)}
    columns |= {"before": ("Before", duration), "after": ("After", duration), "change": ("Change", signed)}
    columns |= {"change_low": ("Low", signed), "change_high": ("High", signed), "grade": ("Trust", text)}
    return rows, columns
