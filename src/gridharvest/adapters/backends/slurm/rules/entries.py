"""One node, partition or row of a table as Slurm words it, with its values read on demand."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from gridharvest.adapters.host_lists import expand_hosts
from gridharvest.adapters.rules import PreemptMode, Unmodelled
from gridharvest.common.errors import InputError
from gridharvest.common.instants import parse_instant

_UNSET = {"", "(null)", "n/a", "none", "unlimited", "infinite", "unknown"}
_OFF = re.compile(r"no|off|all|0|[0:]+|0 (sec|min)|\w+/(none|default)", re.IGNORECASE)
_DURATION = re.compile(r"(?:(\d{1,9})-)?(\d{1,9}(?::\d\d?){0,2})")
_PREEMPT_MODES: tuple[PreemptMode, ...] = ("requeue", "cancel", "suspend", "off")
_LARGEST = 1e12
_LONGEST_VALUE = 100
# Their values may name people.
_WITHHELD = {"AllowGroups", "AllowAccounts", "DenyAccounts", "DownNodes"}


@dataclass
class Entry:
    """Settings by name, in any letter case. A value that cannot be read raises `InputError` with its line.

    In JSON, `line` counts the items of a list, and `unit` says of what.
    """

    origin: str
    line: int
    # By the name in lower case: the text, and the file and line that gave it.
    values: dict[str, tuple[str, str]] = field(default_factory=dict)
    unit: str = "line"

    def set(self, name: str, text: str, line: int | None = None, origin: str | None = None) -> None:
        self.values[name.lower()] = (text.strip(), f"{origin or self.origin}, {self.unit} {line or self.line}")

    @property
    def place(self) -> str:
        return f"{self.origin}, {self.unit} {self.line}"

    def __contains__(self, name: str) -> bool:
        return name.lower() in self.values

    def text(self, name: str) -> str | None:
        """Return the value, or None if it is missing or one of Slurm's words for that."""
        text = self.values.get(name.lower(), ("",))[0]
        return None if text.lower() in _UNSET else text

    def name(self, name: str) -> str:
        """Return a value that must be there, and may be any word."""
        if text := self.values.get(name.lower(), ("",))[0]:
            return text
        raise self.missing(name)

    def words(self, name: str) -> list[str]:
        """Return the parts of a value that is a list with commas."""
        return [word.strip() for word in (self.text(name) or "").split(",") if word.strip()]

    def flags(self, name: str) -> list[str]:
        return [word.lower() for word in self.words(name)]

    def is_on(self, name: str) -> bool:
        return (self.text(name) or "").lower() in ("yes", "true", "1")

    def options(self, name: str) -> "Entry":
        """Return a value such as `bf_interval=30,defer` as an entry of its own."""
        options = Entry(self.origin, self.line)
        for word in self.words(name):
            key, _, text = word.partition("=")
            options.values[key.lower()] = (text, self.values[name.lower()][1])
        return options

    def number(self, name: str, default: float) -> float:
        text = self.text(name)
        if text is None:
            return float(default)
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not 0 <= number <= _LARGEST:
            raise self.unreadable(name, "a number that is not negative")
        return number

    def count(self, name: str, default: int) -> int:
        number = self.number(name, default)
        if number % 1:
            raise self.unreadable(name, "a whole number")
        return int(number)

    def scaled(self, name: str) -> tuple[float, int | None]:
        """Return the number in a value such as `62.5G`, and the power of 1024 that its letter stands for."""
        found = re.fullmatch(r"(\d{0,15}\.?\d{1,15})([KMGTP]?)", (self.text(name) or "").upper())
        if not found:
            raise self.unreadable(name, "an amount such as 24 or 62.5G")
        return float(found[1]), "KMGTP".index(found[2]) + 1 if found[2] else None

    def seconds(self, name: str) -> float | None:
        """Return a duration. Slurm reads 5 as minutes, 5:30 as minutes and seconds, and 1-5 as days and hours."""
        text = self.text(name)
        if text is None:
            return None
        found = _DURATION.fullmatch(text)
        if not found:
            raise self.unreadable(name, "a duration such as 30, 12:00:00 or 7-00:00:00")
        parts = [int(part) for part in found[2].split(":")]
        units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
        return float(int(found[1] or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units, strict=False)))

    def instant(self, name: str, zone: str) -> datetime | None:
        """Return a time in UTC. One that states no zone is read in `zone`."""
        text = self.text(name)
        if text is None:
            return None
        try:
            instant = parse_instant(text)
            return instant.replace(tzinfo=instant.tzinfo or ZoneInfo(zone)).astimezone(UTC)
        except (ValueError, OverflowError):
            raise self.unreadable(name, "a time such as 2026-07-01T13:00:00; set SLURM_TIME_FORMAT=%s") from None

    def has_local_time(self, name: str) -> bool:
        """Return whether a time, which `instant` has read, states no zone."""
        text = self.text(name)
        return text is not None and parse_instant(text).tzinfo is None

    def hosts(self, name: str) -> tuple[str, ...]:
        text = self.text(name)
        try:
            return tuple(expand_hosts(text)) if text else ()
        except ValueError as error:
            raise InputError(f"{self.values[name.lower()][1]}: {name}: {error}") from None

    def preempt_mode(self) -> PreemptMode | None:
        """Return what happens to a preempted job, or None if that is left to the cluster's setting."""
        flags = self.flags("PreemptMode")
        if set(flags) - {*_PREEMPT_MODES, "cluster", "gang", "within", "priority"}:
            raise self.unreadable("PreemptMode", "OFF, REQUEUE, CANCEL or SUSPEND")
        return next((mode for mode in _PREEMPT_MODES if mode in flags), None)

    def unmodelled(self, names: str, **scope: Any) -> Iterator[Unmodelled]:
        """Yield a rule for each of the settings in `names`, which spaces separate, that is in effect."""
        for name in names.split():
            text = self.text(name)
            if text and not _OFF.fullmatch(text):
                yield Unmodelled(setting=name, value=None if name in _WITHHELD else text[:_LONGEST_VALUE], **scope)

    def missing(self, name: str) -> InputError:
        return InputError(f"{self.place}: {name} is missing; was the output cut short?")

    def unreadable(self, name: str, expected: str) -> InputError:
        text, place = self.values[name.lower()]
        return InputError(f"{place}: {name} is {text[:40]!r}, not {expected}")
