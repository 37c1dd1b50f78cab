"""The server, scheduler, queues and nodes with their attributes, as qmgr, qstat and pbsnodes print them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.json_documents import DOCUMENT_START, json_values
from gridharvest.common.errors import InputError

_SIGNS = re.compile(
    r"^(?:set (?:server|sched|queue|node) .*=|create queue \S)"
    r"|^(?:Server|Queue|Sched|Node):? \S+\r?\n\s+\w[\w.]* = "
    r"|^\S+\r?\n[ \t]+(?:Mom|state|ntype) = "
    r'|"pbs_version"(?s:.{0,200})"nodes"\s*:\s*\{',
    re.MULTILINE,
)
_DIRECTIVE = re.compile(r"set (server|sched|queue|node) (?:([^\s=]+) )?([\w.-]+) ?(\+?=) ?(.*)")
_HEADING = re.compile(r"(Server|Sched|Queue|Node|Hook|Resource):? (\S+)")
_ATTRIBUTE = re.compile(r"\s+([\w.-]+) =(?: (.*))?")
_NODE_NAME = re.compile(r"\w[\w.\[\]-]*")
_SIZE = re.compile(r"(\d{1,20}(?:\.\d+)?)([kmgtp]?)([bw]?)", re.IGNORECASE)
_DURATION = re.compile(r"(?:\d{1,9}:){0,3}\d{1,12}(?:\.\d+)?")
_WORD_BYTES = 8


@dataclass
class Attributes:
    """An object's attributes by name, in any letter case. A value that cannot be read raises `InputError`."""

    name: str
    place: str
    # By the name in lower case: the text, and the file and line that gave it.
    values: dict[str, tuple[str, str]] = field(default_factory=dict)

    def set(self, name: str, text: str, place: str) -> None:
        self.values[name.lower()] = (text.strip(), place)

    def __contains__(self, name: str) -> bool:
        return name.lower() in self.values

    def text(self, name: str) -> str:
        """Return the value, which is empty if it is not set."""
        return self.values.get(name.lower(), ("",))[0]

    def words(self, name: str) -> list[str]:
        """Return the parts of a value that is a list with commas."""
        return [word.strip() for word in self.text(name).split(",") if word.strip()]

    def under(self, prefix: str) -> Iterator[tuple[str, str]]:
        """Yield each resource in attributes such as `default_chunk.ncpus`, with the attribute's whole name."""
        return ((name.partition(".")[2], name) for name in self.values if name.startswith(f"{prefix}."))

    def is_on(self, name: str, default: bool = False) -> bool:
        return self.text(name).lower() in ("true", "t", "yes", "y", "on", "1") if self.text(name) else default

    def integer(self, name: str, default: int = 0) -> int:
        if not self.text(name):
            return default
        if not re.fullmatch(r"[-+]?\d{1,12}", self.text(name)):
            raise self.unreadable(name, "a whole number")
        return int(self.text(name))

    def amount(self, name: str, text: str | None = None) -> int:
        """Return a count, or the bytes of a size such as 64gb. `text` is a part of the value, to read instead."""
        found = _SIZE.fullmatch((self.text(name) or "0") if text is None else text)
        if not found:
            raise self.unreadable(name, "an amount such as 24 or 64gb")
        power = "_kmgtp".index(found[2].lower() or "_")
        return round(float(found[1]) * (1 << 10 * power) * (_WORD_BYTES if found[3].lower() == "w" else 1))

    def seconds(self, name: str) -> float | None:
        if not self.text(name):
            return None
        if not _DURATION.fullmatch(self.text(name)):
            raise self.unreadable(name, "a duration such as 48:00:00")
        parts = map(float, reversed(self.text(name).split(":")))
        return sum(part * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))

    def unreadable(self, name: str, expected: str) -> InputError:
        text, place = self.values[name.lower()]
        return InputError(f"{place}: {name} is {text[:40]!r}, not {expected}")


class Objects:
    """What any number of outputs say, by kind and name. One output may add to another's objects."""

    def __init__(self) -> None:
        self._by_kind: dict[str, dict[str, Attributes]] = {}

    def all(self, kind: str) -> list[Attributes]:
        """Return the objects of a kind, such as "queue", in the order in which they were listed."""
        return list(self._by_kind.get(kind, {}).values())

    def one(self, kind: str) -> Attributes:
        """Return the "server" or the default "sched", which has no attributes if no output had it."""
        return self._by_kind.get(kind, {}).get("default") or Attributes("default", "")

    def add(self, source: Input) -> None:
        """Take in one output, or several that are joined. Lines of no known shape are passed over."""
        if DOCUMENT_START.search(source.head):
            for document in json_values(source):
                self._add_json_nodes(source.name, document)
        else:
            self._add_text(source)

    def _get(self, kind: str, name: str | None, place: str) -> Attributes:
        key = "default" if kind == "server" or not name else name
        return self._by_kind.setdefault(kind, {}).setdefault(key, Attributes(key, place))

    def _add_json_nodes(self, origin: str, document: Any) -> None:
        nodes = document.get("nodes") if isinstance(document, dict) else None
        if not isinstance(nodes, dict) or not all(isinstance(node, dict) for node in nodes.values()):
            raise InputError(f"{origin}: expected the whole output of pbsnodes -av -F json")
        for name, values in nodes.items():
            node = self._get("node", name, f"{origin}, node {name}")
            for key, value in values.items():
                for resource, each in value.items() if isinstance(value, dict) else [("", value)]:
                    node.set(f"{key}.{resource}".rstrip("."), str(each), node.place)

    def _add_text(self, source: Input) -> None:
        heading: tuple[str, str, str] | None = None
        # The attribute that a further line may continue.
        last: tuple[Attributes, str] | None = None
        for number, whole_line in enumerate("".join(source.text_blocks()).splitlines(), 1):
            line = whole_line.rstrip()
            place = f"{source.name}, line {number}"
            if heading and (found := _ATTRIBUTE.fullmatch(line)):
                last = (self._get(*heading), found[1])
                last[0].set(found[1], found[2] or "", place)
            elif last and line[:1].isspace():
                owner, name = last
                owner.set(name, owner.text(name) + line.strip(), place)
            elif line:
                last = None
                heading = _heading(line, place)
                if line.startswith(("set server ", "set queue ", "set sched ", "set node ")):
                    self._add_directive(line, place)

    def _add_directive(self, line: str, place: str) -> None:
        found = _DIRECTIVE.fullmatch(line)
        if not found:
            raise InputError(f"{place}: expected an attribute and its value; was the output cut short?")
        kind, name, attribute, operator, text = found.groups()
        owner = self._get(kind, name, place)
        earlier = owner.words(attribute) if operator == "+=" else []
        owner.set(attribute, ",".join([*earlier, text.strip("\"'")]), place)


def _heading(line: str, place: str) -> tuple[str, str, str] | None:
    """Return the kind, name and place of the object whose attributes may follow the line."""
    if found := _HEADING.fullmatch(line):
        return found[1].lower(), found[2], place
    return ("node", line, place) if _NODE_NAME.fullmatch(line) else None


def recognises(source: Input) -> bool:
    return bool(_SIGNS.search(source.head))
