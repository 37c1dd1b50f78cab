"""Read A-REX accounting records (AAR), from the database file or its SQL dump."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

import pyarrow as pa

from gridharvest.adapters.backends.arc.database import MAGIC, opened_input, pages
from gridharvest.adapters.contract import UNFINISHED, Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.sql.expressions import Cell, all_unreadable, distinct_hosts, first_unreadable, host_of, hs23
from gridharvest.common.quoting import literal

_TABLE = re.compile(r'CREATE TABLE (IF NOT EXISTS )?"?AAR"?\s*\(')
_ESSENTIAL = ("SubmitTime", "EndTime", "UsedWalltime")
_OPTIONAL = ("UsedCPUUserTime", "UsedCPUKernelTime", "UsedMemory")
_NUMBERS = (*_ESSENTIAL, *_OPTIONAL)
# Every zone's offset is a multiple of this.
_ZONE_STEP_S = 900
_DAY_S = 86400


def recognises(source: Input) -> bool:
    if not source.head.startswith(MAGIC):
        return bool(_TABLE.search(source.head)) and "UsedWalltime" in source.head
    # A young database has all of its tables still in the write-ahead log.
    return bool(_TABLE.search(source.head)) or "CREATE TABLE" not in source.head


def read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for source in inputs:
        with opened_input(source) as db:
            yield from (batch(page, source.name) for page in pages(db))


def batch(page: pa.Table, origin: str) -> Batch:
    """Return the batch for one of the tables that `database.pages` yields."""
    return Batch("arc", _query(), {"page": page}, [origin])


def _text(column: str) -> str:
    """Return SQL for the decoded text of `column`. A-REX stores a quote, a # or a line break as %xx."""
    return f"nullif(coalesce(try(url_decode({column})), {column}), '')"


@cache
def _query() -> str:
    def clock(event: str) -> str:
        # A time that A-REX never learnt is 0 or -1, which it writes as a local time around 1970.
        return f"nullif(greatest(epoch(try_cast({event} AS TIMESTAMP)), {_DAY_S}), {_DAY_S})"

    def offset(event: str, instant: str) -> str:
        return f"round(({clock(event)} - {instant}) / {_ZONE_STEP_S}) * {_ZONE_STEP_S}"

    values = ", ".join(f"try_cast({name} AS DOUBLE) AS {name}_value" for name in _NUMBERS)
    faults = first_unreadable(Cell(name, f"coalesce({name}, '')", f"{name}_value") for name in _ESSENTIAL)
    optional = [Cell(name, name, f"{name}_value") for name in _OPTIONAL]
    optional += [Cell(event, event, f"try_cast({event} AS TIMESTAMP)") for event in ("SUBMIT", "LRMSSTART", "LRMSEND")]
    return f"""
        WITH offsets AS (
            -- Events are in the CE's local time. The first and the last are also known as instants.
            SELECT *, {values}, CASE WHEN SubmitTime_value > 0 THEN SubmitTime_value END AS submission,
                coalesce({offset("FINISHED", "EndTime_value")}, {offset("ACCEPTED", "submission")}, 0) AS late_offset,
                coalesce({offset("ACCEPTED", "submission")}, late_offset) AS early_offset,
                -- Some back ends pass local times on as UTC, and so the offset is in their two events twice.
                {clock("LRMSEND")} - {clock("coalesce(FINISHING, FINISHED)")} AS lead,
                CASE WHEN abs(lead - late_offset) < abs(lead) THEN 2 ELSE 1 END AS times
            FROM page
        ), timed AS (
            SELECT *, {clock("LRMSEND")} - times * late_offset AS run_end,
                {clock("LRMSSTART")} - times * early_offset AS early_start,
                {clock("LRMSSTART")} - times * late_offset AS late_start,
                coalesce(run_end, EndTime_value) - UsedWalltime_value AS expected_start,
                -- The two differ if the clocks were changed between submission and end.
                CASE WHEN abs(early_start - expected_start) < abs(late_start - expected_start) THEN early_start
                    WHEN UsedWalltime_value > 0 THEN coalesce(late_start, expected_start) ELSE late_start END AS start,
                -- Until it is handed to the batch system, a job waits for its own input files. The hand-over is on
                -- the clock of whichever is nearer: the submission or the end.
                {clock("SUBMIT")} AS handed_over,
                handed_over - if(2 * handed_over < submission + early_offset + EndTime_value + late_offset,
                    early_offset, late_offset) AS eligibility,
                -- Without cgroups, ARC measures the largest process alone, and the record does not say which it did.
                1024 * nullif(UsedMemory_value, 0) AS memory, CPUCount = '1' AS memory_is_peak,
                start IS NOT NULL AS measured, nullif(before({_text("localuser")}, ':'), '') AS local_user
            FROM offsets
        )
        SELECT position, to_json(struct_pack(JobID, {", ".join(_NUMBERS)}))::VARCHAR AS raw,
            {faults} AS problem,
            {all_unreadable(optional)} AS flaw, ['max_rss_bytes'] AS withdrawn,
            CASE WHEN EndTime_value <= 0 OR status = 'in-progress' OR FINISHED IS NULL AND recent = '1'
                THEN {literal(UNFINISHED)} END AS skipped,
            JobID AS job_id, {host_of("endpoint")} AS cluster, status AS native_state,
            CASE WHEN status = 'completed' THEN status WHEN CANCELING IS NOT NULL THEN 'cancelled'
                WHEN status IN ('failed', 'aborted') THEN 'failed' END AS state,
            -- A job starts with exit code 1, and keeps it if the batch system reports none.
            CASE WHEN measured OR state = 'completed' THEN ExitCode END AS exit_code,
            CASE WHEN state = 'cancelled' THEN 'cancelled on request'
                WHEN state = 'failed' THEN 'exit code ' || nullif(exit_code, '0') END AS failure_reason,
            coalesce({_text("dn")}, local_user) AS user_name,
            coalesce({_text("vo")}, {_text("projectname")}) AS group_name,
            {_text("queue")} AS queue, {_text("jobname")} AS job_name,
            submission AS submitted_at, start AS started_at, coalesce(run_end, EndTime_value) AS ended_at,
            CASE WHEN late_start IS NOT NULL THEN start - submission END AS wait_s,
            CASE WHEN late_start IS NOT NULL AND eligibility BETWEEN submission AND start THEN eligibility END
                AS eligible_at,
            CASE WHEN measured THEN nullif(UsedWalltime_value, 0) END AS wall_s,
            CASE WHEN measured THEN UsedCPUUserTime_value + UsedCPUKernelTime_value END AS cpu_s,
            CPUCount AS cores, NodeCount AS nodes,
            {distinct_hosts("string_split(nullif(nodenames, ''), ':')")} AS hosts,
            CASE WHEN memory_is_peak THEN memory END AS max_rss_bytes,
            {hs23("before(benchmark, ':')", "string_split(benchmark, ':')[2]")} AS hs23,
            without_nulls(json_object(
                'local_job_id', nullif(LocalJobID, ''), 'local_user', local_user, 'batch_system', lrms,
                'endpoint', endpoint, 'staged_in_bytes', nullif(try_cast(StageInVolume AS BIGINT), 0),
                'staged_out_bytes', nullif(try_cast(StageOutVolume AS BIGINT), 0),
                'reported_memory_bytes', CASE WHEN memory_is_peak IS NOT TRUE THEN try_cast(memory AS BIGINT) END
            )) AS extra
        FROM timed"""


FORMATS = [Format("arc", recognises, read)]
