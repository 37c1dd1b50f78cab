"""Read accounting lines: `MM/DD/YYYY HH:MM:SS;type;job id;key=value key=value ...`."""

import re
from collections.abc import Iterator, Sequence

from gridharvest.adapters.backends.pbs.records import job_records
from gridharvest.adapters.backends.pbs.waiting import STAMP, Waiting, sort_lines
from gridharvest.adapters.contract import Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import read_lines

_RECORD = re.compile(rf"^{STAMP};[A-Za-z];[^;\n]*;", re.MULTILINE)


def recognises(source: Input) -> bool:
    return bool(_RECORD.search(source.head.replace("\r", "\n")))


def read(
    inputs: Sequence[Input], options: ReadOptions, waiting: Waiting | None = None, *, scaled: bool = False
) -> Iterator[Batch]:
    """`waiting` carries the queued jobs from one call to the next."""
    waiting = {} if waiting is None else waiting
    query = job_records(options.timezone, scaled=scaled)
    for lines in read_lines(inputs):
        yield Batch("pbs", query, sort_lines(lines.table, waiting), lines.origins)


FORMATS = [Format("pbs", recognises, read)]
