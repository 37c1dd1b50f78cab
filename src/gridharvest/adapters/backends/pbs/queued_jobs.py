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
from gridharvest.adapters.parsing.arrays import from_lines, matches, to_arrow, to_numpy

STAMP = r"\d\d/\d\d/\d{4} \d\d:\d\d:\d\d"
STAMP_CHARS = 19
# Holds the stamp, the type and an id with its server's name.
_HEAD_BYTES = 160
# Bounds the cursor. Beyond it, those that have waited longest are forgotten.
MOST_WAITING = 10_000

# By job id: the stamp of its Q record, and the attributes that a job record needs.
Waiting = dict[str, str]

_KEPT = re.compile(
    r"[; ]((?:user|group|account|project|jobname|queue|[cqe]time|"
    r'Resource_List\.(?:ncpus|ngpus|nodes|nodect|mem|walltime))=(?:"[^"]*"|[^ ]*))'
)


# By job id: its `depend` attribute.
Dependencies = dict[str, str]

_QUEUED = re.compile(rf"{STAMP};Q;([^;]*);.* depend=([^ ]+)")


def sort_lines(lines: pa.Table, waiting: Waiting) -> dict[str, pa.Table]:
    """`ends`: each line that ends an attempt or is no record at all. `events`: a count of the rest, by origin.

    The D or A line of a job that never started gets what its Q line said, and joins `ends`.
    """
    texts, positions = lines["text"].chunk(0), to_numpy(lines["position"].chunk(0))
    heads = pc.binary_slice(texts.view(pa.binary()), 0, _HEAD_BYTES)
    rows = np.flatnonzero(matches(heads, rf"^{STAMP};[A-Za-z];[^;]*;"))
    fields = pc.list_flatten(pc.split_pattern(heads.take(to_arrow(rows)), ";", max_splits=3))
    types = np.frombuffer(fields.take(to_arrow(4 * np.arange(len(rows)) + 1)).buffers()[2] or b"", "S1")[: len(rows)]
    ids = fields.take(to_arrow(4 * np.arange(len(rows)) + 2))

    # Started, ended, rerun or moved to another server.
    gone = ids.take(to_arrow(np.flatnonzero(np.isin(types, [b"S", b"E", b"R", b"M"]))))
    for job_id in list(compress(waiting, to_numpy(pc.is_in(from_lines(list(waiting)).view(pa.binary()), gone)))):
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
    deleted = {}
    for row, line in zip(rows, lines, strict=True):
        stamp, record_type, job_id, _ = line.split(";", 3)
        if record_type == "Q" and "[]" not in job_id:
            waiting[job_id] = " ".join([stamp, *_KEPT.findall(line)])
        elif queued := waiting.pop(job_id, None):
            deleted[row] = f"{stamp};{record_type};{job_id};queued={queued.replace(' ', '_', 1)}"
    for job_id in list(waiting)[:-MOST_WAITING]:
        del waiting[job_id]
    return deleted


def dependency_table(lines: pa.Table, known: Dependencies) -> pa.Table:
    """`id` and `depend`, for all jobs that may end in `lines`. `known` is left with those that have yet to end."""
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
    for job_id in list(known)[:-MOST_WAITING]:
        del known[job_id]
    return table
