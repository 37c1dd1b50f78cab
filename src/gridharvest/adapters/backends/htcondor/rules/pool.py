"""Tell the three kinds of saved output apart, and read them together, since a group's quota depends on the slots."""

import re
from collections.abc import Sequence

from gridharvest.adapters.backends.htcondor import inventories
from gridharvest.adapters.backends.htcondor.rules import accountant, configuration, groups, negotiator, slots
from gridharvest.adapters.contract import refuse_other_outputs
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.rules import Listing
from gridharvest.common.errors import InputError

_KINDS = {"settings": configuration.HEADING, "priorities": accountant.SIGNS, "slots": inventories.SIGNS}
_TABLES = {
    "the table of condor_userprio": r"Last Priority Update:",
    "the table of condor_status": r"Name +OpSys +Arch +State",
}


def recognises(source: Input) -> bool:
    refuse_other_outputs(source, _TABLES, "run the command again with -long")
    return any(signs.search(source.head) for signs in (*_KINDS.values(), configuration.USUAL_SETTINGS))


def read(sources: Sequence[Input], zone: str, cluster: str | None) -> list[Listing]:
    """Return the listings in all `sources`. They have no times, and describe one pool."""
    by_kind: dict[str, list[Input]] = {kind: [] for kind in _KINDS}
    for source in sources:
        by_kind[_kind_of(source)].append(source)
    settings = configuration.read(by_kind["settings"])
    pools = [slots.read(source) for source in by_kind["slots"]]
    listings = [pool.listing for pool in pools]
    pool = pools[0] if pools else None
    unit = slots.quota_unit(settings, pool)
    if by_kind["settings"]:
        listings.append(negotiator.scheduler_listing(settings))

    accounts = [accountant.read(source) for source in by_kind["priorities"]]
    listings += [accountant.user_listing(each, settings, unit) for each in accounts]
    # Only the central manager's configuration names the groups. The accountant knows them wherever it is asked.
    if settings.text("GROUP_NAMES") or (by_kind["settings"] and not accounts):
        listings.append(groups.configured_listing(settings, unit, pool.total(unit) if pool else None))
    else:
        listings += [groups.reported_listing(each, unit) for each in accounts]
    return listings


def _kind_of(source: Input) -> str:
    if re.match(r"\s*\[", source.head):
        return "slots"
    found: set[str] = set()
    for block in source.text_blocks():
        found |= {kind for kind, signs in _KINDS.items() if kind not in found and signs.search(block)}
    if len(found) > 1:
        raise InputError(f"{source.name}: it has both {' and '.join(sorted(found))}; save each in a file of its own")
    return found.pop() if found else "settings"
