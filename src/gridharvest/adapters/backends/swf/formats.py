"""Read SWF 2.2: a header of `; Key: value` lines, then 18 numbers for each job, with -1 for unknown.

The logs of the Alea simulator add three fields: the node of each core in braces, the queue, and the node request.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby

from gridharvest.adapters.contract import Batch, Format, ReadOptions, SiteFacts
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import read_lines
from gridharvest.adapters.sql.expressions import Cell, all_unreadable, distinct_hosts, first_unreadable
from gridharvest.common.quoting import literal, lookup
from gridharvest.common.zones import zones

_ENTRY = re.compile(r"^\s*;\s*(\w+)\s*:[ \t]*(.*?)\s*$", re.MULTILINE)
_STAFF_NOTE = re.compile(r"\bgroup (\d+) is (?:the )?system\b", re.IGNORECASE)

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
_RECORD = re.compile(
    r"^[ \t]*(?:-?[\d.]+[ \t]+){17}-?[\d.]+(?:\s*$|[ \t]+\{)|^;\s*(?:MaxProcs|UnixStartTime):", re.MULTILINE
)
# A line with one of the first five fields unreadable is rejected.
_ESSENTIAL_FIELDS = 5
# Some of Alea's logs have the same values in these fields of every line, in place of -1.
_FILLERS = {6: 1, 7: 1024, 11: 1, 13: 1, 14: 1, 16: 1, 17: 1, 18: 1}


@dataclass(frozen=True)
class _Header:
    """What a log's header says. `queues` and `partitions` have the name for each number."""

    start_time: int | None
    queues: dict[str, str]
    partitions: dict[str, str]
    site: SiteFacts
    processors_are_nodes: bool


def _read_header(head: str, options: ReadOptions) -> _Header:
    entries = [(key.lower(), value) for key, value in _ENTRY.findall(head.replace("\r", "\n"))]
    values = dict(reversed(entries))

    def number(key: str) -> int | None:
        found = re.match(r"-?\d{1,10}\b", values.get(key, ""))
        return int(found[0]) if found and found[0] != "-1" else None

    def names(key: str) -> dict[str, str]:
        found = (re.fullmatch(r"(\d+)\s+(.+)", value) for name, value in entries if name == key)
        return {match[1]: match[2] for match in found if match}

    start_time = number("unixstarttime")
    queues = names("queue")
    # The format reserves queue 0 for interactive jobs.
    interactive = {queues.get("0", "0")} | {name for name in queues.values() if "interactive" in name.lower()}
    site = SiteFacts(
        site=options.site or " / ".join(filter(None, map(values.get, ("installation", "computer")))) or None,
        timezone=_zone(values.get("timezonestring"), options.timezone, number("timezone")),
        cores=number("maxprocs") or number("maxnodes"),
        nodes=number("maxnodes"),
        valid_from=None if start_time is None else datetime.fromtimestamp(start_time, UTC),
        staff_groups=tuple(_STAFF_NOTE.findall(head)),
        interactive_queues=tuple(sorted(interactive)),
    )
    processors_are_nodes = site.nodes is not None and site.nodes == number("maxprocs")
    return _Header(start_time, queues, names("partition"), site, processors_are_nodes)


def _zone(named: str | None, configured: str | None, offset_s: int | None) -> str | None:
    """Return the zone that the header names, else the configured one, else one with the header's offset.

    The offset comes last: it is deprecated, knows no summer time and is wrong in some logs.
    """
    if zone := zones().get(str(named).lower()):
        return zone
    if configured or offset_s is None or offset_s % 3600:
        return configured
    # The signs of the Etc zones are inverted.
    return zones().get(f"etc/gmt{-offset_s // 3600:+d}")


def recognises(source: Input) -> bool:
    return bool(_RECORD.search(source.head.replace("\r", "\n")))


def read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for header, group in groupby(inputs, lambda source: _read_header(source.head, options)):
        notes = []
        if header.start_time is None:
            notes.append("An SWF log gives no UnixStartTime: its times count from 1970-01-01 UTC (assumed).")
        for lines in read_lines(list(group)):
            yield Batch("swf", _query(header), {"lines": lines.table}, lines.origins, [header.site], notes)


def _numbered_fields() -> str:
    """Return SQL for each line's `words`, each of `_FIELDS`, and its `problem` and `flaw`."""
    filled = " AND ".join(f"numbers[{place}] = {filler}" for place, filler in _FILLERS.items())
    fields = (
        f"CASE WHEN {'NOT filled AND ' if place in _FILLERS else ''}numbers[{place}] >= 0 "
        f"AND numbers[{place}] < 1e15 THEN numbers[{place}] END AS {name}"
        for place, name in enumerate(_FIELDS, 1)
    )
    cells = [
        Cell(f"field {place}", f"words[{place}]", f"nullif(abs(numbers[{place}]) < 1e15, false)")
        for place in range(1, len(_FIELDS) + 1)
    ]
    return f"""
        SELECT position, text, words, from_alea, {", ".join(fields)},
            CASE WHEN len(words) <> 18 AND NOT from_alea THEN 'expected 18 fields, found ' || len(words)
                ELSE {first_unreadable(cells[:_ESSENTIAL_FIELDS])} END AS problem,
            {all_unreadable(cells[_ESSENTIAL_FIELDS:])} AS flaw
        FROM (
            SELECT *, try_cast(words AS DOUBLE[]) AS numbers,
                len(words) BETWEEN 19 AND 21 AND words[19] LIKE '{{%}}' AS from_alea,
                coalesce(from_alea AND {filled}, false) AS filled
            FROM (
                SELECT *, [word FOR word IN string_split(replace(text, chr(9), ' '), ' ') IF word <> ''] AS words
                FROM lines
            )
            WHERE words[1][1] <> ';'
        )"""


def _query(header: _Header) -> str:
    def label(number: str) -> str:
        return f"try_cast({number} AS BIGINT)::VARCHAR"

    queue = lookup(label("queue_number"), header.queues, label("queue_number"))
    partition = lookup(label("partition_number"), header.partitions, label("partition_number"))
    return rf"""
        WITH jobs AS (
            SELECT *,
                {header.start_time or 0} + submit AS submitted,
                status IS NOT DISTINCT FROM 5 AND (run IS NULL OR run = 0 AND coalesce(processors, 0) = 0)
                    AS never_ran,
                -- Some logs record only the request. A cancelled job may never have been granted it.
                coalesce(nullif(processors, 0), CASE WHEN run > 0 AND status IS DISTINCT FROM 5
                    THEN requested_processors END) AS size,
                coalesce(words[20], {queue}) AS queue_name,
                CASE WHEN from_alea THEN regexp_extract_all(words[19], '[^{{}},]+') END AS node_of_each_core
            FROM ({_numbered_fields()})
        )
        SELECT position, text AS raw, problem, flaw,
            {literal(header.site.site)} AS site,
            {label("job")} AS job_id,
            {lookup(label("status"), _STATES)} AS state,
            {label("status")} AS native_state,
            {label("user_number")} AS user_name,
            {label("group_number")} AS group_name,
            coalesce(queue_name, {partition}) AS queue,
            -- Beside queues, partitions are the machines that the log covers.
            CASE WHEN queue_name IS NOT NULL THEN {partition} END AS cluster,
            {label("executable")} AS workload,
            submitted AS submitted_at,
            CASE WHEN NOT never_ran THEN submitted + coalesce(wait, 0) END AS started_at,
            submitted + CASE WHEN never_ran THEN wait ELSE coalesce(wait, 0) + run END AS ended_at,
            CASE WHEN NOT never_ran THEN wait END AS wait_s,
            CASE WHEN NOT never_ran THEN run END AS wall_s,
            cpu_each * size AS cpu_s,
            nullif(requested_time, 0) AS time_limit_s,
            size AS cores,
            {"size" if header.processors_are_nodes else "NULL::DOUBLE"} AS nodes,
            {distinct_hosts("node_of_each_core")} AS hosts,
            -- In '2:ppn=8:infiniband', the words that are neither a count nor a resource.
            CASE WHEN from_alea THEN array_to_string([
                word FOR word IN regexp_split_to_array(words[21], '[:+]') IF NOT regexp_matches(word, '^\d*$|=')
            ], ':') END AS constraints,
            CASE WHEN preceding_job > 0 THEN [{label("preceding_job")}] END AS depends_on,
            nullif(memory_each_kb, 0) * size * 1024 AS max_rss_bytes,
            -- Alea's logs give the whole job's bytes.
            nullif(requested_memory_each_kb, 0)
                * if(from_alea, 1, coalesce(nullif(requested_processors, 0), size) * 1024) AS requested_memory_bytes,
            without_nulls(json_object(
                'partition', {partition},
                'requested_cores', CASE WHEN requested_processors IS DISTINCT FROM processors
                    THEN try_cast(requested_processors AS BIGINT) END,
                'preceding_job', {label("preceding_job")},
                'think_time_s', think_time,
                'node_request', words[21]
            )) AS extra
        FROM jobs"""


FORMATS = [Format("swf", recognises, read)]
