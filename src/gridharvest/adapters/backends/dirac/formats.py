"""DIRAC job attributes and parameters in files: a CSV table, or JSON keyed by job id."""

import re
from collections.abc import Iterator, Sequence

from gridharvest.adapters.backends.dirac.attempts import attempts
from gridharvest.adapters.backends.dirac.records import KINDS, OPTIONAL, job_batch, job_batches
from gridharvest.adapters.backends.dirac.replies import Job, flattened, value_of
from gridharvest.adapters.contract import Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.json_documents import DOCUMENT_START, decode_in_parts
from gridharvest.adapters.tables.header import column_key, find_header
from gridharvest.adapters.tables.reading import read_tables
from gridharvest.common.errors import InputError

_DISTINCTIVE = ("TotalCPUTime(s)", "WallClockTime(s)", "CPUNormalizationFactor", "StartExecTime", "ExecTime")
_BEFORE_JOBS = re.compile(rb'\s*(?:\{\s*"OK"\s*:\s*true\s*,\s*"Value"\s*:\s*)?(?:\[|\{(?=\s*"\d))')
_JSON_MARK = re.compile("|".join([*(re.escape(f'"{name}"') for name in _DISTINCTIVE), r'\A\s*\{\s*"OK"\s*:\s*false']))


def _recognises_csv(source: Input) -> bool:
    header = find_header(source.head, KINDS)
    return header is not None and "jobid" in header.keys and any(column_key(n) in header.keys for n in _DISTINCTIVE)


def _read_csv(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    return map(job_batch, read_tables(inputs, KINDS, options, optional=OPTIONAL))


def _recognises_json(source: Input) -> bool:
    return bool(DOCUMENT_START.match(source.head.lstrip()) and _JSON_MARK.search(source.head))


def _read_json(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for source in inputs:
        yield from job_batches(_pages(source), source.name)


def _pages(source: Input) -> Iterator[list[Job]]:
    """Yield the attempts of the jobs in each part of the JSON."""
    for jobs in job_pages(source):
        yield [run for job in jobs for run in attempts(job, {}, {})]


def job_pages(source: Input) -> Iterator[list[Job]]:
    """Yield the jobs in each part of the JSON."""
    for document in decode_in_parts(source, object, _BEFORE_JOBS):
        yield _jobs_in(document, source.name)


def _jobs_in(document: object, origin: str) -> list[Job]:
    if isinstance(document, dict) and "OK" in document:
        document = value_of(document, origin)
    if isinstance(document, dict) and "JobID" in document:
        return [flattened(document)]
    if isinstance(document, dict):
        return [{"JobID": job_id} | flattened(job) for job_id, job in document.items()]
    if isinstance(document, list):
        return [flattened(job) for job in document]
    raise InputError(f"{origin}: expected DIRAC jobs as a JSON object keyed by job id, or a list")


FORMATS = [Format("dirac", _recognises_csv, _read_csv), Format("dirac", _recognises_json, _read_json)]
