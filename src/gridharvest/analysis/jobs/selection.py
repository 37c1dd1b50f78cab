"""Which jobs an analysis looks at."""

from dataclasses import dataclass
from datetime import UTC, datetime

import duckdb

from gridharvest.analysis.errors import AnalysisError


@dataclass(frozen=True)
class Selection:
    """Counted jobs of one site or of all, submitted from `since` up to but not at `until`.

    A job with no submission time is placed by its start, else its end. Times with no zone are UTC.
    """

    site: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    def __post_init__(self) -> None:
        for name in ("since", "until"):
            if (bound := getattr(self, name)) and not bound.tzinfo:
                object.__setattr__(self, name, bound.replace(tzinfo=UTC))

    @property
    def jobs(self) -> str:
        """A subquery to put after FROM."""
        return self._subquery("counted")

    @property
    def records(self) -> str:
        """The same, with the records that are not counted."""
        return self._subquery("true")

    def _subquery(self, condition: str) -> str:
        conditions = [condition]
        if self.site is not None:
            conditions.append(f"site = {duckdb.ConstantExpression(self.site)}")
        for bound, comparison in ((self.since, ">="), (self.until, "<")):
            if bound is not None:
                conditions.append(f"coalesce(submitted_at, started_at, ended_at) {comparison} '{bound}'::TIMESTAMPTZ")
        return f"(SELECT * FROM jobs WHERE {' AND '.join(conditions)})"

    def any(self, connection: duckdb.DuckDBPyConnection, condition: str = "true", *parameters: object) -> bool:
        """Whether a selected job meets the SQL condition."""
        return bool(connection.execute(f"SELECT 1 FROM {self.jobs} WHERE {condition} LIMIT 1", parameters).fetchall())

    def require_jobs(self, connection: duckdb.DuckDBPyConnection) -> None:
        if self.any(connection):
            return
        sites = [row[0] for row in connection.execute("SELECT DISTINCT site FROM jobs ORDER BY 1").fetchall()]
        if sites and self.site is not None and self.site not in sites:
            named = ", ".join(filter(None, sites)) or "none: its jobs were imported without --site"
            raise AnalysisError(f"the store has no site {self.site!r}; its sites are {named}")
        raise AnalysisError("the store has no jobs" + (" in that period" if sites else ""))

    def single_site(self, connection: duckdb.DuckDBPyConnection) -> str | None:
        """The one site of the selected jobs; None if they carry no site name."""
        self.require_jobs(connection)
        sites = connection.execute(f"SELECT DISTINCT site FROM {self.jobs} ORDER BY 1").fetchall()
        if len(sites) > 1:
            raise AnalysisError(f"choose a site with --site: {', '.join(row[0] for row in sites if row[0])}")
        site: str | None = sites[0][0]
        return site
