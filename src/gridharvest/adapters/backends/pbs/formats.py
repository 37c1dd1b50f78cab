"""Read accounting lines: `MM/DD/YYYY HH:MM:SS;type;job id;key=value key=value ...`."""

import re
from collections.abc import Iterator, Sequence

import pyarrow as pa

from gridharvest.adapters.backends.pbs.records import job_records
from gridharvest.adapters.backends.pbs.waiting import STAMP, Waiting, sort_lines
from gridharvest.adapters.contract import ORIGIN_STRIDE, Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import read_lines
from gridharvest.adapters.parsing.arrays import to_arrow, to_numpy

_CHUNKS_IN_BATCH = 3
_RECORD = re.compile(rf"^{STAMP};[A-Za-z];[^;\n]*;", re.MULTILINE)


def recognises(source: Input) -> bool:
    return bool(_RECORD.search(source.head.replace("\r", "\n")))


def read(
    inputs: Sequence[Input], options: ReadOptions, waiting: Waiting | None = None, *, scaled: bool = False
) -> Iterator[Batch]:
    """`waiting` carries the queued jobs from one call to the next."""
    waiting = {} if waiting is None else waiting
    query = job_records(options.timezone, scaled=scaled)
    parts: list[dict[str, pa.Table]] = []
    origins: list[str] = []

    def batch() -> Batch:
        tables = {name: pa.concat_tables(part[name] for part in parts) for name in parts[0]}
        return Batch("pbs", query, tables, origins)

    # Most lines are no job's end, so a batch worth its planning takes several chunks.
    for lines in read_lines(inputs):
        positions = to_numpy(lines.table["position"].chunk(0)) + len(origins) * ORIGIN_STRIDE
        parts.append(sort_lines(lines.table.set_column(0, "position", to_arrow(positions)), waiting))
        origins += lines.origins
        if len(parts) == _CHUNKS_IN_BATCH:
            yield batch()
            parts, origins = [], []
    if parts:
        yield batch()


FORMATS = [Format("pbs", recognises, read)]
