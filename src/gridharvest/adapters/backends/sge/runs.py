"""Which lines make one run of a job: its own line, its parallel tasks, and its lines on other hosts."""

import re

import msgspec
import numpy as np
import pyarrow as pa

from gridharvest.adapters.contract import ORIGIN_STRIDE
from gridharvest.adapters.parsing.arrays import matches, to_arrow

# Bounds the cursor. Beyond it, the oldest tasks are left out of their jobs' usage.
MOST_OPEN_TASKS = 5000

# A number alone may be another cluster's, or be used again.
_JOB = ("job_number", "task_number", "owner", "job_name")
_JOB_PLACES = (5, 35, 3, 4)
# pe_taskid, which is `<number>.<host>` or NONE, stands between iow and maxvmem. Univa's maxrss is five fields on.
_COLON_TASK = r"^[^{:][^:]*:(?:[^:]*:){39,}?[\d.]+:\d+\.[\d.]*[A-Za-z][^: ]*:[\d.]+(?:$|(?::[^:]*){1,5})"
_JSON_TASK = r'"pe_taskid": ?"\d'
_COLON_SERIAL = r"^(?:[^:]*:){33}NONE:"
_JSON_PARALLEL = r'"granted_pe": ?"'

_SAME_JOB = " AND ".join(f"task.{name} IS NOT DISTINCT FROM own.{name}" for name in (*_JOB, "granted_pe"))

# Common table expressions over `fields`. For the jobs with several lines, `runs` has the first line of each run,
# with the run's totals, and the job's other lines, marked `folded`.
RUNS = f"""
    several AS MATERIALIZED (
        SELECT DISTINCT ON (origin, text) *, position // {ORIGIN_STRIDE} AS origin FROM fields SEMI JOIN (
            SELECT job_number, coalesce(task_number, 0) AS task FROM fields GROUP BY ALL HAVING count(*) > 1
        ) repeated ON fields.job_number = repeated.job_number AND coalesce(task_number, 0) = task
        WHERE problem IS NULL AND start_time > 0
    ), own AS MATERIALIZED (
        SELECT *, first(text) OVER (PARTITION BY origin, {", ".join(_JOB)}, run ORDER BY start_time, text) AS leader
        FROM (
            SELECT *, count(*) FILTER (continues IS NOT TRUE) OVER earlier AS run
            FROM (
                SELECT *, lag(submission_time) OVER earlier = submission_time
                    AND lag(hostname) OVER earlier <> hostname
                    AND (lag(failed) OVER earlier = 0 OR lag(end_time) OVER earlier > start_time) AS continues
                FROM several WHERE NOT is_task
                WINDOW earlier AS (PARTITION BY origin, {", ".join(_JOB)} ORDER BY start_time, text)
            )
            WINDOW earlier AS (PARTITION BY origin, {", ".join(_JOB)} ORDER BY start_time, text)
        )
    ), members AS MATERIALIZED (
        SELECT DISTINCT ON (leader, text) * EXCLUDE (continues, run) FROM own
        UNION ALL BY NAME
        SELECT DISTINCT ON (leader, pe_taskid, hostname, start_time) * FROM (
            -- A rotation may part a task from its job, so another file is only the second choice.
            SELECT DISTINCT ON (task.origin, task.text) task.*, own.leader FROM several task JOIN own ON {_SAME_JOB}
            WHERE task.is_task AND task.start_time <= own.end_time AND task.end_time >= own.start_time
            ORDER BY task.origin <> own.origin, task.start_time < own.start_time, own.start_time DESC
        )
    ), runs AS (
        SELECT DISTINCT ON (text) * FROM (
            SELECT leader AS text, min(start_time) AS run_start, max(end_time) AS run_end,
                CASE WHEN count(cpu) = count(*) THEN round(sum(cpu), 6) END AS run_cpu,
                CASE WHEN bool_and(coalesce(maxrss, 0) > 0) THEN sum(greatest(maxrss, 1024 * ru_maxrss)) END
                    AS run_rss,
                max(ru_maxrss) AS run_ru_maxrss, sum(ru_inblock) AS run_inblock, sum(ru_oublock) AS run_oublock,
                list_sort(list(DISTINCT hostname)) AS run_hosts, false AS folded
            FROM members GROUP BY leader HAVING count(*) > 1
            UNION ALL BY NAME
            SELECT text, true AS folded FROM own WHERE text <> leader
        )
        ORDER BY folded DESC
    )"""


def open_tasks(texts: pa.Array, *, in_json: bool) -> list[str]:
    """Return the lines of the tasks whose job's own line has yet to come, without their command lines."""
    is_task = matches(texts, f"{_COLON_TASK}|{_JSON_TASK}" if in_json else _COLON_TASK)
    if not is_task.any():
        return []
    # A parallel job's own line names its environment.
    is_parallel = np.where(matches(texts, r"^\s*\{"), matches(texts, _JSON_PARALLEL), ~matches(texts, _COLON_SERIAL))
    rows = np.flatnonzero(is_task | is_parallel)
    tasks: dict[tuple[str, ...], list[str]] = {}
    for line, task in zip(texts.take(to_arrow(rows)).to_pylist(), is_task[rows], strict=True):
        if task:
            tasks.setdefault(_job_of(line), []).append(line)
        else:
            tasks.pop(_job_of(line), None)
    still_open = [line for lines in tasks.values() for line in lines]
    return [_without_command(line) for line in still_open[-MOST_OPEN_TASKS:]]


def _job_of(line: str) -> tuple[str, ...]:
    if line.lstrip().startswith("{"):
        record = _decoded(line)
        return tuple(str(record.get(name)) for name in _JOB)
    fields = line.split(":", max(_JOB_PLACES) + 1)
    return tuple(fields[place] for place in _JOB_PLACES if place < len(fields))


def _without_command(line: str) -> str:
    if found := re.match(_COLON_TASK, line):
        return found[0]
    return msgspec.json.encode(_decoded(line) | {"submit_cmd_line": None}).decode()


def _decoded(line: str) -> dict[str, object]:
    try:
        return msgspec.json.decode(line, type=dict[str, object])
    except (msgspec.DecodeError, RecursionError):
        return {}
