"""Normalize `sacct -P` text: split the lines, read Slurm's spellings, and fold steps into their jobs."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa

from gridharvest.adapters.backends.slurm.layout import JOB_ID, STEP_ID, Layout, find_layout
from gridharvest.adapters.backends.slurm.records import job_records, tres_value
from gridharvest.adapters.backends.slurm.rejoining import rejoin
from gridharvest.adapters.contract import ORIGIN_STRIDE, Batch, ReadOptions
from gridharvest.adapters.errors import InputError
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import read_lines
from gridharvest.adapters.parsing.arrays import matches, to_arrow, to_numpy
from gridharvest.adapters.sql.quoting import literal

_ALIGNED_HEADER = re.compile(r"^.*\bJobID\b.*\r?\n-+ -+", re.MULTILINE)
_NO_VALUE = "('', 'Unknown', 'None', 'UNLIMITED', 'Partition_Limit', 'INVALID', '0?')"
_MIB = 2**20
# Slurm 16 and 17 leak their "per CPU" flag, the top bit of a 32-bit count of MiB, into ReqMem.
_PER_CPU_FLAG = 2**31 * _MIB
# Until slurmdbd has all of a very short job's record, ReqMem is the 64-bit code for "no value".
_MEMORY_NOT_SET = 2.0**62 * _MIB

_DURATION = "clock_seconds(replace({0}, '-', ' days '))"
_NUMBER = "try_cast({0} AS DOUBLE)"
_COUNT = "binary_bytes({0}, 1)"
_TEXT = "{0}"

# How each field that we use is read. Text that a reader gives NULL for rejects its line.
_USAGE_READERS = {
    "TotalCPU": _DURATION,
    "UserCPU": _DURATION,
    "SystemCPU": _DURATION,
    "MaxRSS": _COUNT,
    "MaxDiskRead": _COUNT,
    "MaxDiskWrite": _COUNT,
    "ConsumedEnergyRaw": _NUMBER,
    "ConsumedEnergy": "coalesce(try_cast({0} AS DOUBLE), "
    "try_cast({0}[:-2] AS DOUBLE) * pow(1000, nullif(instr('KMGTP', right({0}, 1)), 0)))",
}
_JOB_READERS = {
    "Elapsed": _DURATION,
    "ElapsedRaw": _NUMBER,
    "Timelimit": _DURATION,
    "TimelimitRaw": _NUMBER,
    "ReqMem": f"binary_bytes(rtrim({{0}}, 'cn'), {_MIB})",
    "ExitCode": "try_cast(before({0}, ':') AS INTEGER)",
    **dict.fromkeys(("AllocCPUS", "NCPUS", "ReqCPUS", "AllocNodes", "NNodes", "ReqNodes"), _COUNT),
    **dict.fromkeys(("Submit", "Eligible", "Start", "End", "AllocTRES", "ReqTRES", "AllocGRES"), _TEXT),
}
_LABELS = ("JobID", "JobIDRaw", "JobName", "User", "UID", "Account", "Group", "Partition", "QOS", "Cluster")
_TRES_USAGE = ("TRESUsageInTot", "TRESUsageInMax", "TRESUsageOutTot")
USED_FIELDS = (*_LABELS, *_TRES_USAGE, "Comment", "State", "NodeList", *_JOB_READERS, *_USAGE_READERS)


def recognises(source: Input) -> bool:
    return bool(find_layout(source.head) or _ALIGNED_HEADER.search(source.head))


def read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for layout, group in groupby(inputs, _layout):
        query = lines_query(layout)
        for lines in read_lines(list(group), layout.starts_job):
            yield Batch("slurm", query, _jobs_and_steps(rejoin(lines.table, layout), layout), lines.origins)


def _layout(source: Input) -> Layout:
    if layout := find_layout(source.head):
        return layout
    if _ALIGNED_HEADER.search(source.head):
        raise InputError(f"{source.name}: sacct's aligned output cuts values short; run sacct again with -P")
    raise InputError(
        f"{source.name}: neither a `sacct -P` header with JobID, nor XDMoD's 26 fields, nor `sacct --json`"
    )


def _jobs_and_steps(lines: pa.Table, layout: Layout) -> dict[str, pa.Table]:
    """Each step also gets `above`, the position of the nearest line above it that is no step."""
    is_step = matches(lines["text"].chunk(0), layout.step_pattern())
    above = np.maximum.accumulate(np.where(is_step, 0, to_numpy(lines["position"].chunk(0))))
    steps = lines.take(to_arrow(np.flatnonzero(is_step))).append_column("above", to_arrow(above[is_step]))
    return {"job_lines": lines.take(to_arrow(np.flatnonzero(~is_step))), "step_lines": steps}


def lines_query(layout: Layout) -> str:
    """SQL for job records from the tables `job_lines` and `step_lines`."""
    jobs = _read(_split("job_lines", JOB_ID, layout), _JOB_READERS | _USAGE_READERS, layout)
    steps = _read(_split("step_lines", STEP_ID, layout), _USAGE_READERS, layout)
    if layout.fields[0] == layout.id_field:
        # The usual order, which spares splitting each job's line a second time.
        owners = f"SELECT position, before(text, {literal(layout.delimiter)}) AS id FROM job_lines"
    else:
        owners = f"SELECT position, id FROM ({_split('job_lines', JOB_ID, layout)})"
    return f"""
        WITH owners AS MATERIALIZED ({owners}),
        -- A requeued job has several lines, each followed by its own steps. In a file that was sorted
        -- afterwards, a step goes to the last line with its id.
        steps AS MATERIALIZED (
            SELECT step.position, problem, coalesce(nearest.position, elsewhere.position) AS job_position,
                {_usage("step", layout)}
            FROM (SELECT *, before(id, '.') AS owner FROM ({steps})) step
            LEFT JOIN owners nearest ON nearest.position = above AND nearest.id = owner
            LEFT JOIN (
                SELECT id, position // {ORIGIN_STRIDE} AS origin, max(position) AS position
                FROM owners GROUP BY ALL
            ) elsewhere ON elsewhere.id = owner AND origin = step.position // {ORIGIN_STRIDE}
        )
        ({job_records(_job_fields(jobs, layout))})
        UNION ALL BY NAME
        SELECT min(position) AS position, 'steps, folded into their jobs' AS skipped, count(*) AS records
        FROM steps WHERE job_position IS NOT NULL AND problem IS NULL GROUP BY position // {ORIGIN_STRIDE}
        UNION ALL BY NAME
        SELECT position, text AS raw, coalesce(problem, 'a step with no line for its job') AS problem
        FROM step_lines JOIN (FROM steps WHERE job_position IS NULL OR problem IS NOT NULL) USING (position)"""


def _split(lines: str, id_pattern: str, layout: Layout) -> str:
    """One column for each field in `USED_FIELDS`, NULL where the file lacks it."""
    present = [field for field in dict.fromkeys(layout.fields) if field in map(str.lower, USED_FIELDS)]
    count, not_blank = len(layout.fields), rf"[^ \t{re.escape(layout.delimiter)}]"
    columns = (
        f"CASE WHEN misfit THEN mended.{name.lower()} ELSE parts[{layout.fields.index(name.lower()) + 1}] END"
        f' AS "{name}"'
        if name.lower() in present
        else f'NULL::VARCHAR AS "{name}"'
        for name in USED_FIELDS
    )
    return f"""
        SELECT *, {", ".join(columns)}, {layout.id_field} AS id,
            CASE
                WHEN misfit AND coalesce(id, '') = '' THEN 'expected {count} fields, found ' || len(parts)
                WHEN NOT regexp_full_match(id, '{id_pattern}') THEN unreadable('JobID', id)
            END AS split_problem
        FROM (
            SELECT *, string_split(text, {literal(layout.delimiter)}) AS parts, len(parts) <> {count} AS misfit,
                CASE WHEN len(parts) > {count}
                    THEN regexp_extract(text, {literal(layout.pattern(present))}, {present}) END AS mended
            FROM {lines}
            WHERE position % {ORIGIN_STRIDE} > {layout.header_line} AND text <> {literal(layout.header)}
                AND regexp_matches(text, {literal(not_blank)})
        )"""


def _read(lines: str, readers: dict[str, str], layout: Layout) -> str:
    """Add `<field>_value` for each of `readers`, and `problem`."""
    values, faults = [], ["WHEN split_problem IS NOT NULL THEN split_problem"]
    for name, reader in readers.items():
        text = f'"{name}"'
        if name.lower() not in layout.fields:
            values.append(f"NULL::{'VARCHAR' if reader == _TEXT else 'DOUBLE'} AS {name}_value")
            continue
        value = f"CASE WHEN {text} NOT IN {_NO_VALUE} THEN {text} END" if reader == _TEXT else reader.format(text)
        values.append(f"{value} AS {name}_value")
        faults.append(f"WHEN {name}_value IS NULL AND {text} NOT IN {_NO_VALUE} THEN unreadable('{name}', {text})")
    return f"SELECT *, CASE {' '.join(faults)} END AS problem FROM (SELECT *, {', '.join(values)} FROM ({lines}))"


def _usage(line: str, layout: Layout) -> str:
    """What one line says was consumed. TRES totals cover all tasks; the Max fields cover only one."""

    def from_tres(field: str, resource: str, reader: str = _COUNT) -> str:
        # Left out where it can only be NULL, since every batch pays for planning it.
        return reader.format(tres_value(f"{line}.{field}", resource)) if field.lower() in layout.fields else "NULL"

    return f"""
        coalesce(nullif({line}.TotalCPU_value, 0), nullif({line}.UserCPU_value + {line}.SystemCPU_value, 0),
            {from_tres("TRESUsageInTot", "cpu", _DURATION)}) AS cpu,
        coalesce({line}.MaxRSS_value, {from_tres("TRESUsageInMax", "mem")}) AS rss,
        coalesce({from_tres("TRESUsageInTot", "fs/disk")}, {line}.MaxDiskRead_value) AS disk_read,
        coalesce({from_tres("TRESUsageOutTot", "fs/disk")}, {line}.MaxDiskWrite_value) AS disk_write,
        nullif(coalesce({line}.ConsumedEnergyRaw_value, {line}.ConsumedEnergy_value), 0) AS energy"""


def _job_fields(jobs: str, layout: Layout) -> str:
    def first_count(*names: str) -> str:
        return "coalesce(" + ", ".join(f"nullif({name}_value, 0)" for name in names) + ", {})"

    def seconds(time: str) -> str:
        return f"coalesce(epoch(try_cast({time} AS TIMESTAMP)), try_cast({time} AS DOUBLE))"

    cores, nodes = (
        first_count(*names).format(f"try_cast({tres_value('tres', resource)} AS DOUBLE)")
        for resource, names in (("cpu", ("AllocCPUS", "NCPUS")), ("node", ("AllocNodes", "NNodes")))
    )
    return rf"""
        SELECT job.position, text AS raw, problem, id, JobIDRaw AS raw_id, JobName AS job_name,
            coalesce(nullif("User", ''), UID) AS user_name, coalesce(nullif(Account, ''), "Group") AS group_name,
            "Partition" AS queue, QOS AS qos, Cluster AS cluster, Comment AS comment, NodeList AS node_list,
            State AS native_state, ExitCode_value::INTEGER AS exit_status,
            try_cast(ExitCode[instr(ExitCode, ':') + 1:] AS INTEGER) AS exit_signal,
            Submit_value AS submitted_at, Start_value AS started_at, End_value AS ended_at,
            "End" IS DISTINCT FROM 'Unknown' AS ended,
            Start IS NOT NULL AND Start_value IS NULL AS never_started,
            CASE WHEN Eligible <> Submit THEN {seconds("Eligible")} - {seconds("Submit")} END AS eligible_delay_s,
            coalesce(ElapsedRaw_value, Elapsed_value) AS wall_s,
            coalesce(Timelimit_value, 60 * TimelimitRaw_value) AS time_limit_s,
            coalesce(AllocTRES_value, ReqTRES_value) AS tres,
            coalesce({cores}, ReqCPUS_value) AS cores,
            coalesce({nodes}, ReqNodes_value) AS nodes,
            CASE
                WHEN contains(tres, 'gres/gpu') THEN coalesce(
                    try_cast({tres_value("tres", "gres/gpu")} AS DOUBLE),
                    list_sum(try_cast(regexp_extract_all(tres, 'gres/gpu:[^=]*=(\d+)', 1) AS DOUBLE[]))
                )
                WHEN tres IS NOT NULL THEN 0
                ELSE try_cast(regexp_extract(AllocGRES_value, 'gpu(?::[a-zA-Z]\w*)?:(\d+)', 1) AS DOUBLE)
            END AS gpus,
            ends_with(ReqMem, 'n') AND ReqMem_value < {_PER_CPU_FLAG} AS memory_is_per_node,
            CASE
                WHEN ReqMem_value IS NULL OR ReqMem_value >= {_MEMORY_NOT_SET}
                THEN binary_bytes({tres_value("coalesce(ReqTRES_value, AllocTRES_value)", "mem")}, {_MIB})
                WHEN ReqMem_value >= {_PER_CPU_FLAG} THEN (ReqMem_value - {_PER_CPU_FLAG}) * cores
                WHEN ends_with(ReqMem, 'c') THEN ReqMem_value * cores
                ELSE ReqMem_value
            END AS requested_memory_bytes,
            -- The job's line repeats the sum of its steps' CPU time, and has no memory of its own.
            coalesce(job.cpu, folded.cpu) AS cpu_s,
            greatest(job.rss, folded.rss) AS max_rss_bytes,
            coalesce(folded.disk_read, job.disk_read) AS disk_read_bytes,
            coalesce(folded.disk_write, job.disk_write) AS disk_write_bytes,
            coalesce(job.energy, folded.energy) AS energy_j
        FROM (SELECT *, {_usage("line", layout)} FROM ({jobs}) line) job
        LEFT JOIN (
            -- Energy is measured per node, so steps that overlap each report the same joules.
            SELECT job_position, sum(cpu) AS cpu, max(rss) AS rss, sum(disk_read) AS disk_read,
                sum(disk_write) AS disk_write, max(energy) AS energy
            FROM steps WHERE problem IS NULL GROUP BY ALL
        ) folded ON job_position = job.position"""
