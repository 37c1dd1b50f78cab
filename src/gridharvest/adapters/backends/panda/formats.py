"""Read CSV exports of PanDA's job records."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from gridharvest.adapters.contract import ORIGIN_STRIDE, UNFINISHED, Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.tables.header import find_header
from gridharvest.adapters.tables.reading import Kind, Table, read_tables
from gridharvest.common.quoting import literal, lookup

_KINDS = {
    **dict.fromkeys(("computingsite", "jobstatus", "jobname", "produsername", "workinggroup"), Kind.TEXT),
    **dict.fromkeys(("modificationhost", "cpuconsumptionunit", "gshare", "cmtconfig"), Kind.TEXT),
    **dict.fromkeys(("creationtime", "starttime", "endtime"), Kind.TIME),
    **dict.fromkeys(("pandaid", "jeditaskid", "actualcorecount", "nevents", "failedattempt"), Kind.NUMBER),
    **dict.fromkeys(("wall_time", "queue_time", "cpuconsumptiontime", "hs06sec", "timeExe"), Kind.NUMBER),
    **dict.fromkeys(("maxrss", "maxpss", "minramcount", "IObytesRead", "IObytesWritten"), Kind.NUMBER),
    **dict.fromkeys(("inputfilebytes", "outputfilebytes"), Kind.NUMBER),
}
_OPTIONAL = _KINDS.keys() - {"pandaid", "creationtime", "starttime", "endtime", "wall_time", "actualcorecount"}
_STATES = {"finished": "completed", "failed": "failed", "cancelled": "cancelled", "closed": "cancelled"}


def recognises(source: Input) -> bool:
    header = find_header(source.head, _KINDS)
    return header is not None and "pandaid" in header.keys


def read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for table in read_tables(inputs, _KINDS, options, optional=_OPTIONAL):
        notes = [] if "jeditaskid" in table.present else ["PanDA files with no jeditaskid: each is one task (assumed)."]
        yield table.batch("panda", _query(table), notes)


def _task_name(origin: str) -> str:
    """Return the task's number in a file's name, or else its stem. Exports are made task by task, and named so."""
    stem = Path(origin).name.split(".")[0]
    number = re.search(r"\d{6,}", stem)
    return number[0] if number else stem


def _query(table: Table) -> str:
    tasks = ", ".join(literal(_task_name(origin)) for origin in table.origins)
    times = "creationtime AS submitted_at, starttime AS started_at, endtime AS ended_at"
    return rf"""
        SELECT position, problem, flaw, raw, {times}, {"queue_time AS wait_s," if "queue_time" in table.present else ""}
            CASE WHEN lower(jobstatus) NOT IN {tuple(_STATES)} THEN {literal(UNFINISHED)} END AS skipped,
            try_cast(pandaid AS BIGINT) AS job_id, 'payload' AS kind, computingsite AS site,
            {lookup("lower(jobstatus)", _STATES)} AS state, jobstatus AS native_state,
            produsername AS user_name, workinggroup AS group_name, jobname AS job_name,
            coalesce(try_cast(jeditaskid AS BIGINT)::VARCHAR, [{tasks}][1 + position // {ORIGIN_STRIDE}])
                AS workload,
            try_cast(jeditaskid AS BIGINT) AS array_id, gshare AS qos, cmtconfig AS constraints,
            wall_time AS wall_s, cpuconsumptiontime AS cpu_s, actualcorecount AS cores,
            regexp_replace(modificationhost, '^.*@', '') AS host,
            -- 's+<model> <cache size> KB+<instruction sets>'
            regexp_extract(cpuconsumptionunit, '^s\+(.*?)( \d+ KB.*)?$', 1) AS cpu_model,
            -- The site's declared speed, which PanDA multiplied by wall time and cores.
            nullif(hs06sec, 0) / nullif(wall_time * actualcorecount, 0) AS hs23,
            nullif(nevents, 0) AS work_units,
            -- The memory monitor reports kB, and requests are in MB.
            nullif(maxrss, 0) * 1024 AS max_rss_bytes,
            nullif(minramcount, 0) * {2**20} AS requested_memory_bytes,
            IObytesRead * 1024 AS disk_read_bytes, IObytesWritten * 1024 AS disk_write_bytes,
            without_nulls(json_object(
                'max_pss_bytes', try_cast(nullif(maxpss, 0) * 1024 AS BIGINT),
                'input_bytes', try_cast(inputfilebytes AS BIGINT),
                'output_bytes', try_cast(outputfilebytes AS BIGINT),
                'payload_s', try_cast(timeExe AS BIGINT),
                'failed_attempts', try_cast(failedattempt AS BIGINT)
            )) AS extra
        FROM ({table.query})"""


FORMATS = [Format("panda", recognises, read)]
