"""Read the running and waiting jobs that `qstat -xml` prints.

The XML is flat, and DuckDB cuts the fields from each job's entry. An XML parser in Python would take ten times as long.
`qstat -j <job>` would tell more, but it prints the job's environment and arguments too.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from gridharvest.adapters.backends.sge import records
from gridharvest.adapters.contract import Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.arrays import from_texts, to_arrow
from gridharvest.adapters.sql.expressions import Cell, distinct_hosts, first_unreadable
from gridharvest.common.errors import InputError

COMMANDS = (
    # -ext adds the project but drops the times, which -pri brings back.
    ("qstat", "-xml", "-u", "*", "-r", "-ext", "-pri", "-g", "t"),
    # The jobs that a person or a begin time keeps. The first listing shows the same letter for a dependency.
    # Adding the system's holds (hs) would make qstat list the dependencies here too.
    ("qstat", "-xml", "-u", "*", "-s", "huhoha"),
    # With no job named, this gives only the scheduler's reasons.
    ("qstat", "-xml", "-j"),
)

_OPENING = re.compile(r"^\s*<job_info[\s>]", re.MULTILINE)
_CLOSING = re.compile(rb"(?:</job_info>|<job_info\s*/>)\s*</job_info>\s*$")
_QUEUE_NAME = re.compile(rb"<Queue-List>\s*<name>([^<]*)")
_ENTITIES = {"&lt;": "<", "&gt;": ">", "&quot;": '"', "&apos;": "''", "&amp;": "&"}


def live_batch(jobs: Input, kept: Input, messages: Input) -> Batch:
    """Return the queue, from what the `COMMANDS` printed in UTC."""
    reasons = _table(_content(messages).split(b"<MES_job_number_list>")[1:])
    tables = {"entries": _entries(jobs), "kept_entries": _entries(kept), "messages": reasons}
    return Batch("sge", _query(zone_mark="Z"), tables, [jobs.name])


def _read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for source in inputs:
        tables = {"entries": _entries(source), "kept_entries": _table([]), "messages": _table([])}
        yield Batch("sge", _query(zone_mark=""), tables, [source.name])


def _content(source: Input) -> bytes:
    return "".join(source.text_blocks()).encode()


def _entries(source: Input) -> pa.Table:
    """Return the text of each `job_list` in qstat's XML. Raises `InputError` unless the document is whole."""
    content = _content(source)
    if not _CLOSING.search(content[-200:]):
        raise InputError(f"{source.name}: not the whole of qstat's XML, which ends with </job_info>")
    entries = []
    queue = b""
    for piece in content.split(b"</job_list>")[:-1]:
        before, _, entry = piece.partition(b"<job_list")
        # With -f, the running jobs are listed under their queue instead of naming it.
        if b"Queue-List>" in before:
            queue = b"".join(b"<queue_name>%s</queue_name>" % name for name in _QUEUE_NAME.findall(before)[-1:])
        entries.append(entry + queue)
    return _table(entries)


def _table(texts: Sequence[bytes]) -> pa.Table:
    return pa.table({"position": to_arrow(1 + np.arange(len(texts))), "text": from_texts(texts).cast(pa.string())})


def _first(tag: str) -> str:
    """Return SQL for the text of an entry's first element with this tag, or NULL."""
    return f"nullif(regexp_extract(text, '<{tag}(?: [^>]*)?>([^<]*)', 1), '')"


def _all(tag: str) -> str:
    return f"regexp_extract_all(text, '<{tag}>([^<]+)', 1)"


def _unescaped(text: str) -> str:
    for entity, character in _ENTITIES.items():
        text = f"replace({text}, '{entity}', '{character}')"
    return text


_NUMBERS = f"try_cast({_first('JB_job_number')} AS BIGINT) AS job_number, {_first('tasks')} AS ranges"


def _fields() -> str:
    """Return SQL for the fields of each of the `entries`."""
    return f"""
        SELECT position, {_NUMBERS}, {_first("state")} AS letters, {_first("JAT_prio")} AS priority,
            {_first("JB_owner")} AS owner, {_unescaped(_first("JB_name"))} AS job_name,
            nullif({_first("JB_project")}, 'NA') AS project,
            -- Open Cluster Scheduler calls it JAT_submission_time.
            {_first("(?:JB|JAT)_submission_time")} AS submitted, {_first("JAT_start_time")} AS started,
            string_split({_first("queue_name")}, '@') AS instance, {_first("master")} = 'SLAVE' AS is_helper,
            try_cast({_first("slots")} AS INTEGER) AS own_slots, try_cast({_first("granted_pe")} AS INTEGER) AS granted,
            nullif(regexp_extract(text, '<(?:requested|granted)_pe name="([^"]*)"', 1), '') AS environment,
            [before(name, '@') FOR name IN {_all("hard_req_queue")}] AS asked_queues,
            {_all("predecessor_jobs")} AS awaited, {_all("ad_predecessor_jobs")} AS awaited_arrays,
            ',' || array_to_string([
                regexp_replace(request, '"[^>]*>', '=')
                FOR request IN regexp_extract_all(text, '<hard_request name="([^"]*"[^>]*>[^<]*)', 1)
            ], ',') AS requests
        FROM entries"""


# Where each started task runs. A parallel job has an entry for each of its slots, and the first stands for all.
_PLACED = """
    SELECT min(position) AS first_entry, task_number AS placed_task, max(granted) AS all_granted,
        sum(own_slots) AS all_slots, list(instance[2] ORDER BY is_helper, position) AS slot_hosts,
        arg_min(instance[1], (is_helper, position)) AS own_queue
    FROM tasks WHERE len(instance) = 2 GROUP BY job_number, task_number"""

_KEPT = f"""
    SELECT DISTINCT job_number AS kept_job, unnest(task_numbers(ranges)) AS kept_task
    FROM (SELECT {_NUMBERS} FROM kept_entries)"""

# The scheduler names whole jobs. Its messages on holds may be for only some tasks, which the listings tell apart.
_TOLD = f"""
    SELECT try_cast(number AS BIGINT) AS told_job, string_agg(DISTINCT message, '; ' ORDER BY message) AS messages
    FROM (SELECT unnest({_all("ULNG_value")}) AS number, {_unescaped(_first("MES_message"))} AS message FROM messages)
    WHERE NOT regexp_matches(message, 'hold state|error state|job dependencies|execution time')
    GROUP BY ALL"""


def _query(zone_mark: str) -> str:
    """Return SQL for the queue. `zone_mark` is put after each time."""
    tasks = Cell("tasks", "ranges", "task_number")
    return rf"""
        WITH fields AS MATERIALIZED ({_fields()}), tasks AS MATERIALIZED (
            SELECT *, unnest(task_numbers(ranges)) AS task_number FROM ({records.with_requests("fields")})
        ), judged AS (
            SELECT *, all_slots IS NOT NULL AS is_placed, coalesce(all_granted, all_slots, own_slots) AS slots,
                CASE WHEN is_placed OR NOT contains(letters, 'h') THEN [] ELSE
                    list_concat(awaited, [job || '.' || task_number FOR job IN awaited_arrays]) END AS depends_on,
                CASE
                    WHEN is_placed THEN NULL
                    WHEN contains(letters, 'E') THEN 'error state'
                    WHEN contains(letters, 'h') AND (kept_job IS NOT NULL OR depends_on = []) THEN 'hold state'
                    WHEN kept_job IS NOT NULL THEN 'execution time not reached'
                END AS hold,
                CASE WHEN list_bool_and([regexp_full_match(name, '[\w.-]+') FOR name IN asked_queues])
                    THEN list_sort(list_distinct(asked_queues)) END AS queues,
                -- qstat does not show `-tc`. An array that the scheduler says is at its limit shows it by what runs.
                CASE WHEN contains(messages, 'max_aj_instances')
                    THEN nullif(count(all_slots) OVER (PARTITION BY job_number), 0) END AS array_limit
            FROM tasks
                LEFT JOIN ({_PLACED}) ON first_entry = position AND placed_task IS NOT DISTINCT FROM task_number
                LEFT JOIN ({_KEPT}) ON kept_job = job_number AND kept_task IS NOT DISTINCT FROM task_number
                LEFT JOIN ({_TOLD}) ON told_job = job_number
            WHERE instance[2] IS NULL OR all_slots IS NOT NULL
        )
        SELECT position, {records.ID_AND_ARRAY}, job_number::VARCHAR AS raw,
            CASE
                WHEN letters IS NULL THEN 'no state'
                WHEN coalesce(submitted, started) IS NULL
                THEN 'no time; qstat -ext prints one only together with -pri'
                ELSE {first_unreadable([tasks])}
            END AS problem,
            CASE WHEN regexp_matches(letters, '[xz]') THEN 'jobs that have ended' END AS skipped,
            CASE
                WHEN hold IS NOT NULL THEN 'held'
                WHEN NOT is_placed THEN 'waiting'
                WHEN regexp_matches(letters, '[sST]') THEN 'suspended'
                ELSE 'running'
            END AS state,
            letters AS native_state, priority,
            coalesce(hold, CASE WHEN depends_on <> [] THEN 'job dependencies' WHEN NOT is_placed THEN messages END)
                AS reason,
            owner AS user_name, project AS group_name, job_name, coalesce(own_queue, queues[1]) AS queue,
            submitted || '{zone_mark}' AS submitted_at, started || '{zone_mark}' AS started_at,
            slots AS cores, {distinct_hosts("slot_hosts")} AS hosts, {records.GPUS} AS gpus,
            nullif(time_limit, 0) AS time_limit_s, nullif(slot_memory, 0) * slots AS requested_memory_bytes,
            depends_on, array_limit,
            without_nulls(json_object(
                'parallel_environment', environment,
                'requested_queues', CASE WHEN NOT is_placed AND len(queues) > 1 THEN array_to_string(queues, ',') END,
                'array_limit_inferred', CASE WHEN array_limit > 0 THEN true END
            )) AS extra
        FROM judged ORDER BY position, task_number"""


QUEUES = [Format("sge", lambda source: bool(_OPENING.search(source.head)), _read)]
