"""The tables, views and macros that users keep in the store's file."""

from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import duckdb

from gridharvest.common.quoting import identifier, literal
from gridharvest.store.database import first_value
from gridharvest.store.files.displaced_copies import Fingerprint
from gridharvest.store.files.sidecars import sidecar
from gridharvest.store.schema import OUR_NAMES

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
_REFUSALS = (duckdb.ProgrammingError, duckdb.DataError, duckdb.IntegrityError, duckdb.DependencyException)


@dataclass(frozen=True)
class _Object:
    kind: str
    schema: str
    name: str
    fingerprint: Fingerprint

    @property
    def qualified_name(self) -> str:
        return f"{identifier(self.schema)}.{identifier(self.name)}"


def fingerprints(connection: duckdb.DuckDBPyConnection) -> dict[str, Fingerprint]:
    """Return a fingerprint of each of the users' objects, by `schema.name`."""
    catalog = first_value(connection, "SELECT current_database()")
    return {key: found.fingerprint for key, found in _objects(connection, catalog).items()}


def carry_over(connection: duckdb.DuckDBPyConnection, file: Path, baseline: Mapping[str, Fingerprint] | None) -> bool:
    """Copy what was made or changed in the displaced `file` since `baseline`, and return whether all of it could be.

    A table to which either place only added rows gets the changes of both. Any other object that changed in both
    places, or may have since the baseline is None, is added as `<name>_recovered`. Run this outside a transaction.
    """
    current = fingerprints(connection)
    attach = f"ATTACH {literal(str(file))} AS displaced (READ_ONLY, TYPE duckdb)"
    try:
        connection.execute(attach)
    except duckdb.Error:
        # The client's last checkpoint made this log obsolete.
        sidecar(file, "wal").unlink(missing_ok=True)
        connection.execute(attach)
    waiting = []
    for key, found in _objects(connection, "displaced").items():
        before = baseline.get(key) if baseline else None
        ours = current.get(key)
        if found.fingerprint == before:
            continue
        if baseline is not None and ours and _merge_rows(connection, found, before, ours):
            continue
        if found.fingerprint != ours:
            name = found.name if ours in (None, before) else _recovery_name(found, current)
            waiting.append((found, name))
    # One object may need another, so go round until no more succeed.
    while waiting:
        failed = [(found, name) for found, name in waiting if not _create(connection, found, name)]
        if len(failed) == len(waiting):
            break
        waiting = failed
    connection.execute("DETACH displaced")
    return not waiting


def _recovery_name(found: _Object, taken: Container[str]) -> str:
    names = (f"{found.name}_recovered" + (f"_{number}" if number > 1 else "") for number in count(1))
    return next(name for name in names if f"{found.schema}.{name}" not in taken)


def _objects(connection: duckdb.DuckDBPyConnection, catalog: str) -> dict[str, _Object]:
    found = {}
    for kind, schema, name, definition in connection.execute(_LISTING, {"catalog": catalog}).fetchall():
        if schema == "main" and name in OUR_NAMES:
            continue
        table = ".".join(map(identifier, (catalog, schema, name)))
        fingerprint = _table_fingerprint(connection, definition, table) if kind == "TABLE" else Fingerprint(definition)
        found[f"{schema}.{name}"] = _Object(kind, schema, name, fingerprint)
    return found


def _table_fingerprint(connection: duckdb.DuckDBPyConnection, definition: str, rows: str) -> Fingerprint:
    query = f"SELECT count(*), coalesce(sum(hash(whole_row)), 0)::VARCHAR FROM {rows} whole_row"
    return Fingerprint(definition, *connection.sql(query).fetchall()[0])


def _merge_rows(
    connection: duckdb.DuckDBPyConnection, theirs: _Object, before: Fingerprint | None, ours: Fingerprint
) -> bool:
    """Give our table the changes of both places, and return True, if one of them only added rows since `before`.

    A table that was made in both places counts as empty before.
    """
    before = before or Fingerprint(ours.definition)
    if theirs.kind != "TABLE" or not theirs.fingerprint.definition == ours.definition == before.definition:
        return False
    table = theirs.qualified_name
    displaced = f"displaced.{theirs.qualified_name}"

    def only_grew(rows: str) -> bool:
        return (
            _table_fingerprint(connection, before.definition, f"(FROM {rows} ORDER BY rowid LIMIT {before.rows})")
            == before
        )

    def added_to(rows: str) -> str:
        return f"FROM {rows} ORDER BY rowid OFFSET {before.rows}"

    if only_grew(displaced):
        merge = f"INSERT INTO {table} {added_to(displaced)}"
    elif only_grew(table):
        merge = f"""
            CREATE TEMP TABLE own_added_rows AS {added_to(table)};
            DELETE FROM {table}; INSERT INTO {table} FROM {displaced}; INSERT INTO {table} FROM own_added_rows;
            DROP TABLE own_added_rows"""
    else:
        return False
    try:
        connection.execute(f"BEGIN; {merge}")
    except _REFUSALS:
        connection.execute("ROLLBACK")
        return False
    connection.execute("COMMIT")
    return True


def _create(connection: duckdb.DuckDBPyConnection, found: _Object, name: str) -> bool:
    """Copy the displaced file's object `found` under `name`, and return whether that worked."""
    schema = identifier(found.schema)
    target = f"{schema}.{identifier(name)}"
    original = found.qualified_name
    definition = found.fingerprint.definition
    as_defined = definition.replace("CREATE", "CREATE OR REPLACE", 1)
    if found.kind == "MACRO":
        statements = [f"CREATE OR REPLACE MACRO {target}{definition}"]
    elif found.kind == "VIEW":
        statements = [as_defined if name == found.name else f"CREATE VIEW {target} AS {definition.split(' AS ', 1)[1]}"]
    else:
        # The second way loses constraints and defaults, but needs none of the client's types or sequences.
        statements = [f"{as_defined}; INSERT INTO {target} FROM displaced.{original}"] if name == found.name else []
        statements.append(f"CREATE OR REPLACE TABLE {target} AS FROM displaced.{original}")
    for statement in statements:
        with suppress(*_REFUSALS):
            connection.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}; {statement}")
            return True
    return False
