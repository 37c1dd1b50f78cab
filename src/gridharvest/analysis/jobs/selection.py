"""Which jobs an analysis looks at."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from datetime import date, datetime
from difflib import get_close_matches
from typing import Any

import duckdb

from gridharvest.analysis.jobs.plain_values import ASSUMED_UTC, as_instant, as_names
from gridharvest.common.errors import AnalysisError

Names = str | int | Iterable[str | int] | None

_COLUMNS = {"site": "site", "user": "user_name", "group": "group_name", "queue": "queue", "workload": "workload"}
_PLACED_AT = "coalesce(submitted_at, started_at, ended_at)"
_STAFF = "(SELECT site AS staff_site, unnest(staff_groups) AS staff_group FROM sites)"
_SITE_NAMES_STAFF = f"EXISTS (FROM {_STAFF} WHERE staff_site IS NOT DISTINCT FROM site)"
_MOST_LISTED = 10


@dataclass(frozen=True)
class Selection:
    """The counted jobs that pass every filter given.

    `site`, `user`, `group`, `queue` and `workload` each take a name, a whole number or a list, and keep the jobs
    that have any of them. In a name, `*` stands for any text; the empty name stands for the jobs that have none.
    `not_site` and the like leave such jobs out, and `not_staff` those of each site's staff groups.

    Jobs were submitted from `since` up to but not at `until`, which take ISO 8601 text, a date or a time; with no
    zone they are UTC. A job with no submission time is placed by its start, else its end.

    Raises `AnalysisError` for a value of another type. One name is kept as a string, and several as a tuple.
    """

    site: Names = None
    since: date | str | None = None
    until: date | str | None = None
    _: KW_ONLY
    user: Names = None
    group: Names = None
    queue: Names = None
    workload: Names = None
    not_site: Names = None
    not_user: Names = None
    not_group: Names = None
    not_queue: Names = None
    not_workload: Names = None
    not_staff: bool = False

    def __post_init__(self) -> None:
        for bound, instant in zip(("since", "until"), self.period, strict=True):
            object.__setattr__(self, bound, instant)
        for subject in _COLUMNS:
            for field in (subject, f"not_{subject}"):
                names = self.names(field)
                if not names and field == subject and getattr(self, field) is not None:
                    raise AnalysisError(f"an empty list for {field} selects no job; None selects all")
                object.__setattr__(self, field, names[0] if len(names) == 1 else names or None)
        if not isinstance(self.not_staff, bool):
            raise AnalysisError(f"not_staff takes True or False, not {self.not_staff!r}")

    def names(self, field: str) -> tuple[str, ...]:
        """Return the names that a filter such as "site" or "not_user" was given; none if it is not in use."""
        given = getattr(self, field)
        return () if given is None else as_names(given, field)

    @property
    def period(self) -> tuple[datetime | None, datetime | None]:
        """`since` and `until` as instants with a zone."""
        return (
            None if self.since is None else as_instant(self.since, "since", ASSUMED_UTC),
            None if self.until is None else as_instant(self.until, "until", ASSUMED_UTC),
        )

    @property
    def whole_load(self) -> "Selection":
        """Every job of the same sites and period: all that shared the machines with the selected jobs."""
        return Selection(self.site, self.since, self.until, not_site=self.not_site)

    @property
    def whole_sites(self) -> "Selection":
        """Every job of the same sites, at any time."""
        return Selection(self.site, not_site=self.not_site)

    @property
    def partial_by(self) -> str | None:
        """What picks the jobs out of the whole load, as in "user and queue"; None if nothing does. It names nobody."""
        used = [each for each in _COLUMNS if each != "site" and (self.names(each) or self.names(f"not_{each}"))]
        if self.not_staff:
            used.append("role (no staff)")
        return " and ".join(used) or None

    @property
    def jobs(self) -> str:
        """A subquery of the selected jobs, to put after FROM."""
        return f"(SELECT * FROM jobs WHERE counted AND {self.condition})"

    @property
    def records(self) -> str:
        """A subquery like `jobs` that also has the records that are not counted."""
        return f"(SELECT * FROM jobs WHERE {self.condition})"

    @property
    def condition(self) -> str:
        """The filters in SQL. That of `whole_sites` also suits any other table with a `site`."""
        conditions = []
        for subject, column in _COLUMNS.items():
            kept = self.names(subject)
            left_out = self.names(f"not_{subject}")
            if kept and "*" not in kept:
                conditions.append(_has_any(column, kept))
            if left_out:
                conditions.append(f"{_has_any(column, left_out)} IS NOT TRUE")
        for bound, comparison in zip(self.period, (">=", "<"), strict=True):
            if bound is not None:
                conditions.append(f"{_PLACED_AT} {comparison} '{bound}'::TIMESTAMPTZ")
        if self.not_staff:
            conditions.append(
                f"NOT EXISTS (FROM {_STAFF} WHERE staff_site IS NOT DISTINCT FROM site AND staff_group = group_name)"
            )
        return f"({' AND '.join(conditions) or 'true'})"

    def any(self, connection: duckdb.DuckDBPyConnection, condition: str = "true", *parameters: object) -> bool:
        """Tell whether any selected job meets the SQL condition."""
        return bool(connection.execute(f"SELECT 1 FROM {self.jobs} WHERE {condition} LIMIT 1", parameters).fetchall())

    def found(self, connection: duckdb.DuckDBPyConnection, subject: str) -> list[str | None]:
        """Return the sites, users, groups, queues or workloads of the selected jobs, in order."""
        rows = connection.execute(f"SELECT DISTINCT {_COLUMNS[subject]} FROM {self.jobs} ORDER BY 1").fetchall()
        return [name for (name,) in rows]

    def require_names(self, connection: duckdb.DuckDBPyConnection) -> None:
        """Raises `AnalysisError` if the store has no jobs, or if a name matches nothing in it."""
        require_store(connection)
        if not Selection().any(connection) and not _has_row(connection, "live_queues"):
            raise AnalysisError("the store has no jobs")
        for subject in _COLUMNS:
            _require_known(connection, subject, self.names(subject) + self.names(f"not_{subject}"))

    def require_jobs(self, connection: duckdb.DuckDBPyConnection) -> None:
        """Raises `AnalysisError` if no job is selected, or if a name matches nothing in the whole store."""
        self.require_names(connection)
        if not self.any(connection):
            if not Selection().any(connection):
                raise AnalysisError("the store has no jobs that have ended")
            if self.whole_load.any(connection) or not any(self.period):
                where = f" at {', '.join(self.names('site'))}" if self.site else ""
                raise AnalysisError(f"no job{where} passes all of these filters together")
            raise AnalysisError("the store has no jobs in that period")
        if self.not_staff and not self.any(connection, _SITE_NAMES_STAFF):
            raise AnalysisError(
                "no selected site says which groups are its staff: give `staff_groups` under `sites` in the "
                "configuration, or leave them out with --not-group"
            )

    def single_site(self, connection: duckdb.DuckDBPyConnection) -> str | None:
        """Return the one site of the selected jobs, or None if they carry no site name. Several are an error."""
        self.require_jobs(connection)
        sites = self.found(connection, "site")
        if len(sites) > 1:
            raise AnalysisError(f"choose a site with --site: {', '.join(filter(None, sites))}")
        return sites[0]

    def at_its_site(self, connection: duckdb.DuckDBPyConnection) -> "Selection":
        """Return the same jobs with their one site named, so that `whole_load` is that site's alone."""
        return replace(self, site=self.single_site(connection) or "") if self.partial_by else self


Selectable = Selection | Names
"""A `Selection`, or just its sites."""


def selected(selection: Selectable, filters: Mapping[str, Any]) -> Selection:
    """Return the `Selection` that a public function was given, with its keyword `filters` put in."""
    known = [field.name for field in fields(Selection)]
    if unknown := [name for name in filters if name not in known]:
        raise AnalysisError(f"{unknown[0]!r} is no option of this function and no filter; those are {', '.join(known)}")
    selection = selection if isinstance(selection, Selection) else Selection(selection)
    return replace(selection, **{name: value for name, value in filters.items() if value is not None})


def require_store(connection: object) -> None:
    """Raise `AnalysisError` unless this is a connection; a path is the usual mistake."""
    if not isinstance(connection, duckdb.DuckDBPyConnection):
        raise AnalysisError(f"an analysis takes what gridharvest.connect(store) returns, not {connection!r}")


def _has_any(column: str, names: Sequence[str]) -> str:
    conditions = [f"{column} IN ({', '.join(str(duckdb.ConstantExpression(name)) for name in names)})"]
    conditions += [f"{column} GLOB {duckdb.ConstantExpression(name)}" for name in names if "*" in name]
    if "" in names:
        conditions.append(f"{column} IS NULL")
    return f"({' OR '.join(conditions)})"


def _has_row(connection: duckdb.DuckDBPyConnection, rows: str) -> bool:
    return bool(connection.execute(f"SELECT 1 FROM {rows} LIMIT 1").fetchall())


def _require_known(connection: duckdb.DuckDBPyConnection, subject: str, names: Sequence[str]) -> None:
    """Raise `AnalysisError` for a name that no job has: it would quietly select, or leave out, less than was meant."""
    column = _COLUMNS[subject]
    for name in names:
        fits = _has_any(column, [name])
        if name == "*" or any(_has_row(connection, f"{view} WHERE {fits}") for view in ("jobs", "live_jobs")):
            continue
        rows = connection.execute(f"SELECT {column} FROM jobs GROUP BY 1 ORDER BY count(*) DESC, 1").fetchall()
        known = [each for (each,) in rows if each]
        if not known:
            hint = "its jobs were imported without --site" if subject == "site" else "its records name none"
        elif len(known) <= _MOST_LISTED:
            hint = f"its {subject}s are {', '.join(sorted(known))}"
        elif alike := get_close_matches(name, known):
            hint = f"the most alike are {', '.join(alike)}"
        else:
            hint = f"those with most jobs are {', '.join(known[:_MOST_LISTED])}"
        raise AnalysisError(f"the store has no {subject} {name!r}; {hint}")
