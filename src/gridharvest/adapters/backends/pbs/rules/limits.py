"""The limits of the server and of each queue on what runs at once."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from gridharvest.adapters.backends.pbs.rules.objects import Attributes
from gridharvest.adapters.rules import Exemption, Limit, Rule, Unmodelled

Per = Literal["all", "user", "account"]

_RESOURCES = {"": "jobs", "ncpus": "cores", "nodect": "nodes", "mem": "memory_bytes", "ngpus": "gpus"}
# The older attributes, which hold one amount.
_PLAIN: dict[str, Per] = {
    "max_running": "all",
    "resources_available": "all",
    "max_user_run": "user",
    "max_user_res": "user",
    "max_group_run": "account",
    "max_group_res": "account",
}
# The newer ones hold a list such as [u:PBS_GENERIC=4],[g:physics=20].
_BY_ENTITY = ("max_run", "max_run_res")
_ENTRY = re.compile(r"""\[\s*([ougp])\s*:\s*["']?([^=\]]+?)["']?\s*=\s*([^\]\s]+)\s*\]""")
_ENTITIES: dict[str, Per] = {"o": "all", "u": "user", "g": "account", "p": "account"}
_EVERYONE = ("PBS_ALL", "PBS_GENERIC")
_BY_GROUP = "whether a limit is on a Unix group or a project (a job counts under its account, else project, else group)"


def limit_rules(owner: Attributes, queue: str | None) -> list[Rule]:
    """Return the hard limits of the server, or of the `queue` that is the `owner`."""
    rules: list[Rule] = []
    for name in owner.values:
        attribute, _, resource = name.partition(".")
        if attribute not in (*_PLAIN, *_BY_ENTITY):
            continue
        if resource not in _RESOURCES:
            rules.append(Unmodelled(setting=name, queue=queue))
            continue
        common = {"queue": queue, "resource": _RESOURCES[resource]}
        if attribute in _BY_ENTITY:
            rules += _entity_limits(owner, name, common)
        else:
            rules.append(_limit(owner.amount(name), _PLAIN[attribute], common))
    if any(isinstance(rule, Limit) and (rule.account or rule.per == "account") for rule in rules):
        rules.append(Unmodelled(setting=_BY_GROUP))
    return rules


def _limit(most: int, per: Per, fields: dict[str, Any]) -> Limit:
    return Limit(most=most, per=per, **fields)


def _entity_limits(owner: Attributes, name: str, common: dict[str, Any]) -> Iterator[Rule]:
    """Yield the limits in a list. One on a named user or group replaces the generic one, even if it is higher."""
    text = owner.text(name)
    if _ENTRY.sub("", text).strip("\"', "):
        raise owner.unreadable(name, "a list such as [u:PBS_GENERIC=4],[o:PBS_ALL=90]")
    amounts = {(kind, entity): owner.amount(name, amount) for kind, entity, amount in _ENTRY.findall(text)}
    for (kind, entity), most in amounts.items():
        per = _ENTITIES[kind]
        if entity in _EVERYONE or per == "all":
            yield _limit(most, per, common)
            continue
        named = common | {per: entity}
        yield _limit(most, "all", named)
        generic = amounts.get((kind, "PBS_GENERIC"), most)
        if generic < most:
            yield Exemption(per=per, most=generic, **named)
