"""What OpenNebula's history records mean. Each is one stretch of a VM on one host, at one size."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import Any
from xml.etree.ElementTree import Element

import pyarrow as pa

from gridharvest.adapters.backends.opennebula.documents import number, text
from gridharvest.adapters.contract import UNFINISHED, Batch
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.xml_documents import elements
from gridharvest.adapters.sql.quoting import literal, lookup

Record = dict[str, Any]

_TIMES = ("STIME", "ETIME", "RSTIME", "RETIME")
_OWN = ("OID", "SEQ", "HOSTNAME", "ACTION", "REASON", *_TIMES)
# The record's own UID and GID are those of whoever asked for the action. A template may hold secrets,
# so nothing else is taken from it.
_OF_VM = {
    **{name: name for name in ("NAME", "UID", "UNAME", "GNAME")},
    **{name: f"TEMPLATE/{name}" for name in ("CPU", "VCPU", "MEMORY")},
    "CREATED": "STIME",
}
_COUNTERS = {"RX": ("MONITORING/NETRX", "NET_RX"), "TX": ("MONITORING/NETTX", "NET_TX")}
_ACTIONS = {
    **{"0": "none", "1": "migrate", "2": "live-migrate", "5": "undeploy", "6": "undeploy-hard", "9": "stop"},
    **{"10": "suspend", "19": "poweroff", "20": "poweroff-hard", "21": "disk-attach", "22": "disk-detach"},
    **{"23": "nic-attach", "24": "nic-detach", "27": "terminate", "28": "terminate-hard", "35": "resize"},
}
_BATCH_RECORDS = 50_000


def history_records(source: Input) -> Iterator[Record]:
    """From an accounting reply, where each record holds its VM, or from VMs, which hold their records."""
    for element in elements(source, "HISTORY", "VM", as_text=True):
        if element.tag == "HISTORY":
            yield _record(element, element.find("VM"), counted=True)
            continue
        histories = element.findall("HISTORY_RECORDS/HISTORY")
        # The VM's counters are those of its last record.
        yield from (_record(history, element, counted=history is histories[-1]) for history in histories)
        if not histories:
            yield {"OID": text(element, "ID"), "SEQ": None, "LEFT_OUT": "VMs that were never deployed"}


def _record(history: Element, vm: Element | None, *, counted: bool) -> Record:
    record: Record = {name: text(history, name) for name in _OWN}
    record |= {name: text(vm, path) for name, path in _OF_VM.items()}
    record |= {name: number(vm, *paths) if counted else None for name, paths in _COUNTERS.items()}
    return record | {"SEQ": number(history, "SEQ")}


def with_traffic(records: Iterable[Record]) -> Iterator[Record]:
    """Network counters carry over from a VM's record to its next, so a record's own traffic is a difference."""
    last: dict[tuple[str, str], tuple[int, int | None]] = {}
    for record in records:
        if (sequence := record["SEQ"]) is not None:
            for name in _COUNTERS:
                place, carried = last.get((record["OID"], name), (-1, 0))
                carried = carried if place == sequence - 1 else None
                counter = record[name]
                if counter is not None and carried is not None:
                    # A lower figure means that the counter restarted with the VM.
                    record[f"OWN_{name}"] = counter - carried if counter >= carried else counter
                idle = counter is None and record["RSTIME"] == "0"
                last[record["OID"], name] = (sequence, carried if idle else counter)
        yield record


def history_batches(records: Iterable[Record], origin: str, now: datetime | None = None) -> Iterator[Batch]:
    """Open records are counted up to `now`; without it their running time is unknown."""
    numbered = enumerate(records, 1)
    while some := list(islice(numbered, _BATCH_RECORDS)):
        yield Batch("opennebula", _QUERY, {"history": _table(some, now)}, [origin])


def _table(numbered: Sequence[tuple[int, Record]], now: datetime | None) -> pa.Table:
    columns = {
        "position": pa.array([place for place, _ in numbered], pa.int64()),
        "now": pa.array([now and int(now.timestamp())] * len(numbered), pa.int64()),
    }
    for name in (*_OWN, *_OF_VM, "OWN_RX", "OWN_TX", "LEFT_OUT"):
        kind = pa.int64() if name in ("SEQ", "OWN_RX", "OWN_TX") else pa.string()
        columns[name] = pa.array([record.get(name) for _, record in numbered], kind)
    return pa.table(columns)


def _seconds(column: str) -> str:
    # 0 is "not yet" or "never".
    return f"nullif(try_cast({column} AS UINTEGER), 0)::BIGINT"


_UNREADABLE_TIMES = " ".join(
    f"WHEN try_cast({name} AS UINTEGER) IS NULL THEN unreadable('{name}', coalesce({name}, ''))" for name in _TIMES
)
_QUERY = f"""
    SELECT position, OID AS job_id, SEQ + 1 AS attempt, 'vm' AS kind,
        json_object({", ".join(f"'{name}', {name}" for name in _OWN)}) AS raw,
        CASE WHEN LEFT_OUT IS NOT NULL THEN NULL WHEN SEQ IS NULL THEN 'no SEQ' {_UNREADABLE_TIMES} END AS problem,
        -- A record with no start must never gain one, or it would be stored twice.
        coalesce(LEFT_OUT, CASE WHEN began IS NULL AND ended IS NULL THEN {literal(UNFINISHED)} END) AS skipped,
        CASE
            WHEN ended IS NULL THEN 'unknown'
            WHEN REASON = '1' THEN 'failed'
            WHEN began IS NOT NULL THEN 'completed'
            WHEN ACTION IN ('27', '28') THEN 'cancelled'
            ELSE 'unknown'
        END AS state,
        CASE WHEN ended IS NULL THEN 'running' ELSE {lookup("ACTION", _ACTIONS, "'action ' || ACTION")}
        END AS native_state,
        UNAME AS user_name, GNAME AS group_name, NAME AS job_name, HOSTNAME AS host,
        to_timestamp(coalesce(CASE WHEN SEQ = 0 THEN {_seconds("CREATED")} END, {_seconds("STIME")})) AS submitted_at,
        to_timestamp(began) AS started_at, to_timestamp(ended) AS ended_at,
        CASE WHEN ended IS NULL AND now >= began THEN now - began END AS wall_s,
        coalesce(VCPU, CASE WHEN coalesce(CPU, MEMORY) IS NOT NULL THEN '1' END) AS cores,
        nullif(try_cast(MEMORY AS DOUBLE), 0) * {2**20} AS requested_memory_bytes,
        CASE WHEN ended IS NOT NULL THEN OWN_RX END AS net_rx_bytes,
        CASE WHEN ended IS NOT NULL THEN OWN_TX END AS net_tx_bytes,
        json_merge_patch('{{}}', json_object('sequence', SEQ, 'cpu_share', try_cast(CPU AS DOUBLE))) AS extra
    FROM (
        SELECT *, {_seconds("RSTIME")} AS began, coalesce({_seconds("RETIME")}, {_seconds("ETIME")}) AS ended
        FROM history
    )"""
