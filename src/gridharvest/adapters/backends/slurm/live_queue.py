"""Remember the dependencies and array limits of queued jobs, and give them to the jobs' records when those come.

Accounting has them only in a job's command line. Those of `#SBATCH` lines and of `scontrol update` show only in the
queue, and a dependency only until it is fulfilled. The notes are kept with the source's cursor, and hold only numbers.
"""

import logging
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from gridharvest.adapters.backends.slurm.rules.json_fields import plain
from gridharvest.adapters.contract import Batch, Cursor
from gridharvest.adapters.fetching.windows import WindowedSource
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.arrays import from_lines
from gridharvest.adapters.source import Fetched
from gridharvest.common.errors import InputError

# Of the noted jobs and of those that they wait for, together. The notes then take about 3 MB.
MOST_NOTED_IDS = 100_000

# Not plain "after", which waits for a job's start.
_AWAITED = re.compile(r"\bafter([a-z]+):(\d+)(_\d+)?")
_SAME_TASK = "_*"
_UNFINISHED = re.compile(r"\b(?:PENDING|CONFIGURING|RUNNING|SUSPENDED)\b")
# A job's name is its owner's text, so each value is known by its neighbours too.
_JOB_LINE = re.compile(
    r"JobId=(?P<id>\d+)"
    r"(?: ArrayJobId=(?P<array>\d+) ArrayTaskId=(?P<tasks>\S+)(?: ArrayTaskThrottle=(?P<limit>\d+))?)?"
    r"(?: HetJobId=(?P<het>\d+) HetJobOffset=(?P<offset>\d+))?"
    r".*? UserId=.*? JobState=(?P<state>\w+) Reason=.*? Dependency=(?P<dependency>\S+) Requeue=\d"
    r".*? SubmitTime=(?P<submitted>\d+) "
)
_log = logging.getLogger(__name__)


class QueuedJob(NamedTuple):
    """A job that the controller knows, under sacct's id. An array's waiting tasks are one, under the array's id."""

    id: str
    submitted_s: int
    is_unfinished: bool
    awaited: list[str]
    array_limit: int | None


class _Note(msgspec.Struct, array_like=True):
    """What the queue showed of a job or an array. `gone_s` is when a harvest first missed it there."""

    submitted_s: int
    awaited: list[str] = []
    array_limit: int | None = None
    gone_s: int | None = None


def _queued_job(fields: dict[str, str]) -> QueuedJob:
    """Return the job that has the groups of `_JOB_LINE` as `fields`, in which what is not set is empty."""
    id = fields["id"]
    if int(fields["array"] or 0):
        id = f"{fields['array']}_{fields['tasks']}" if fields["tasks"].isdecimal() else fields["array"]
    elif int(fields["het"] or 0):
        id = f"{fields['het']}+{fields['offset']}"
    is_unfinished = bool(_UNFINISHED.search(fields["state"]))
    awaited = _awaited_ids(fields["dependency"])
    return QueuedJob(id, int(fields["submitted"]), is_unfinished, awaited, int(fields["limit"] or 0) or None)


def _awaited_ids(dependency: str) -> list[str]:
    """Return the jobs that must all end, in a text such as 'afterok:7(unfulfilled),aftercorr:9_*(unfulfilled)'."""
    if "?" in dependency:
        # Any one of them will do.
        return []
    return [id + (task or _SAME_TASK * (kind == "corr")) for kind, id, task in _AWAITED.findall(dependency)]


def jobs_in_text(output: Input) -> Iterator[QueuedJob]:
    """Yield the jobs that `scontrol --oneliner show job` printed with Unix times."""
    with output.open() as lines:
        for line in lines:
            if found := _JOB_LINE.match(line.decode(errors="replace")):
                yield _queued_job(found.groupdict(""))


class _Job(msgspec.Struct):
    """A job in slurmrestd's queue. Its command and all other text are not even decoded."""

    id: Any = msgspec.field(name="job_id")
    submitted: Any = msgspec.field(name="submit_time")
    state: Any = msgspec.field(name="job_state")
    dependency: Any = None
    array: Any = msgspec.field(name="array_job_id", default=None)
    tasks: Any = msgspec.field(name="array_task_id", default=None)
    limit: Any = msgspec.field(name="array_max_tasks", default=None)
    het: Any = msgspec.field(name="het_job_id", default=None)
    offset: Any = msgspec.field(name="het_job_offset", default=None)


class JsonQueue(msgspec.Struct):
    """slurmrestd's list of the jobs that the controller knows."""

    jobs: list[_Job]

    def __iter__(self) -> Iterator[QueuedJob]:
        for job in self.jobs:
            yield _queued_job({name: plain(value) for name, value in msgspec.structs.asdict(job).items()})


class QueueWatcher(WindowedSource):
    """The base of Slurm's sources, which look at the queue before they ask for the jobs that have ended."""

    watch_queue: bool = True
    """Whether each harvest notes the dependencies and array limits of the jobs in the queue."""

    @abstractmethod
    def queued_jobs(self) -> list[QueuedJob]:
        """Return the jobs that the controller knows now."""

    def fetch(self, cursor: Cursor, now: datetime) -> Iterator[Fetched]:
        notes = msgspec.convert(cursor.get("queue", {}), dict[str, _Note])
        if cursor:
            # A record may come again for as long as the harvests reach back to its end.
            fetched_from_s = (datetime.fromisoformat(cursor["until"]) - self.overlap).timestamp()
            notes = {id: note for id, note in notes.items() if note.gone_s is None or note.gone_s >= fetched_from_s}
        try:
            _update(notes, self.queued_jobs() if self.watch_queue else [], int(now.timestamp()) + 1)
        except InputError as error:
            _log.warning("%s: the queue was not read, so jobs may lack their dependencies: %s", self.name, error)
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
    jobs = list(queue)
    present = {id for job in jobs for id in (job.id, _array_of(job.id))}
    unfinished = {id for job in jobs if job.is_unfinished for id in (job.id, _array_of(job.id))}
    for job in jobs:
        if job.awaited or job.id in notes:
            note = notes.setdefault(job.id, _Note(job.submitted_s))
            # A dependency that went while its job had not ended was lifted.
            fulfilled = [id for id in note.awaited if id not in unfinished]
            note.awaited = list(dict.fromkeys([*fulfilled, *job.awaited]))
        if job.array_limit:
            notes.setdefault(_array_of(job.id), _Note(job.submitted_s)).array_limit = job.array_limit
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
    awaited = f"[replace(each, '{_SAME_TASK}', {task}) FOR each IN list_concat(whole.awaited, own.awaited)]"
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
