"""How many cores a site has."""

from dataclasses import dataclass

import duckdb
import numpy as np
from numpy.typing import NDArray

from gridharvest.analysis.selection import Selection

# Past this many jobs the peak is looked for once a minute, not once a second.
_MOST_JOBS_BY_SECOND = 500_000
PEAK_BASIS = "assumed: the most cores seen in use at once"


@dataclass(frozen=True)
class Capacity:
    changes: list[tuple[float, float]]
    """In order: an instant in Unix seconds, and the cores from then on. The first size also holds before it."""
    basis: str

    @property
    def latest(self) -> float:
        return next(cores for _, cores in reversed(self.changes) if cores > 0)

    def at(self, instants: NDArray[np.float64]) -> NDArray[np.float64]:
        since, cores = np.transpose(self.changes)
        return np.asarray(cores[np.maximum(np.searchsorted(since, instants, "right") - 1, 0)])


def site_capacity(connection: duckdb.DuckDBPyConnection, site: str | None) -> Capacity | None:
    """The stated size, else the inventory's, else the peak use. None if the store has none of them."""
    return _stated(connection, site) or _inventory(connection, site) or _peak(connection, site)


def jobs_of(selection: Selection, site: str | None) -> str:
    """A subquery for one site's jobs, where None means the jobs with no site."""
    condition = "IS NULL" if site is None else f"= {duckdb.ConstantExpression(site)}"
    return f"(FROM {selection.jobs} WHERE site {condition})"


def _stated(connection: duckdb.DuckDBPyConnection, site: str | None) -> Capacity | None:
    changes = connection.execute(
        """SELECT coalesce(epoch(valid_from), '-inf') AS since, max(cores)::DOUBLE FROM sites
        WHERE site IS NOT DISTINCT FROM ? AND cores > 0 GROUP BY since ORDER BY since""",
        [site],
    ).fetchall()
    return Capacity(changes, "stated") if changes else None


def _inventory(connection: duckdb.DuckDBPyConnection, site: str | None) -> Capacity | None:
    if not connection.execute("SELECT 1 FROM hosts WHERE cores > 0 LIMIT 1").fetchall():
        return None
    used = f"SELECT DISTINCT host FROM {jobs_of(Selection(), site)} WHERE host IS NOT NULL"
    hosts = connection.execute(
        f"""WITH used AS MATERIALIZED ({used}), listed AS (
            SELECT host, arg_max(cores, coalesce(valid_from, '-infinity')) AS cores,
                min(coalesce(epoch(valid_from), '-inf')) AS since, max(coalesce(epoch(valid_to), 'inf')) AS until
            FROM hosts WHERE cores > 0 AND (site IS NOT DISTINCT FROM ? OR site IS NULL AND host IN (FROM used))
            GROUP BY host
        ) SELECT cores, since, until FROM listed FULL JOIN used USING (host)""",
        [site],
    ).df()
    # An inventory that misses many of the hosts in use would make the site look overfull.
    if hosts.empty or hosts["cores"].isna().mean() > 0.05:
        return None
    hosts = hosts.dropna()
    added, removed = (hosts.groupby(bound)["cores"].sum().astype(float) for bound in ("since", "until"))
    sizes = added.sub(removed, fill_value=0).sort_index().cumsum()
    return Capacity(list(zip(sizes.index, sizes, strict=True)), "the inventory") if sizes.max() > 0 else None


def _peak(connection: duckdb.DuckDBPyConnection, site: str | None) -> Capacity | None:
    ran = f"FROM {jobs_of(Selection(), site)} WHERE ended_at > started_at AND cores > 0"
    ((jobs, widest),) = connection.execute(f"SELECT count(*), max(cores) {ran}").fetchall()
    if not jobs:
        return None
    step_ms = 1000 if jobs <= _MOST_JOBS_BY_SECOND else 60_000
    ((peak,),) = connection.execute(f"""
        SELECT max(busy) FROM (
            SELECT sum(sum(change)) OVER (ORDER BY tick) AS busy FROM (
                SELECT epoch_ms(started_at) // {step_ms} AS tick, cores AS change {ran}
                UNION ALL SELECT epoch_ms(ended_at) // {step_ms}, -cores {ran}
            ) GROUP BY tick)""").fetchall()
    return Capacity([(-np.inf, float(max(peak, widest)))], PEAK_BASIS)
