"""Merge staged batches into a draft of the store. Merging the same records twice changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

import duckdb

from gridharvest.adapters.contract import ORIGIN_STRIDE
from gridharvest.adapters.cpu_names import canonical_cpu_name
from gridharvest.adapters.quoting import literal
from gridharvest.adapters.record import COLUMNS, IDENTITY
from gridharvest.harvester.store.derived.attempts import ID_HASH, number_attempts
from gridharvest.harvester.store.derived.hardware import fill_cpu_models
from gridharvest.harvester.store.derived.layers import link_layers
from gridharvest.harvester.store.derived.workloads import label_workloads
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


def merge(draft: Draft, staged: Sequence[Staged]) -> Merged:
    """Later batches, and later positions in a batch, are newer."""
    if not staged:
        return Merged(0, 0)
    connection = draft.connection
    paths = ", ".join(literal(str(batch.path)) for batch in staged)
    connection.execute(f"""
        CREATE OR REPLACE TEMP VIEW staged AS
        SELECT *, file_index::BIGINT AS batch, batch * {2**32} + file_row_number AS serial
        FROM read_parquet([{paths}])""")
    _define_incoming(connection)
    last_row = connection.sql("SELECT coalesce(max(rowid), -1) FROM job_records").fetchall()[0][0]
    merged = _merge_jobs(connection)
    # An updated row may have moved to the end. The scopes stay apart, since only a plain bound on
    # rowid lets DuckDB skip the older rows unread.
    scopes = {
        f"rowid > {last_row}": merged.added + merged.updated,
        "rowid IN (SELECT stored_row FROM known)": merged.updated,
    }
    for scope in filter(scopes.get, scopes):
        fill_cpu_models(draft, scope)
        label_workloads(draft, scope)
        link_layers(draft, scope)
    merge_site_headers(draft, [facts for batch in staged for facts in batch.sites])
    draft.changed |= bool(_add_rejects(connection, staged) or merged.added or merged.updated)
    return merged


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


def _merge_jobs(connection: duckdb.DuckDBPyConnection) -> Merged:
    """Only keys go through the joins and sorts; whole rows are streamed once."""
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE repeated_ids AS
        SELECT {ID_HASH} AS id_hash FROM (
            SELECT backend, site, job_id FROM incoming
            UNION ALL
            SELECT backend, site, job_id FROM job_records WHERE job_id IN (SELECT job_id FROM incoming)
        ) GROUP BY ALL HAVING count(*) > 1""")
    if not connection.sql("FROM repeated_ids LIMIT 1").fetchall():
        return Merged(_insert(connection, "incoming"), 0)

    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE superseded AS
        SELECT serial FROM incoming WHERE {ID_HASH} IN (FROM repeated_ids)
        QUALIFY row_number() OVER (PARTITION BY {", ".join(IDENTITY)} ORDER BY batch DESC, position DESC) > 1;

        CREATE OR REPLACE TEMP TABLE known AS
        SELECT serial, old.rowid AS stored_row
        FROM job_records old JOIN incoming new ON {_SAME_RECORD}
        ANTI JOIN superseded USING (serial)""")
    updated = _update_known(connection)
    added = _insert(
        connection, "incoming ANTI JOIN (FROM superseded UNION ALL SELECT serial FROM known) USING (serial)"
    )
    if added or updated:
        number_attempts(connection)
    return Merged(added, updated)


def _insert(connection: duckdb.DuckDBPyConnection, rows: str) -> int:
    columns = ", ".join(COLUMNS)
    count: int = connection.execute(f"INSERT INTO job_records ({columns}) SELECT {columns} FROM {rows}").fetchall()[0][
        0
    ]
    return count


def _update_known(connection: duckdb.DuckDBPyConnection) -> int:
    if not connection.sql("FROM known LIMIT 1").fetchall():
        return 0
    differs = " OR ".join(f"({value}) IS DISTINCT FROM old.{name}" for name, value in _UPDATES.items())
    assignments = ", ".join(f"{name} = {value}" for name, value in _UPDATES.items())
    count: int = connection.execute(f"""
        UPDATE job_records old SET {assignments}
        FROM (SELECT * FROM incoming JOIN known USING (serial)) new
        WHERE old.rowid = new.stored_row AND ({differs})""").fetchall()[0][0]
    return count


def _add_rejects(connection: duckdb.DuckDBPyConnection, staged: Sequence[Staged]) -> int:
    """A broken record that arrives again, in any file, is not listed again."""
    places = [
        (number, index, origin)
        for number, batch in enumerate(staged)
        for index, origin in enumerate(batch.origins)
        if batch.tallies[index].rejected
    ]
    if not places:
        return 0
    count: int = connection.execute(
        f"""
        INSERT INTO rejects
        SELECT source, backend, site, file, position % {ORIGIN_STRIDE}, raw, problem, now()
        FROM staged new
        JOIN (SELECT unnest(?) AS number, unnest(?) AS origin, unnest(?) AS file)
            ON batch = number AND position // {ORIGIN_STRIDE} = origin
        WHERE problem IS NOT NULL AND NOT EXISTS (
            FROM rejects old
            WHERE old.backend = new.backend AND old.site IS NOT DISTINCT FROM new.site
                AND old.text IS NOT DISTINCT FROM new.raw AND old.reason = new.problem
        )
        ORDER BY batch, position""",
        [list(column) for column in zip(*places, strict=True)],
    ).fetchall()[0][0]
    return count
