"""The fields of accounting(5) as columns, from lines of colons or of JSON."""

import json

from gridharvest.adapters.sql.expressions import Cell, all_unreadable, first_unreadable
from gridharvest.common.quoting import literal

# Each field's place in a line of colons.
_TEXTS = {
    "qname": 1,
    "hostname": 2,
    "group": 3,
    "owner": 4,
    "job_name": 5,
    "account": 7,
    "project": 32,
    "granted_pe": 34,
}
_TIMES = {"submission_time": 9, "start_time": 10, "end_time": 11}
_WHOLE_NUMBERS = {"job_number": 6, "failed": 12, "exit_status": 13, "slots": 35, "task_number": 36}
_RUSAGE = {"ru_wallclock": 14, "ru_maxrss": 17, "ru_inblock": 25, "ru_oublock": 26}
_PLACES = _TEXTS | _TIMES | _WHOLE_NUMBERS | _RUSAGE | {"cpu": 37}
_CATEGORY = 40
# Places after the category. Only Univa has the last two.
_LATE_PLACES = {"pe_taskid": 2, "maxvmem": 3, "arid": 4, "deleted_by": 7, "maxrss": 8}
_FEWEST_FIELDS = 43
# Univa writes the command line further on.
_HARMLESS_FIELDS = 45

_USAGE = ("cpu", "maxvmem", "maxrss")
_ESSENTIAL = ("job_number", *_TIMES, "ru_wallclock", "slots", "task_number")
_OPTIONAL = ("failed", "exit_status", "ru_maxrss", "ru_inblock", "ru_oublock", *_USAGE)
_LABELS = (*_TEXTS, "category", "pe_taskid", "arid", "deleted_by")
# As Sun and Son of Grid Engine print a time, and as Univa does. Open Cluster Scheduler prints ISO 8601.
CTIME = "%a %b %d %H:%M:%S %Y"
_CLOCK_FORMATS = [CTIME, "%m/%d/%Y %H:%M:%S.%f", "%m/%d/%Y %H:%M:%S", "%Y-%m-%d %H:%M:%S.%f", "%Y-%m-%d %H:%M:%S"]

_COLON_LINES = rf"""
    SELECT position, text, {", ".join(f'parts[{place}] AS "{name}"' for name, place in _PLACES.items())},
        {", ".join(f"parts[last + {place}] AS {name}" for name, place in _LATE_PLACES.items())},
        CASE WHEN last = {_CATEGORY} THEN parts[last] ELSE array_to_string(parts[{_CATEGORY}:last], ':') END
            AS category,
        CASE WHEN len(parts) < {_FEWEST_FIELDS} THEN 'expected {_FEWEST_FIELDS} or more fields, found ' || len(parts)
        END AS misshapen,
        CASE WHEN len(parts) > {_HARMLESS_FIELDS} THEN array_to_string(parts[:{_HARMLESS_FIELDS}], ':') ELSE text END
            AS harmless
    FROM (
        -- The category may hold colons. Its last part comes before iow, pe_taskid and maxvmem.
        SELECT *, string_split(text, ':') AS parts, CASE WHEN parts[{_CATEGORY + 2}] = 'NONE' THEN {_CATEGORY}
            ELSE {_CATEGORY} - 1 + len(string_split(regexp_extract(
                text, '^(?:[^:]*:){{{_CATEGORY - 1}}}(.*?):[\d.]+:(?:NONE|\d+\.[^ ,=:]+):[\d.]+(?::|$)', 1
            ), ':')) END AS last
        FROM lines WHERE regexp_matches(text, '^[ \t]*[^ \t#{{]')
    )"""


def _json_lines() -> str:
    outer = (*_LABELS, *_TIMES, *_WHOLE_NUMBERS)
    sampled = dict.fromkeys(_USAGE, "VARCHAR")
    usage = {"rusage": dict.fromkeys(_RUSAGE, "VARCHAR"), "eusage": sampled, "usage": sampled}
    shape = dict.fromkeys([*outer, "type"], "VARCHAR") | {"usage": usage}
    columns = [f'record."{name}" AS "{name}"' for name in outer]
    columns += [f"record.usage.rusage.{name} AS {name}" for name in _RUSAGE]
    # The first releases called it `usage` too.
    columns += [f"coalesce(record.usage.eusage.{name}, record.usage.usage.{name}) AS {name}" for name in _USAGE]
    return rf"""
        SELECT position, text, {", ".join(columns)},
            CASE
                WHEN record IS NULL THEN 'not a JSON object'
                WHEN record.type IS NOT NULL THEN 'a record of the reporting file; read accounting.jsonl instead'
                WHEN record.job_number IS NULL THEN 'no job number'
                WHEN record.end_time IS NULL THEN 'no end_time'
            END AS misshapen,
            -- The fields in use, without the command line.
            CASE WHEN record IS NULL THEN left(text, 20) ELSE json_merge_patch('{{}}', to_json(record))::VARCHAR END
                AS harmless
        FROM (
            SELECT *, try(from_json(text, {literal(json.dumps(shape))})) AS record
            FROM lines WHERE regexp_matches(text, '^[ \t]*\{{')
        )"""


def fields(*, colons: bool, in_json: bool, local_clock: bool) -> str:
    """Return SQL for the fields in the table `lines`, which may have lines of `colons`, lines `in_json`, or both.

    Times come as seconds, and NULL for never. With `local_clock` the lines have them as text, and their seconds count
    as if the clock showed UTC.
    """
    forms = [_COLON_LINES] if colons else []
    if in_json:
        forms.append(_json_lines())
    values = {name: _clock_microseconds(name) if local_clock else f"try_cast({name} AS BIGINT)" for name in _TIMES}
    values |= {name: f"try_cast({name} AS BIGINT)" for name in _WHOLE_NUMBERS}
    values |= {name: f"try_cast({name} AS DOUBLE)" for name in (*_RUSAGE, *_USAGE)}
    essential = [Cell(name, name, f"{name}_value") for name in _ESSENTIAL]
    optional = [Cell(name, name, f"{name}_value") for name in _OPTIONAL]
    numbers = (f"{_seconds(f'{name}_value') if name in _TIMES else f'{name}_value'} AS {name}" for name in values)
    return f"""
        SELECT * EXCLUDE ({", ".join(f"{name}_value" for name in values)}, misshapen, harmless)
                REPLACE ({", ".join(numbers)}),
            coalesce(misshapen, {first_unreadable(essential)}) AS problem, {all_unreadable(optional)} AS flaw,
            CASE WHEN problem IS NOT NULL THEN harmless END AS raw,
            coalesce(pe_taskid NOT IN ('NONE', ''), false) AS is_task
        FROM (
            SELECT *, {", ".join(f"{value} AS {name}_value" for name, value in values.items())}
            FROM ({" UNION ALL BY NAME ".join(forms)})
        )"""


def _clock_microseconds(text: str) -> str:
    clock = f"try_strptime({text}, {_CLOCK_FORMATS})"
    return f"CASE WHEN {text} = '-/-' OR year({clock}) IN (1969, 1970) THEN 0 ELSE epoch_us({clock}) END"


def _seconds(time: str) -> str:
    """Return SQL for `time` in seconds, or NULL for zero. Univa 8.2 counts milliseconds, and JSON microseconds."""
    return f"CASE WHEN {time} > 1e14 THEN {time} / 1e6 WHEN {time} > 1e11 THEN {time} / 1e3 ELSE nullif({time}, 0) END"
