"""Remember what the log said of each job as it was queued, until the job ends.

A job that is deleted in the queue has no end record: only a Q, and later a D or an A. And OpenPBS logs a job's
dependencies only in its Q record.
"""

import re
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridharvest.adapters.contract import ORIGIN_STRIDE
from gridharvest.adapters.parsing.arrays import from_lines, matches, text_buffers, to_arrow, to_numpy

STAMP = r"\d\d/\d\d/\d{4} \d\d:\d\d:\d\d"
STAMP_CHARS = 19
# Holds the stamp, the type and an id with its server's name.
_HEAD_BYTES = 160
# Bounds the cursor. Beyond it, those that have waited longest are forgotten.
_MOST_WAITING = 10_000

# By job id: the stamp of its Q record, and the attributes that a job record needs.
Waiting = dict[str, str]

_KEPT = re.compile(
    r"[; ]((?:user|group|account|project|jobname|queue|[cqe]time|"
    r'Resource_List\.(?:ncpus|ngpus|nodes|nodect|mem|walltime))=(?:"[^"]*"|[^ ]*))'
)

# By job id: its `depend` attribute.
Dependencies = dict[str, str]

_QUEUED = re.compile(rf"{STAMP};Q;([^;]*);.* depend=([^ ]+)")


def ending_lines(lines: pa.Table, waiting: Waiting) -> dict[str, pa.Table]:
    """Return the tables `ends`, with each line that ends an attempt or is no record, and `events`, a count of the rest.

    The D or A line of a job that never started gets what its Q line said, and joins `ends`. `waiting` is updated to
    hold the jobs that are still queued after `lines`.
    """
    texts = lines["text"].chunk(0)
    positions = to_numpy(lines["position"].chunk(0))
    heads = pc.binary_slice(texts.view(pa.binary()), 0, _HEAD_BYTES)
    rows = np.flatnonzero(matches(heads, rf"^{STAMP};[A-Za-z];[^;]*;"))
    # Each record gives four fields in turn: its stamp, its type, its job's id and the rest.
    fields = pc.list_flatten(pc.split_pattern(heads.take(to_arrow(rows)), ";", max_splits=3))
    stamp_places = 4 * np.arange(len(rows))
    _, letters = text_buffers(fields.take(to_arrow(stamp_places + 1)))
    types = np.frombuffer(letters or b"", "S1")[: len(rows)]
    ids = fields.take(to_arrow(stamp_places + 2))

    # Started, ended, rerun or moved to another server.
    gone = ids.take(to_arrow(np.flatnonzero(np.isin(types, [b"S", b"E", b"R", b"M"]))))
    has_gone = to_numpy(pc.is_in(from_lines(waiting).view(pa.binary()), gone))
    for job_id in list(compress(waiting, has_gone)):
        del waiting[job_id]
    undecided = rows[np.isin(types, [b"Q", b"D", b"A"]) & ~to_numpy(pc.is_in(ids, gone))]
    deleted = _deleted(undecided.tolist(), texts.take(to_arrow(undecided)).to_pylist(), waiting)

    is_end = np.ones(len(texts), bool)
    is_end[rows[~np.isin(types, [b"E", b"R"])]] = False
    completed = pa.table({"position": to_arrow(positions[list(deleted)]), "text": from_lines(list(deleted.values()))})
    ends = pa.concat_tables([lines.take(to_arrow(np.flatnonzero(is_end))), completed])
    is_end[list(deleted)] = True
    origins, counts = np.unique(positions[~is_end] // ORIGIN_STRIDE, return_counts=True)
    return {"ends": ends, "events": pa.table({"position": to_arrow(origins * ORIGIN_STRIDE), "n": to_arrow(counts)})}


def _deleted(rows: list[int], lines: list[str], waiting: Waiting) -> dict[int, str]:
    """Return, by row, a completed line for each job deleted in the queue. Newly queued jobs are added to `waiting`."""
    deleted = {}
    for row, line in zip(rows, lines, strict=True):
        stamp, record_type, job_id, _ = line.split(";", 3)
        if record_type == "Q" and "[]" not in job_id:
            waiting[job_id] = " ".join([stamp, *_KEPT.findall(line)])
        elif queued := waiting.pop(job_id, None):
            deleted[row] = f"{stamp};{record_type};{job_id};queued={queued.replace(' ', '_', 1)}"
    _forget_oldest(waiting)
    return deleted


def _forget_oldest(jobs: dict[str, str]) -> None:
    for job_id in list(jobs)[:-_MOST_WAITING]:
        del jobs[job_id]


def dependency_table(lines: pa.Table, known: Dependencies) -> pa.Table:
    """Return a table of `id` and `depend` for all jobs that may end in `lines`.

    `known` is updated to hold the dependencies of the jobs that have yet to end.
    """
    texts = lines["text"].chunk(0)
    rows = np.flatnonzero(matches(texts, " depend="))
    for line in texts.take(to_arrow(rows)).to_pylist():
        if found := _QUEUED.match(line):
            known[found[1]] = found[2]
    table = pa.table({"id": from_lines(known), "depend": from_lines(known.values())})
    if known:
        ended = pc.struct_field(pc.extract_regex(texts, rf"^{STAMP};E;(?P<id>[^;]*);"), "id")
        for job_id in table["id"].filter(pc.is_in(table["id"], ended)).to_pylist():
            del known[job_id]
    _forget_oldest(known)
    return table
