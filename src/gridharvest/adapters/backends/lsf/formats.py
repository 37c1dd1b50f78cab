"""Read the JOB_FINISH records of lsb.acct.

A line is split at its quotes. Each even part is then a string, and each odd part the numbers between two
strings. Counted lists move whatever follows them, so places are relative to the last list.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from gridharvest.adapters.backends.lsf import bjobs, records
from gridharvest.adapters.contract import Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import read_lines
from gridharvest.adapters.sql.expressions import Cell, all_unreadable
from gridharvest.common.quoting import lookup

_RECORD = re.compile(r'^"(?:JOB_FINISH|JOB_RESIZE|EVENT_ADRSV_FINISH)" "[\d.]+" \d', re.MULTILINE)
# Stands for a doubled quote inside a string.
_QUOTE = "chr(1)"

# Places among the parts of a line.
_TIMES = 5
_USER = 6
_QUEUE = 8
_REQUEST = 10
_DEPENDENCY = 12
_ASKED_COUNT = 27
# Places after the command.
_RUSAGE = 1
_PROJECT = 4
_EXIT_STATUS = 5
_INDEX = 9
_EXIT_INFO = 19
_APPLICATION = 26
_EXTENSION_COUNT = 39
_RESERVATION = 14
_SERVICE_CLASS = 16
# Places after the run limit.
_EFFECTIVE_REQUEST = 1
_RUN_TIME = 10

# Bits of jStatus.
_DONE = 64
_EXIT = 32
_BLOCK_BYTES = 512


def recognises(source: Input) -> bool:
    return bool(_RECORD.search(source.head.replace("\r", "\n")))


def read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for lines in read_lines(inputs):
        yield Batch("lsf", _query(), {"lines": lines.table}, lines.origins)


def _words(place: object) -> str:
    """Return SQL for the words of the part at `place`. They begin at index 2, since the part starts with a space."""
    return f"string_split(parts[{place}], ' ')"


def _number(words: str, index: object, kind: str = "BIGINT") -> str:
    return f"try_cast({words}[{index}] AS {kind})"


def _count(words: str, index: object) -> str:
    return f"{_number(words, index, 'UINTEGER')}::BIGINT"


def _string(place: object) -> str:
    return f"""nullif(replace(parts[{place}], {_QUOTE}, '"'), '')"""


@cache
def _query() -> str:
    reasons = {str(code): keyword for code, (keyword, _) in records.REASONS.items()}
    optional = [
        Cell("ru_utime", "rusage[2]", "user_s"),
        Cell("ru_stime", "rusage[3]", "system_s"),
        Cell("exitStatus", f"{_words(f'command + {_EXIT_STATUS}')}[2]", "wait_status"),
        Cell("maxRMem", "index_and_memory[3]", "resident_kib"),
    ]
    return rf"""
        WITH split AS (
            -- A doubled quote leaves nothing between two strings. Usually only one string has any.
            SELECT position, text, string_split(text, '"') AS plain, plain[3:-2:2] AS gaps, len(plain) AS part_count,
                2 * list_position(gaps, '') AS opening,
                CASE WHEN opening > 0 THEN 2 * (len(gaps) + 2 - list_position(list_reverse(gaps), '')) END AS closing,
                CASE
                    WHEN opening IS NULL THEN plain
                    WHEN list_max(plain[opening + 1:closing:2]) = '' THEN list_concat(
                        plain[:opening - 1], [array_to_string(plain[opening:closing:2], {_QUOTE})], plain[closing + 1:]
                    )
                    ELSE string_split(replace(array_to_string([
                        CASE WHEN part = '' AND place % 2 = 1 AND place > 1 AND place < part_count
                            THEN {_QUOTE} ELSE part END
                        FOR part, place IN plain
                    ], '"'), '"' || {_QUOTE} || '"', {_QUOTE}), '"')
                END AS parts
            FROM lines WHERE regexp_matches(text, '^[ \t]*[^ \t#]')
        ), counted AS (
            SELECT position, text, parts, {_words(_TIMES)} AS times,
                {_count(_words(_ASKED_COUNT), 2)} AS asked, {_ASKED_COUNT} + 2 * asked AS after_asked,
                {_words("after_asked")} AS host_counts, 2 + (asked = 0)::INTEGER AS count_index,
                {_count("host_counts", "count_index")} AS entries, after_asked + 2 * entries AS after_hosts,
                {_words("after_hosts")} AS outcome, after_hosts + 3 AS command,
                {_words(f"command + {_RUSAGE}")} AS rusage, {_words(f"command + {_INDEX}")} AS index_and_memory,
                command + {_EXTENSION_COUNT} + 2 * {_count(_words(f"command + {_EXTENSION_COUNT}"), 2)}
                    AS after_extensions,
                -- With no extensions, their count shares its part with what follows.
                {_words("after_extensions")}[2 + (after_extensions = command + {_EXTENSION_COUNT})::INTEGER:]
                    AS host_usage,
                -- Some releases quote the host names of their usage list, and some do not.
                after_extensions + CASE WHEN len(host_usage) = 2 THEN 2 * {_count("host_usage", 1)} ELSE 0 END
                    AS limits
            FROM split
        ), fields AS (
            SELECT *, {_number("times", 2)} AS finish, {_number("times", 3)} AS job_number,
                {_number("times", 7)} AS submit, nullif({_number("times", 10)}, 0) AS start,
                {_number("outcome", -3)} AS status, {_number(_words(f"command + {_EXIT_STATUS}"), 2)} AS wait_status,
                {_words(f"command + {_EXIT_INFO}")}[2] AS exit_info, {_number("index_and_memory", 2)} AS task,
                {_number("rusage", 2, "DOUBLE")} AS user_s, {_number("rusage", 3, "DOUBLE")} AS system_s,
                {_number(_words(f"limits + {_RUN_TIME}"), 2)} AS run_time,
                coalesce({_string(f"limits + {_EFFECTIVE_REQUEST}")}, parts[{_REQUEST}]) AS request,
                {records.RESERVED_MEMORY} AS memory, {records.RESERVED_GPUS} AS devices,
                parts[after_asked + 1:after_hosts - 1:2] AS slots, {records.ALLOCATION},
                greatest({_number("times", 6)}, slot_count) AS cores, {_string("command - 2")} AS job_name,
                {_number("index_and_memory", 3, "DOUBLE")} AS resident_kib,
                {_number("rusage", 4, "DOUBLE")} AS largest_process_kib,
                {lookup("exit_info", reasons)} AS reason, parts[{_DEPENDENCY}] AS dependency
            FROM counted
        )
        -- A reject ends before the commands, which may hold secrets.
        SELECT position, array_to_string(parts[:{_DEPENDENCY} + 1], '"') AS raw, {all_unreadable(optional)} AS flaw,
            CASE
                WHEN parts[1] <> '' OR NOT regexp_full_match(parts[2], '[A-Z_\d]+') THEN 'not an lsb.acct record'
                WHEN parts[2] <> 'JOB_FINISH' THEN NULL
                WHEN len(times) IS DISTINCT FROM 11 OR finish IS NULL OR job_number IS NULL OR submit IS NULL
                    OR {_number("times", 10)} IS NULL
                THEN unreadable('job id and times', coalesce(parts[{_TIMES}], ''))
                WHEN (len(outcome) = CASE WHEN entries > 0 THEN 4 ELSE count_index + 3 END AND status IS NOT NULL
                    AND (entries = 0 OR len(host_counts) = count_index + 1)) IS NOT TRUE
                THEN 'the host counts do not match the host lists'
                WHEN (len(rusage) >= 20 AND coalesce(user_s, system_s, largest_process_kib) IS NOT NULL) IS NOT TRUE
                THEN 'no resource usage after the command'
                WHEN task IS NULL AND index_and_memory[2] <> '' THEN unreadable('idx', index_and_memory[2])
            END AS problem,
            CASE WHEN parts[2] <> 'JOB_FINISH' THEN 'records of other events (resizes, reservations)' END AS skipped,
            {records.ID_AND_ARRAY},
            CASE WHEN status & {_DONE} > 0 THEN 'completed' WHEN status & {_EXIT} > 0
                THEN {records.exit_state("reason", "start IS NOT NULL")}
            END AS state,
            CASE WHEN status & {_DONE} > 0 THEN 'DONE' WHEN status & {_EXIT} > 0 THEN 'EXIT' ELSE status::VARCHAR END
                AS native_state,
            -- The status is as wait(2) gives it: a signal in the low bits, or the exit code above them.
            CASE WHEN start > 0 AND wait_status >= 0 AND wait_status & 127 = 0 THEN wait_status >> 8 END AS exit_code,
            CASE WHEN state <> 'completed' THEN coalesce(reason,
                'exit code ' || nullif(exit_code, 0), 'signal ' || nullif(wait_status & 127, 0)) END AS failure_reason,
            {_string(_USER)} AS user_name, {_string(f"command + {_PROJECT}")} AS group_name,
            {_string(_QUEUE)} AS queue, job_name, {_string(f"command + {_SERVICE_CLASS}")} AS qos,
            {_string(f"command + {_RESERVATION}")} AS reservation,
            {records.constraints(f"parts[{_REQUEST}]")} AS constraints,
            {records.dependencies("dependency")} AS depends_on,
            -- The log does not say when a dependency was met.
            CASE WHEN dependency = '' AND {_number("times", 8)} > submit THEN {_number("times", 8)} END AS eligible_at,
            nullif(submit, 0) AS submitted_at, start AS started_at, finish AS ended_at,
            -- The run time leaves out suspensions.
            CASE WHEN run_time BETWEEN 1 AND finish - start THEN run_time END AS wall_s,
            CASE WHEN start > 0 AND user_s >= 0 AND system_s IS NOT NULL THEN user_s + greatest(system_s, 0) END
                AS cpu_s,
            nullif({_number(_words("limits"), -4)}, 0) AS time_limit_s,
            cores, hosts, {records.total("devices", 1)} AS gpus,
            -- maxRMem is sampled, and misses a short job. One process stands in only for a job of one slot.
            1024 * CASE WHEN resident_kib > 0 THEN resident_kib WHEN cores = 1 THEN nullif(largest_process_kib, 0) END
                AS max_rss_bytes,
            CASE WHEN max_rss_bytes IS NULL AND largest_process_kib > 0 THEN ['max_rss_bytes'] END AS withdrawn,
            nullif({records.total("memory", 2**20)}, 0) AS requested_memory_bytes,
            CASE WHEN start > 0 THEN {_BLOCK_BYTES} * {_number("rusage", 12, "DOUBLE")} END AS disk_read_bytes,
            CASE WHEN start > 0 THEN {_BLOCK_BYTES} * {_number("rusage", 13, "DOUBLE")} END AS disk_write_bytes,
            without_nulls(json_object(
                'host_factor', CASE WHEN start > 0 THEN {_number("outcome", -2, "DOUBLE")} END,
                'application', {_string(f"command + {_APPLICATION}")}
            )) AS extra
        FROM fields"""


ACCOUNTING = Format("lsf", recognises, read)
FORMATS = [ACCOUNTING, Format("lsf", bjobs.recognises, bjobs.read)]
