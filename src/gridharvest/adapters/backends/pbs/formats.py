"""Read accounting lines: `MM/DD/YYYY HH:MM:SS;type;job id;key=value key=value ...`."""

import re
from collections.abc import Iterator, Sequence

import pyarrow as pa

from gridharvest.adapters.backends.pbs import qstat
from gridharvest.adapters.backends.pbs.dependencies import Dependencies, dependency_table
from gridharvest.adapters.backends.pbs.log_lines import log_records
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
    inputs: Sequence[Input],
    options: ReadOptions,
    waiting: Waiting | None = None,
    dependencies: Dependencies | None = None,
    *,
    scaled: bool = False,
) -> Iterator[Batch]:
    """`waiting` and `dependencies` carry what is known of queued jobs from one call to the next."""
    waiting = {} if waiting is None else waiting
    dependencies = {} if dependencies is None else dependencies
    query = log_records(options.timezone, scaled=scaled)
    parts: list[dict[str, pa.Table]] = []
    origins: list[str] = []

    def batch() -> Batch:
        tables = {name: pa.concat_tables(part[name] for part in parts) for name in parts[0]}
        return Batch("pbs", query, tables, origins)

    # Most lines are no job's end, so a batch worth its planning takes several chunks.
    for lines in read_lines(inputs):
        positions = to_numpy(lines.table["position"].chunk(0)) + len(origins) * ORIGIN_STRIDE
        tables = sort_lines(lines.table.set_column(0, "position", to_arrow(positions)), waiting)
        parts.append(tables | {"dependencies": dependency_table(lines.table, dependencies)})
        origins += lines.origins
        if len(parts) == _CHUNKS_IN_BATCH:
            yield batch()
            parts, origins = [], []
    if parts:
        yield batch()


LOG = Format("pbs", recognises, read)
FORMATS = [LOG, Format("pbs", qstat.recognises, qstat.read)]
