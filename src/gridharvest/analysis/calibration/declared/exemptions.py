"""Spell out the limits that hold for each user, account or queue but some. A site file's caps know no exceptions."""

from collections import defaultdict
from typing import Any

import duckdb

from gridharvest.analysis.calibration.declared.rules import Fields
from gridharvest.analysis.jobs.selection import Selection

_COLUMNS = {"user": "user_name", "account": "group_name", "queue": "queue"}


def without_exempt(
    connection: duckdb.DuckDBPyConnection, selection: Selection, limits: list[Fields], exemptions: list[Fields]
) -> list[Fields]:
    """Return the limits. One from which some of the selected jobs are exempt becomes one for each other name there."""
    exempt: dict[tuple[Any, ...], set[str]] = defaultdict(set)
    for exemption in exemptions:
        per = exemption["per"]
        exempt[_identity(exemption | {per: None})].add(exemption[per])
    names = {}
    for per in {exemption["per"] for exemption in exemptions}:
        query = f"SELECT DISTINCT {_COLUMNS[per]} FROM {selection.jobs} WHERE {_COLUMNS[per]} IS NOT NULL"
        names[per] = {name for (name,) in connection.execute(query).fetchall()}
    spelt_out = []
    for limit in limits:
        per = limit["per"]
        if unbound := exempt[_identity(limit)] & names.get(per, set()):
            spelt_out += [limit | {"per": "all", per: name} for name in sorted(names[per] - unbound)]
        else:
            spelt_out.append(limit)
    return spelt_out


def _identity(limit: Fields) -> tuple[Any, ...]:
    return tuple(limit.get(key) for key in (*_COLUMNS, "qos", "per", "resource", "most"))
