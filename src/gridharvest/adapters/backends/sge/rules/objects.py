"""Cut the output of qconf into its objects. One file may hold the output of many commands."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gridharvest.adapters.inputs import Input
from gridharvest.common.errors import InputError

# What qconf says where a cell has no object of a kind.
NONE_OF = {
    "No resource quota set found": "quota set",
    "no sharetree element": "tree node",
    "no host group list defined": "host group",
    "no project list defined": "project",
    "no user list defined": "user",
}
NONE_SIGNS = "|".join(NONE_OF)
_FIRST_KEYS = {
    "qname": "queue",
    "hostname": "host",
    "group_name": "host group",
    "pe_name": "parallel environment",
    "calendar_name": "calendar",
    "algorithm": "scheduler",
    "execd_spool_dir": "configuration",
    "id": "tree node",
    "{": "quota set",
    "name": "unknown",
}
# Three kinds begin with `name`, and are known by a later key.
_LATER_KEYS = {"acl": "project", "delete_time": "user", "entries": "user set"}
# An object that lacks its kind's key was cut short.
_LAST_KEYS = {
    "queue": "h_rt",
    "host": "complex_values",
    "host group": "hostlist",
    "scheduler": "max_reservation",
    "tree node": "childnodes",
    "quota set": "}",
    "unknown": "acl, delete_time or entries",
}
_SINGLE = ("scheduler", "configuration")
_COMPLEX = re.compile(r"(\S+) +\S+ +[A-Z]+ +(?:[<>=!]=?|EXCL) +[A-Z]+ +([A-Z]+) +(\S+) +(\S+).*")
_KEY_AND_VALUE = re.compile(r"([^\s=]*)[\s=]*(.*)")
# A comma or a space inside brackets separates nothing.
_WORD = re.compile(r"(?:\[[^\[\]]*\]|\([^()]*\)|[^\s,])+")
_SIZE = re.compile(r"(\d+\.?\d*)([kmgtKMGT]?)")
_LARGEST = 1e12


@dataclass
class Object:
    """A queue, a host or the like. A value that cannot be read raises `InputError` with its line."""

    kind: str
    name: str
    origin: str
    line: int
    values: dict[str, tuple[str, int]] = field(default_factory=dict)
    """The text of each key, and its line."""
    limits: list[tuple[str, int]] = field(default_factory=list)
    """A quota set's rules in order, each with its line."""

    def text(self, key: str) -> str:
        """Return the value, which is empty if it is missing or NONE."""
        text = self.values.get(key, ("",))[0]
        return "" if text.upper() == "NONE" else text

    def words(self, key: str) -> list[str]:
        return [word for word in _WORD.findall(self.text(key)) if word.upper() != "NONE"]

    def pairs(self, key: str) -> dict[str, str]:
        """Return a value such as `slots=8,h_vmem=16G`, without the parts that are for certain hosts."""
        pairs = (word.partition("=") for word in self.words(key) if not word.startswith("["))
        return {name: text for name, _, text in pairs}

    def number(self, key: str, text: str | None = None) -> float:
        """Return the value of `key`, or the part `text` of it, as a number. A missing one is 0."""
        text = self.text(key) if text is None else text
        try:
            number = float(text or 0)
        except ValueError:
            number = math.nan
        if not 0 <= number <= _LARGEST:
            raise self.unreadable(key, text, "a number that is not negative")
        return number

    def seconds(self, key: str, text: str | None = None) -> float | None:
        """Return a time such as 600 or 0:10:0, or None if it has no bound."""
        text = self.text(key) if text is None else text
        if text.upper() in ("", "INFINITY"):
            return None
        if not re.fullmatch(r"\d{1,10}|\d{0,9}:\d{0,9}:\d{0,9}", text):
            raise self.unreadable(key, text, "a time such as 600 or 12:00:00")
        return float(sum(int(part or 0) * 60**power for power, part in enumerate(reversed(text.split(":")))))

    def unreadable(self, key: str, text: str, expected: str) -> InputError:
        return InputError(f"{self.origin}, line {self.values[key][1]}: {key} has {text[:40]!r}, not {expected}")


@dataclass
class Cell:
    """The objects of each kind by name. A kind that qconf has said to have none is there, and empty."""

    objects: dict[str, dict[str, Object]] = field(default_factory=lambda: defaultdict(dict))

    def has(self, kind: str) -> bool:
        return kind in self.objects

    def named(self, kind: str) -> dict[str, Object]:
        return self.objects.get(kind, {})

    def single(self, kind: str) -> Object | None:
        return self.named(kind).get("")

    def is_counted(self, resource: str) -> bool:
        """Return whether jobs use a resource up. Without the list of complexes, they are taken to."""
        return resource not in self.named("complex") or self.named("complex")[resource].text("consumable") != "NO"

    def hosts(self, names: Sequence[str], owner: Object) -> list[str]:
        """Return the hosts that a list of hosts and host groups in `owner` stands for."""
        hosts = []
        seen = set()
        waiting = list(names)
        while waiting:
            name = waiting.pop()
            if name in seen:
                continue
            seen.add(name)
            if not name.startswith("@"):
                hosts.append(name)
            elif name in self.named("host group"):
                waiting += self.named("host group")[name].words("hostlist")
            else:
                raise InputError(
                    f"{owner.origin}, line {owner.line}: the {owner.kind} {owner.name} names the host group {name}; "
                    f"add the output of qconf -shgrp {name}"
                )
        return sorted(hosts)


def read(sources: Sequence[Input]) -> Cell:
    """Return the objects in all `sources`. Raises `InputError` if one is cut short, or two of one name differ."""
    cell = Cell()
    for source in sources:
        for each in _objects(source, cell):
            if each.kind in _LAST_KEYS and _LAST_KEYS[each.kind] not in each.values:
                missing = _LAST_KEYS[each.kind]
                raise InputError(f"{each.origin}, line {each.line}: {missing} is missing; was the output cut short?")
            known = cell.objects[each.kind].setdefault(each.name, each)
            if _settings(known) != _settings(each):
                raise InputError(
                    f"{known.origin}, line {known.line} and {each.origin}, line {each.line} differ on the "
                    f"{' '.join([each.kind, each.name]).strip()}; give only one"
                )
    return cell


def size_bytes(text: str) -> int | None:
    """Return a size such as 16G, or None for any other text. A small letter counts in thousands."""
    found = _SIZE.fullmatch(text)
    if not found or len(text) > 24:
        return None
    number, letter = found.groups()
    power = "kmgt".index(letter.lower()) + 1 if letter else 0
    return min(round(float(number) * (1000 if letter.islower() else 1024) ** power), 2**60)


def _settings(each: Object) -> list[str]:
    texts = [text for key, (text, _) in each.values.items() if key != "load_values"]
    return texts + [text for text, _ in each.limits]


def _objects(source: Input, cell: Cell) -> list[Object]:
    """Return the file's objects, and note in `cell` the kinds of which it says that there are none."""
    found: list[Object] = []
    for number, line in _joined_lines(source):
        parts = _KEY_AND_VALUE.fullmatch(line)
        assert parts
        key, text = parts.groups()
        in_quota_set = bool(found) and found[-1].kind == "quota set" and "}" not in found[-1].values
        if line in NONE_OF:
            cell.objects.setdefault(NONE_OF[line], {})
        elif row := _COMPLEX.fullmatch(line):
            values = {"consumable": (row[2], number), "default": (row[3], number), "urgency": (row[4], number)}
            found.append(Object("complex", row[1], source.name, number, values))
        elif in_quota_set and key == "name":
            found[-1].name = text
        elif in_quota_set and key == "limit":
            found[-1].limits.append((text, number))
        elif key in _FIRST_KEYS and not (key == "name" and line.startswith("name=")):
            kind = _FIRST_KEYS[key]
            found.append(Object(kind, "" if kind in _SINGLE else text, source.name, number))
        elif found and key.replace("}", "_").isidentifier():
            found[-1].values.setdefault(key, (text, number))
            if found[-1].kind == "unknown":
                found[-1].kind = _LATER_KEYS.get(key, "unknown")
    if not found and not re.search(NONE_SIGNS, source.head):
        raise InputError(f"{source.name}: it states no rules; was the output cut short?")
    return found


def _joined_lines(source: Input) -> Iterator[tuple[int, str]]:
    """Yield each line with its number. One that ends in a backslash goes on in the next."""
    parts: list[str] = []
    for number, line in enumerate("".join(source.text_blocks()).splitlines(), 1):
        parts.append(line.strip().removesuffix("\\").strip())
        if not line.rstrip().endswith("\\"):
            yield number + 1 - len(parts), " ".join(parts).expandtabs(1)
            parts = []
