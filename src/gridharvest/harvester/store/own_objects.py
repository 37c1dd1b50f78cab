"""People's own tables, views and macros in the store's file."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb

from gridharvest.adapters.sql.quoting import identifier, literal
from gridharvest.harvester.store.database import first_value
from gridharvest.harvester.store.files.beside import beside
from gridharvest.harvester.store.schema import OUR_NAMES

_LISTING = """
    SELECT 'TABLE', schema_name, table_name, sql FROM duckdb_tables() WHERE database_name = $catalog
    UNION ALL
    SELECT 'VIEW', schema_name, view_name, sql FROM duckdb_views() WHERE database_name = $catalog AND NOT internal
    UNION ALL
    SELECT 'MACRO', schema_name, function_name, string_agg(
        '(' || array_to_string(parameters, ', ') || ') AS '
            || if(function_type = 'table_macro', 'TABLE ', '') || macro_definition,
        ', ' ORDER BY len(parameters)
    )
    FROM duckdb_functions() WHERE database_name = $catalog AND NOT internal GROUP BY ALL"""


@dataclass(frozen=True)
class _Object:
    kind: str
    schema: str
    name: str
    definition: str
    fingerprint: str


def fingerprints(connection: duckdb.DuckDBPyConnection) -> dict[str, str]:
    """For each object, text that changes when the object does."""
    catalog = first_value(connection, "SELECT current_database()")
    return {key: found.fingerprint for key, found in _objects(connection, catalog).items()}


def carry_over(connection: duckdb.DuckDBPyConnection, file: Path, baseline: Mapping[str, str]) -> bool:
    """Copy what was made or changed in `file` since `baseline`, and say whether all of it could be.

    An object that changed in both places is added as `<name>_recovered`. Run this outside a transaction.
    """
    current = fingerprints(connection)
    attach = f"ATTACH {literal(str(file))} AS held (READ_ONLY, TYPE duckdb)"
    try:
        connection.execute(attach)
    except duckdb.Error:
        # The client's last checkpoint made this log obsolete.
        beside(file, "wal").unlink(missing_ok=True)
        connection.execute(attach)
    waiting = []
    for key, found in _objects(connection, "held").items():
        if found.fingerprint not in (baseline.get(key), current.get(key)):
            name = found.name
            if key in current and current[key] != baseline.get(key):
                while f"{found.schema}.{name}" in current:
                    name += "_recovered"
            waiting.append((found, name))
    # One object may need another, so go round until no more succeed.
    while len(left := [pair for pair in waiting if not _create(connection, *pair)]) < len(waiting):
        waiting = left
    connection.execute("DETACH held")
    return not waiting


def _objects(connection: duckdb.DuckDBPyConnection, catalog: str) -> dict[str, _Object]:
    found = {}
    for kind, schema, name, definition in connection.execute(_LISTING, {"catalog": catalog}).fetchall():
        if schema == "main" and name in OUR_NAMES:
            continue
        content = None
        if kind == "TABLE":
            table = ".".join(map(identifier, (catalog, schema, name)))
            content = connection.sql(f"SELECT count(*), sum(hash(whole_row)) FROM {table} whole_row").fetchall()
        found[f"{schema}.{name}"] = _Object(kind, schema, name, definition, f"{definition} {content}")
    return found


def _create(connection: duckdb.DuckDBPyConnection, found: _Object, name: str) -> bool:
    schema = identifier(found.schema)
    target, original = f"{schema}.{identifier(name)}", f"{schema}.{identifier(found.name)}"
    as_defined = found.definition.replace("CREATE", "CREATE OR REPLACE", 1)
    if found.kind == "MACRO":
        ways = [f"CREATE OR REPLACE MACRO {target}{found.definition}"]
    elif found.kind == "VIEW":
        ways = [as_defined if name == found.name else f"CREATE VIEW {target} AS {found.definition.split(' AS ', 1)[1]}"]
    else:
        # The second way loses constraints and defaults, but needs none of the client's types or sequences.
        ways = [f"{as_defined}; INSERT INTO {target} FROM held.{original}"] if name == found.name else []
        ways.append(f"CREATE OR REPLACE TABLE {target} AS FROM held.{original}")
    for way in ways:
        with suppress(duckdb.ProgrammingError, duckdb.DataError, duckdb.IntegrityError, duckdb.DependencyException):
            connection.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}; {way}")
            return True
    return False
