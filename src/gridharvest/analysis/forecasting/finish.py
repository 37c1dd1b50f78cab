"""When the last of a workload's running and waiting jobs will end, over all its sites."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.forecasting.forecast import require_names_in, site_to_forecast
from gridharvest.analysis.forecasting.futures import Futures, interval_columns
from gridharvest.analysis.forecasting.known import STARTED, passing, queue_in_records, store_at
from gridharvest.analysis.forecasting.outlook import Outlook, read_outlook
from gridharvest.analysis.jobs.plain_values import as_instant
from gridharvest.analysis.jobs.selection import Selectable, Selection, require_store, selected
from gridharvest.analysis.jobs.times import dated_jobs
from gridharvest.analysis.presenting.readable import counted
from gridharvest.analysis.simulation.inputs import SiteOrFile
from gridharvest.common.errors import AnalysisError
from gridharvest.common.instants import instant_at
from gridharvest.simulator.jobs import Floats
from gridharvest.simulator.model.site import Site

_POOL = "(the workload's slots)"
_MOST_FINISHED = 20_000
_RUNS = 200
# Where a job ran says nothing of the slots in the pool.
_OF_ONE_SITE = ["hosts", "nodes", "gpus", "gpu_model", "constraints", "reservation", "extra"]


@dataclass(frozen=True)
class Finish:
    """The result of `forecast_finish`."""

    end_at: datetime | None
    """When the last job ends, within an 80% interval. It is None if a job has no forecast."""
    end_low: datetime | None
    end_high: datetime | None
    forecast_at: datetime
    sites: pd.DataFrame
    """For each site its `running` and `waiting` jobs, those `not_forecast`, and when the last of the others ends."""
    notes: list[str]


def forecast_finish(
    connection: duckdb.DuckDBPyConnection,
    selection: Selectable = Selection(),
    *,
    saved_queue: pd.DataFrame | None = None,
    at: date | str | None = None,
    site_file: SiteOrFile | None = None,
    **filters: Any,
) -> Finish:
    """Return when the selected jobs that are running or waiting, at any site, will all have ended.

    The queues are the live ones, or as for `forecast`. Raises `AnalysisError` if no such job is in them.
    """
    chosen = selected(selection, filters)
    present, at_s = _queues(connection, chosen, saved_queue, at)
    is_chosen = passing(connection, present, chosen)
    if not is_chosen.any():
        raise AnalysisError("none of these jobs is running or waiting, as far as the store has the sites' queues")
    jobs = present[is_chosen]
    is_waiting = ~jobs["state"].isin(STARTED)

    ends = pd.DataFrame(np.nan, range(_RUNS), jobs.index)
    notes = ["Jobs that have not been submitted yet, or that fail and are run again, are not counted."]
    in_pool = pd.Series(True, jobs.index)
    queued_at = jobs.loc[is_waiting, "site"].unique()
    if site_file is not None and len(queued_at) > 1:
        raise AnalysisError("a site file is of one site, but these jobs wait at several: choose one with --site")
    for seed, site in enumerate(queued_at):
        queue = present[present["site"] == site]
        outlook = read_outlook(connection, site or None, queue=queue, at=instant_at(at_s), site_file=site_file)
        if site_file is not None or outlook.has_rules or Selection().any(outlook.known, "wall_s > 0"):
            own = queue.index.isin(jobs.index)
            ends[queue.index[own]] = _ends(outlook.sample(seed=seed))[:, own]
            in_pool[queue.index[own]] = False
    if in_pool.any():
        ends[jobs.index[in_pool]] = _ends_in_a_pool(connection, chosen, jobs[in_pool], at_s)
    if unplaced := int((in_pool & is_waiting).sum()):
        notes.append(
            f"No site is known yet for {counted(unplaced, 'waiting job')}. They are assumed to get the slots that "
            "the running ones leave, and no others."
        )

    not_forecast = ends.isna().any()
    if not_forecast.any():
        notes.append(
            f"The end is not judged, since {counted(int(not_forecast.sum()), 'job')} cannot be forecast: they are "
            "held, fit nowhere, or wait for a slot while none of them runs."
        )
    tallies = pd.DataFrame({"running": ~is_waiting, "waiting": is_waiting, "not_forecast": not_forecast})
    last_s = ends.T.groupby(jobs["site"]).max().T
    sites = tallies.groupby(jobs["site"]).sum().assign(**interval_columns("end", last_s.to_numpy()))
    whole = interval_columns("end", ends.to_numpy().max(axis=1, keepdims=True))
    return Finish(
        **{name: None if not_forecast.any() else times[0].to_pydatetime() for name, times in whole.items()},
        forecast_at=instant_at(at_s),
        sites=sites.rename(index={"": None}).sort_values("end_at", ascending=False, kind="stable").reset_index(),
        notes=notes,
    )


def _queues(
    connection: duckdb.DuckDBPyConnection, chosen: Selection, saved: pd.DataFrame | None, at: date | str | None
) -> tuple[pd.DataFrame, float]:
    """Return all running and waiting jobs of the chosen sites, where '' is the unnamed one, and the moment."""
    require_store(connection)
    if saved is not None:
        outlook = read_outlook(connection, site_to_forecast(connection, chosen), queue=saved, at=at)
        require_names_in(outlook, chosen)
        return outlook.queue.assign(site=outlook.name or ""), outlook.at_s
    if at is not None:
        chosen.require_jobs(connection)
        at_s = as_instant(at, "at").timestamp()
        queues = [queue_in_records(connection, site, at_s) for site in chosen.found(connection, "site")]
        return pd.concat(queues, ignore_index=True).fillna({"site": ""}).assign(seen_at=instant_at(at_s)), at_s
    ((seen_s,),) = connection.execute("SELECT epoch(max(seen_at)) FROM live_queues").fetchall()
    if seen_s is None:
        raise AnalysisError("no harvest has read a queue: give a saved one with --queue FILE, or a moment with --at")
    chosen.require_names(connection)
    query = (
        f"FROM live_jobs WHERE counted AND {chosen.whole_sites.condition} ORDER BY submitted_at, length(job_id), job_id"
    )
    return connection.execute(query).df().fillna({"site": ""}), seen_s


def _ends(futures: Futures) -> Floats:
    """Return the ends in `_RUNS` rows, repeating the runs if there are fewer."""
    return futures.end_s[np.arange(_RUNS) % len(futures.end_s)]


def _ends_in_a_pool(
    connection: duckdb.DuckDBPyConnection, chosen: Selection, jobs: pd.DataFrame, at_s: float
) -> Floats:
    """Return the ends of jobs that run anywhere, and of those that wait for the slots of these."""
    queue = jobs.drop(columns=_OF_ONE_SITE, errors="ignore").fillna({"cores": 1}).reset_index(drop=True)
    cores = int(queue.loc[queue["state"].isin(STARTED), "cores"].sum())
    if not cores:
        return np.full((_RUNS, len(jobs)), np.nan)
    known = store_at(connection, _POOL, at_s, queue)
    finished = f"""
        SELECT * EXCLUDE ({", ".join(_OF_ONE_SITE)}) REPLACE (coalesce(cores, 1) AS cores),
            least(arrival_s, start_s) AS submit_s
        FROM {dated_jobs(chosen)} WHERE end_s <= ? AND wall_s > 0 ORDER BY end_s DESC, job_id LIMIT {_MOST_FINISHED}"""
    known.register("earlier", connection.sql(finished, params=[at_s]).to_arrow_table())
    known.execute("INSERT INTO finished BY NAME FROM earlier")
    slots = {"name": "slots", "count": max(cores, int(queue["cores"].max())), "cores": 1}
    pool = Site.model_validate({"name": "pool", "nodes": [slots], "scheduler": {"policy": "fcfs"}})
    return _ends(Outlook(_POOL, at_s, queue, known, pool).sample())
