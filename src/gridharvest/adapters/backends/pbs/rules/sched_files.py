"""The two files in sched_priv: the scheduler's policy in sched_config, and its share tree in resource_group."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gridharvest.adapters.backends.pbs.rules.objects import Attributes
from gridharvest.adapters.inputs import Input
from gridharvest.common.errors import InputError

_POLICY_SIGNS = re.compile(r"^[ \t]*(?:round_robin|by_queue|strict_ordering|strict_fifo|fair_share)[ \t]*:", re.M)
_SETTING = re.compile(r'(\w+)\s*:?\s*(?:"([^"]*)"|(\S+))\s*(\w*).*')
_MEMBER = re.compile(r"(\S+)\s+-?\d+\s+(\S+)\s+(\d{1,12})(?:\s.*)?")
# The file that PBS ships has only its examples, as comments.
_SHIPPED_TREE = re.compile(r"^#\s*grp1\s+50\s+root\s", re.MULTILINE)
_LISTS = ("job_sort_key", "node_sort_key")
# What OpenPBS's own sched_config sets, of the settings that are modelled.
SHIPPED_POLICY = {
    "by_queue": "true",
    "node_sort_key": "sort_priority HIGH",
    "preemptive_sched": "true",
}


class Member(NamedTuple):
    """A line of the share tree. The parent of those at the top is "root"."""

    name: str
    parent: str
    shares: int


def _lines(source: Input) -> Iterator[tuple[str, str]]:
    """Yield the place and the text of each line that is no comment."""
    for number, line in enumerate("".join(source.text_blocks()).splitlines(), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            yield f"{source.name}, line {number}", line.strip()


def is_policy(source: Input) -> bool:
    return bool(_POLICY_SIGNS.search(source.head))


def read_policy(source: Input) -> tuple[Attributes, Attributes]:
    """Return the settings of sched_config in prime time, and those outside it."""
    prime = Attributes("sched_config", source.name)
    other = Attributes("sched_config", source.name)
    for place, line in _lines(source):
        found = _SETTING.fullmatch(line)
        if not found:
            raise InputError(f"{place}: expected name: value")
        name, quoted, plain, period = found.groups("")
        for settings in {"prime": [prime], "non_prime": [other]}.get(period.lower(), [prime, other]):
            earlier = settings.words(name) if name in _LISTS else []
            settings.set(name, ",".join([*earlier, quoted or plain]), place)
    return prime, other


def is_tree(source: Input) -> bool:
    lines = (line.strip() for line in source.head.splitlines())
    first = _MEMBER.fullmatch(next((line for line in lines if line and not line.startswith("#")), ""))
    return bool((first and first[2] == "root") or _SHIPPED_TREE.search(source.head))


def read_tree(source: Input) -> list[Member]:
    """Return the members of resource_group, each after its parent."""
    members: dict[str, Member] = {}
    for place, line in _lines(source):
        found = _MEMBER.fullmatch(line)
        if not found:
            raise InputError(f"{place}: expected a name, a number, the parent and the shares")
        name, parent, shares = found.groups()
        if name in members or name == "root":
            raise InputError(f"{place}: {name} is in the tree already")
        if parent != "root" and parent not in members:
            raise InputError(f"{place}: the parent {parent} is on no earlier line")
        members[name] = Member(name, parent, int(shares))
    return list(members.values())
