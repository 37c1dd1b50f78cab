"""Take a source or a person out of the store, down to the file's bytes."""

import secrets
from dataclasses import dataclass

import duckdb

from gridharvest.common.errors import HarvesterError
from gridharvest.common.quoting import identifier, literal
from gridharvest.harvester.harvesting.journal import update_journal
from gridharvest.store.database import has_rows
from gridharvest.store.derived.hardware import fill_hardware
from gridharvest.store.files.displaced_copies import displaced_files
from gridharvest.store.files.queue_files import without_queue_files
from gridharvest.store.files.sidecars import find_sidecars, work_folder
from gridharvest.store.forgotten_users import forget, has_word, pseudonyms_of
from gridharvest.store.identity.origins import delete_unused_origins
from gridharvest.store.identity.rewriting import withdraw
from gridharvest.store.location import DEFAULT_STORE, StorePath
from gridharvest.store.merging import derive, last_stored_row
from gridharvest.store.publication import publishing
from gridharvest.store.reading import existing_store

_TABLES_BY_SOURCE = ("rejects", "hosts", "gaps", "cursors", "rule_records", "live_records", "forecast_records")


@dataclass(frozen=True)
class RemovedUser:
    """How many `jobs` a user had. `still_named_in` lists the columns and old copies that hold the name even so."""

    jobs: int
    pseudonym: str | None
    still_named_in: list[str]


def remove_source(name: str, store: StorePath = DEFAULT_STORE) -> int:
    """Delete what a source alone brought, and its rejects, hosts, rules, queue, forecasts, gaps and cursor.

    Returns how many jobs went. A job that another source brought too stays, as that one gave it. A source that is
    still configured is then harvested from its start.
    """
    path = existing_store(store)
    with without_queue_files(path), publishing(path) as draft:
        listing = " UNION ".join(f"SELECT source FROM {table}" for table in ("job_sources", *_TABLES_BY_SOURCE))
        known = sorted(source for (source,) in draft.connection.sql(listing).fetchall())
        if name not in known:
            raise HarvesterError(f"the store has no source {name!r}; it has {', '.join(known) or 'none'}")
        last_row = last_stored_row(draft.connection)
        deleted = withdraw(draft.connection, f"source = {literal(name)}")
        for table in _TABLES_BY_SOURCE:
            draft.connection.execute(f"DELETE FROM {table} WHERE source = ?", [name])
        delete_unused_origins(draft.connection)
        derive(draft, last_row, relink=True)
        fill_hardware(draft)
        draft.changed = draft.compact = True
    with work_folder(path) as folder:
        update_journal(path, {name: None}, folder)
    return deleted


def remove_user(
    name: str, store: StorePath = DEFAULT_STORE, *, site: str | None = None, pseudonymize: bool = False
) -> RemovedUser:
    """Delete a user's jobs, or keep them under a random pseudonym. This holds for later harvests and imports too.

    Give `site` where the same name is another person elsewhere.
    """
    if not name.strip():
        raise HarvesterError("the user's name is empty")
    path = existing_store(store)
    with without_queue_files(path), publishing(path) as draft:
        earlier = [
            alias
            for its_site, alias in pseudonyms_of(draft.connection, name)
            if site in (None, its_site) or not its_site
        ]
        if pseudonymize:
            pseudonym = earlier[0] if earlier else f"user-{secrets.token_hex(6)}"
            jobs = forget(draft.connection, name, site, pseudonym)
        else:
            pseudonym = None
            jobs = sum(forget(draft.connection, alias, site, None) for alias in {name, *earlier})
        draft.changed = draft.compact = True
        places = [] if name.isdigit() else _columns_naming(draft.connection, name)
    copies = [*displaced_files(path), *find_sidecars(path, "unmerged-*")]
    return RemovedUser(jobs, pseudonym, places + [str(copy) for copy in copies])


def _columns_naming(connection: duckdb.DuckDBPyConnection, name: str) -> list[str]:
    """Return `table.column` for each text column in which `name` stands as a word."""
    columns = connection.sql("""
        SELECT c.schema_name, c.table_name, column_name FROM duckdb_columns() c JOIN duckdb_tables() USING (table_oid)
        WHERE c.database_name = current_database() AND data_type IN ('VARCHAR', 'JSON')
            AND c.table_name NOT IN ('forgotten_users', 'store_info')""").fetchall()
    found = []
    for schema, table, column in columns:
        names_user = has_word(identifier(column), name)
        if has_rows(connection, f"{identifier(schema)}.{identifier(table)} WHERE {names_user}"):
            found.append(f"{table}.{column}")
    return found
