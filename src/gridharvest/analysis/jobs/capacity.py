"""How many cores a site has, and how many GPUs and how much memory."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.jobs.times import RAN, dated_jobs, peak_use

# A site with more jobs is searched for its peak every quarter of an hour, not every second.
_MOST_JOBS_BY_SECOND = 100_000
_STEP_S = 900
PEAK_BASIS = "assumed: the most cores seen in use at once"


@dataclass(frozen=True)
class Capacity:
    """A site's number of cores over time, and how it is known."""

    changes: list[tuple[float, float]]
    """In order: an instant in Unix seconds, and the cores from then on. The first size also holds before it."""
    basis: str

    @property
    def latest(self) -> float:
        """The last size that was not 0."""
        return next(cores for _, cores in reversed(self.changes) if cores > 0)

    def at(self, instants: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the number of cores at each instant."""
        since, cores = np.transpose(self.changes)
        return np.asarray(cores[np.maximum(np.searchsorted(since, instants, "right") - 1, 0)])


def site_capacities(
    connection: duckdb.DuckDBPyConnection, sites: Collection[str], peak_of: Callable[[str], float] | None = None
) -> dict[str, Capacity]:
    """Return each site's stated size, else its inventory's, else its peak use, if the store has any of them.

    The empty string stands for the jobs with no site. `peak_of` serves a caller that has read the jobs already.
    """
    found: dict[str, Capacity] = {}
    for method in (_stated, _inventory):
        if missing := [site for site in sites if site not in found]:
            found |= method(connection, missing)
    if missing := [site for site in sites if site not in found]:
        peaks = {site: peak_of(site) for site in missing} if peak_of else _peaks(connection, missing)
        found |= {site: Capacity([(-np.inf, peak)], PEAK_BASIS) for site, peak in peaks.items() if peak > 0}
    return found


def listed_capacities(connection: duckdb.DuckDBPyConnection, resource: str) -> dict[str, Capacity]:
    """Return the "gpus" or the GiB of "memory" of each site whose rules or inventory give them."""
    changes = connection.execute(
        """SELECT site, list((since, size) ORDER BY since), any_value(basis) FROM (
            SELECT site, since, any_value(basis) AS basis,
                sum(sum(change)) OVER (PARTITION BY site ORDER BY since) AS size
            FROM (
                SELECT coalesce(site, '') AS site, basis, unnest([start_s, end_s]) AS since,
                    unnest([amount, -amount]) AS change
                FROM capacity_spans WHERE resource = ?
            ) WHERE since < 'inf' GROUP BY site, since
        ) GROUP BY site""",
        [resource],
    ).fetchall()
    return {site: Capacity(steps, basis) for site, steps, basis in changes}


def peak_cores(start_s: NDArray[np.float64], end_s: NDArray[np.float64], cores: NDArray[np.number]) -> float:
    """Return the most cores, or GPUs, in use at once. A job that did not run has NaN for its times."""
    ran = (end_s >= start_s) & (cores > 0)
    cores = cores[ran]
    step_s = 1 if len(cores) <= _MOST_JOBS_BY_SECOND else _STEP_S
    steps = np.floor(np.concatenate([start_s[ran], end_s[ran]]) / step_s)
    codes, distinct = pd.factorize(steps)
    net_changes = np.bincount(codes, np.concatenate([cores, -cores]))[np.argsort(distinct)]
    return float(max(np.cumsum(net_changes).max(initial=0), cores.max(initial=0)))


def _stated(connection: duckdb.DuckDBPyConnection, sites: list[str]) -> dict[str, Capacity]:
    changes = connection.execute(
        """SELECT site, list((since, cores) ORDER BY since) FROM (
            SELECT coalesce(site, '') AS site, coalesce(epoch(valid_from), '-inf') AS since, max(cores)::DOUBLE AS cores
            FROM sites WHERE cores > 0 GROUP BY ALL
        ) WHERE site IN ? GROUP BY site""",
        [sites],
    ).fetchall()
    return {site: Capacity(steps, "stated") for site, steps in changes}


def _inventory(connection: duckdb.DuckDBPyConnection, sites: list[str]) -> dict[str, Capacity]:
    if not connection.execute("SELECT 1 FROM hosts WHERE cores > 0 LIMIT 1").fetchall():
        return {}
    hosts = connection.execute(
        f"""WITH used AS MATERIALIZED (
            SELECT coalesce(site, '') AS place, host
            FROM (SELECT DISTINCT site, host FROM {Selection().jobs} WHERE host IS NOT NULL)
        ), listed AS (
            SELECT coalesce(site, used.place, '') AS place, host,
                arg_max(cores, coalesce(valid_from, '-infinity')) AS cores,
                min(coalesce(epoch(valid_from), '-inf')) AS since, max(coalesce(epoch(valid_to), 'inf')) AS until
            FROM hosts LEFT JOIN used USING (host) WHERE cores > 0 GROUP BY ALL
        ) SELECT place, cores::DOUBLE AS cores, since, until FROM listed FULL JOIN used USING (place, host)
        WHERE place IN ?""",
        [sites],
    ).df()
    found = {}
    for site, own in hosts.groupby("place"):
        # An inventory that misses many of the hosts in use would make the site look overfull.
        if own["cores"].isna().mean() <= 0.05:
            added = own.groupby("since")["cores"].sum()
            removed = own.groupby("until")["cores"].sum()
            sizes = added.sub(removed, fill_value=0).sort_index().cumsum()
            if sizes.max() > 0:
                found[str(site)] = Capacity(list(zip(sizes.index, sizes, strict=True)), "the inventory")
    return found


def _peaks(connection: duckdb.DuckDBPyConnection, sites: list[str]) -> dict[str, float]:
    ran = f"(FROM {dated_jobs(Selection())} WHERE {RAN} AND cores > 0)"
    spans = f"""
        SELECT place, cores, floor(start_s / step_s)::BIGINT AS start, floor(end_s / step_s)::BIGINT AS finish
        FROM {ran} AS job JOIN sizes ON job.site IS NOT DISTINCT FROM sizes.site"""
    peaks = connection.execute(
        f"""WITH sizes AS MATERIALIZED (
            SELECT site, max(cores) AS widest, row_number() OVER (ORDER BY site)::INTEGER AS place,
                if(count(*) <= {_MOST_JOBS_BY_SECOND}, 1, {_STEP_S}) AS step_s
            FROM {ran} GROUP BY site HAVING coalesce(site, '') IN ?
        )
        SELECT coalesce(site, ''), greatest(peak, widest)::DOUBLE FROM ({peak_use(spans)}) JOIN sizes USING (place)""",
        [sites],
    ).fetchall()
    return dict(peaks)
