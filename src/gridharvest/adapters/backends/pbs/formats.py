"""Read accounting lines: `MM/DD/YYYY HH:MM:SS;type;job id;key=value key=value ...`."""

import re
from collections.abc import Iterator, Sequence

import pyarrow as pa

from gridharvest.adapters.backends.pbs import qstat
from gridharvest.adapters.backends.pbs.queued_jobs import (
    STAMP,
    STAMP_CHARS,
    Dependencies,
    Waiting,
    dependency_table,
    ending_lines,
)
from gridharvest.adapters.backends.pbs.records import ATTRIBUTES, TIMES, job_records
from gridharvest.adapters.contract import ORIGIN_STRIDE, Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import read_lines
from gridharvest.adapters.parsing.arrays import to_arrow, to_numpy
from gridharvest.common.quoting import literal

_CHUNKS_IN_BATCH = 3
_RECORD = re.compile(rf"^{STAMP};[A-Za-z];[^;\n]*;", re.MULTILINE)

# These may hold an equals sign.
_FREE_TEXT = ("jobname", "account", "Resource_List.nodes", "Resource_List.select")
_MAY_BE_QUOTED = ("user", "account", "project", "jobname", "Resource_List.feature")
# Stands for a space inside a value.
_SPACE = "chr(1)"


def recognises(source: Input) -> bool:
    return bool(_RECORD.search(source.head.replace("\r", "\n")))


def read(
    inputs: Sequence[Input],
    options: ReadOptions,
    waiting: Waiting | None = None,
    dependencies: Dependencies | None = None,
    *,
    scaled: bool = False,
) -> Iterator[Batch]:
    """Yield the jobs in accounting logs. `scaled` says that the nodes multiply durations by a factor.

    `waiting` and `dependencies` are updated in place, and carry what is known of queued jobs to the next call.
    """
    waiting = {} if waiting is None else waiting
    dependencies = {} if dependencies is None else dependencies
    query = _log_query(options.timezone, scaled=scaled)
    parts: list[dict[str, pa.Table]] = []
    origins: list[str] = []

    def batch() -> Batch:
        tables = {name: pa.concat_tables(part[name] for part in parts) for name in parts[0]}
        return Batch("pbs", query, tables, origins)

    # Most lines are no job's end, so a batch worth its planning takes several chunks.
    for lines in read_lines(inputs):
        positions = to_numpy(lines.table["position"].chunk(0)) + len(origins) * ORIGIN_STRIDE
        tables = ending_lines(lines.table.set_column(0, "position", to_arrow(positions)), waiting)
        parts.append(tables | {"dependencies": dependency_table(lines.table, dependencies)})
        origins += lines.origins
        if len(parts) == _CHUNKS_IN_BATCH:
            yield batch()
            parts = []
            origins = []
    if parts:
        yield batch()


def _value(key: str) -> str:
    """Return SQL for the value of `key`, or NULL if the line lacks it. Of the `words`, only keys begin with a space."""
    value = f"words[list_position(words, ' {key}') + 1]"
    if key not in _FREE_TEXT:
        return value
    return f"CASE WHEN {value} IS NOT NULL THEN regexp_extract(body, ' {key}=([^ ]*)', 1) END"


def _unquoted(name: str) -> str:
    return f"""CASE WHEN starts_with({name}, '"') THEN nullif(replace({name}[2:-2], {_SPACE}, ' '), '')
        WHEN {name} <> '' THEN {name} END"""


def _log_query(timezone: str | None, *, scaled: bool) -> str:
    """Return SQL for job records, from the tables of `ending_lines` and `dependency_table`."""

    def instant(text: str) -> str:
        clock = f"try_strptime({text}, ['%m/%d/%Y %H:%M:%S', '%m/%d/%Y_%H:%M:%S'])"
        return f"epoch(timezone({literal(timezone or 'UTC')}, {clock}))"

    # With no zone configured, the Q record shows the clock's offset: it has the same moment in both forms.
    offset = "0" if timezone else f"coalesce(try_cast({_value('qtime')} AS DOUBLE) - queued, 0)"
    values = ", ".join(f"{_value(key)} AS {name}" for name, key in ATTRIBUTES.items())
    texts = {name: _unquoted(name) for name, key in ATTRIBUTES.items() if key in _MAY_BE_QUOTED}
    # Torque does not quote a name with spaces.
    texts["name"] = f"""CASE WHEN regexp_matches(body, ' jobname=[^ ]* [^ =]+ ')
        THEN regexp_extract(body, ' jobname=([^ ]*(?: [^ =]+)*) ', 1) ELSE {texts["name"]} END"""
    attributes = rf"""
        WITH split AS (
            SELECT position, text, regexp_matches(text, '^{STAMP};[A-Za-z];[^;]*;') AS is_record,
                string_split(text, ';') AS parts, parts[2] AS type, parts[3] AS full_id,
                ' ' || CASE WHEN len(parts) = 4 THEN parts[4] ELSE array_to_string(parts[4:], ';') END AS message,
                CASE WHEN contains(message, '"') AND regexp_matches(message, '="[^" ]* [^"]*"( |$)')
                    THEN array_to_string([
                        CASE WHEN place % 2 = 0 THEN replace(part, ' ', {_SPACE}) ELSE part END
                        FOR part, place IN string_split(message, '"')
                    ], '"')
                    ELSE message END AS body,
                string_split(replace(body, ' ', '= '), '=') AS words
            FROM ends WHERE regexp_matches(text, '^[ \t]*[^ \t]')
        ), found AS (
            SELECT position, text, is_record, type, full_id, body, words, {values}, {_value("depend")} AS own_depend,
                CASE WHEN type IN ('D', 'A') THEN {instant(_value("queued"))} END AS queued
            FROM split
        )
        SELECT found.* REPLACE ({", ".join(f"{text} AS {name}" for name, text in texts.items())}),
            {", ".join(f"try_cast({name}_text AS DOUBLE) AS {name}" for name in TIMES)},
            {instant(f"left(text, {STAMP_CHARS})")} + CASE WHEN type IN ('D', 'A') THEN {offset} ELSE 0 END AS logged,
            text AS raw, type AS native_state, coalesce(own_depend, depend) AS depend,
            NULL::VARCHAR AS skipped, NULL::INTEGER AS array_limit,
            CASE
                WHEN NOT is_record THEN 'not an accounting record (date time;type;job id;attributes)'
                -- The server writes these after the requests, so the line was cut short.
                WHEN type = 'E' AND coalesce(finish_text, status_text, wall_text) IS NULL
                THEN 'an E record with no end or Exit_status'
            END AS problem
        FROM found LEFT JOIN (SELECT id, any_value(depend) AS depend FROM dependencies GROUP BY id)
            ON id = regexp_replace(full_id, '\[\d+\]', '[]')"""
    return f"""
        FROM ({job_records(attributes, scaled=scaled)})
        UNION ALL BY NAME
        SELECT position, 'records of other events (queued, started, ...)' AS skipped, n AS records FROM events"""


LOG = Format("pbs", recognises, read)
FORMATS = [LOG, Format("pbs", qstat.recognises, qstat.read)]
