"""The jobs of some months, added up by all that decides their summary record and whether they can be in one."""

from collections.abc import Mapping
from datetime import date

import duckdb
import pandas as pd

from gridharvest.analysis.apel.months import END_MONTH
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.jobs.times import dated_jobs
from gridharvest.common.errors import AnalysisError
from gridharvest.common.quoting import literal

# APEL reads these as no value.
_NO_NAME = "('', 'none', 'null')"
# Times outside the years 1970 to 2099 are errors in the records.
_DATED = "end_s BETWEEN 0 AND 4102444800"
_HAS_RUN = "coalesce(started_at IS NOT NULL OR wall_s > 0 OR cpu_s > 0, false)"


def tally_jobs(
    connection: duckdb.DuckDBPyConnection,
    selection: Selection,
    months: list[date],
    *,
    hs23: float | None,
    site_names: Mapping[str, str],
    vos: Mapping[str, str],
    users: bool,
) -> pd.DataFrame:
    """Return sums for the selected jobs that ended in `months`. Raises `AnalysisError` if there are none.

    A row is one `month`, `site`, `vo`, `user`, `nodes` and `cores`, and is alike in `has_run`, `is_vm`,
    `lacks_wall`, `lacks_score` and `lacks_cpu`. Durations are seconds, and wall time is not multiplied by cores.
    `hs23` stands in for a missing score.
    """
    tallies = connection.execute(
        f"""WITH sums AS (
            SELECT {END_MONTH} AS month, site, group_name, {"user_name" if users else "NULL::VARCHAR"} AS user_name,
                nodes, nullif(cores, 0) AS cores, kind = 'vm' AS is_vm,
                {_HAS_RUN} AS has_run, wall_s IS NULL AS lacks_wall,
                -- A job of no length adds nothing, whatever its score.
                coalesce(score IS NULL AND (wall_s > 0 OR cpu_s > 0), false) AS lacks_score,
                coalesce(cpu_s IS NULL AND wall_s > 0, false) AS lacks_cpu,
                count(*) AS jobs, count(suspect) AS suspect_jobs, count(*) FILTER (kind = 'payload') AS payloads,
                count(*) FILTER (hs23 IS DISTINCT FROM score) AS assumed_jobs,
                min(end_s) AS first_end_s, max(end_s) AS last_end_s, min(host) AS example_host,
                fsum(wall_s) AS wall_s, fsum(cpu_s) AS cpu_s,
                fsum(wall_s * score) AS hs23_wall_s, fsum(cpu_s * score) AS hs23_cpu_s
            FROM (SELECT *, coalesce(nullif(hs23, 0), $hs23::DOUBLE) AS score FROM {dated_jobs(selection)})
            WHERE CASE WHEN {_DATED} THEN list_contains($months, {END_MONTH}) END
            GROUP BY ALL
        )
        SELECT * EXCLUDE (site, group_name, user_name), {_renamed("site", site_names)} AS site,
            {_renamed("group_name", vos)} AS vo, {_renamed("user_name", {})} AS user
        FROM sums""",
        {"hs23": hs23, "months": months},
    ).df()
    if tallies.empty:
        raise AnalysisError(_no_jobs(connection, selection, months))
    for column in ("site", "vo", "user"):
        tallies[column] = _one_spelling(tallies[column])
    return tallies


def count_undated(connection: duckdb.DuckDBPyConnection, selection: Selection) -> int:
    """Return how many of the selected jobs ran, but have no end that could place them in a month."""
    query = f"SELECT count(*) FROM {dated_jobs(selection)} WHERE {_HAS_RUN} AND ({_DATED}) IS NOT TRUE"
    return int(connection.execute(query).fetchall()[0][0])


def _renamed(column: str, names: Mapping[str, str]) -> str:
    """Return SQL for the new name of the first pattern that fits `column`, and else for its own."""
    cases = [
        f"CASE WHEN coalesce({column}, '') = {literal(pattern)} OR coalesce({column}, '') GLOB {literal(pattern)} "
        f"THEN {literal(name)} END"
        for pattern, name in names.items()
    ]
    name = f"trim(coalesce({', '.join([*cases, column])}))"
    return f"CASE WHEN lower({name}) NOT IN {_NO_NAME} THEN {name} END"


def _one_spelling(names: pd.Series) -> pd.Series:
    """APEL's database ignores letter case, so a record for ATLAS would replace the one for atlas."""
    names = names.astype("str")
    return names.groupby(names.str.lower(), dropna=False).transform("max")


def _no_jobs(connection: duckdb.DuckDBPyConnection, selection: Selection, months: list[date]) -> str:
    ((first, last),) = connection.execute(
        f"SELECT min({END_MONTH}), max({END_MONTH}) FROM {dated_jobs(selection)} WHERE {_HAS_RUN} AND {_DATED}"
    ).fetchall()
    if first is None:
        return "none of the selected jobs ran and has a time of end"
    asked = " or ".join(f"{month:%Y-%m}" for month in months)
    return f"no selected job ended in {asked}; give --month with one from {first:%Y-%m} to {last:%Y-%m}"
