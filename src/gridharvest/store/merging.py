"""Merge staged batches into a draft of the store. Merging the same records twice changes nothing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import duckdb
import msgspec

from gridharvest.adapters.contract import ORIGIN_STRIDE, SiteFacts
from gridharvest.adapters.cpu_names import canonical_cpu_name
from gridharvest.common.quoting import literal
from gridharvest.store.database import first_row, first_value, has_rows
from gridharvest.store.derived.attempts import number_attempts
from gridharvest.store.derived.books.filling import fill_books, refill_books
from gridharvest.store.derived.hardware import fill_hardware
from gridharvest.store.derived.layers import link_layers, same_period
from gridharvest.store.derived.probes import join_probes
from gridharvest.store.derived.workloads import label_workloads
from gridharvest.store.forgotten_users import without_forgotten, without_names
from gridharvest.store.identity.origins import (
    OriginTables,
    describe_tables,
    find_replaced,
    number_origins,
    save_origins,
    with_origins,
)
from gridharvest.store.identity.placing import Placement, place
from gridharvest.store.identity.readings import STORED
from gridharvest.store.identity.rewriting import Rewritten, join_records, joining_changes_jobs, withdraw
from gridharvest.store.publication import Draft
from gridharvest.store.small_tables import sites_from_headers
from gridharvest.store.staging import Staged


@dataclass(frozen=True)
class Merged:
    """Counts of jobs, and of the records that `rejects` did not have yet.

    `doubtful` records may or may not be a stored job, and were left out; `first_doubt` says where the first is and why.
    `twin_sites` counts, by site, the stored jobs that equal a record of another site. `dropped` jobs were made by an
    earlier reading of a file, and not by this one.
    """

    added: int
    updated: int
    rejected: int = 0
    doubtful: int = 0
    first_doubt: str | None = None
    twin_sites: Counter[str] = field(default_factory=Counter)
    dropped: int = 0
    # SQL for all the staged records, and for those that are now part of a job. It holds until the next merge.
    staged_records: str = ""
    accepted_records: str = ""


@dataclass(frozen=True)
class _Arrivals:
    """Staged batches, and the names of the temporary views of all their `records` and of those that are `jobs`."""

    batches: Sequence[Staged]
    records: str
    jobs: str
    origins: OriginTables

    @property
    def sites(self) -> list[SiteFacts]:
        return [facts for batch in self.batches for facts in batch.sites]


def merge(draft: Draft, staged: Sequence[Staged], *, with_rejects: bool = True) -> Merged:
    """Store the jobs, site facts and rejects of the `staged` batches, and return what became of them.

    Later batches, and later positions in a batch, are newer. Whatever can be written here must be foreseen by
    `preview_merge`.
    """
    if not staged:
        return Merged(0, 0)
    connection = draft.connection
    arrivals = _read_batches(connection, staged)
    last_row = last_stored_row(connection)
    replaced = find_replaced(connection, arrivals.origins)
    withdrawn = _withdraw_readings(connection, replaced) if replaced else 0

    placement = place(connection, arrivals.jobs, arrivals.origins)
    stored = _store_jobs(connection, arrivals, placement)
    if stored.written and has_rows(connection, placement.repeated_ids):
        number_attempts(connection, last_row, id_hashes=placement.repeated_ids, earlier_rows=placement.same_id_rows)
    if stored.written or replaced:
        derive(draft, last_row, relink=bool(replaced or stored.moved))

    if arrivals.sites:
        sites_from_headers(arrivals.sites).apply(draft)
    rejected = 0
    if with_rejects and (new_rejects := _find_new_rejects(connection, arrivals, placement)):
        rejected = first_value(connection, f"INSERT INTO rejects FROM {new_rejects}")
    if rejected or stored.written or replaced:
        save_origins(connection, arrivals.origins, placement.unchanged)
        draft.changed = True

    read_anew = min(withdrawn, stored.added)
    return replace(
        _summary(connection, arrivals, placement),
        added=stored.added - read_anew,
        updated=stored.updated + read_anew,
        rejected=rejected,
        dropped=withdrawn - read_anew,
    )


def preview_merge(connection: duckdb.DuckDBPyConnection, staged: Sequence[Staged]) -> Merged | None:
    """Return what `merge` would, if the store has all that the `staged` batches hold, and otherwise None.

    Nothing is stored, so the connection may be read-only.
    """
    if not staged:
        return Merged(0, 0)
    arrivals = _read_batches(connection, staged)
    if find_replaced(connection, arrivals.origins):
        return None
    placement = place(connection, arrivals.jobs, arrivals.origins)
    if (
        has_rows(connection, _single_records(connection, arrivals, placement))
        or joining_changes_jobs(connection, arrivals.jobs, placement.joined, arrivals.origins.known)
        or (arrivals.sites and sites_from_headers(arrivals.sites).would_change(connection))
        or _find_new_rejects(connection, arrivals, placement)
    ):
        return None
    return _summary(connection, arrivals, placement)


def last_stored_row(connection: duckdb.DuckDBPyConnection) -> int:
    """Return the highest rowid of `job_records`. Rows that are written from now on lie after it."""
    return int(first_value(connection, "SELECT coalesce(max(rowid), -1) FROM job_records"))


def derive(draft: Draft, last_row: int, *, relink: bool) -> None:
    """Fill the derived columns of the rows after `last_row`. `relink` renews all links, after rows went or moved."""
    scope = f"rowid > {last_row}"
    fill_hardware(draft, scope)
    label_workloads(draft, scope)
    link_layers(draft, "true" if relink else scope)
    join_probes(draft, "true" if relink else scope)
    fill_books(draft, -1 if relink else last_row)
    if not relink and has_rows(draft.connection, f"job_records WHERE {scope} AND backend = 'probe'"):
        # A probe tells an earlier job's CPU time and model, from which its energy is estimated.
        refill_books(draft, f"probe IS NOT NULL AND {same_period(draft.connection, scope)}")


def _withdraw_readings(connection: duckdb.DuckDBPyConnection, replaced: list[int]) -> int:
    """Delete all that the `replaced` origins brought, and return the number of jobs that had no other reading."""
    among = f"origin IN (SELECT unnest({replaced}))"
    jobs = withdraw(connection, among)
    connection.execute(f"""
        DELETE FROM site_facts WHERE NOT configured AND NOT EXISTS (
            FROM job_records WHERE job_records.site IS NOT DISTINCT FROM site_facts.site
        );
        DELETE FROM rejects WHERE {among};
        DELETE FROM origins WHERE {among}""")
    return jobs


def _read_batches(connection: duckdb.DuckDBPyConnection, staged: Sequence[Staged]) -> _Arrivals:
    """Define views of the staged records, with their origins and canonical CPU names, and without removed users."""
    paths = ", ".join(literal(str(batch.path)) for batch in staged)
    rows = f"""
        SELECT *, file_index::BIGINT AS batch, batch * {2**32} + file_row_number AS serial
        FROM read_parquet([{paths}])"""
    origins = number_origins(connection, staged)
    records = with_origins(without_forgotten(connection, rows), origins)
    connection.execute(f"CREATE OR REPLACE TEMP VIEW staged AS {records}")

    models = [model for (model,) in connection.sql("SELECT DISTINCT cpu_model FROM staged").fetchall() if model]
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
    describe_tables(connection, "incoming", origins)
    return _Arrivals(staged, records="staged", jobs="incoming", origins=origins)


def _store_jobs(connection: duckdb.DuckDBPyConnection, arrivals: _Arrivals, placement: Placement) -> Rewritten:
    """Rewrite the jobs that have several records, insert the others as they are, and return the counts of both."""
    stored = join_records(connection, arrivals.jobs, placement.joined, arrivals.origins.known)
    single = _single_records(connection, arrivals, placement)
    if has_rows(connection, single):
        columns = ", ".join(STORED)
        count = first_value(connection, f"INSERT INTO job_records ({columns}) SELECT {columns} FROM {single}")
        stored.added += count
        stored.written += count
    return stored


def _single_records(connection: duckdb.DuckDBPyConnection, arrivals: _Arrivals, placement: Placement) -> str:
    """Return SQL for the records that are each the only one of a new job."""
    tables = (placement.joined, placement.unchanged, placement.doubtful)
    others = " UNION ALL ".join(f"SELECT serial FROM {table}" for table in tables)
    if not has_rows(connection, f"({others})"):
        return arrivals.jobs
    return f"{arrivals.jobs} ANTI JOIN ({others}) USING (serial)"


def _summary(connection: duckdb.DuckDBPyConnection, arrivals: _Arrivals, placement: Placement) -> Merged:
    """Return what the placement shows, with all counts of stored jobs and rejects at zero."""
    doubtful = first_value(connection, f"SELECT count(*) FROM {placement.doubtful}")
    first_doubt = None
    if doubtful:
        query = f"""
            SELECT batch, position, job_id, reason FROM {arrivals.jobs} JOIN {placement.doubtful} USING (serial)
            ORDER BY serial LIMIT 1"""
        batch, position, job_id, reason = first_row(connection, query)
        part, line = divmod(position, ORIGIN_STRIDE)
        first_doubt = f"{arrivals.batches[batch].origins[part]}, line {line}: job {job_id} {reason}"
    return Merged(
        added=0,
        updated=0,
        doubtful=doubtful,
        first_doubt=first_doubt,
        twin_sites=placement.twin_sites,
        staged_records=arrivals.records,
        accepted_records=f"(FROM {arrivals.jobs} ANTI JOIN {placement.doubtful} USING (serial))",
    )


def _find_new_rejects(connection: duckdb.DuckDBPyConnection, arrivals: _Arrivals, placement: Placement) -> str | None:
    """Return the name of a table of the broken and doubtful records that `rejects` lacks, or None if there are none.

    A record that arrives again, in any file, is not listed again.
    """
    any_doubt = has_rows(connection, placement.doubtful)
    places = [
        (number, index, without_names(connection, origin), msgspec.json.encode(batch.options).decode())
        for number, batch in enumerate(arrivals.batches)
        for index, origin in enumerate(batch.origins)
        if any_doubt or batch.tallies[index].rejected
    ]
    if not places:
        return None
    shown = ("job_id", "user_name", "state", "submitted_at", "started_at", "ended_at", "wall_s", "cores")
    members = ", ".join(f"{literal(name)}, {name}" for name in shown)
    as_text = f"json_merge_patch('{{}}', json_object({members}))"
    connection.execute(
        f"""
        CREATE OR REPLACE TEMP TABLE new_rejects AS
        SELECT source, backend, site, file, position % {ORIGIN_STRIDE}, raw, problem, now(), job_id, read_options,
            origin
        FROM (
            FROM {arrivals.records} WHERE problem IS NOT NULL
            UNION ALL SELECT staged.* REPLACE ({as_text}::VARCHAR AS raw, 'left out: it ' || reason AS problem)
            FROM {arrivals.records} staged JOIN {placement.doubtful} USING (serial)
        ) new
        JOIN (SELECT unnest(?) AS number, unnest(?) AS part, unnest(?) AS file, unnest(?) AS read_options)
            ON batch = number AND position // {ORIGIN_STRIDE} = part
        WHERE NOT EXISTS (
            FROM rejects old
            WHERE old.backend = new.backend AND old.site IS NOT DISTINCT FROM new.site
                AND old.text IS NOT DISTINCT FROM new.raw AND old.reason = new.problem
        )
        ORDER BY batch, position""",
        [list(column) for column in zip(*places, strict=True)],
    )
    return "new_rejects" if has_rows(connection, "new_rejects") else None
