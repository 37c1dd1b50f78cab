"""Find a table's header row and separator, below whatever title stands above it."""

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 50


@dataclass(frozen=True)
class Header:
    """`line` counts from 1."""

    line: int
    separator: str
    names: tuple[str, ...]

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(map(column_key, self.names))


def column_key(name: str) -> str:
    """What 'Wall (s)', 'WALL_S' and 'wall s' have in common."""
    return "".join(filter(str.isalnum, name.casefold()))


def find_header(head: str, wanted: Collection[str]) -> Header | None:
    """The first row that has the most of the `wanted` column names."""
    keys = set(map(column_key, wanted))
    lines = re.split(r"\r\n|\r|\n", head.replace("\0", ""), maxsplit=_MOST_TITLE_LINES)[:_MOST_TITLE_LINES]
    mentions = re.compile("|".join(sorted(keys)))
    rows = (
        Header(number, separator, tuple(next(csv.reader([line], delimiter=separator, skipinitialspace=True))))
        for number, line in enumerate(lines, 1)
        # Every file of a folder is tried as each kind of table, so most lines must cost next to nothing.
        if mentions.search(column_key(line))
        for separator in _SEPARATORS
    )
    best = max(rows, key=lambda row: len(keys.intersection(row.keys)), default=None)
    return best if best and keys.intersection(best.keys) else None
