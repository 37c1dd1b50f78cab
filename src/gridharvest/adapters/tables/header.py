"""Find a table's header row and separator, below whatever title stands above it."""

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 50


@dataclass(frozen=True)
class Header:
    """A table's row of column names. `line` counts from 1."""

    line: int
    separator: str
    names: tuple[str, ...]

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return tuple(map(column_key, self.names))


def column_key(name: str) -> str:
    """Return the form in which column names are compared: `walls` for 'Wall (s)', 'WALL_S' and 'wall s'."""
    return "".join(filter(str.isalnum, name.casefold()))


def find_header(head: str, wanted: Collection[str]) -> Header | None:
    """Return the first row that has the most of the `wanted` column names, or None if no row has any."""
    keys = _keys_of(tuple(wanted))
    lines, letters = _first_lines(head)
    # Every file of a folder is tried as each kind of table, so most lines must cost next to nothing.
    mentioned = [key for key in keys if key in letters]
    rows = (
        row
        for number, (line, its_letters) in enumerate(zip(lines, letters.split("\n"), strict=True), 1)
        if any(key in its_letters for key in mentioned)
        for row in _as_headers(number, line)
    )
    best = max(rows, key=lambda row: len(keys.intersection(row.keys)), default=None)
    return best if best and keys.intersection(best.keys) else None


def likely_header(head: str) -> dict[str, str]:
    """Guess the header of a table with no known column, and return each of its names with the cell below.

    The guess is the widest row of words above a row with digits.
    """
    lines = [(number, line) for number, line in enumerate(_first_lines(head)[0], 1) if column_key(line)]
    pairs = (
        dict(zip(row.names, below.names, strict=True))
        for line, next_line in pairwise(lines)
        for row, below in zip(_as_headers(*line), _as_headers(*next_line), strict=True)
        if len(row.names) == len(below.names) > 1
        and all(re.fullmatch(r"([^\W\d][\w ()\[\]./#%-]{0,60})?", name) for name in row.names)
        and any(cell[:1].isdigit() for cell in below.names)
    )
    return max(pairs, key=len, default={})


@lru_cache(maxsize=64)
def _keys_of(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(column_key, names))


@lru_cache(maxsize=1)
def _first_lines(head: str) -> tuple[list[str], str]:
    """Return the lines that may be the header, and one text that has the `column_key` of each on a line."""
    lines = re.split(r"\r\n|\r|\n", head.replace("\0", ""), maxsplit=_MOST_TITLE_LINES)[:_MOST_TITLE_LINES]
    return lines, "\n".join(map(column_key, lines))


@lru_cache(maxsize=256)
def _as_headers(number: int, line: str) -> list[Header]:
    """Return the line as each separator would split it."""
    splits = ((mark, next(csv.reader([line], delimiter=mark, skipinitialspace=True))) for mark in _SEPARATORS)
    return [Header(number, separator, tuple(names)) for separator, names in splits]
