"""What was used, by whom and when, and what it cost."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import duckdb

from gridharvest.analysis.accounting import notes
from gridharvest.analysis.accounting.account_tree import AccountTree
from gridharvest.analysis.accounting.amounts import AMOUNTS, COVERAGE, Row, add_to, add_up
from gridharvest.analysis.accounting.chosen_work import chosen_spans, require_known_names
from gridharvest.analysis.accounting.site_clocks import SiteClocks, require_period_in_order
from gridharvest.analysis.jobs.plain_values import as_names
from gridharvest.analysis.jobs.selection import Selectable, Selection, require_store, selected
from gridharvest.common.errors import AnalysisError

if TYPE_CHECKING:
    import pandas as pd

GROUPINGS = ("site", "account", "user", "queue", "qos", "gpu_model", "workload", "day", "month")
_OTHER_NAMES = {"group": "account", "group_name": "account", "user_name": "user", "partition": "queue"}
_FIGURES = AMOUNTS | COVERAGE


@dataclass(frozen=True)
class Usage:
    """Usage in one period. Hours are of what was allocated, and a figure that no job has is None."""

    by: tuple[str, ...]
    rows: list[Row]
    """Each has the `by` columns and the amounts. With a `parent`, its figures are also within that account's row."""
    total: Row
    """The amounts of all the selected work, each piece once."""
    currency: str | None
    notes: list[str]

    @property
    def columns(self) -> list[str]:
        return list(self.rows[0]) if self.rows else [*self.by, *AMOUNTS]

    @property
    def table(self) -> "pd.DataFrame":
        """The rows as a data frame."""
        import pandas as pd

        frame = pd.DataFrame(self.rows, columns=self.columns)
        return frame.astype(dict.fromkeys(AMOUNTS, float) | {"jobs": int})


def usage(
    connection: duckdb.DuckDBPyConnection,
    selection: Selectable = None,
    *,
    by: str | Iterable[str] = "account",
    flat: bool = False,
    **filters: Any,
) -> Usage:
    """Return the selected usage, with a row for each combination of the `GROUPINGS` named in `by`.

    `since` and `until` cut through jobs, and are on each site's clock unless they state a zone. An account's row
    includes its sub-accounts, unless it is `flat` or also by user. Raises `AnalysisError` for an unknown name.
    """
    selection = selected(selection, filters)
    by = groupings(by)
    require_store(connection)
    require_period_in_order(selection)
    tree = AccountTree(connection)
    clocks = SiteClocks(connection)
    require_known_names(connection, selection, tree)

    by_day = "day" in by or "month" in by
    spans = chosen_spans(selection, tree, clocks, by_day=by_day)
    own = add_up(connection, spans, list(dict.fromkeys(["site", *by])), _FIGURES)

    sites: dict[str | None, Row] = defaultdict(lambda: dict.fromkeys(_FIGURES))
    for row in own:
        add_to(sites[row["site"]], row, list(_FIGURES))
    total: Row = dict.fromkeys(_FIGURES) | {"jobs": 0}
    for row in sites.values():
        add_to(total, row, list(_FIGURES))
    rolls_up = "account" in by and "user" not in by and not flat
    rows = _rows(own, by, tree if rolls_up else None, selection)

    said = notes.notes_on_running_jobs(connection, sites, selection.period[1])
    said += [*notes.notes_on_amounts(total), *notes.notes_on_reservations(connection, sites)]
    if by_day or any(selection.period):
        said += notes.notes_on_times(connection, selection, clocks, sites)
    if any(row.get("parent") for row in rows):
        said.append("An account includes its sub-accounts, so only the rows with no parent add up to the total.")
    if not own:
        said.append("Nothing that was selected ran in that period.")
    ((currency,),) = connection.execute("SELECT any_value(currency) FROM rates").fetchall()
    return Usage(by, rows, {name: total[name] for name in AMOUNTS}, currency, said)


def groupings(given: str | Iterable[str]) -> tuple[str, ...]:
    """Return the `GROUPINGS` in a list, or in a text with commas, each once."""
    words = [word.strip().lower().replace("-", "_") for text in as_names(given, "by") for word in text.split(",")]
    by = [_OTHER_NAMES.get(word, word) for word in words if word]
    if unknown := [word for word in by if word not in GROUPINGS]:
        raise AnalysisError(f"usage cannot be given by {unknown[0]!r}; choose among {', '.join(GROUPINGS)}")
    return tuple(dict.fromkeys(by))


def _rows(own: list[Row], by: tuple[str, ...], tree: AccountTree | None, selection: Selection) -> list[Row]:
    """Add up the sites' rows, in the order of their names. With a `tree`, each counts for the accounts above it too."""
    groups = selection.names("group")
    shown = tree.within(groups) if tree and groups else None
    found: dict[tuple[Any, ...], Row] = {}
    places: dict[tuple[Any, ...], list[Any]] = {}
    for row in own:
        site, account = row["site"], row.get("account")
        line = tree.line(site, account) if tree else [account]
        # An account above the selected ones would show only a part of its usage.
        line = [each for each in line if each == account or shown is None or (site, each) in shown]
        for height, each in enumerate(line):
            names = {name: each if name == "account" else row[name] for name in by}
            key = tuple(names.values())
            if key not in found:
                found[key] = names | dict.fromkeys(AMOUNTS) | ({"parent": None} if tree else {})
            add_to(found[key], row, list(AMOUNTS))
            above = line[height + 1 :]
            if above or key not in places:
                places[key] = [_place([*above[::-1], each] if name == "account" else [row[name]]) for name in by]
            if above:
                found[key]["parent"] = above[0]
    return [found[key] for key in sorted(found, key=places.__getitem__)]


def _place(path: list[Any]) -> list[tuple[bool, Any]]:
    """Return what sorts a row after its parent, and one with no name last."""
    return [(name is None, name or "") for name in path]
