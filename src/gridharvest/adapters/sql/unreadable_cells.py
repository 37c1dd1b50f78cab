"""SQL that says which cells of a record hold text that gave no value."""

from collections.abc import Iterable
from typing import NamedTuple

from gridharvest.common.quoting import literal


class Cell(NamedTuple):
    """`name` is the back end's own. `text` and `value` are SQL; a NULL text is an absent cell."""

    name: str
    text: str
    value: str


def first_unreadable(cells: Iterable[Cell]) -> str:
    """For a batch's `problem`."""
    return f"coalesce({_complaints(cells)})"


def all_unreadable(cells: Iterable[Cell]) -> str:
    """For a batch's `flaw`."""
    return f"nullif(concat_ws('; ', {_complaints(cells)}), '')"


def _complaints(cells: Iterable[Cell]) -> str:
    return ", ".join(
        f"CASE WHEN ({value}) IS NULL AND ({text}) IS NOT NULL THEN unreadable({literal(name)}, {text}) END"
        for name, text, value in cells
    )
