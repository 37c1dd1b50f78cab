"""Read OpenNebula's history records from the XML of `oneacct`, of the accounting call, or of `onevm show`.

Each record is one stretch of a VM on one host, at one size.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from xml.etree.ElementTree import Element

import pyarrow as pa

from gridharvest.adapters.backends.opennebula.documents import gpus_among, number, root_of, text
from gridharvest.adapters.backends.opennebula.inventories import lists_hosts
from gridharvest.adapters.backends.opennebula.life_cycle import ACTIONS, COUNTERS, Phase, Record, with_phase_and_traffic
from gridharvest.adapters.contract import UNFINISHED, Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.xml_documents import elements
from gridharvest.adapters.sql.expressions import Cell, all_unreadable, first_unreadable
from gridharvest.common.errors import UnrecognisedInput
from gridharvest.common.quoting import literal, lookup

_TIMES = ("STIME", "ETIME", "RSTIME", "RETIME")
_RECORD_FIELDS = ("OID", "SEQ", "HOSTNAME", "ACTION", "REASON", *_TIMES)
# The record's own UID and GID are those of whoever asked for the action. A template may hold secrets,
# so nothing else is taken from it.
_VM_FIELDS = {
    **{name: (name,) for name in ("NAME", "UID", "UNAME", "GNAME")},
    **{name: (f"TEMPLATE/{name}",) for name in ("CPU", "VCPU", "MEMORY")},
    "CREATED": ("STIME",),
    "REQUIREMENTS": ("USER_TEMPLATE/SCHED_REQUIREMENTS", "TEMPLATE/SCHED_REQUIREMENTS"),
}
_CHANGING_FIELDS = {
    **{name: (name,) for name in ("STATE", "LCM_STATE")},
    **{name: (f"MONITORING/NET{name}", f"NET_{name}") for name in COUNTERS},
    "SAMPLED": ("MONITORING/TIMESTAMP", "LAST_POLL"),
}
_WHOLE_NUMBERS = ("SEQ", "GPUS", "OWN_RX", "OWN_TX")
_TEXTS = (*(name for name in _RECORD_FIELDS if name != "SEQ"), *_VM_FIELDS, *COUNTERS, "GPU_MODEL", "PHASE", "LEFT_OUT")
_BATCH_RECORDS = 50_000


def history_records(source: Input) -> Iterator[Record]:
    """Yield the history records in `source`, as dictionaries under OpenNebula's own names.

    In an accounting reply each record holds its VM. In the output of `onevm`, each VM holds its records.
    """
    for element in elements(source, "HISTORY", "VM", as_text=True):
        if element.tag == "HISTORY":
            yield _record(element, element.find("VM"), is_contemporary=True)
            continue
        histories = element.findall("HISTORY_RECORDS/HISTORY")
        # The VM's state and counters are those of its last record.
        yield from (_record(history, element, is_contemporary=history is histories[-1]) for history in histories)
        if not histories:
            yield {"OID": text(element, "ID"), "SEQ": None, "LEFT_OUT": "VMs that were never deployed"}


def _record(history: Element, vm: Element | None, *, is_contemporary: bool) -> Record:
    """Return one record's fields. The VM's state and counters are taken only if its copy `is_contemporary`."""
    record: Record = {name: text(history, name) for name in _RECORD_FIELDS}
    record |= {name: text(vm, *paths) for name, paths in _VM_FIELDS.items()}
    record |= {name: text(vm, *paths) if is_contemporary else None for name, paths in _CHANGING_FIELDS.items()}
    if vm is not None and (template := vm.find("TEMPLATE")) is not None:
        record["GPUS"], record["GPU_MODEL"] = gpus_among(template.findall("PCI"))
    return record | {"SEQ": number(history, "SEQ")}


def history_batches(
    records: Iterable[Record], origin: str, now: datetime | None = None, *, current: bool = False
) -> Iterator[Batch]:
    """Yield batches for records from `with_phase_and_traffic`. Running ones are counted up to `now`, if it is given.

    `current` says that they come from the server itself, and so cannot be older than what is stored.
    """
    numbered = enumerate(records, 1)
    while some := list(islice(numbered, _BATCH_RECORDS)):
        yield Batch("opennebula", _query(current), {"history": _table(some, now)}, [origin])


def _table(numbered: Sequence[tuple[int, Record]], now: datetime | None) -> pa.Table:
    columns = {
        "position": pa.array([place for place, _ in numbered], pa.int64()),
        "now": pa.array([now and int(now.timestamp())] * len(numbered), pa.int64()),
    }
    for name in (*_WHOLE_NUMBERS, *_TEXTS):
        kind = pa.int64() if name in _WHOLE_NUMBERS else pa.string()
        columns[name] = pa.array([record.get(name) for _, record in numbered], kind)
    return pa.table(columns)


def _seconds(column: str) -> str:
    # 0 is "not yet" or "never".
    return f"nullif(try_cast({column} AS UINTEGER), 0)::BIGINT"


def _query(current: bool) -> str:
    faults = first_unreadable(Cell(name, f"coalesce({name}, '')", f"try_cast({name} AS UINTEGER)") for name in _TIMES)
    optional = {"CPU": "CPU", "MEMORY": "MEMORY", "NETRX": "RX", "NETTX": "TX"}
    flaws = all_unreadable(Cell(name, column, f"try_cast({column} AS DOUBLE)") for name, column in optional.items())
    return f"""
        SELECT position, OID AS job_id, SEQ + 1 AS attempt, 'vm' AS kind,
            json_object({", ".join(f"'{name}', {name}" for name in _RECORD_FIELDS)}) AS raw,
            CASE WHEN LEFT_OUT IS NOT NULL THEN NULL WHEN SEQ IS NULL THEN 'no SEQ' ELSE {faults} END AS problem,
            {flaws} AS flaw,
            -- A record with no start must never gain one, or it would be stored twice.
            coalesce(LEFT_OUT, CASE WHEN began IS NULL AND ended IS NULL THEN {literal(UNFINISHED)} END) AS skipped,
            CASE
                WHEN PHASE = '{Phase.AWAITS_RETRY}' THEN ['state', 'ended_at', 'wall_s']
                WHEN PHASE = '{Phase.RUNNING}' AND {current} THEN ['state', 'ended_at']
                WHEN PHASE = '{Phase.IDLE}' THEN ['state', 'net_rx_bytes', 'net_tx_bytes']
            END AS withdrawn,
            CASE
                WHEN ended IS NULL OR PHASE = '{Phase.IDLE}' THEN 'unknown'
                WHEN REASON = '1' OR PHASE = '{Phase.BOOT_FAILED}' THEN 'failed'
                WHEN PHASE = '{Phase.REMOVED}' THEN 'cancelled'
                WHEN began IS NOT NULL THEN 'completed'
                WHEN ACTION IN ('27', '28') THEN 'cancelled'
                ELSE 'unknown'
            END AS state,
            CASE WHEN PHASE IN ('{Phase.OVER}', '{Phase.REMOVED}')
                THEN {lookup("ACTION", ACTIONS, "'action ' || ACTION")} ELSE PHASE END AS native_state,
            CASE WHEN PHASE = '{Phase.BOOT_FAILED}' THEN PHASE END AS failure_reason,
            CASE WHEN PHASE = '{Phase.REMOVED}' AND began IS NOT NULL
                THEN 'removed by force: its time may include a wait after a failed boot' END AS suspect,
            UNAME AS user_name, GNAME AS group_name, NAME AS job_name, HOSTNAME AS host,
            to_timestamp(coalesce(CASE WHEN SEQ = 0 THEN {_seconds("CREATED")} END, {_seconds("STIME")}))
                AS submitted_at,
            to_timestamp(began) AS started_at, to_timestamp(ended) AS ended_at,
            CASE WHEN PHASE = '{Phase.RUNNING}' AND now >= began THEN now - began END AS wall_s,
            coalesce(VCPU, CASE WHEN coalesce(CPU, MEMORY) IS NOT NULL THEN '1' END) AS cores,
            nullif(try_cast(MEMORY AS DOUBLE), 0) * {2**20} AS requested_memory_bytes,
            GPUS AS gpus, GPU_MODEL AS gpu_model, REQUIREMENTS AS constraints,
            CASE WHEN ended IS NOT NULL THEN OWN_RX END AS net_rx_bytes,
            CASE WHEN ended IS NOT NULL THEN OWN_TX END AS net_tx_bytes,
            json_merge_patch('{{}}', json_object('sequence', SEQ, 'cpu_share', try_cast(CPU AS DOUBLE))) AS extra
        FROM (
            SELECT *, {_seconds("RSTIME")} AS began, CASE
                WHEN PHASE = '{Phase.IDLE}' THEN began
                WHEN PHASE <> '{Phase.AWAITS_RETRY}' THEN coalesce({_seconds("RETIME")}, {_seconds("ETIME")})
            END AS ended
            FROM history
        )"""


def _recognises(source: Input) -> bool:
    if lists_hosts(source):
        raise UnrecognisedInput(f"{source.name}: an OpenNebula host list, not jobs; use `gridharvest import-hosts`")
    return root_of(source) in ("HISTORY_RECORDS", "VM", "VM_POOL")


def _read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for source in inputs:
        yield from history_batches(with_phase_and_traffic(history_records(source)), source.name)


FORMATS = [Format("opennebula", _recognises, _read)]
