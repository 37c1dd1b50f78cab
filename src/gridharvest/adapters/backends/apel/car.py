"""Read EMI Compute Accounting Records: XML with one UsageRecord for each job."""

import json
import re
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

import pyarrow as pa

from gridharvest.adapters.backends.apel.messages import no_single_jobs
from gridharvest.adapters.backends.apel.records import FIELDS, job_records
from gridharvest.adapters.contract import ORIGIN_STRIDE, Batch, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.xml_documents import elements, local_name

_BATCH_RECORDS = 50_000
_RECORD = re.compile(r"<(?:\w+:)?(Usage|Summary)Records?[\s>]")
_RENAMED = {"Group": "VO"}
# APEL's unloader names a record by its machine, job and end.
_UNLOADED_ID = re.compile(r" \d{4}-\d\d-\d\d \d\d:\d\d:\d\d$")


def recognises(source: Input) -> bool:
    """Raises `UnrecognisedInput`, saying what it is, for summaries."""
    found = _RECORD.search(source.head) if source.head.lstrip().startswith("<") else None
    if found and found[1] == "Summary":
        raise no_single_jobs(source, "APEL summaries: monthly totals (aggregated CAR)")
    return bool(found)


def read(inputs: Sequence[Input], options: ReadOptions, *, scaled: bool = False) -> Iterator[Batch]:
    shape = json.dumps(dict.fromkeys(FIELDS, "VARCHAR"))
    query = job_records(f"SELECT position, raw, unnest(from_json(raw, '{shape}')) FROM records", scaled=scaled)
    origins: list[str] = []
    records: dict[int, str] = {}

    def batch() -> Batch:
        table = pa.table({"position": list(records), "raw": list(records.values())})
        return Batch("apel", query, {"records": table}, origins)

    for source in inputs:
        origins.append(source.name)
        for number, element in enumerate(elements(source, "UsageRecord"), 1):
            if len(records) == _BATCH_RECORDS:
                yield batch()
                origins, records = [source.name], {}
            records[(len(origins) - 1) * ORIGIN_STRIDE + number] = json.dumps(_fields(element))
    if records:
        yield batch()


def _fields(record: Element) -> dict[str, str]:
    fields: dict[str, str] = {}
    hosts: list[str] = []
    cpu_times: dict[str, str] = {}
    for element in record.iter():
        name, text = element.tag, (element.text or "").strip()
        about = {local_name(key): value for key, value in element.items()}
        if name == "CpuDuration":
            cpu_times[about.get("usageType", "")] = text
        elif name == "Host":
            hosts.insert(0 if about.get("primary") == "true" else len(hosts), text)
        elif name == "Memory":
            if about.get("type", "").lower() == "physical" and about.get("metric", "max") == "max":
                fields |= {"MemoryReal": text, "MemoryUnit": about.get("storageUnit", "B")}
        elif name == "RecordIdentity":
            fields["Unloaded"] = "yes" if _UNLOADED_ID.search(about.get("recordId", "")) else ""
        elif name == "TimeInstant":
            if about.get("type", "").lower() == "etime":
                fields["EligibleTime"] = text
        elif name == "Infrastructure":
            fields["InfrastructureDescription"] = about.get("description", "")
        elif name == "ServiceLevel":
            if name not in fields or about.get("type", "").lower() == "hepscore23":
                fields |= {name: text, "ServiceLevelType": about.get("type", "")}
        elif name == "GroupAttribute" and about.get("type") == "FQAN":
            fields.setdefault("FQAN", text)
        elif _RENAMED.get(name, name) in FIELDS:
            fields.setdefault(_RENAMED.get(name, name), text)
    # The parts are listed beside their total, and count only where there is none.
    total = cpu_times.get("all", cpu_times.get(""))
    fields["CpuDuration"] = cpu_times.get("user", "") if total is None else total
    fields["SystemDuration"] = cpu_times.get("system", "") if total is None else ""
    return fields | {"Host": " ".join(dict.fromkeys(hosts))}
