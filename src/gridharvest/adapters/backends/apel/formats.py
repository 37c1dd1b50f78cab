"""Read APEL's job records, as messages or as XML.

An `APEL-individual-job-message` has a header line, then `Key: value` lines, with `%%` after each record.
EMI Compute Accounting Records (CAR) are XML with one UsageRecord for each job.
"""

import json
import re
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridharvest.adapters.backends.apel.records import FIELDS, job_records
from gridharvest.adapters.contract import ORIGIN_STRIDE, Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import read_lines
from gridharvest.adapters.parsing.arrays import matches, to_arrow, to_numpy
from gridharvest.adapters.parsing.json_documents import record_tables
from gridharvest.adapters.parsing.xml_documents import elements, local_name
from gridharvest.common.errors import UnrecognisedInput
from gridharvest.common.quoting import text_columns

_HEADER = re.compile(r"\s*APEL-([\w-]+)-message\s*:")
_OTHER_KINDS = {
    "summary": "APEL summaries: monthly totals for each site and user",
    "sync": "an APEL sync message: monthly counts of jobs",
    "cloud": "APEL cloud records",
}

_CAR_RECORD = re.compile(r"<(?:\w+:)?(Usage|Summary)Records?[\s>]")
_RENAMED = {"Group": "VO"}
# APEL's unloader names a record by its machine, job and end.
_UNLOADED_ID = re.compile(r" \d{4}-\d\d-\d\d \d\d:\d\d:\d\d$")


def _recognises_messages(source: Input) -> bool:
    """Return whether `source` has job messages. Raises `UnrecognisedInput` for an APEL message of another kind."""
    header = _HEADER.match(source.head)
    if header and header[1] != "individual-job":
        what = next((what for word, what in _OTHER_KINDS.items() if word in header[1]), "another kind of APEL message")
        raise _no_single_jobs(source, f"{what} (APEL-{header[1]}-message)")
    return bool(header)


def _no_single_jobs(source: Input, what: str) -> UnrecognisedInput:
    return UnrecognisedInput(
        f"{source.name}: holds {what}, not single jobs; use individual job messages, CAR XML or the batch system's log"
    )


def read_messages(inputs: Sequence[Input], options: ReadOptions, *, scaled: bool = False) -> Iterator[Batch]:
    """Yield the jobs in APEL messages. `scaled` says that the site multiplies durations by each node's factor."""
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
        yield Batch("apel", query, {"records": _message_records(lines.table)}, lines.origins)


def _message_records(lines: pa.Table) -> pa.Table:
    """Return one row for each record, with its lines joined, at the position of its first line."""
    texts = lines["text"].chunk(0)
    positions = to_numpy(lines["position"].chunk(0))
    is_border = matches(texts, r"^\s*(%%\s*$|APEL-[\w-]+-message\s*:)")
    rows = np.flatnonzero(~is_border & matches(texts, r"\S"))
    numbers = (np.cumsum(is_border) + positions // ORIGIN_STRIDE)[rows]
    firsts = np.flatnonzero(np.diff(numbers, prepend=-1))
    grouped = pa.LargeListArray.from_arrays(to_arrow(np.append(firsts, len(rows))), texts.take(to_arrow(rows)))
    return pa.table({"position": to_arrow(positions[rows[firsts]]), "text": pc.binary_join(grouped, "\n")})


def _recognises_car(source: Input) -> bool:
    """Return whether `source` is CAR XML of single jobs. Raises `UnrecognisedInput` for summaries."""
    found = _CAR_RECORD.search(source.head) if source.head.lstrip().startswith("<") else None
    if found and found[1] == "Summary":
        raise _no_single_jobs(source, "APEL summaries: monthly totals (aggregated CAR)")
    return bool(found)


def read_car(inputs: Sequence[Input], options: ReadOptions, *, scaled: bool = False) -> Iterator[Batch]:
    """Yield the jobs in CAR XML. `scaled` says that the site multiplies durations by each node's factor."""
    query = job_records(f"SELECT position, text AS raw, unnest({text_columns(FIELDS)}) FROM records", scaled=scaled)
    for table, origins in record_tables(inputs, _car_records):
        yield Batch("apel", query, {"records": table}, origins)


def _car_records(source: Input) -> Iterator[tuple[int, bytes]]:
    for number, element in enumerate(elements(source, "UsageRecord"), 1):
        yield number, json.dumps(_car_fields(element)).encode()


def _car_fields(record: Element) -> dict[str, str]:
    """Return the values of one UsageRecord under the names of `FIELDS`."""
    fields: dict[str, str] = {}
    hosts: list[str] = []
    cpu_times: dict[str, str] = {}
    for element in record.iter():
        name = element.tag
        text = (element.text or "").strip()
        attributes = {local_name(key): value for key, value in element.items()}
        if name == "CpuDuration":
            cpu_times[attributes.get("usageType", "")] = text
        elif name == "Host":
            hosts.insert(0 if attributes.get("primary") == "true" else len(hosts), text)
        elif name == "Memory":
            if attributes.get("type", "").lower() == "physical" and attributes.get("metric", "max") == "max":
                fields |= {"MemoryReal": text, "MemoryUnit": attributes.get("storageUnit", "B")}
        elif name == "RecordIdentity":
            fields["Unloaded"] = "yes" if _UNLOADED_ID.search(attributes.get("recordId", "")) else ""
        elif name == "TimeInstant":
            if attributes.get("type", "").lower() == "etime":
                fields["EligibleTime"] = text
        elif name == "Infrastructure":
            fields["InfrastructureDescription"] = attributes.get("description", "")
        elif name == "ServiceLevel":
            if name not in fields or attributes.get("type", "").lower() == "hepscore23":
                fields |= {name: text, "ServiceLevelType": attributes.get("type", "")}
        elif name == "GroupAttribute" and attributes.get("type") == "FQAN":
            fields.setdefault("FQAN", text)
        elif _RENAMED.get(name, name) in FIELDS:
            fields.setdefault(_RENAMED.get(name, name), text)
    # The parts are listed beside their total, and count only where there is none.
    total = cpu_times.get("all", cpu_times.get(""))
    fields["CpuDuration"] = cpu_times.get("user", "") if total is None else total
    fields["SystemDuration"] = cpu_times.get("system", "") if total is None else ""
    return fields | {"Host": " ".join(dict.fromkeys(hosts))}


MESSAGES = Format("apel", _recognises_messages, read_messages)
CAR = Format("apel", _recognises_car, read_car)
FORMATS = [MESSAGES, CAR]
