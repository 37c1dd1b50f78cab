"""Read the accounting file: one line of 43 or more fields, separated by colons, for each job or parallel task."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from gridharvest.adapters.backends.sge.records import job_records
from gridharvest.adapters.contract import Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import read_lines
from gridharvest.adapters.parsing.arrays import from_lines, matches, to_arrow

# Bounds the cursor. Beyond it, the oldest tasks are left out of their jobs' usage.
MOST_OPEN_TASKS = 5000

_RECORD = re.compile(
    r"^(?:[^:\n]*:){5}\d+:[^:\n]*:-?\d+:(?:\d+:){4}(?:[^:\n]*:){30}|^# DO NOT MODIFY THIS FILE MANUALLY!", re.MULTILINE
)
# pe_taskid, which is `<number>.<host>` or NONE, stands between iow and maxvmem.
_TASK = r"^(?:[^:]*:){40,}[\d.]+:\d+\.[\d.]*[A-Za-z][^: ]*:[\d.]+(:|$)"


def recognises(source: Input) -> bool:
    return bool(_RECORD.search(source.head.replace("\r", "\n")))


def read(inputs: Sequence[Input], options: ReadOptions, open_tasks: list[str] | None = None) -> Iterator[Batch]:
    """`open_tasks` carries, from one call to the next, the lines of tasks whose job has not ended."""
    open_tasks = [] if open_tasks is None else open_tasks
    for lines in read_lines(inputs):
        earlier = pa.table({"position": to_arrow(np.full(len(open_tasks), -1)), "text": from_lines(open_tasks)})
        table = pa.concat_tables([earlier, lines.table]).combine_chunks() if open_tasks else lines.table
        open_tasks[:] = _open_tasks(table["text"].chunk(0))
        yield Batch("sge", job_records(), {"lines": table}, lines.origins)


def _open_tasks(texts: pa.Array) -> list[str]:
    is_task = matches(texts, _TASK)
    if not is_task.any():
        return []
    # A parallel job's own line names its environment, where other jobs have NONE.
    rows = np.flatnonzero(is_task | ~matches(texts, "^(?:[^:]*:){33}NONE:"))
    tasks: dict[tuple[str, ...], list[str]] = {}
    for line, task in zip(texts.take(to_arrow(rows)).to_pylist(), is_task[rows], strict=True):
        fields = line.split(":", 36)
        job = (*fields[5:6], *fields[35:36])
        if task:
            tasks.setdefault(job, []).append(line)
        else:
            tasks.pop(job, None)
    return [line for lines in tasks.values() for line in lines][-MOST_OPEN_TASKS:]


FORMATS = [Format("sge", recognises, read)]
