"""Read `APEL-individual-job-message`: a header line, then `Key: value` lines, each record closed by `%%`."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridharvest.adapters.backends.apel.records import FIELDS, job_records
from gridharvest.adapters.contract import ORIGIN_STRIDE, Batch, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import read_lines
from gridharvest.adapters.parsing.arrays import matches, to_arrow, to_numpy
from gridharvest.common.errors import UnrecognisedInput

_HEADER = re.compile(r"\s*APEL-([\w-]+)-message\s*:")
_OTHER_KINDS = {
    "summary": "APEL summaries: monthly totals for each site and user",
    "sync": "an APEL sync message: monthly counts of jobs",
    "cloud": "APEL cloud records",
}


def recognises(source: Input) -> bool:
    """Raises `UnrecognisedInput`, saying what it is, for an APEL message of another kind."""
    header = _HEADER.match(source.head)
    if header and header[1] != "individual-job":
        what = next((what for word, what in _OTHER_KINDS.items() if word in header[1]), "another kind of APEL message")
        raise no_single_jobs(source, f"{what} (APEL-{header[1]}-message)")
    return bool(header)


def no_single_jobs(source: Input, what: str) -> UnrecognisedInput:
    return UnrecognisedInput(
        f"{source.name}: holds {what}, not single jobs; use individual job messages, CAR XML or the batch system's log"
    )


def read(inputs: Sequence[Input], options: ReadOptions, *, scaled: bool = False) -> Iterator[Batch]:
    values = ", ".join(f"contents[list_position(keys, '{name.lower()}')] AS {name}" for name in FIELDS)
    fields = f"""
        SELECT position, text AS raw, {values} FROM (
            SELECT *, string_split(text, chr(10)) AS lines,
                [lower(trim(before(line, ':'))) FOR line IN lines] AS keys,
                [trim(line[instr(line, ':') + 1:], ' ' || chr(9)) FOR line IN lines] AS contents
            FROM records
        )"""
    query = job_records(fields, scaled=scaled)
    for lines in read_lines(inputs, lambda line: line.strip() == "%%"):
        yield Batch("apel", query, {"records": _records(lines.table)}, lines.origins)


def _records(lines: pa.Table) -> pa.Table:
    """One row for each record, at the position of its first line."""
    texts, positions = lines["text"].chunk(0), to_numpy(lines["position"].chunk(0))
    is_border = matches(texts, r"^\s*(%%\s*$|APEL-[\w-]+-message\s*:)")
    rows = np.flatnonzero(~is_border & matches(texts, r"\S"))
    numbers = (np.cumsum(is_border) + positions // ORIGIN_STRIDE)[rows]
    firsts = np.flatnonzero(np.diff(numbers, prepend=-1))
    grouped = pa.LargeListArray.from_arrays(to_arrow(np.append(firsts, len(rows))), texts.take(to_arrow(rows)))
    return pa.table({"position": to_arrow(positions[rows[firsts]]), "text": pc.binary_join(grouped, "\n")})
