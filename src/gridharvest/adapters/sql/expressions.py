"""SQL expressions that several back ends share: for unreadable cells, hosts, scaled durations and benchmark scores.

Each function takes SQL expressions, such as column names, and returns one.
"""

from collections.abc import Iterable
from typing import NamedTuple

from gridharvest.common.quoting import literal

# Clocks and polling can make a wall time this much longer than from start to end.
_TOLERANCE_S = 60
# No two machines of one cluster differ in speed by more than this factor.
_LARGEST_FACTOR = 10


class Cell(NamedTuple):
    """One field of a record: the back end's `name` for it, and SQL for its `text` and for the `value` read from that.

    A cell is unreadable if it has a text but no value.
    """

    name: str
    text: str
    value: str


def first_unreadable(cells: Iterable[Cell]) -> str:
    """Return SQL that describes the first unreadable cell, or gives NULL. It suits a batch's `problem`."""
    return f"coalesce({_complaints(cells)})"


def all_unreadable(cells: Iterable[Cell]) -> str:
    """Return SQL that describes all the unreadable cells, or gives NULL. It suits a batch's `flaw`."""
    return f"nullif(concat_ws('; ', {_complaints(cells)}), '')"


def _complaints(cells: Iterable[Cell]) -> str:
    return ", ".join(
        f"CASE WHEN ({value}) IS NULL AND ({text}) IS NOT NULL THEN unreadable({literal(name)}, {text}) END"
        for name, text, value in cells
    )


def host_of(address: str) -> str:
    """Return SQL for the host, in lower case, of an address such as 'https://host:443/arex' or 'host:8443/queue'."""
    return rf"nullif(lower(regexp_extract({address}, '^(?:\w+://)?([^:/\s]*)', 1)), '')"


def distinct_hosts(names: str) -> str:
    """Return SQL for the list `names` without repeats: first the host where the script ran, then the others by name."""
    # No lambda may refer to the list: DuckDB would copy it for each element.
    ordered = f"list_sort(list_distinct({names}))"
    first = f"list_position({ordered}, {names}[1])"
    return f"""CASE WHEN len({names}) = 1 THEN {names} WHEN len({names}) > 1
        THEN list_concat({names}[:1], {ordered}[:{first} - 1], {ordered}[{first} + 1:]) END"""


def scale_factor(wall: str, span: str, known_scaled: str = "false") -> str:
    """Return SQL for the factor by which a site multiplied `wall`, or NULL. `span` is the end minus the start.

    Nothing else makes a job's wall time longer than its span, but suspension makes it shorter. So a factor below 1
    counts only where durations are `known_scaled`.
    """
    return f"""CASE WHEN {span} > 0 AND {wall} / {span} BETWEEN {1 / _LARGEST_FACTOR} AND {_LARGEST_FACTOR} AND (
        {wall} > 1.02 * {span} + {_TOLERANCE_S} OR {known_scaled} AND abs({wall} - {span}) > 1
    ) THEN {wall} / {span} END"""


def overlong_wall_time(wall: str, span: str) -> str:
    """Return SQL for a job's `suspect` if its wall time exceeds `span` by more than any scaling explains."""
    return f"""CASE WHEN {span} >= 0 AND {wall} > {_LARGEST_FACTOR} * {span} + {_TOLERANCE_S}
        THEN 'wall time far longer than from start to end' END"""


def hs23(benchmark: str, score: str) -> str:
    """Return SQL for the `score` of the named `benchmark` as HEPScore23. WLCG counts 250 SI2k as one HS06.

    A score of 1 gives NULL, since ARC and APEL write it when none is configured.
    """
    return f"""CASE WHEN try_cast({score} AS DOUBLE) > 1 THEN try_cast({score} AS DOUBLE) / CASE
        WHEN lower({benchmark}) IN ('hepspec', 'hepspec06', 'hepscore23') THEN 1
        WHEN lower({benchmark}) = 'si2k' THEN 250
    END END"""
