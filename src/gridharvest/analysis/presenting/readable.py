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
"""Turns a value into the text that is shown."""
Columns = dict[str, tuple[str, Spelling]]
"""For each column to show, its heading and its spelling."""


def _or_unknown(spell: Spelling) -> Spelling:
    return wraps(spell)(lambda value: UNKNOWN if pd.isna(value) else spell(value))


def significant(value: float, digits: int) -> float:
    """Round to so many significant digits."""
    return float(f"{value:.{digits}g}")


@_or_unknown
def number(value: float) -> str:
    """Spell with three significant digits, and as a whole number from 100 up."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


@_or_unknown
def ratio(value: float) -> str:
    return f"{value:.2f}"


def ratios_apart(lows: Iterable[float], highs: Iterable[float]) -> Spelling:
    """Return a spelling of ratios with enough decimals that each of these intervals shows its width."""
    narrowest = min((high - low for low, high in zip(lows, highs, strict=True) if high > low), default=1)
    decimals = min(max(math.ceil(-math.log10(narrowest / 2)), 2), _MOST_DECIMALS)
    return _or_unknown(lambda value: f"{value:.{decimals}f}")


@_or_unknown
def percent(share: float) -> str:
    """Spell a share as a percentage, never rounding it to none or all."""
    if 0 < abs(share) < 1e-4:
        return "<0.01%"
    if 0.9995 <= share < 1 - 1e-9:
        return ">99.9%"
    return f"{100 * share:.2g}%" if abs(share) < 0.01 else f"{100 * share:,.1f}".removesuffix(".0") + "%"


@_or_unknown
def duration(seconds: float) -> str:
    for least_s, unit_s, unit in _TIME_UNITS:
        if abs(seconds) >= least_s:
            return f"{number(round(seconds / unit_s, 1))} {unit}"
    return f"{number(round(float(seconds), 1))} s"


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
    """Mark a column of sentences that hold users' text and may take several lines. The text is unchanged."""
    return words


def prose(words: str) -> str:
    """Mark a column of our own sentences, in which backticks mark code. The text is unchanged."""
    return words


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spelled(frame: pd.DataFrame, columns: Columns) -> tuple[list[str], list[list[str]]]:
    """Return the table's headings and its rows as text, less the columns in which nothing is known."""
    shown = {name: column for name, column in columns.items() if frame[name].notna().any()}
    cells = [[spell(value) for value in frame[name]] for name, (_, spell) in shown.items()]
    return [heading for heading, _ in shown.values()], [list(row) for row in zip(*cells, strict=True)]


def short(name: object, longest: int = 48) -> str:
    """Shorten a name to fit in a sentence. It keeps its end, where like names often differ."""
    words = str(name)
    end = longest // 3
    return words if len(words) <= longest else f"{words[: longest - end - 1]}…{words[-end:]}"


def listed(names: Sequence[str], most: int = 3, last: str = "and", *, count: int = 0) -> str:
    """Join names as in "a, b, c and 4 more". `count` is how many there are, if `names` has only the first."""
    more = max(count, len(names)) - most
    shown = [*names[:most], *([f"{more:,} more"] if more > 0 else [])]
    return f" {last} ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
