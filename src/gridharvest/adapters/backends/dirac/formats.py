"""DIRAC job attributes and parameters in files: a CSV table, or JSON keyed by job id."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from gridharvest.adapters.backends.dirac.attempts import attempts
from gridharvest.adapters.backends.dirac.records import KINDS, job_batch, job_batches
from gridharvest.adapters.backends.dirac.replies import flat, value_of
from gridharvest.adapters.contract import Batch, Format, ReadOptions
from gridharvest.adapters.errors import InputError
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.json_documents import DOCUMENT_START, decode_document
from gridharvest.adapters.tables.header import column_key, find_header
from gridharvest.adapters.tables.reading import read_tables

_TELLING = ("TotalCPUTime(s)", "WallClockTime(s)", "CPUNormalizationFactor", "StartExecTime", "ExecTime")
_JSON_MARK = re.compile("|".join([*(re.escape(f'"{name}"') for name in _TELLING), r'\A\s*\{\s*"OK"\s*:\s*false']))


def _recognises_csv(source: Input) -> bool:
    header = find_header(source.head, KINDS)
    return header is not None and "jobid" in header.keys and any(column_key(n) in header.keys for n in _TELLING)


def _read_csv(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    return map(job_batch, read_tables(inputs, KINDS, options))


def _recognises_json(source: Input) -> bool:
    return bool(DOCUMENT_START.match(source.head.lstrip()) and _JSON_MARK.search(source.head))


def _read_json(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for source in inputs:
        document: Any = decode_document(source, object)
        if isinstance(document, dict) and "OK" in document:
            document = value_of(document, source.name)
        if isinstance(document, dict):
            jobs = [{"JobID": job_id} | flat(job) for job_id, job in document.items()]
        elif isinstance(document, list):
            jobs = [flat(job) for job in document]
        else:
            raise InputError(f"{source.name}: expected DIRAC jobs as a JSON object keyed by job id, or a list")
        yield from job_batches([run for job in jobs for run in attempts(job, {}, {})], source.name)


FORMATS = [Format("dirac", _recognises_csv, _read_csv), Format("dirac", _recognises_json, _read_json)]
