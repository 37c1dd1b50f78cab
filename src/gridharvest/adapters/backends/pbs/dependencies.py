"""Remember each job's dependencies until it ends. OpenPBS logs them only as the job is queued."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridharvest.adapters.backends.pbs.waiting import MOST_WAITING, STAMP
from gridharvest.adapters.parsing.arrays import from_lines, matches, to_arrow

# By job id: its `depend` attribute.
Dependencies = dict[str, str]

_QUEUED = re.compile(rf"{STAMP};Q;([^;]*);.* depend=([^ ]+)")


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
