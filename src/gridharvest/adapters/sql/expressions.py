"""SQL expressions that several back ends share: for unreadable cells, hosts, scaled durations and benchmark scores.

Each function takes SQL expressions, such as column names, and returns one.
"""

from collections.abc import Iterable
from typing import NamedTuple

from gridharvest.common.quoting import literal

# Clocks and polling account for smaller differences.
_TOLERANCE_S = 60
# No two machines of one cluster differ by more.
_LARGEST_FACTOR = 10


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


def host_of(address: str) -> str:
    """The host in lower case, from 'https://host:443/arex', 'host:8443/queue' or 'host'."""
    return rf"nullif(lower(regexp_extract({address}, '^(?:\w+://)?([^:/\s]*)', 1)), '')"


def distinct_hosts(names: str) -> str:
    """The first host, where the job's script ran, then the others in order of name."""
    # No lambda may refer to the list: DuckDB would copy it for each element.
    ordered = f"list_sort(list_distinct({names}))"
    first = f"list_position({ordered}, {names}[1])"
    return f"""CASE WHEN len({names}) = 1 THEN {names} WHEN len({names}) > 1
        THEN list_concat({names}[:1], {ordered}[:{first} - 1], {ordered}[{first} + 1:]) END"""


def scale_factor(wall: str, span: str, known_scaled: str = "false") -> str:
    """By how much a site multiplied `wall`, or NULL if it did not. `span` is the end minus the start.

    Nothing else makes a job's wall time longer than its span, but suspension makes it shorter. So a factor
    below 1 counts only where durations are `known_scaled`.
    """
    return f"""CASE WHEN {span} > 0 AND {wall} / {span} BETWEEN {1 / _LARGEST_FACTOR} AND {_LARGEST_FACTOR} AND (
        {wall} > 1.02 * {span} + {_TOLERANCE_S} OR {known_scaled} AND abs({wall} - {span}) > 1
    ) THEN {wall} / {span} END"""


def overlong(wall: str, span: str) -> str:
    """The `suspect` of a wall time that no scaling explains."""
    return f"""CASE WHEN {span} >= 0 AND {wall} > {_LARGEST_FACTOR} * {span} + {_TOLERANCE_S}
        THEN 'wall time far longer than from start to end' END"""


def hs23(benchmark: str, score: str) -> str:
    """A score of 1 is what ARC and APEL write when none is configured. WLCG counts 250 SI2k as one HS06."""
    return f"""CASE WHEN try_cast({score} AS DOUBLE) > 1 THEN try_cast({score} AS DOUBLE) / CASE
        WHEN lower({benchmark}) IN ('hepspec', 'hepspec06', 'hepscore23') THEN 1
        WHEN lower({benchmark}) = 'si2k' THEN 250
    END END"""
