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
    """`line` counts from 1."""

    line: int
    separator: str
    names: tuple[str, ...]

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return tuple(map(column_key, self.names))


def column_key(name: str) -> str:
    """What 'Wall (s)', 'WALL_S' and 'wall s' have in common."""
    return "".join(filter(str.isalnum, name.casefold()))


def find_header(head: str, wanted: Collection[str]) -> Header | None:
    """The first row that has the most of the `wanted` column names."""
    keys, (lines, letters) = _keys_of(tuple(wanted)), _first_lines(head)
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
    """For a table with no name that we know: the widest row of words above a row with digits, each with its cell."""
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
    """The lines that may be the header, and the same as one text of their keys."""
    lines = re.split(r"\r\n|\r|\n", head.replace("\0", ""), maxsplit=_MOST_TITLE_LINES)[:_MOST_TITLE_LINES]
    return lines, "\n".join(map(column_key, lines))


@lru_cache(maxsize=256)
def _as_headers(number: int, line: str) -> list[Header]:
    """The line as each separator would split it."""
    splits = ((mark, next(csv.reader([line], delimiter=mark, skipinitialspace=True))) for mark in _SEPARATORS)
    return [Header(number, separator, tuple(names)) for separator, names in splits]
