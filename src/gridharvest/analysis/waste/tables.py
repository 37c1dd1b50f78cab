"""How waste is titled and spelled, in the terminal and on a statement."""

from typing import Any

import pandas as pd

from gridharvest.analysis.presenting.readable import Columns, counted, listed, number, percent, short, text, wrapped
from gridharvest.analysis.waste.waste import Waste

_NAMES = {"job_id": "Job", "qos": "QOS"}
EFFICIENCIES: Columns = {
    "cpu_efficiency": ("CPU", percent),
    "memory_efficiency": ("Memory", percent),
    "gpu_efficiency": ("GPU", percent),
    "time_limit_efficiency": ("Time limit", percent),
}


def unit_name(found: Waste) -> str:
    """Return the unit of the waste as it follows a number."""
    return (found.currency or "in cost") if found.unit == "cost" else found.unit.replace("_", "-")


def summary(found: Waste) -> str:
    """Return a sentence on the waste of all the jobs."""
    total = found.total
    jobs = counted(total["jobs"], "job")
    if total["waste"] is None:
        return f"The waste of {jobs} is not judged: the records lack what they used, or what they were charged."
    least = "at least " if (total["judged_share"] or 1) < 0.999 else ""
    share = f" ({percent(total['waste'] / total['charge'])})" if total["charge"] else ""
    return f"{jobs} wasted {least}{number(total['waste'])} of {number(total['charge'])} {unit_name(found)}{share}."


def shown(found: Waste) -> tuple[pd.DataFrame, Columns]:
    """Return the table with the added column `instead`, and the columns to show of it."""
    table = found.table
    keys = found.by
    if keys == ("job",):
        keys = (*(["site"] if table["site"].nunique() > 1 else []), "job_id", "user", "workload")
    columns: Columns = {name: (_NAMES.get(name, name.capitalize()), text) for name in keys}
    if "jobs" in table:
        columns["jobs"] = ("Jobs", number)
    elif (table["attempt"] > 1).any():
        columns["attempt"] = ("Attempt", number)
    columns |= {"charge": ("Charge", number), "waste": ("Wasted", number)}
    if (table["judged_share"] < 0.999).any():
        columns["judged_share"] = ("Judged", percent)
    columns |= {**EFFICIENCIES, "instead": ("Ask instead for", wrapped)}
    instead = [_instead(row, found.by) for row in table.to_dict("records")]
    return table.assign(instead=pd.Series(instead, table.index, "str")), columns


def _instead(row: dict[Any, Any], by: tuple[str, ...]) -> str | None:
    """Return a row's advice. If that is for only some of a group's jobs, it says which."""
    if pd.isna(row["advice"]):
        return None if pd.isna(row["advice_withheld"]) else f"no advice ({row['advice_withheld']})"
    if row.get("worst_jobs") == row.get("jobs"):
        return str(row["advice"])
    which = [counted(int(row["worst_jobs"]), "job")]
    for word, name in (("of", "workload"), ("by", "user")):
        if name not in by and not pd.isna(row.get(f"worst_{name}")):
            which.append(f"{word} {short(row[f'worst_{name}'])}")
    sizes = {noun: row[name] for noun, name in (("core", "worst_cores"), ("GPU", "worst_gpus"))}
    if held := [counted(int(size), noun) for noun, size in sizes.items() if not pd.isna(size) and size]:
        which.append(f"on {listed(held)}")
    if row["sites"] > 1 and not pd.isna(row["worst_site"]):
        which.append(f"at {short(row['worst_site'])}")
    return f"{row['advice']} (for {' '.join(which)})"
