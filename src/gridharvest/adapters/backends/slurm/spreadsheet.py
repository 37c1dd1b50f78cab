"""Read a sacct dump that a spreadsheet has saved, with its cells quoted or padded, or its dates respelled."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence

from gridharvest.adapters.backends.slurm.cells import TIME_ADVICE, TIMES, USED_FIELDS
from gridharvest.adapters.backends.slurm.headers import HEADER_LINE, begins_with_a_job, find_layout
from gridharvest.adapters.backends.slurm.layout import JOB_ID, STEP_ID, Layout
from gridharvest.adapters.backends.slurm.text_records import lines_query
from gridharvest.adapters.backends.table.formats import read_csv
from gridharvest.adapters.contract import ORIGIN_STRIDE, Batch, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.record import COLUMNS
from gridharvest.adapters.tables.header import column_key, find_header
from gridharvest.adapters.tables.reading import Kind, Table, read_tables
from gridharvest.common.quoting import identifier, literal

_KINDS = {name: Kind.TIME if name in TIMES else Kind.TEXT for name in USED_FIELDS}
_ONLY_IN_SACCT = {"submit", "elapsed", "elapsedraw", "totalcpu", "maxrss", "submitline"}
_RESPELLED_TIME = re.compile(r"\s*(\d{1,4}[./]\d|\d\d?[- ]\w+[- ]\d|[A-Z][a-z]+ \d\d?, |\d{5}([.,]\d*)?$)")
_DELIMITER = "^|^"


def recognises(source: Input) -> bool:
    """Return whether `source` has sacct's fields, but quotes or dates that sacct does not write."""
    if begins_with_a_job(source.head):
        return False
    if not (layout := find_layout(source.head)):
        header = find_header(source.head, _KINDS)
        keys = set(header.keys if header else ())
        sacct_names = len(keys & set(map(column_key, _KINDS)))
        view_names = len(keys & set(map(column_key, COLUMNS)))
        return bool(keys & {"jobid", "jobidraw"} and keys & _ONLY_IN_SACCT) and sacct_names > view_names
    if not layout.header_line or layout.widths or layout.delimiter not in (",", ";", "\t", "|"):
        return False
    lines = source.head.splitlines()[layout.header_line :]
    # Between bars, which are sacct's own, quotes are part of a job's name.
    if layout.delimiter != "|" and re.search(f'{layout.delimiter}"[^"\\n]*({layout.delimiter}|"")', source.head):
        return True
    times = (
        cell
        for row in csv.reader(lines[:10], delimiter=layout.delimiter, quoting=csv.QUOTE_NONE)
        if len(row) == len(layout.fields)
        for field, cell in zip(layout.fields, row, strict=True)
        if field.title() in TIMES
    )
    return any(map(_RESPELLED_TIME.match, times))


def read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    if options.columns:
        # The user has said what the columns mean.
        yield from read_csv(inputs, options)
        return
    for table in read_tables(inputs, _KINDS, options, _starts_job, optional=["Eligible"]):
        yield table.batch("slurm", _query(table))


def _starts_job(cells: Mapping[str, str]) -> bool:
    return "." not in cells.get("JobID", cells.get("JobIDRaw", ""))


def _query(table: Table) -> str:
    """Return SQL for job records. It writes each row again as the line that sacct printed, and reads that."""
    names = [name for name in USED_FIELDS if name in table.present]
    layout = Layout(tuple(map(str.lower, names)), _DELIMITER)
    cells = (f"coalesce({identifier(name)}, {literal('Unknown' if name in TIMES else '')})" for name in names)
    raw = "raw"
    problem = "problem"
    if layout.has("SubmitLine"):
        # A command line can hold secrets, and a row with no id may be a piece of one.
        raw = f"CASE WHEN regexp_full_match({layout.id_field}, '{JOB_ID}|{STEP_ID}') THEN {layout.id_field} END"
        problem = f"CASE WHEN {raw} IS NULL THEN 'JobID: cannot read it' ELSE problem END"
    advice = f"CASE WHEN before(fault, ':') IN {TIMES} THEN {literal(TIME_ADVICE)} END"
    return f"""
        WITH rows AS MATERIALIZED (
            SELECT position, {problem} AS fault, {raw} AS raw, flaw AS time_flaw,
                concat_ws('{_DELIMITER}', {", ".join(cells)}) AS text,
                coalesce(regexp_full_match({layout.id_field}, '{STEP_ID}'), false) AS is_step,
                max(position) FILTER (NOT is_step) OVER (ORDER BY position) AS above
            FROM ({table.query})
            WHERE CASE WHEN regexp_matches(raw, {literal(HEADER_LINE)}) THEN error(
                'line ' || position % {ORIGIN_STRIDE} || ': a second header, with other columns; '
                || 'save each part as a file of its own'
            ) ELSE true END
        ), job_lines AS (SELECT position, text FROM rows WHERE fault IS NULL AND NOT is_step),
        step_lines AS (SELECT position, text, above FROM rows WHERE fault IS NULL AND is_step)
        SELECT jobs.* REPLACE (concat_ws('; ', flaw, time_flaw) AS flaw) FROM ({lines_query(layout, {})}) jobs
        LEFT JOIN (SELECT position, time_flaw FROM rows WHERE time_flaw IS NOT NULL) USING (position)
        UNION ALL BY NAME
        SELECT position, concat(fault, {advice}) AS problem, raw FROM rows WHERE fault IS NOT NULL"""
