"""Normalize SWF 2.2 lines: 18 numbers, with -1 for unknown."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from gridharvest.adapters.backends.swf.header import Header, read_header
from gridharvest.adapters.contract import Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import read_lines
from gridharvest.adapters.sql.quoting import literal, lookup

_FIELDS = (
    "job",
    "submit",
    "wait",
    "run",
    "processors",
    "cpu_each",
    "memory_each_kb",
    "requested_processors",
    "requested_time",
    "requested_memory_each_kb",
    "status",
    "user_number",
    "group_number",
    "executable",
    "queue_number",
    "partition_number",
    "preceding_job",
    "think_time",
)
# Status 2 is a part of a job that was continued later; 3 and 4 are the last part.
_STATES = {
    "0": "failed",
    "1": "completed",
    "2": "requeued",
    "3": "completed",
    "4": "failed",
    "5": "cancelled",
}
_RECORD = re.compile(r"^[ \t]*(?:-?[\d.]+[ \t]+){17}-?[\d.]+\s*$|^;\s*(?:MaxProcs|UnixStartTime):", re.MULTILINE)


def recognises(source: Input) -> bool:
    return bool(_RECORD.search(source.head.replace("\r", "\n")))


def read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for header, group in groupby(inputs, lambda source: read_header(source.head, options)):
        notes = []
        if header.start_time is None:
            notes.append("An SWF log gives no UnixStartTime: its times count from 1970-01-01 UTC (assumed).")
        for lines in read_lines(list(group)):
            yield Batch("swf", _query(header), {"lines": lines.table}, lines.origins, [header.site], notes)


def _query(header: Header) -> str:
    numbers = ", ".join(
        f"CASE WHEN numbers[{place}] >= 0 THEN numbers[{place}] END AS {name}" for place, name in enumerate(_FIELDS, 1)
    )

    def label(number: str) -> str:
        return f"try_cast({number} AS BIGINT)::VARCHAR"

    queue, partition = (
        lookup(label(number), names, label(number))
        for number, names in (("queue_number", header.queues), ("partition_number", header.partitions))
    )
    return rf"""
        WITH split AS (
            SELECT position, text, [
                word FOR word IN string_split(replace(text, chr(9), ' '), ' ') IF word <> ''
            ] AS words
            FROM lines
        ), fields AS (
            SELECT *, {numbers}, list_position([abs(number) < 1e15 FOR number IN numbers], false) AS huge
            FROM (SELECT *, try_cast(words AS DOUBLE[]) AS numbers FROM split WHERE words[1][1] <> ';')
        ), jobs AS (
            SELECT *,
                {header.start_time or 0} + submit AS submitted,
                status IS NOT DISTINCT FROM 5 AND (run IS NULL OR run = 0 AND coalesce(processors, 0) = 0)
                    AS never_ran,
                -- Some logs record only the request. A cancelled job may never have been granted it.
                coalesce(nullif(processors, 0), CASE WHEN run > 0 AND status IS DISTINCT FROM 5
                    THEN requested_processors END) AS size
            FROM fields
        )
        SELECT position, text AS raw,
            CASE
                WHEN len(words) <> 18 THEN 'expected 18 fields, found ' || len(words)
                WHEN coalesce(list_position(numbers, NULL), huge) IS NOT NULL THEN unreadable(
                    'field ' || coalesce(list_position(numbers, NULL), huge),
                    words[coalesce(list_position(numbers, NULL), huge)]
                )
            END AS problem,
            {literal(header.site.site)} AS site,
            {label("job")} AS job_id,
            {lookup(label("status"), _STATES)} AS state,
            {label("status")} AS native_state,
            {label("user_number")} AS user_name,
            {label("group_number")} AS group_name,
            coalesce({queue}, {partition}) AS queue,
            {label("executable")} AS workload,
            submitted AS submitted_at,
            CASE WHEN NOT never_ran THEN submitted + coalesce(wait, 0) END AS started_at,
            submitted + CASE WHEN never_ran THEN wait ELSE coalesce(wait, 0) + run END AS ended_at,
            CASE WHEN NOT never_ran THEN wait END AS wait_s,
            CASE WHEN NOT never_ran THEN run END AS wall_s,
            cpu_each * size AS cpu_s,
            nullif(requested_time, 0) AS time_limit_s,
            size AS cores,
            nullif(memory_each_kb, 0) * size * 1024 AS max_rss_bytes,
            nullif(requested_memory_each_kb, 0) * coalesce(nullif(requested_processors, 0), size) * 1024
                AS requested_memory_bytes,
            without_nulls(json_object(
                'partition', {partition},
                'requested_cores', CASE WHEN requested_processors IS DISTINCT FROM processors
                    THEN try_cast(requested_processors AS BIGINT) END,
                'preceding_job', {label("preceding_job")},
                'think_time_s', think_time
            )) AS extra
        FROM jobs"""


FORMATS = [Format("swf", recognises, read)]
