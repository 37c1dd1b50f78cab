"""Merge staged batches into a draft of the store. Merging the same records twice changes nothing.

A merge that has nothing to change runs no writing statement, so it can be rehearsed on a read-only connection.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import duckdb
import msgspec

from gridharvest.adapters.contract import ORIGIN_STRIDE
from gridharvest.adapters.cpu_names import canonical_cpu_name
from gridharvest.common.quoting import literal
from gridharvest.store.database import first_value, has_rows
from gridharvest.store.derived.attempts import number_attempts
from gridharvest.store.derived.hardware import fill_cpu_models
from gridharvest.store.derived.layers import link_layers
from gridharvest.store.derived.probes import join_probes
from gridharvest.store.derived.workloads import label_workloads
from gridharvest.store.forgetting import without_forgotten, without_names
from gridharvest.store.identity import origins
from gridharvest.store.identity.placing import place
from gridharvest.store.identity.readings import STORED
from gridharvest.store.identity.rewriting import Rewritten, join_records, withdraw
from gridharvest.store.publication import Draft
from gridharvest.store.sites import merge_site_headers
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


def merge(draft: Draft, staged: Sequence[Staged], *, with_rejects: bool = True) -> Merged:
    """Later batches, and later positions in a batch, are newer."""
    if not staged:
        return Merged(0, 0)
    connection = draft.connection
    paths = ", ".join(literal(str(batch.path)) for batch in staged)
    rows = f"""
        SELECT *, file_index::BIGINT AS batch, batch * {2**32} + file_row_number AS serial
        FROM read_parquet([{paths}])"""
    origins.number_origins(draft, staged)
    connection.execute(
        f"CREATE OR REPLACE TEMP VIEW staged AS {origins.with_origins(without_forgotten(connection, rows))}"
    )
    _define_incoming(connection)
    origins.describe_tables(connection)

    last_row = last_stored_row(connection)
    replaced = origins.find_replaced(connection)
    withdrawn = _withdraw_readings(connection, replaced) if replaced else 0
    twin_sites = place(connection)
    stored = _store_records(connection)
    if stored.written and has_rows(connection, "repeated_ids"):
        number_attempts(connection, last_row)
    if stored.written or replaced:
        derive(draft, last_row, relink=bool(replaced or stored.moved))
    merge_site_headers(draft, [facts for batch in staged for facts in batch.sites])
    rejected = _add_rejects(connection, staged) if with_rejects else 0
    if rejected or stored.written or replaced:
        _follow_files(connection)
        origins.save_origins(connection)
        draft.changed = True
    read_anew = min(withdrawn, stored.added)
    doubtful, first_doubt = _doubts(connection, staged)
    return Merged(
        added=stored.added - read_anew,
        updated=stored.updated + read_anew,
        rejected=rejected,
        doubtful=doubtful,
        first_doubt=first_doubt,
        twin_sites=twin_sites,
        dropped=withdrawn - read_anew,
    )


def last_stored_row(connection: duckdb.DuckDBPyConnection) -> int:
    """Rows that are written from now on lie after this one."""
    return int(first_value(connection, "SELECT coalesce(max(rowid), -1) FROM job_records"))


def derive(draft: Draft, last_row: int, *, relink: bool) -> None:
    """Fill the derived columns of the rows after `last_row`. `relink` renews all links, after rows went or moved."""
    scope = f"rowid > {last_row}"
    fill_cpu_models(draft, scope)
    label_workloads(draft, scope)
    link_layers(draft, "true" if relink else scope)
    join_probes(draft, "true" if relink else scope)


def _withdraw_readings(connection: duckdb.DuckDBPyConnection, replaced: list[int]) -> int:
    among = f"origin IN (SELECT unnest({replaced}))"
    jobs = withdraw(connection, among)
    connection.execute(f"""
        DELETE FROM site_facts WHERE NOT configured AND NOT EXISTS (
            FROM job_records WHERE job_records.site IS NOT DISTINCT FROM site_facts.site
        );
        DELETE FROM rejects WHERE {among};
        DELETE FROM origins WHERE {among}""")
    return jobs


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


def _store_records(connection: duckdb.DuckDBPyConnection) -> Rewritten:
    """A record that is a job's only one is streamed in as it is."""
    connection.execute("""
        CREATE OR REPLACE TEMP TABLE joined AS
        FROM placed WHERE job >= 0 OR job IN (SELECT job FROM placed WHERE job <> -1 - serial)""")
    stored = join_records(connection)
    others = "(SELECT serial FROM joined UNION ALL SELECT serial FROM unchanged UNION ALL SELECT serial FROM doubtful)"
    alone = f"incoming ANTI JOIN {others} USING (serial)" if has_rows(connection, others) else "incoming"
    if has_rows(connection, alone):
        columns = ", ".join(STORED)
        count = first_value(connection, f"INSERT INTO job_records ({columns}) SELECT {columns} FROM {alone}")
        stored.added += count
        stored.written += count
    return stored


def _follow_files(connection: duckdb.DuckDBPyConnection) -> None:
    """Unchanged rows pass to the new version of their file, so that reading that with other options replaces them."""
    connection.execute("""
        CREATE OR REPLACE TEMP TABLE carried AS
        SELECT stored_row, max(new.origin) AS origin FROM unchanged
        JOIN new_origins new USING (origin) JOIN origins old ON old.origin = stored_origin
        WHERE (old.source, old.file, old.mapping) = (new.source, new.file, new.mapping) AND new.file IS NOT NULL
        GROUP BY stored_row""")
    if has_rows(connection, "carried"):
        connection.execute(
            "UPDATE job_records SET origin = carried.origin FROM carried WHERE job_records.rowid = stored_row"
        )


def _doubts(connection: duckdb.DuckDBPyConnection, staged: Sequence[Staged]) -> tuple[int, str | None]:
    count = first_value(connection, "SELECT count(*) FROM doubtful")
    if not count:
        return 0, None
    (batch, position, job_id, reason), *_ = connection.sql(
        "SELECT batch, position, job_id, reason FROM incoming JOIN doubtful USING (serial) ORDER BY serial LIMIT 1"
    ).fetchall()
    part, line = divmod(position, ORIGIN_STRIDE)
    return count, f"{staged[batch].origins[part]}, line {line}: job {job_id} {reason}"


def _add_rejects(connection: duckdb.DuckDBPyConnection, staged: Sequence[Staged]) -> int:
    """A broken or doubtful record that arrives again, in any file, is not listed again."""
    any_doubt = has_rows(connection, "doubtful")
    places = [
        (number, index, without_names(connection, origin), msgspec.json.encode(batch.options).decode())
        for number, batch in enumerate(staged)
        for index, origin in enumerate(batch.origins)
        if any_doubt or batch.tallies[index].rejected
    ]
    if not places:
        return 0
    shown = ("job_id", "user_name", "state", "submitted_at", "started_at", "ended_at", "wall_s", "cores")
    as_text = f"json_merge_patch('{{}}', json_object({', '.join(f'{literal(name)}, {name}' for name in shown)}))"
    connection.execute(
        f"""
        CREATE OR REPLACE TEMP TABLE new_rejects AS
        SELECT source, backend, site, file, position % {ORIGIN_STRIDE}, raw, problem, now(), job_id, read_options,
            origin
        FROM (
            FROM staged WHERE problem IS NOT NULL
            UNION ALL SELECT staged.* REPLACE ({as_text}::VARCHAR AS raw, 'left out: it ' || reason AS problem)
            FROM staged JOIN doubtful USING (serial)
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
    if not has_rows(connection, "new_rejects"):
        return 0
    return int(first_value(connection, "INSERT INTO rejects FROM new_rejects"))
