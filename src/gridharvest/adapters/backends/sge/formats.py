"""Read the accounting file, which has a line of colons or of JSON for each job or parallel task, and `qacct -j`."""

import re
from collections.abc import Iterable, Iterator, Sequence

import msgspec
import numpy as np
import pyarrow as pa

from gridharvest.adapters.backends.sge import qacct, runs
from gridharvest.adapters.backends.sge.records import job_records
from gridharvest.adapters.contract import Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import read_lines
from gridharvest.adapters.parsing.arrays import from_lines, matches, to_arrow
from gridharvest.adapters.parsing.json_documents import DOCUMENT_START, is_json_lines, json_values, record_tables

_COLON_RECORD = re.compile(
    r"^(?:[^:\n]*:){5}\d+:[^:\n]*:-?\d+:(?:\d+:){4}(?:[^:\n]*:){30}|^# DO NOT MODIFY THIS FILE MANUALLY!", re.MULTILINE
)
_JSON_RECORD = re.compile(r'"job_number"\s*:\s*\d')


def _is_accounting_file(source: Input) -> bool:
    return bool(_COLON_RECORD.search(source.head.replace("\r", "\n"))) or (_is_json(source) and is_json_lines(source))


def _is_json(source: Input) -> bool:
    return bool(DOCUMENT_START.search(source.head) and _JSON_RECORD.search(source.head))


def read_accounting(
    inputs: Sequence[Input], options: ReadOptions, open_tasks: list[str] | None = None
) -> Iterator[Batch]:
    """Yield the jobs in accounting files.

    `open_tasks` is updated in place, and carries to the next call the lines of tasks whose job has not ended.
    """
    tables = ((lines.table, lines.origins) for lines in read_lines(inputs))
    return _batches(tables, [] if open_tasks is None else open_tasks, local_clock=False)


def _read_documents(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    """Yield the jobs in the accounting file's JSON, after `jq` has indented or listed it."""
    tables = record_tables(inputs, lambda source: enumerate(map(_as_object, json_values(source)), 1))
    return _batches(tables, [], local_clock=False)


def _as_object(value: object) -> bytes:
    return msgspec.json.encode(value if isinstance(value, dict) else {})


def _read_qacct(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    return _batches(record_tables(inputs, qacct.records), [], local_clock=True)


def _batches(
    tables: Iterable[tuple[pa.Table, list[str]]], open_tasks: list[str], *, local_clock: bool
) -> Iterator[Batch]:
    """Yield a batch for each table of lines. The tasks left open by one table are put before the next."""
    for new, origins in tables:
        earlier = pa.table({"position": to_arrow(np.full(len(open_tasks), -1)), "text": from_lines(open_tasks)})
        table = pa.concat_tables([earlier, new]).combine_chunks() if open_tasks else new
        texts = table["text"].chunk(0)
        is_json = matches(texts, r"^[ \t]*\{")
        query = job_records(colons=not is_json.all(), in_json=bool(is_json.any()), local_clock=local_clock)
        open_tasks[:] = runs.open_tasks(texts, in_json=bool(is_json.any()))
        yield Batch("sge", query, {"lines": table}, origins)


ACCOUNTING = Format("sge", _is_accounting_file, read_accounting)
DOCUMENTS = Format("sge", _is_json, _read_documents)
FORMATS = [ACCOUNTING, DOCUMENTS, Format("sge", qacct.recognises, _read_qacct)]
