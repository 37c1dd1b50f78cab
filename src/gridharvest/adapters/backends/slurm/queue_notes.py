"""Remember the dependencies and array limits of queued jobs, and give them to the jobs' records when those come.

Accounting has them only in a job's command line. Those of `#SBATCH` lines and of `scontrol update` show only in the
queue, and a dependency only until it is fulfilled. The notes are kept with the source's cursor, and hold only numbers.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime

import msgspec
import pyarrow as pa

from gridharvest.adapters.backends.slurm.queued_jobs import SAME_TASK, QueuedJob
from gridharvest.adapters.backends.slurm.queues import jobs_of
from gridharvest.adapters.contract import Batch, Cursor
from gridharvest.adapters.fetching.windows import WindowedSource
from gridharvest.adapters.parsing.arrays import from_lines
from gridharvest.adapters.source import Fetched, QueueSource

# Of the noted jobs and of those that they wait for, together. The notes then take about 3 MB.
MOST_NOTED_IDS = 100_000

_log = logging.getLogger(__name__)


class _Note(msgspec.Struct, array_like=True):
    """What the queue showed of a job or an array. `gone_s` is when a harvest first missed it there."""

    submitted_s: int
    awaited: list[str] = []
    array_limit: int | None = None
    gone_s: int | None = None


class QueueWatcher(WindowedSource, QueueSource):
    """The base of Slurm's sources, whose records get what was noted of them in the queue."""

    def fetch(self, cursor: Cursor, now: datetime) -> Iterator[Fetched]:
        return self.fetch_after_queue([], cursor, now)

    def fetch_after_queue(self, queue: Sequence[Batch] | None, cursor: Cursor, now: datetime) -> Iterator[Fetched]:
        notes = msgspec.convert(cursor.get("queue", {}), dict[str, _Note])
        if cursor:
            # A record may come again for as long as the harvests reach back to its end.
            fetched_from_s = (datetime.fromisoformat(cursor["until"]) - self.overlap).timestamp()
            notes = {id: note for id, note in notes.items() if note.gone_s is None or note.gone_s >= fetched_from_s}
        if queue is not None:
            _update(notes, jobs_of(queue), int(now.timestamp()) + 1)
        if dropped := _trim(notes):
            _log.warning("%s: the dependencies of %d queued job(s) were too many to remember", self.name, dropped)
        if not notes:
            yield from super().fetch(cursor, now)
            return
        table = pa.table({"text": from_lines(_as_line(id, note) for id, note in notes.items())})
        kept = {"queue": msgspec.json.decode(msgspec.json.encode(notes))}
        for step in super().fetch(cursor, now):
            batches = (_with_notes(batch, table) for batch in step.batches)
            yield replace(step, batches=batches, cursor=step.cursor | kept)


def _array_of(id: str) -> str:
    return id.partition("_")[0]


def _update(notes: dict[str, _Note], queue: Iterable[QueuedJob], now_s: int) -> None:
    """Add what the `queue` shows to the notes, and mark those of the jobs that have left it."""
    jobs = [job for job in queue if job.submit_time.isdecimal()]
    present = {id for job in jobs for id in (job.id, _array_of(job.id))}
    unfinished = {id for job in jobs if job.state for id in (job.id, _array_of(job.id))}
    for job in jobs:
        if job.awaited or job.id in notes:
            note = notes.setdefault(job.id, _Note(int(job.submit_time)))
            # A dependency that went while its job had not ended was lifted.
            fulfilled = [id for id in note.awaited if id not in unfinished]
            note.awaited = list(dict.fromkeys([*fulfilled, *job.awaited]))
        if job.array_max_tasks.isdecimal() and (limit := int(job.array_max_tasks)):
            notes.setdefault(_array_of(job.id), _Note(int(job.submit_time))).array_limit = limit
    for id, note in notes.items():
        note.gone_s = None if id in present else note.gone_s or now_s


def _trim(notes: dict[str, _Note]) -> int:
    """Drop the latest notes, which the next harvests can take again, until the others fit. Return how many went."""
    size = sum(1 + len(note.awaited) for note in notes.values())
    count = len(notes)
    while size > MOST_NOTED_IDS:
        _, note = notes.popitem()
        size -= 1 + len(note.awaited)
    return count - len(notes)


def _as_line(id: str, note: _Note) -> str:
    return f"{id} {note.submitted_s} {note.array_limit or ''} {','.join(note.awaited)}"


def _with_notes(batch: Batch, notes: pa.Table) -> Batch:
    """Return the batch with what the `notes` say of its jobs, and of their arrays."""
    # Ids come round again, and a job that ended before the noted one was submitted is another.
    ended_s = "try_cast(job.ended_at::VARCHAR AS DOUBLE)"
    task = r"regexp_extract(job.job_id, '_\d+$')"
    awaited = f"[replace(each, '{SAME_TASK}', {task}) FOR each IN list_concat(whole.awaited, own.awaited)]"
    is_new = "list_contains(job.depends_on, other) IS NOT TRUE"
    others = f"list_sort(list_distinct([other FOR other IN {awaited} IF {is_new}]))"
    query = f"""
        WITH noted AS (
            SELECT words[1] AS id, words[2]::BIGINT AS submitted_s, try_cast(words[3] AS INTEGER) AS array_limit,
                string_split(nullif(words[4], ''), ',') AS awaited
            FROM (SELECT string_split(text, ' ') AS words FROM queue_notes)
        )
        SELECT job.* REPLACE (
            coalesce(whole.array_limit, job.array_limit) AS array_limit,
            list_concat(job.depends_on, {others}) AS depends_on
        )
        FROM ({batch.query}) job
            LEFT JOIN noted own ON own.id = job.job_id AND own.submitted_s <= {ended_s}
            LEFT JOIN noted whole ON whole.id = job.array_id AND whole.submitted_s <= {ended_s}"""
    return replace(batch, query=query, tables={**batch.tables, "queue_notes": notes})
