"""Find the nodes that a site file names."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

from gridharvest.simulator.model.parts import mistake_at

MAX_NODES = 2_000_000
# A list may name retired nodes too, but one that is this much longer than the site is a slip, and slow to lay out.
_MOST_EXTRA_NAMES = 100_000


class _NamedType(Protocol):
    name: str
    count: int
    names: str | None


class NodeRange(NamedTuple):
    """The nodes `first` to `end - 1` of one node type, counted from 0."""

    node_type: str
    first: int
    end: int


@lru_cache(maxsize=1024)
def expanded(names: str) -> tuple[str, ...]:
    """Return each name that a list such as `c[01-16],f1` stands for, in natural order. Raises `ValueError`."""
    if _size(names) > MAX_NODES:
        raise ValueError(f"the node list {names[:80]!r} stands for more than {MAX_NODES:,} nodes")
    try:
        return tuple(NodeSet(names, resolver=RESOLVER_NOGROUP))
    except NodeSetException as error:
        raise ValueError(f"cannot read the node list {names[:80]!r}: {str(error)[:80]}") from None


def _size(names: str) -> int:
    """Return at most how many nodes the list stands for. NodeSet would lay out a huge range before it could tell."""
    patterns = re.findall(r"(?:[^,\[]|\[[^\]]*\]?)+", names)
    return sum(math.prod(map(_range_size, re.findall(r"\[([^\]]*)", pattern))) for pattern in patterns)


def _range_size(ranges: str) -> int:
    bounds = re.findall(r"(\d+)(?:\s*-\s*(\d+))?", ranges)
    return sum(abs(int(last or first) - int(first)) + 1 for first, last in bounds)


class NodeNames:
    """A type's nodes are called as its `names` say. Those that have no name there are TYPE-1, TYPE-2 and so on."""

    def __init__(self, types: Sequence[_NamedType]) -> None:
        self._counts = {nodes.name: nodes.count for nodes in types}
        self._node_count = sum(self._counts.values())
        self._places: dict[str, tuple[str, int]] = {}
        for place, nodes in enumerate(types):
            try:
                self._name(nodes)
            except ValueError as error:
                raise mistake_at(("nodes", place, "names"), str(error)) from None

    def _name(self, nodes: _NamedType) -> None:
        for number, name in enumerate(expanded(nodes.names) if nodes.names else ()):
            if name in self._places:
                raise ValueError(f"the node {name} is in the types {self._places[name][0]} and {nodes.name}")
            self._places[name] = nodes.name, number
        if len(self._places) > MAX_NODES:
            raise ValueError(f"a site has at most {MAX_NODES:,} names of nodes")

    def __contains__(self, name: str) -> bool:
        return self._place_of(name) is not None

    def ranges(self, entries: Iterable[str] | None) -> list[NodeRange]:
        """Return the nodes that these node types and node lists stand for, or all nodes for None.

        A name beyond its type's `count` is a node that was retired, and is left out. An unknown one is a `ValueError`.
        """
        found: list[NodeRange] = []
        for entry in self._counts if entries is None else entries:
            if entry in self._counts:
                found.append(NodeRange(entry, 0, self._counts[entry]))
                continue
            if _size(entry) > self._node_count + _MOST_EXTRA_NAMES:
                raise ValueError(f"the node list {entry[:80]!r} stands for far more nodes than the site has")
            for name in expanded(entry):
                self._add(found, name)
        return found

    def _add(self, found: list[NodeRange], name: str) -> None:
        if name in self._counts:
            found.append(NodeRange(name, 0, self._counts[name]))
            return
        place = self._place_of(name)
        if place is None:
            alike = [known for known in (*self._counts, *self._places) if known.lower() == name.lower()]
            hint = f"did you mean {alike[0]}?" if alike else "a node type's `names` lists its nodes"
            raise ValueError(f"the site has no node or node type {name!r}; {hint}")
        node_type, number = place
        if number >= self._counts[node_type]:
            return
        if found and (found[-1].node_type, found[-1].end) == place:
            found[-1] = found[-1]._replace(end=number + 1)
        else:
            found.append(NodeRange(node_type, number, number + 1))

    def _place_of(self, name: str) -> tuple[str, int] | None:
        if name in self._places:
            return self._places[name]
        node_type, _, number = name.rpartition("-")
        if node_type in self._counts and number.isdecimal() and int(number) > 0:
            return node_type, int(number) - 1
        return None
