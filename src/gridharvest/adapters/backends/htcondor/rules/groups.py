"""Accounting groups and their quotas, worked out as the negotiator does."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from gridharvest.adapters.backends.htcondor.rules.accountant import NO_GROUP, Accounts
from gridharvest.adapters.backends.htcondor.rules.configuration import Settings
from gridharvest.adapters.backends.htcondor.rules.negotiator import unevaluated
from gridharvest.adapters.backends.htcondor.rules.slots import QuotaUnit
from gridharvest.adapters.rules import Limit, Listing, Rule, Share, Unmodelled


@dataclass
class _Group:
    name: str
    quota: float | None
    """For the group and those below it together, if it is known."""
    may_exceed: bool
    fraction: float | None = None
    """A dynamic quota: the group's part of what the static quotas beside it leave."""


def configured_listing(settings: Settings, unit: QuotaUnit, pool_size: int | None) -> Listing:
    """Return the groups of GROUP_NAMES. Without the `pool_size`, a dynamic quota at the top caps nothing."""
    # A parent sorts before the groups below it, and the negotiator ignores a group that has none.
    groups: dict[str, _Group] = {}
    children: dict[str, list[_Group]] = defaultdict(list)
    for name in sorted(settings.words("GROUP_NAMES"), key=str.lower):
        parent = _parent(name)
        if name != NO_GROUP and name.lower() not in groups and (not parent or parent in groups):
            groups[name.lower()] = _configured_group(settings, name)
            children[parent].append(groups[name.lower()])
    may_oversubscribe = settings.is_on("NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION", True)
    for parent, siblings in children.items():
        available = groups[parent].quota if parent else pool_size if unit else None
        if available is not None:
            _divide(available, siblings, may_oversubscribe=may_oversubscribe)
    return Listing("accounts", settings.origin, [*_rules(groups, unit), *unevaluated(settings)])


def reported_listing(accounts: Accounts, unit: QuotaUnit) -> Listing:
    """Return the groups with the quotas that they had in the negotiator's last cycle."""
    groups = {}
    for each in accounts.groups:
        name = each.text("Name")
        groups[name.lower()] = _Group(name, each.number("SubtreeQuota"), each.text("SurplusPolicy") != "no")
    return Listing("accounts", accounts.origin, list(_rules(groups, unit)))


def _parent(name: str) -> str:
    return name.lower().rpartition(".")[0]


def _configured_group(settings: Settings, name: str) -> _Group:
    may_exceed = any(
        settings.is_on(f"{switch}_{name}", settings.is_on(switch, False))
        for switch in ("GROUP_ACCEPT_SURPLUS", "GROUP_AUTOREGROUP")
    )
    if settings.text(f"GROUP_QUOTA_{name}"):
        return _Group(name, settings.number(f"GROUP_QUOTA_{name}"), may_exceed)
    if settings.text(f"GROUP_QUOTA_DYNAMIC_{name}"):
        return _Group(name, None, may_exceed, settings.number(f"GROUP_QUOTA_DYNAMIC_{name}"))
    return _Group(name, 0.0, may_exceed)


def _divide(available: float, siblings: list[_Group], *, may_oversubscribe: bool) -> None:
    """Set the quotas of one parent's groups. Static ones come first, and fractions that pass 1 are scaled down."""
    static = sum(group.quota or 0 for group in siblings)
    fractions = sum(group.fraction or 0 for group in siblings)
    for group in siblings:
        if group.fraction is not None:
            group.quota = max(available - static, 0) * group.fraction / max(fractions, 1)
        elif group.quota and static > available and not may_oversubscribe:
            group.quota *= available / static


def _rules(groups: dict[str, _Group], unit: QuotaUnit) -> Iterator[Rule]:
    for group in groups.values():
        parent = groups[_parent(group.name)].name if _parent(group.name) in groups else None
        quota = None if group.quota is None else round(group.quota, 6)
        yield Share(account=group.name, parent=parent, shares=group.fraction if quota is None else quota)
        if group.may_exceed:
            yield Unmodelled(setting="that surplus goes by present use rather than past use", account=group.name)
        elif not unit:
            yield Unmodelled(setting="caps from quotas in units of SLOT_WEIGHT", account=group.name)
        elif quota is not None:
            yield Limit(account=group.name, resource=unit, most=int(quota))
            if group.fraction is not None:
                yield Unmodelled(setting="that a dynamic quota grows with the pool", account=group.name)
        elif group.fraction is not None:
            yield Unmodelled(setting="caps from dynamic quotas (no slots were read with them)", account=group.name)
