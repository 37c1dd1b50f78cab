"""How far each source has been harvested, and what it could not get."""

import json

import duckdb

from gridharvest.adapters.source import Cursor
from gridharvest.common.quoting import literal
from gridharvest.store.publication import Draft
from gridharvest.store.small_tables import load_rows, replace_rows


def read_cursors(connection: duckdb.DuckDBPyConnection) -> dict[str, Cursor]:
    return {source: json.loads(cursor) for source, cursor in connection.sql("FROM cursors").fetchall()}


def save_cursor(draft: Draft, source: str, cursor: Cursor) -> None:
    load_rows(draft, "cursors", [{"source": source, "cursor": cursor}])
    replace_rows(draft, "cursors", f"source = {literal(source)}")


def save_gap(draft: Draft, source: str, description: str) -> None:
    draft.connection.execute("INSERT INTO gaps VALUES (?, now(), ?)", [source, description])
    draft.changed = True
