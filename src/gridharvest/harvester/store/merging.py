"""Merge staged batches into a draft of the store. Merging the same records twice changes nothing.

A merge that has nothing to change runs no writing statement, so it can be rehearsed on a read-only connection.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import duckdb
import msgspec

from gridharvest.adapters.contract import ORIGIN_STRIDE
from gridharvest.adapters.cpu_names import canonical_cpu_name
from gridharvest.adapters.record import COLUMNS, IDENTITY
from gridharvest.adapters.sql.quoting import literal
from gridharvest.harvester.store.database import first_value, has_rows
from gridharvest.harvester.store.derived.attempts import ID_HASH, number_attempts
from gridharvest.harvester.store.derived.hardware import fill_cpu_models
from gridharvest.harvester.store.derived.layers import link_layers
from gridharvest.harvester.store.derived.probes import join_probes
from gridharvest.harvester.store.derived.workloads import label_workloads
from gridharvest.harvester.store.forgetting import without_forgotten, without_names
from gridharvest.harvester.store.publication import Draft
from gridharvest.harvester.store.sites import merge_site_headers
from gridharvest.harvester.store.staging import Staged

_SAME_RECORD = " AND ".join(f"old.{name} IS NOT DISTINCT FROM new.{name}" for name in IDENTITY)

# The newest record wins, but what it does not know is kept: `sacct -X` must not erase a job's memory.
_UPDATES = {
    name: f"coalesce(new.{name}, old.{name})"
    for name in COLUMNS
    if name not in (*IDENTITY, "source", "attempt", "counted", "kind")
} | {
    "state": "coalesce(nullif(new.state, 'unknown'), old.state)",
    "failure_reason": "CASE WHEN new.state IN (old.state, 'unknown') "
    "THEN coalesce(new.failure_reason, old.failure_reason) ELSE new.failure_reason END",
    "exit_code": "CASE WHEN new.state IN (old.state, 'unknown') "
    "THEN coalesce(new.exit_code, old.exit_code) ELSE new.exit_code END",
    "suspect": "CASE WHEN new.cpu_s IS NULL AND old.cpu_s IS NOT NULL "
    "THEN coalesce(new.suspect, old.suspect) ELSE new.suspect END",
    "extra": "coalesce(json_merge_patch(old.extra, new.extra), old.extra)",
}


@dataclass(frozen=True)
class Merged:
    added: int
    updated: int
    # Those that `rejects` did not have yet.
    rejected: int = 0


def merge(draft: Draft, staged: Sequence[Staged], *, with_rejects: bool = True) -> Merged:
    """Later batches, and later positions in a batch, are newer."""
    if not staged:
        return Merged(0, 0)
    connection = draft.connection
    paths = ", ".join(literal(str(batch.path)) for batch in staged)
    rows = f"""
        SELECT *, file_index::BIGINT AS batch, batch * {2**32} + file_row_number AS serial
        FROM read_parquet([{paths}])"""
    connection.execute(f"CREATE OR REPLACE TEMP VIEW staged AS {without_forgotten(connection, rows)}")
    _define_incoming(connection)
    last_row = first_value(connection, "SELECT coalesce(max(rowid), -1) FROM job_records")
    merged = _merge_jobs(connection, last_row)
    # An updated row may have moved to the end. The scopes stay apart, since only a plain bound on
    # rowid lets DuckDB skip the older rows unread.
    scopes = {
        f"rowid > {last_row}": merged.added + merged.updated,
        "rowid IN (SELECT stored_row FROM revised)": merged.updated,
    }
    for scope in filter(scopes.get, scopes):
        fill_cpu_models(draft, scope)
        label_workloads(draft, scope)
        link_layers(draft, scope)
        join_probes(draft, scope)
    merge_site_headers(draft, [facts for batch in staged for facts in batch.sites])
    rejected = _add_rejects(connection, staged) if with_rejects else 0
    draft.changed |= bool(rejected or merged.added or merged.updated)
    return Merged(merged.added, merged.updated, rejected)


def _define_incoming(connection: duckdb.DuckDBPyConnection) -> None:
    """The view `incoming`: the staged jobs, with canonical CPU names."""
    models = [row[0] for row in connection.sql("SELECT DISTINCT cpu_model FROM staged").fetchall() if row[0]]
    connection.execute(
        "CREATE OR REPLACE TEMP TABLE cpu_names AS "
        "SELECT unnest(?::VARCHAR[]) AS spelling, unnest(?::VARCHAR[]) AS canonical",
        [models, [canonical_cpu_name(model) for model in models]],
    )
    connection.execute("""
        CREATE OR REPLACE TEMP VIEW incoming AS
        SELECT staged.* REPLACE (canonical AS cpu_model)
        FROM staged LEFT JOIN cpu_names ON cpu_model = spelling
        WHERE problem IS NULL AND skipped IS NULL""")


def _merge_jobs(connection: duckdb.DuckDBPyConnection, last_row: int) -> Merged:
    """Only keys go through the joins and sorts; whole rows are streamed once. The store is scanned once."""
    if not has_rows(connection, "incoming"):
        return Merged(0, 0)
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE namesakes AS
        SELECT rowid AS stored_row FROM job_records WHERE job_id IN (SELECT job_id FROM incoming);

        CREATE OR REPLACE TEMP TABLE namesakes AS
        SELECT rowid AS stored_row, {", ".join(IDENTITY)} FROM job_records
        WHERE rowid IN (FROM namesakes) AND {ID_HASH} IN (SELECT {ID_HASH} FROM incoming);

        CREATE OR REPLACE TEMP TABLE repeated_ids AS
        SELECT {ID_HASH} AS id_hash FROM (
            SELECT backend, site, job_id FROM incoming UNION ALL SELECT backend, site, job_id FROM namesakes
        ) GROUP BY ALL HAVING count(*) > 1""")
    if not has_rows(connection, "repeated_ids"):
        return Merged(_insert(connection, "incoming"), 0)

    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE superseded AS
        SELECT serial FROM incoming WHERE {ID_HASH} IN (FROM repeated_ids)
        QUALIFY row_number() OVER (PARTITION BY {", ".join(IDENTITY)} ORDER BY batch DESC, position DESC) > 1;

        CREATE OR REPLACE TEMP TABLE known AS
        SELECT serial, stored_row FROM namesakes old JOIN incoming new ON {_SAME_RECORD}
        ANTI JOIN superseded USING (serial)""")
    updated = _update_known(connection)
    unknown = "incoming ANTI JOIN (FROM superseded UNION ALL SELECT serial FROM known) USING (serial)"
    added = _insert(connection, unknown) if has_rows(connection, unknown) else 0
    if added or updated:
        number_attempts(connection, last_row)
    return Merged(added, updated)


def _insert(connection: duckdb.DuckDBPyConnection, rows: str) -> int:
    columns = ", ".join(COLUMNS)
    return int(first_value(connection, f"INSERT INTO job_records ({columns}) SELECT {columns} FROM {rows}"))


def _update_known(connection: duckdb.DuckDBPyConnection) -> int:
    (first, last), *_ = connection.sql("SELECT min(stored_row), max(stored_row) FROM known").fetchall()
    if first is None:
        return 0
    same_row = f"old.rowid = new.stored_row AND old.rowid BETWEEN {first} AND {last}"
    differs = " OR ".join(f"({value}) IS DISTINCT FROM old.{name}" for name, value in _UPDATES.items())
    # Most known records come again as they were. Their digests show it, and spare a join of whole rows.
    digest = f"hash({', '.join(_UPDATES)}) AS digest"
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE unlike AS
        SELECT serial, stored_row FROM known
        JOIN (SELECT serial, {digest} FROM incoming) new USING (serial)
        JOIN (SELECT rowid AS stored_row, {digest} FROM job_records WHERE rowid BETWEEN {first} AND {last}) old
            USING (stored_row)
        WHERE new.digest <> old.digest;

        CREATE OR REPLACE TEMP TABLE revised AS
        SELECT serial, stored_row FROM job_records old, (FROM incoming JOIN unlike USING (serial)) new
        WHERE {same_row} AND ({differs})""")
    if not has_rows(connection, "revised"):
        return 0
    assignments = ", ".join(f"{name} = {value}" for name, value in _UPDATES.items())
    revised = "(FROM incoming JOIN revised USING (serial)) new"
    return int(first_value(connection, f"UPDATE job_records old SET {assignments} FROM {revised} WHERE {same_row}"))


def _add_rejects(connection: duckdb.DuckDBPyConnection, staged: Sequence[Staged]) -> int:
    """A broken record that arrives again, in any file, is not listed again."""
    places = [
        (number, index, without_names(connection, origin), msgspec.json.encode(batch.options).decode())
        for number, batch in enumerate(staged)
        for index, origin in enumerate(batch.origins)
        if batch.tallies[index].rejected
    ]
    if not places:
        return 0
    connection.execute(
        f"""
        CREATE OR REPLACE TEMP TABLE new_rejects AS
        SELECT source, backend, site, file, position % {ORIGIN_STRIDE}, raw, problem, now(), job_id, read_options
        FROM staged new
        JOIN (SELECT unnest(?) AS number, unnest(?) AS origin, unnest(?) AS file, unnest(?) AS read_options)
            ON batch = number AND position // {ORIGIN_STRIDE} = origin
        WHERE problem IS NOT NULL AND NOT EXISTS (
            FROM rejects old
            WHERE old.backend = new.backend AND old.site IS NOT DISTINCT FROM new.site
                AND old.text IS NOT DISTINCT FROM new.raw AND old.reason = new.problem
        )
        ORDER BY batch, position""",
        [list(column) for column in zip(*places, strict=True)],
    )
    return (
        int(first_value(connection, "INSERT INTO rejects FROM new_rejects"))
        if has_rows(connection, "new_rejects")
        else 0
    )
