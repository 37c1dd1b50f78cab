"""Resource quota sets, as sge_resource_quota(5) explains them.

All sets apply, and in each the first rule that matches a job. A rule that limits cannot express is named, and so is
a later one that it takes jobs from: that one would otherwise hold jobs that it does not hold.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product, takewhile
from typing import Any

from gridharvest.adapters.backends.sge.records import GPU_REQUESTS, MEMORY_REQUESTS
from gridharvest.adapters.backends.sge.rules.objects import Cell, Object, size_bytes
from gridharvest.adapters.rules import Exemption, Limit, Listing, Rule, Unmodelled
from gridharvest.common.errors import InputError

# For each filter, the field of a limit that it becomes.
_SCOPES = {"users": "user", "projects": "account", "queues": "queue"}
_FILTERS = (*_SCOPES, "hosts", "pes")
_RESOURCES = {"slots": "cores"} | dict.fromkeys(GPU_REQUESTS, "gpus") | dict.fromkeys(MEMORY_REQUESTS, "memory_bytes")
_PER_PROCESSOR = re.compile(r"\$num_proc(?:\*(\d{1,6}\.?\d{0,9}))?")


@dataclass(frozen=True)
class _Filter:
    """The `names` that a rule is for, or None for all, less the `excluded` ones. Braces make it count `each` apart."""

    names: frozenset[str] | None = None
    excluded: frozenset[str] = frozenset()
    each: bool = False
    is_known: bool = True
    """False if it has a pattern, a Unix group or a list that was not read."""

    @property
    def takes_all(self) -> bool:
        return self.is_known and self.names is None and not self.excluded

    def misses(self, other: "_Filter") -> bool:
        """Return whether surely no job matches both."""
        if not (self.is_known and other.is_known):
            return False
        return any(
            first.names is not None and not any(map(second.takes, first.names - first.excluded))
            for first, second in ((self, other), (other, self))
        )

    def takes(self, name: str) -> bool:
        return (self.names is None or name in self.names) and name not in self.excluded

    def covers(self, other: "_Filter") -> bool:
        """Return whether surely each job that matches `other` matches this."""
        if self.takes_all or not (self.is_known and other.is_known):
            return self.takes_all
        return self == other or (other.names is not None and all(map(self.takes, other.names)))


@dataclass(frozen=True)
class _QuotaRule:
    label: str
    filters: dict[str, _Filter]
    amounts: dict[str, str]

    @property
    def is_for_each_host(self) -> bool:
        """Whether it only sets the slots of hosts, whatever runs there."""
        hosts = self.filters["hosts"]
        others = [each for key, each in self.filters.items() if key != "hosts"]
        is_apart = hosts.each or len(hosts.names or ()) == 1
        is_plain = all(each.takes_all and not each.each for each in others)
        slots = self.amounts.get("slots", "")
        is_number = slots.isdecimal() or bool(_PER_PROCESSOR.fullmatch(slots))
        return hosts.is_known and is_apart and is_plain and is_number and len(self.amounts) == 1


def limit_listing(origin: str, cell: Cell) -> Listing:
    limits: list[Rule] = []
    for rules in _enabled_sets(cell):
        for position in range(len(_leading_host_rules(rules)), len(rules)):
            limits += _limits(cell, rules[position], rules[:position])
    return Listing("limits", origin, limits)


def slots_of_each_host(cell: Cell, processors: Mapping[str, int | None]) -> dict[str, int]:
    """Return the most slots that rules such as `limit hosts {*} to slots=$num_proc` allow on each host."""
    most: dict[str, int] = {}
    for rules in _enabled_sets(cell):
        for host, count in processors.items():
            rule = next((rule for rule in _leading_host_rules(rules) if rule.filters["hosts"].takes(host)), None)
            if rule is None:
                continue
            factor = _PER_PROCESSOR.fullmatch(rule.amounts["slots"])
            if not factor or count:
                slots = int((count or 0) * float(factor[1] or 1)) if factor else int(rule.amounts["slots"][:12])
                most[host] = min(slots, most.get(host, slots))
    return most


def _leading_host_rules(rules: list[_QuotaRule]) -> list[_QuotaRule]:
    """Return the rules at a set's start that set the slots of hosts."""
    return list(takewhile(lambda rule: rule.is_for_each_host, rules))


def _enabled_sets(cell: Cell) -> Iterator[list[_QuotaRule]]:
    for quota_set in cell.named("quota set").values():
        if quota_set.text("enabled").lower() in ("true", "1"):
            yield [_parsed(cell, quota_set, position) for position in range(len(quota_set.limits))]


def _parsed(cell: Cell, quota_set: Object, position: int) -> _QuotaRule:
    text, line = quota_set.limits[position]
    words = re.sub(r", +", ",", text).split()
    parts = dict(zip(words[::2], words[1::2], strict=False))
    amounts = [amount.partition("=") for amount in parts.get("to", "").split(",")]
    if len(words) % 2 or not all(value for _, _, value in amounts):
        raise InputError(f"{quota_set.origin}, line {line}: expected a rule such as `limit users {{*}} to slots=10`")
    filters = {key: _filter(cell, quota_set, key, parts.get(key, "*")) for key in _FILTERS}
    if parts.keys() - {"name", "to", *_FILTERS} or "pes" in parts:
        filters["pes"] = _Filter(is_known=False)
    return _QuotaRule(f"{quota_set.name}/{position + 1}", filters, {name: value for name, _, value in amounts})


def _filter(cell: Cell, quota_set: Object, key: str, text: str) -> _Filter:
    words = text.strip("{}").split(",")
    listed = _members(cell, quota_set, key, [word for word in words if not word.startswith("!")])
    excluded = _members(cell, quota_set, key, [word[1:] for word in words if word.startswith("!")])
    takes_all = "*" in listed or all(word.startswith("!") for word in words)
    is_known = not any(re.search(r"^@|[*?\[]", name) for name in (listed - {"*"}) | excluded)
    return _Filter(None if takes_all else listed, excluded, text.startswith("{"), is_known)


def _members(cell: Cell, quota_set: Object, key: str, words: list[str]) -> frozenset[str]:
    """Return the names with each known host group or user set replaced by its members."""
    names = set()
    for word in words:
        if key == "hosts" and word in cell.named("host group"):
            names.update(cell.hosts([word], quota_set))
        elif key == "users" and word.startswith("@") and word[1:] in cell.named("user set"):
            names.update(cell.named("user set")[word[1:]].words("entries"))
        else:
            names.add(word)
    return frozenset(names)


def _limits(cell: Cell, rule: _QuotaRule, earlier: list[_QuotaRule]) -> Iterator[Rule]:
    """Yield the limits of one rule, on the jobs that the `earlier` rules of its set leave to it."""
    filters = _without_earlier(rule, earlier)
    if filters is None or not _is_expressible(filters):
        yield Unmodelled(setting="the resource quota rule", value=rule.label)
        return
    open_ended = next((key for key in _SCOPES if filters[key].names is None and filters[key].each), None)
    per = _SCOPES[open_ended] if open_ended else "all"
    choices = [
        [None] if (each := filters[key]).names is None else sorted(each.names - each.excluded) for key in _SCOPES
    ]
    for name, text in rule.amounts.items():
        resource = _RESOURCES.get(name)
        most = size_bytes(text) if resource == "memory_bytes" or text.isdecimal() else None
        if resource is None or most is None or not cell.is_counted(name):
            yield Unmodelled(setting=f"{name} in the resource quota rule", value=rule.label)
            continue
        for names in product(*choices):
            limit: dict[str, Any] = dict(zip(_SCOPES.values(), names, strict=True))
            limit |= {"per": per, "resource": resource, "most": most}
            yield Limit(**limit)
            for exempt in sorted(filters[open_ended].excluded) if open_ended else ():
                limit[per] = exempt
                yield Exemption(**limit)


def _without_earlier(rule: _QuotaRule, earlier: list[_QuotaRule]) -> dict[str, _Filter] | None:
    """Return the rule's filters less the jobs that earlier rules take, or None if filters cannot say that."""
    filters = dict(rule.filters)
    for other in earlier:
        if any(other.filters[key].misses(filters[key]) for key in _FILTERS):
            continue
        narrower = [key for key in _FILTERS if not other.filters[key].covers(filters[key])]
        taken = other.filters[narrower[0]] if len(narrower) == 1 else None
        if taken is None or not taken.is_known or taken.names is None:
            return None
        key = narrower[0]
        filters[key] = replace(filters[key], excluded=filters[key].excluded | (taken.names - taken.excluded))
    return filters


def _is_expressible(filters: dict[str, _Filter]) -> bool:
    """Return whether limits can count as the filters do: for one name, for all together, or for each of one kind."""
    if not all(filters[key].takes_all and not filters[key].each for key in ("hosts", "pes")):
        return False
    scopes = [filters[key] for key in _SCOPES]
    counts_plainly = all(
        each.is_known and (each.each or each.takes_all or len(each.names or ()) == 1) for each in scopes
    )
    return counts_plainly and sum(each.each and each.names is None for each in scopes) <= 1
