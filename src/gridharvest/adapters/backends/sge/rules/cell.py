"""Read all that qconf has printed of one cell together, since its objects refer to each other."""

import re
from collections.abc import Sequence

from gridharvest.adapters.backends.sge import inventories
from gridharvest.adapters.backends.sge.rules import hosts, objects, queues, quotas, scheduler, shares
from gridharvest.adapters.contract import refuse_other_outputs
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.rules import Listing

_SIGNS = re.compile(
    r"^[ \t]*(?:(?:hostlist|load_scaling|schedule_interval|allocation_rule|execd_spool_dir|fshare|calendar_name)"
    r"[ \t]+[^\s=]|childnodes=|limit[ \t].*\bto[ \t]|enabled[ \t]+(?:TRUE|FALSE)|#name +shortcut"
    rf"|{objects.NONE_SIGNS})",
    re.MULTILINE,
)
_OTHER_OUTPUTS = {"the output of qconf -sst": r"Root=\d", "the table of qhost": r"HOSTNAME +ARCH"}


def recognises(source: Input) -> bool:
    refuse_other_outputs(source, _OTHER_OUTPUTS, "save the output of qconf -sstree and of qhost -xml instead")
    return bool(_SIGNS.search(source.head)) or inventories.recognises(source)


def read(sources: Sequence[Input], zone: str, cluster: str | None) -> list[Listing]:
    """Return a listing for each topic that `sources` speak of. They have no times, and describe one cell."""
    reports = [source for source in sources if inventories.recognises(source)]
    cell = objects.read([source for source in sources if source not in reports])
    origin = ", ".join(source.name for source in sources[:3])
    reported = [host for source in reports for host in inventories.read(source)]
    slots = queues.slots_by_queue(cell)
    listings = []
    cores: dict[str, int] = {}
    if reported or cell.named("host").keys() - {"global"}:
        nodes = hosts.node_listing(origin, cell, reported, slots)
        cores = hosts.cores_by_host(nodes)
        listings.append(nodes)
    if cell.has("queue"):
        listings.append(queues.partition_listing(origin, cell, slots, cores))
    if cell.has("scheduler"):
        listings.append(scheduler.scheduler_listing(origin, cell))
    if cell.has("tree node") or scheduler.ticket_policy(cell) == "functional":
        listings.append(shares.account_listing(origin, cell))
    if cell.has("quota set"):
        listings.append(quotas.limit_listing(origin, cell))
    return listings
