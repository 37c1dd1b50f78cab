"""Work out what a VM did in each history record, which its times alone do not tell.

RSTIME is set as a boot begins, and also in a record that is opened to work on a powered-off VM. The VM inside a record
is a copy from the record's opening, but most of `_IN_PLACE` take a new one as they close the record.
"""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import Any, NamedTuple

from gridharvest.adapters.backends.opennebula.documents import whole_number

Record = dict[str, Any]
COUNTERS = ("RX", "TX")

# After these the VM runs in a new libvirt domain, whose counters start at 0.
_NEW_DOMAIN = {
    "1": "migrate",
    "2": "live-migrate",
    "5": "undeploy",
    "6": "undeploy-hard",
    "9": "stop",
    "10": "suspend",
    "11": "resume",
    "14": "delete-recreate",
    "19": "poweroff",
    "20": "poweroff-hard",
    "44": "monitor",
    "48": "poweroff-migrate",
    "49": "poweroff-hard-migrate",
}
# These close a record and open the next, and leave the VM as it was: running or not.
_IN_PLACE = {
    "21": "disk-attach",
    "22": "disk-detach",
    "23": "nic-attach",
    "24": "nic-detach",
    "29": "disk-resize",
    "25": "disk-snapshot-create",
    "26": "disk-snapshot-delete",
    "41": "disk-snapshot-revert",
    "35": "resize",
    "46": "alias-attach",
    "47": "alias-detach",
    "50": "backup",
    "51": "nic-update",
    "58": "pci-attach",
    "59": "pci-detach",
    "60": "restore",
    "61": "exec",
    "63": "exec-cancel",
}
ACTIONS = {"0": "none", "13": "delete", "27": "terminate", "28": "terminate-hard", **_NEW_DOMAIN, **_IN_PLACE}
_NONE = "0"
_RESUME = "11"
_NIC_DETACH = "24"
# A record has one of these while its VM boots. A boot that succeeds clears it.
_WHILE_BOOTING = (_NONE, _RESUME, "1", "48", "49")
# Terminating a VM that is in a failure state is recorded as a deletion.
_BY_FORCE = ("13", "14")

# STATE: stopped, suspended, powered off, undeployed.
_STATES_OFF = ("4", "5", "8", "9")
# LCM_STATE: work on the disks or NICs of such a VM.
_WORK_WHILE_OFF = ("27", "28", "33", "34", "51", "52", "53", "54", "56", "63", "64", "65", "67", "68", "70", "71")
_BOOT_FAILURES = ("36", "37", "47", "48")
_STAGING_TO_RESUME = ("9", "31")
# Several monitoring periods. An older sample misses too much of the record's traffic.
_OLDEST_SAMPLE_S = 900


class Phase(StrEnum):
    """What a VM was doing in a record, or how the record ended."""

    RUNNING = "running"
    OVER = "over"
    IDLE = "not running"
    # A retry goes on in the same record, so the record has no end yet.
    AWAITS_RETRY = "boot failed, may be retried"
    BOOT_FAILED = "boot failed"
    REMOVED = "removed"


class _Outcome(NamedTuple):
    """The state in which a record left its VM. A counter is None where it is unknown."""

    sequence: int
    still_off: bool = False
    migration_undone: bool = False
    counters: tuple[int | None, ...] = (None, None)


_BEFORE_FIRST = _Outcome(-1, counters=(0, 0))


def with_phase_and_traffic(records: Iterable[Record]) -> Iterator[Record]:
    """Yield each record with its `PHASE` and its own traffic, `OWN_RX` and `OWN_TX`, added.

    Each VM's records must come in order.
    """
    last: dict[str, _Outcome] = {}
    for record in records:
        if (sequence := record["SEQ"]) is not None:
            before = last.get(record["OID"], _BEFORE_FIRST) if sequence else _BEFORE_FIRST
            if before.sequence != sequence - 1:
                before = _Outcome(sequence - 1)
            record["PHASE"] = _phase(record, before)
            record |= _traffic(record, before)
            last[record["OID"]] = _outcome_of(record)
        yield record


def may_be_idle(record: Record) -> bool:
    """Return whether it takes the record before this one to tell if the VM ran in it."""
    return record["RSTIME"] == record["STIME"] and _shows_vm_off(record) and not _is_plainly_idle(record)


def _is_plainly_idle(record: Record) -> bool:
    opened_for_work = record["LCM_STATE"] in _WORK_WHILE_OFF and record["ACTION"] not in _IN_PLACE
    return opened_for_work or (record["RSTIME"] == record["RETIME"] and _shows_vm_off(record))


def _shows_vm_off(record: Record) -> bool:
    return record["STATE"] in _STATES_OFF or record["LCM_STATE"] in _WORK_WHILE_OFF


def _time(record: Record, name: str) -> int:
    return whole_number(record[name]) or 0


def _phase(record: Record, before: _Outcome) -> Phase:
    began, stopped, closed = (_time(record, name) for name in ("RSTIME", "RETIME", "ETIME"))
    action = record["ACTION"]
    opened_while_off = before.still_off and (record["STATE"] is None or _shows_vm_off(record))
    if began and (opened_while_off or _is_plainly_idle(record)):
        return Phase.IDLE
    if not stopped and not closed:
        return Phase.RUNNING
    # Releases that write a REASON use the actions differently.
    if record["REASON"] is not None:
        return Phase.OVER
    if began and stopped and action in _WHILE_BOOTING:
        failed_to_resume = action == _NONE and closed == stopped and record["LCM_STATE"] in _STAGING_TO_RESUME
        if action == _RESUME:
            return Phase.BOOT_FAILED
        if not closed or failed_to_resume or record["LCM_STATE"] in _BOOT_FAILURES:
            return Phase.AWAITS_RETRY
    return Phase.REMOVED if action in _BY_FORCE else Phase.OVER


def _counters(record: Record) -> tuple[int | None, ...]:
    """Return the network counters as the record ended, with None for one that is unknown."""
    began = _time(record, "RSTIME")
    sampled = _time(record, "SAMPLED")
    too_early = sampled and (sampled <= began or sampled < _time(record, "RETIME") - _OLDEST_SAMPLE_S)
    known = began and record["PHASE"] != Phase.IDLE and not too_early
    return tuple(whole_number(record[name]) if known else None for name in COUNTERS)


def _traffic(record: Record, before: _Outcome) -> dict[str, int]:
    """Return `OWN_RX` and `OWN_TX`, the growth of the counters during the record, where it is known."""
    if before.migration_undone and record["RSTIME"] == record["STIME"]:
        return {}
    return {
        # A lower figure means that the counter restarted all the same.
        f"OWN_{name}": counter - carried if counter >= carried else counter
        for name, counter, carried in zip(COUNTERS, _counters(record), before.counters, strict=True)
        if counter is not None and carried is not None
    }


def _outcome_of(record: Record) -> _Outcome:
    began, stopped, closed = (_time(record, name) for name in ("RSTIME", "RETIME", "ETIME"))
    action = record["ACTION"]
    idle = record["PHASE"] == Phase.IDLE
    still_off = action in _IN_PLACE and (idle or 0 < stopped < closed or _shows_vm_off(record))
    counters = _counters(record)
    if action in _NEW_DOMAIN or idle or not began:
        counters = (0, 0)
    elif action == _NIC_DETACH:
        # The counters are sums over the NICs, and lose the share of the one that goes.
        counters = (None, None)
    return _Outcome(record["SEQ"], still_off, migration_undone=not began and not stopped, counters=counters)
