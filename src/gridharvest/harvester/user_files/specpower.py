"""Read a table of SPECpower_ssj2008 results."""

import html
import re
from collections import defaultdict
from pathlib import Path

import pandas as pd

from gridharvest.adapters.cpu_names import canonical_cpu_name
from gridharvest.adapters.tables.reading import Kind
from gridharvest.common.errors import InputError
from gridharvest.common.specpower import ServerResult, SpecPower, without_remarks
from gridharvest.harvester.user_files.tables import read_user_table, refuse_first

# The names that the fields have in a published result.
_COLUMNS = {
    "HW_CPUName": Kind.TEXT,
    "HW_CPUsEnabled": Kind.TEXT,
    "ActiveIdle": Kind.NUMBER,
    "100_AvgPower": Kind.NUMBER,
    "HW_HardwareThreads": Kind.TEXT,
    "Test_Method": Kind.TEXT,
}
_REQUIRED = list(_COLUMNS)[:4]


def read_specpower(path: Path | str) -> SpecPower:
    """Return the results for single servers in a table. Raises `InputError` at the first row that makes no sense."""
    path = Path(path)
    rows = read_user_table(path, _COLUMNS, _REQUIRED).reindex(columns=["line", *_COLUMNS])
    # The watts of such a result are those of several servers.
    rows = rows[~rows["Test_Method"].astype("str").str.contains("multi", case=False, na=False)]
    if rows.empty:
        raise InputError(f"{path}: no results for single servers; the file needs the columns {', '.join(_REQUIRED)}")
    rows = rows.assign(
        cores=_count(rows["HW_CPUsEnabled"], r"(\d+) *cores?(?![s/])"),
        chips=_count(rows["HW_CPUsEnabled"], r"(\d+) *chip"),
        threads=_count(rows["HW_HardwareThreads"], r"^ *(\d+)"),
    )
    is_sized = (rows["cores"] > 0) & (rows["chips"] > 0)
    refuse_first(path, rows[~is_sized], "HW_CPUsEnabled needs the cores and chips, as in '128 cores, 2 chips'")
    rises = (rows["ActiveIdle"] > 0) & (rows["ActiveIdle"] <= rows["100_AvgPower"])
    refuse_first(path, rows[~rises], "ActiveIdle must be above 0 and no more than 100_AvgPower")

    rows["threads"] = rows[["threads", "cores"]].max(axis=1)
    models = defaultdict(list)
    for row in rows.to_dict("records"):
        chips = int(row["chips"])
        result = ServerResult(
            chips, row["cores"] / chips, row["threads"] / chips, row["ActiveIdle"], row["100_AvgPower"]
        )
        models[canonical_cpu_name(without_remarks(html.unescape(row["HW_CPUName"])))].append(result)
    # A name with no number, such as 'Intel Xeon', is that of no model.
    return SpecPower({name: results for name, results in models.items() if re.search(r"\d", name)})


def _count(texts: "pd.Series[str]", pattern: str) -> "pd.Series[float]":
    """Return the number that the pattern's group finds in each text, or NaN."""
    return texts.astype("str").str.extract(pattern, flags=re.IGNORECASE, expand=False).astype(float)
