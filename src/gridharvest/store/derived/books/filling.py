"""Keep each job's energy, CO2 and cost in step with the jobs and with the configuration's figures."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import duckdb

from gridharvest.store.database import has_rows
from gridharvest.store.derived.books import carbon, costs, estimates
from gridharvest.store.publication import Draft
from gridharvest.store.shared_energy import apportion_energy, reads_nodes
from gridharvest.store.small_tables import Replacement

_ROWS_AT_ONCE = 500_000


class _Step(NamedTuple):
    """A function that fills `columns` of the rows that meet a condition, from the figures in `table`."""

    table: str
    columns: Sequence[str]
    fill: Callable[[duckdb.DuckDBPyConnection, str], None]


# Each builds on those before it.
_STEPS = (
    _Step("power_figures", estimates.COLUMNS, estimates.estimate_energy),
    _Step("energy_factors", carbon.COLUMNS, carbon.fill_carbon),
    _Step("rates", costs.COLUMNS, costs.fill_costs),
)


def apply_figures(draft: Draft, replacements: Collection[Replacement]) -> None:
    """Store the configuration's rates, budgets and energy figures, and work out anew what depends on a change."""
    connection = draft.connection
    readings_before = reads_nodes(connection)
    changed = {replacement.table for replacement in replacements if replacement.apply(draft)}
    if changed & {"energy_factors", "carbon_series"}:
        connection.execute("DELETE FROM carbon_steps")
    if reads_nodes(connection) != readings_before:
        fill_books(draft)
    elif changed - {"rates", "budgets"}:
        refill_books(draft)
    elif "rates" in changed:
        _fill(connection, "true", _STEPS[-1:])


@contextmanager
def changing_rules(draft: Draft) -> Iterator[None]:
    """Enclose a change of rules. If it says that a site's energy is metered in another way, the books follow."""
    readings_before = reads_nodes(draft.connection)
    yield
    if reads_nodes(draft.connection) != readings_before:
        fill_books(draft)


def fill_books(draft: Draft, last_row: int = -1) -> None:
    """Work out the energy, CO2 and cost of the rows after `last_row`, and of the jobs that shared their nodes."""
    lowest = apportion_energy(draft.connection, last_row)
    if last_row < 0:
        rows = "true"
    elif lowest is not None and lowest <= last_row:
        rows = f"rowid >= {lowest} AND (rowid > {last_row} OR rowid IN (FROM reapportioned))"
    else:
        rows = f"rowid > {last_row}"
    refill_books(draft, rows)


def refill_books(draft: Draft, rows: str = "true") -> None:
    """Work out the estimates, CO2 and cost of the rows that meet the condition `rows`. Shares of nodes stand."""
    _fill(draft.connection, rows, _STEPS)


def _fill(connection: duckdb.DuckDBPyConnection, rows: str, steps: Sequence[_Step]) -> None:
    for step in steps:
        if has_rows(connection, step.table):
            for part in _parts(connection, rows):
                step.fill(connection, part)
        elif rows == "true":
            cleared = ", ".join(f"{name} = NULL" for name in step.columns)
            is_filled = " OR ".join(f"{name} IS NOT NULL" for name in step.columns)
            connection.execute(f"UPDATE job_records SET {cleared} WHERE {is_filled}")


def _parts(connection: duckdb.DuckDBPyConnection, rows: str) -> list[str]:
    """Return conditions that cut the rows that meet the condition `rows` into parts that fit in memory."""
    bounds = connection.sql(f"""
        SELECT min(rowid), max(rowid) FROM job_records WHERE {rows}
        GROUP BY rowid // {_ROWS_AT_ONCE} ORDER BY ALL""").fetchall()
    return [f"rowid BETWEEN {first} AND {last} AND {rows}" for first, last in bounds]
