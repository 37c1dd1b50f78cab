"""Normalize job ads as `condor_history -json` and `-jsonl` print them, or as `jq` leaves them."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby

from gridharvest.adapters.backends.htcondor.records import ATTRIBUTES, TEXTS, job_records
from gridharvest.adapters.contract import Batch, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import read_lines
from gridharvest.adapters.parsing.json_documents import DOCUMENT_START
from gridharvest.adapters.parsing.json_records import is_json_lines, json_texts, record_tables
from gridharvest.common.quoting import text_columns

_JOB_ATTRIBUTE = re.compile(r'"ClusterId"\s*:\s*\d|"GlobalJobId"\s*:\s*"')
_MACHINE = re.compile(r'"MyType"\s*:\s*"(?:Machine|Slot)"')
# A name keeps the letter case in which it was first written.
_RESPELLINGS = {
    "RequestGpus": "RequestGPUs",
    "GpusProvisioned": "GPUsProvisioned",
    "MachineAttrCpuModel0": "MachineAttrCPUModel0",
}


def recognises(source: Input) -> bool:
    head = source.head
    return bool(DOCUMENT_START.search(head) and _JOB_ATTRIBUTE.search(head)) and not _MACHINE.search(head)


def read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for by_line, group in groupby(inputs, is_json_lines):
        if by_line:
            for lines in read_lines(list(group)):
                yield Batch("htcondor", _query(), {"records": lines.table}, lines.origins)
        else:
            for table, origins in record_tables(list(group), lambda source: enumerate(json_texts(source), 1)):
                yield Batch("htcondor", _query(), {"records": table}, origins)


@cache
def _query() -> str:
    text = "text"
    for spelling, name in _RESPELLINGS.items():
        text = f"""replace({text}, '"{spelling}"', '"{name}"')"""
    columns = ", ".join(
        f"CASE WHEN NOT starts_with(ad.{name}, '/Expr(') THEN nullif(ad.{name}, '') END AS {name}"
        if name in TEXTS
        else f"ad.{name} AS {name}"
        for name in ATTRIBUTES
    )
    return job_records(f"""
        SELECT position, {columns}, NULL::VARCHAR AS ad_type, left(text, 20) AS opening,
            CASE WHEN ad IS NULL THEN 'not a JSON object' END AS problem, NULL::VARCHAR AS flaw
        FROM (
            SELECT *, {text_columns(ATTRIBUTES)} AS ad
            FROM (SELECT position, {text} AS text FROM records WHERE regexp_matches(text, '\\S'))
        )""")
