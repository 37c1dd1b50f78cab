"""Figures as people read them. Unknown values come out as a dash."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any

import pandas as pd

UNKNOWN = "-"
_TIME_UNITS = ((2 * 86400, 86400, "days"), (3600, 3600, "h"), (120, 60, "min"))
_MOST_DECIMALS = 6
_BYTE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")

Spelling = Callable[[Any], str]
Columns = dict[str, tuple[str, Spelling]]
"""For each column to show, its heading and its spelling."""


def _or_unknown(spell: Spelling) -> Spelling:
    return wraps(spell)(lambda value: UNKNOWN if pd.isna(value) else spell(value))


@_or_unknown
def number(value: float) -> str:
    """Three significant digits, and whole numbers from 100 up."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


@_or_unknown
def ratio(value: float) -> str:
    return f"{value:.2f}"


def ratios_apart(lows: Iterable[float], highs: Iterable[float]) -> Spelling:
    """A spelling of ratios with enough decimals that each of these intervals shows its width."""
    narrowest = min((high - low for low, high in zip(lows, highs, strict=True) if high > low), default=1)
    decimals = min(max(math.ceil(-math.log10(narrowest / 2)), 2), _MOST_DECIMALS)
    return _or_unknown(lambda value: f"{value:.{decimals}f}")


@_or_unknown
def percent(share: float) -> str:
    """A share near none or all is not rounded to it."""
    if 0 < abs(share) < 1e-4:
        return "<0.01%"
    if 0.9995 <= share < 1 - 1e-9:
        return ">99.9%"
    return f"{100 * share:.2g}%" if abs(share) < 0.01 else f"{100 * share:,.1f}".removesuffix(".0") + "%"


@_or_unknown
def duration(seconds: float) -> str:
    size, unit = next(((size, unit) for least, size, unit in _TIME_UNITS if abs(seconds) >= least), (1, "s"))
    return f"{number(round(seconds / size, 1))} {unit}"


@_or_unknown
def data_size(count: float) -> str:
    power = min(max(int(abs(count)).bit_length() - 1, 0) // 10, len(_BYTE_UNITS) - 1)
    return f"{number(count / 1024**power)} {_BYTE_UNITS[power]}"


@_or_unknown
def day(instant: Any) -> str:
    return f"{instant:%Y-%m-%d}"


def period(start: Any, end: Any) -> str:
    if pd.isna(start) or pd.isna(end):
        return "dates unknown"
    return day(start) if day(start) == day(end) else f"{day(start)} to {day(end)}"


@_or_unknown
def minute(instant: Any) -> str:
    return f"{instant:%Y-%m-%d %H:%M}"


@_or_unknown
def text(value: Any) -> str:
    return str(value)


@_or_unknown
def wrapped(words: str) -> str:
    """Sentences that hold users' text, and may take several lines."""
    return words


def prose(words: str) -> str:
    """Our own sentences, in which backticks mark code."""
    return words


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spelled(frame: pd.DataFrame, columns: Columns) -> tuple[list[str], list[list[str]]]:
    """Headings and rows, less the columns in which nothing is known."""
    shown = {name: column for name, column in columns.items() if frame[name].notna().any()}
    cells = [[spell(value) for value in frame[name]] for name, (_, spell) in shown.items()]
    return [heading for heading, _ in shown.values()], [list(row) for row in zip(*cells, strict=True)]


def short(name: object, longest: int = 48) -> str:
    """A name that fits in a sentence. It keeps its end, where like names often differ."""
    words, end = str(name), longest // 3
    return words if len(words) <= longest else f"{words[: longest - end - 1]}…{words[-end:]}"


def listed(names: Sequence[str], most: int = 3, last: str = "and", *, count: int = 0) -> str:
    """`count` is how many there are, if `names` has only the first."""
    more = max(count, len(names)) - most
    shown = [*names[:most], *([f"{more:,} more"] if more > 0 else [])]
    return f" {last} ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
