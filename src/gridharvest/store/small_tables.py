"""The small tables whose rows Python holds, such as cursors and site facts. Equal rows are never rewritten."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import duckdb
import msgspec

from gridharvest.adapters.contract import Cursor, SiteFacts
from gridharvest.common.quoting import literal
from gridharvest.store.database import has_rows
from gridharvest.store.publication import Draft

Rows = Sequence[Mapping[str, Any]]


def load_rows(connection: duckdb.DuckDBPyConnection, rows: Rows, *, like: str, into: str) -> None:
    """Put `rows` into a new temporary table called `into`, which has the columns of the table `like`."""
    shape = connection.sql(f"FROM {like}")
    structure = [dict(zip(shape.columns, map(str, shape.types), strict=True))]
    connection.execute(
        f"CREATE OR REPLACE TEMP TABLE {into} AS SELECT item.* FROM (SELECT unnest(from_json(?, ?)) AS item)",
        [msgspec.json.encode(rows).decode(), msgspec.json.encode(structure).decode()],
    )


class Replacement(NamedTuple):
    """The `rows` that should stand in place of those of `table` that meet the condition `where`.

    The condition may refer to the new rows as the table `wanted`.
    """

    table: str
    rows: Rows
    where: str

    def would_change(self, connection: duckdb.DuckDBPyConnection) -> bool:
        """Return whether the stored rows differ from the new ones. The connection may be read-only."""
        load_rows(connection, self.rows, like=self.table, into="wanted")
        stored = f"FROM {self.table} WHERE {self.where}"
        return has_rows(connection, f"(({stored} EXCEPT FROM wanted) UNION ALL (FROM wanted EXCEPT {stored}))")

    def apply(self, draft: Draft) -> bool:
        """Replace the stored rows if they differ, and return whether they did."""
        if not self.would_change(draft.connection):
            return False
        draft.connection.execute(f"""
            DELETE FROM {self.table} WHERE {self.where};
            INSERT INTO {self.table} SELECT DISTINCT * FROM wanted""")
        draft.changed = True
        return True


def read_cursors(connection: duckdb.DuckDBPyConnection) -> dict[str, Cursor]:
    """Return how far each source has been harvested, by the source's name."""
    return {source: json.loads(cursor) for source, cursor in connection.sql("FROM cursors").fetchall()}


def save_cursor(draft: Draft, source: str, cursor: Cursor) -> None:
    Replacement("cursors", [{"source": source, "cursor": cursor}], f"source = {literal(source)}").apply(draft)


def save_gap(draft: Draft, source: str, description: str) -> None:
    """Note a period whose records were gone before `source` could harvest them."""
    draft.connection.execute("INSERT INTO gaps VALUES (?, now(), ?)", [source, description])
    draft.changed = True


def sites_from_headers(sites: Sequence[SiteFacts]) -> Replacement:
    """Return the change that stores what log headers say. For each site and `valid_from`, the last one wins."""
    newest = {(facts.site, facts.valid_from): facts for facts in sites}
    return Replacement(
        "site_facts",
        [asdict(facts) | {"configured": False} for facts in newest.values()],
        "NOT configured AND hash(site, valid_from) IN (SELECT hash(site, valid_from) FROM wanted)",
    )


def configured_sites(sites: Sequence[SiteFacts]) -> Replacement:
    """Return the change that stores the configuration's sites, which overrule log headers in the view `sites`."""
    return Replacement("site_facts", [asdict(facts) | {"configured": True} for facts in sites], "configured")
