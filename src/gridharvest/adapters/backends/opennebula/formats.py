"""OpenNebula in files: the XML of `oneacct`, of the accounting call, or of `onevm show`."""

from collections.abc import Iterator, Sequence

from gridharvest.adapters.backends.opennebula.documents import root_of
from gridharvest.adapters.backends.opennebula.inventories import lists_hosts
from gridharvest.adapters.backends.opennebula.life_cycle import interpreted
from gridharvest.adapters.backends.opennebula.records import history_batches, history_records
from gridharvest.adapters.contract import Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.common.errors import UnrecognisedInput


def _recognises(source: Input) -> bool:
    if lists_hosts(source):
        raise UnrecognisedInput(f"{source.name}: an OpenNebula host list, not jobs; use `gridharvest import-hosts`")
    return root_of(source) in ("HISTORY_RECORDS", "VM", "VM_POOL")


def _read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for source in inputs:
        yield from history_batches(interpreted(history_records(source)), source.name)


FORMATS = [Format("opennebula", _recognises, _read)]
