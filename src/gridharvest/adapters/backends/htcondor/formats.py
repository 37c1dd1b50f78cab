"""Read job ads in the long form or as JSON.

The long form is that of history, epoch and per-job files, and of `condor_history -long`. The JSON is what
`condor_history -json` and `-jsonl` print, or what `jq` leaves of it.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby

import pyarrow as pa

from gridharvest.adapters.backends.htcondor import autoformat
from gridharvest.adapters.backends.htcondor.ads import BANNER, EVENT, LABELLED_LINE, read_ads
from gridharvest.adapters.backends.htcondor.records import ATTRIBUTES, TEXTS, job_records
from gridharvest.adapters.contract import ORIGIN_STRIDE, Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import read_lines
from gridharvest.adapters.parsing.json_documents import DOCUMENT_START, is_json_lines, json_texts, record_tables
from gridharvest.common.quoting import text_columns

_LONG_JOB_ATTRIBUTE = re.compile(r'(?im)(?:^|\r)(?:(?:ClusterId|JobStatus|QDate) *= *\d|GlobalJobId *= *")')
_NO_ADS = re.compile(rf"^{EVENT}|\A{LABELLED_LINE}", re.MULTILINE)
_PREAMBLE_LINES = 50
_LONG_MACHINE = re.compile(r'^MyType = "(?:Machine|Slot)"', re.MULTILINE)

_JSON_JOB_ATTRIBUTE = re.compile(r'"ClusterId"\s*:\s*\d|"GlobalJobId"\s*:\s*"')
_JSON_MACHINE = re.compile(r'"MyType"\s*:\s*"(?:Machine|Slot)"')
# A name keeps the letter case in which it was first written.
_RESPELLINGS = {
    "RequestGpus": "RequestGPUs",
    "GpusProvisioned": "GPUsProvisioned",
    "MachineAttrCpuModel0": "MachineAttrCPUModel0",
}


def _recognises_long(source: Input) -> bool:
    head = source.head
    return bool(_LONG_JOB_ATTRIBUTE.search(head)) and not _NO_ADS.search(head) and not _LONG_MACHINE.search(head)


def _read_long(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for ads in read_ads(inputs, ATTRIBUTES):
        yield Batch("htcondor", _long_query(), {"ads": ads}, ads.origins)


def whole_ads(data: bytes) -> int:
    """Return the length of `data` up to and including its last banner or blank line."""
    data = data[: data.rfind(b"\n") + 1]
    last = max(data.rfind(mark) for mark in (b"\n" + BANNER.encode(), b"\n\n", b"\n\r\n"))
    return data.index(b"\n", last + 1) + 1 if last >= 0 else 0


@cache
def _long_query() -> str:
    return job_records(long_ads(TEXTS))


def long_ads(text_names: Sequence[str]) -> str:
    """Return SQL for the table `ads` as `job_records` takes it, with the attributes `text_names` unquoted."""
    # In this form a backslash escapes only a quote.
    unquoted = r"""CASE WHEN starts_with(ltrim({0}), '"') THEN nullif(replace(trim({0})[2:-2], '\"', '"'), '') END"""
    texts = ", ".join(f"{unquoted.format(name)} AS {name}" for name in text_names)
    return rf"""
        SELECT * REPLACE ({texts}), before(first_line, '=') AS opening,
            nullif(regexp_extract(banner, '^\*+ ([A-Z]+) ', 1), '') AS ad_type,
            CASE
                WHEN cut_short = 1 THEN 'cut short: no *** line closes this ad'
                WHEN id_lines > 1 THEN id_lines || ' jobs run together, with no blank or *** line between them'
            END AS problem, NULL::VARCHAR AS flaw
        FROM ads
        -- A site's message may come before the first ad.
        WHERE position % {ORIGIN_STRIDE} > {_PREAMBLE_LINES} OR regexp_matches(first_line, '^\s*\w+\s*=')
            OR coalesce(ads.ClusterId, ads.GlobalJobId, ads.JobStatus) IS NOT NULL"""


def _recognises_json(source: Input) -> bool:
    head = source.head
    return bool(DOCUMENT_START.search(head) and _JSON_JOB_ATTRIBUTE.search(head)) and not _JSON_MACHINE.search(head)


def _read_json(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for table, origins in json_tables(inputs):
        yield Batch("htcondor", _json_query(), {"records": table}, origins)


def json_tables(inputs: Sequence[Input]) -> Iterator[tuple[pa.Table, list[str]]]:
    """Yield the ads of `inputs` as tables of `position` and `text`, each with its list of origins."""
    for by_line, group in groupby(inputs, is_json_lines):
        if by_line:
            yield from ((lines.table, lines.origins) for lines in read_lines(list(group)))
        else:
            yield from record_tables(list(group), lambda source: enumerate(json_texts(source), 1))


@cache
def _json_query() -> str:
    return job_records(json_ads(ATTRIBUTES, TEXTS))


def json_ads(names: Sequence[str], text_names: Sequence[str]) -> str:
    """Return SQL for the table `records` as `job_records` takes it. Of the attributes `names`, some are texts."""
    text = "text"
    for spelling, name in _RESPELLINGS.items():
        text = f"""replace({text}, '"{spelling}"', '"{name}"')"""
    columns = ", ".join(
        f"CASE WHEN NOT starts_with(ad.{name}, '/Expr(') THEN nullif(ad.{name}, '') END AS {name}"
        if name in text_names
        else f"ad.{name} AS {name}"
        for name in names
    )
    return f"""
        SELECT position, {columns}, NULL::VARCHAR AS ad_type, left(text, 20) AS opening,
            CASE WHEN ad IS NULL THEN 'not a JSON object' END AS problem, NULL::VARCHAR AS flaw
        FROM (
            SELECT *, {text_columns(names)} AS ad
            FROM (SELECT position, {text} AS text FROM records WHERE regexp_matches(text, '\\S'))
        )"""


LONG = Format("htcondor", _recognises_long, _read_long)
JSON = Format("htcondor", _recognises_json, _read_json)
AUTOFORMAT = Format("htcondor", autoformat.recognises, autoformat.read, yields_to_mapping=True)
FORMATS = [LONG, JSON, AUTOFORMAT]
