"""SQL that splits sacct's lines into the fields that we use, and reads Slurm's spelling of each."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from gridharvest.adapters.backends.slurm.layout import JOB_ID, Layout
from gridharvest.common.quoting import literal, lookup

MIB = 2**20
DURATION = (
    "CASE WHEN contains({0}, '-') THEN epoch(try_cast(replace({0}, '-', ' days ') AS INTERVAL)) "
    "ELSE clock_seconds({0}) END"
)
COUNT = "binary_bytes({0}, 1)"
_NUMBER = "try_cast({0} AS DOUBLE)"
_NO_VALUE = "('', 'Unknown', 'None', 'UNLIMITED', 'Partition_Limit', 'Partition+', 'INVALID', '0?')"

TIMES = ("Submit", "Eligible", "Start", "End")
TIME_ADVICE = "; run sacct again with SLURM_TIME_FORMAT=%s, or name the zone with --timezone if the times abbreviate it"
_READERS = {
    **dict.fromkeys(("TotalCPU", "UserCPU", "SystemCPU", "Elapsed", "Suspended", "Timelimit"), DURATION),
    **dict.fromkeys(("MaxRSS", "AveRSS", "MaxDiskRead", "MaxDiskWrite"), COUNT),
    **dict.fromkeys(
        ("AllocCPUS", "NCPUS", "ReqCPUS", "AllocNodes", "NNodes", "ReqNodes", "NTasks"), f"coalesce({_NUMBER}, {COUNT})"
    ),
    **dict.fromkeys(("ElapsedRaw", "TimelimitRaw", "ConsumedEnergyRaw"), _NUMBER),
    "ConsumedEnergy": "coalesce(try_cast({0} AS DOUBLE), "
    "try_cast({0}[:-2] AS DOUBLE) * pow(1000, nullif(instr('KMGTP', right({0}, 1)), 0)))",
    "ReqMem": f"binary_bytes(if(right({{0}}, 1) IN ('c', 'n'), left({{0}}, -1), {{0}}), {MIB})",
    "ExitCode": "if({0} = '0:0', 0, try_cast(before({0}, ':') AS INTEGER))",
    "AllocTRES": "CASE WHEN contains({0}, '=') THEN {0} END",
}
_TEXTS = (
    *("JobID", "JobIDRaw", "JobName", "User", "UID", "Account", "Group", "Partition", "QOS", "Cluster", "State"),
    *("NodeList", "Comment", "Reservation", "Constraints", "SubmitLine", "ReqTRES", "AllocGRES", "ReqGRES"),
    *("TRESUsageInTot", "TRESUsageInMax", "TRESUsageOutTot"),
)
USED_FIELDS = (*_TEXTS, *TIMES, *_READERS)
# What is left of a cut id or state may still be enough.
_READ_WHEN_CUT = ("JobID", "State")
_CUT = "cut short; run sacct again with -P"
_AMBIGUOUS = "the delimiter also occurs within fields; run sacct again without --delimiter"


def read_cells(
    lines: str,
    layout: Layout,
    names: Collection[str],
    essential: Collection[str] = (),
    zones: Mapping[str, str] | None = None,
) -> str:
    """Return SQL that splits the table `lines`, job_lines or step_lines, into `id`, `problem`, `flaw` and `names`.

    A field that is no plain text also has `<name>_value`. Either is NULL where the file lacks the field. Times are read
    only if `zones`, the offsets of zone abbreviations, is given. An unreadable cell is a `problem` if it is
    `essential`, and otherwise a `flaw`.
    """
    values = []
    faults = ["split_problem"]
    flaws: list[str] = []
    for name in names:
        text = f'"{name}"'
        is_time = name in TIMES and zones is not None
        complaints = faults if name in essential else flaws
        if layout.widths and layout.has(name) and name not in _READ_WHEN_CUT:
            complaint = f"CASE WHEN {_is_cut(name, layout)} AND NOT misfit THEN '{name}: {_CUT}' END"
            complaints.append(complaint)
        if name not in _READERS and not is_time:
            continue
        if not layout.has(name):
            values.append(f"NULL::{'VARCHAR' if is_time or name == 'AllocTRES' else 'DOUBLE'} AS {name}_value")
            continue
        value = _time(text, zones or {}) if is_time else _READERS[name].format(text)
        values.append(f"CASE WHEN {text} <> '' THEN {value} END AS {name}_value")
        complaint = f"unreadable('{name}', {text})" + (f" || {literal(TIME_ADVICE)}" if is_time else "")
        complaints.append(f"CASE WHEN {name}_value IS NULL AND {text} NOT IN {_NO_VALUE} THEN {complaint} END")
    flaw = f"nullif(concat_ws('; ', {', '.join(flaws)}), '')" if flaws else "NULL::VARCHAR"
    return f"""
        SELECT *, coalesce({", ".join(faults)}) AS problem, {flaw} AS flaw
        FROM (SELECT {", ".join(["*", *values])} FROM ({_split(lines, layout, names)}))"""


def reject_text(layout: Layout) -> str:
    """Return SQL for a rejected line's `text` without its command line, which can hold secrets."""
    if not layout.has("SubmitLine"):
        return "text"
    delimiter = literal(layout.delimiter)
    before = f"array_to_string(string_split(text, {delimiter})[:{layout.fields.index('submitline')}], {delimiter})"
    return rf"""CASE WHEN problem IS NOT NULL THEN
        CASE WHEN regexp_matches(text, {literal(layout.opening_pattern())})
            THEN regexp_replace({before}, '(?s)(sbatch|srun|salloc) .*|\n.*', '') ELSE '' END
        || ' (the rest is left out, as it may hold a command line)' END"""


@cache
def zone_offsets(own_zone: str | None) -> dict[str, str]:
    """Return the UTC offset of each zone abbreviation that has one meaning in the world, or that `own_zone` uses."""

    def in_use(zone: str) -> dict[str, str]:
        seasons = (datetime(2025, month, 15, tzinfo=ZoneInfo(zone)) for month in (1, 7))
        return {f"{day:%Z}": f"{day:%z}" for day in seasons if f"{day:%Z}".isalpha()}

    meanings = defaultdict(set)
    for zone in available_timezones():
        for name, offset in in_use(zone).items():
            meanings[name].add(offset)
    clear = {name: min(offsets) for name, offsets in sorted(meanings.items()) if len(offsets) == 1}
    return clear | (in_use(own_zone) if own_zone else {})


def _time(text: str, zones: Mapping[str, str]) -> str:
    """Return SQL for the time in `text` as ISO 8601 or Unix seconds, with an offset in place of an abbreviation."""
    iso = r"\d{4}-\d\d-\d\d([T ]\d\d?:\d\d(:\d\d(\.\d+)?)?( ?(Z|UTC|[-+]\d\d(:?\d\d)?))?)?"
    offset = lookup(f"regexp_extract({text}, '[A-Z]+$')", zones)
    named = f"ELSE regexp_replace({text}, ' ?[A-Z]+$', '') || {offset}" if zones else ""
    return rf"""CASE
        WHEN {text} LIKE '____-__-__T__:__:__' THEN {text}
        WHEN try_cast({text} AS DOUBLE) < 1e10 OR regexp_full_match({text}, '{iso}') THEN {text}
        {named}
    END"""


def _part(name: str, layout: Layout) -> str:
    return f"parts[{layout.fields.index(name.lower()) + 1}]"


def _is_cut(name: str, layout: Layout) -> str:
    """Return SQL for whether sacct cut the field short to fit its aligned column."""
    part = _part(name, layout)
    width = layout.widths[layout.fields.index(name.lower())]
    return f"(ends_with({part}, '+') AND strlen({part}) >= {width} AND {part} NOT IN {_NO_VALUE})"


def _split(lines: str, layout: Layout, names: Collection[str]) -> str:
    """Return SQL for the text of each of `names`, the `id` and a `split_problem`.

    A line with too many delimiters is split by the layout's pattern instead.
    """

    def column(name: str) -> str:
        if not layout.has(name):
            return f'NULL::VARCHAR AS "{name}"'
        whole = f"WHEN NOT {_is_cut(name, layout)} THEN" if layout.widths and name not in _READ_WHEN_CUT else "ELSE"
        cell = f"CASE WHEN misfit THEN mended.{name.lower()} {whole} {_part(name, layout)} END"
        if name.lower() == layout.fields[-1]:
            # Text that was copied from a terminal has spaces at its line ends.
            cell = f"CASE WHEN ends_with(text, ' ') THEN rtrim({cell}, ' ') ELSE {cell} END"
        return f'{cell} AS "{name}"'

    def mended(*, short_lists: bool) -> str:
        return f"regexp_extract(text, {literal(layout.pattern(present, short_lists=short_lists))}, {present})"

    # Of a number that the file lacks, only the value is asked for.
    texts = [name for name in names if layout.has(name) or name not in _READERS or name in ("ReqMem", "ExitCode")]
    present = [field for field in dict.fromkeys(layout.fields) if field in map(str.lower, names)]
    count = len(layout.fields)
    not_blank = rf"[^ \t{re.escape(layout.delimiter)}]"
    given_id = layout.id_field
    faults = []
    # A step's line was picked out by its id.
    is_id = is_record = "true"
    if lines == "job_lines":
        is_id = f"regexp_full_match({given_id}, '{JOB_ID}')"
        is_record = f"CASE WHEN text BETWEEN '0' AND ':' THEN true ELSE regexp_matches(text, {literal(not_blank)}) END"
    if layout.delimiter == ",":
        other = mended(short_lists=True)
        faults.append(f"WHEN misfit AND {other}.{given_id} <> '' AND {other} <> mended THEN '{_AMBIGUOUS}'")
    if layout.widths:
        faults.append(f"WHEN NOT is_id AND ends_with({given_id}, '+') THEN 'JobID: {_CUT}'")
    # What stands in place of an id may be a piece of a command line.
    shown_id = f"CASE WHEN is_id THEN {given_id} END" if layout.has("SubmitLine") else given_id
    return f"""
        SELECT *, {shown_id} AS id,
            CASE
                WHEN misfit AND coalesce({given_id}, '') = '' THEN 'expected {count} fields, found ' || len(parts)
                {" ".join(faults)}
                WHEN NOT is_id THEN coalesce(unreadable('JobID', id), 'JobID: cannot read it')
            END AS split_problem
        FROM (
            SELECT *, {", ".join(map(column, texts))}, {is_id} AS is_id
            FROM (
                SELECT *, string_split(text, {literal(layout.delimiter)}) AS parts, len(parts) <> {count} AS misfit,
                    CASE WHEN len(parts) > {count} THEN {mended(short_lists=False)} END AS mended
                FROM {lines} WHERE {is_record}
            )
        )"""
