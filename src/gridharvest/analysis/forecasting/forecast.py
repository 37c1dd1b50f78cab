"""When each waiting job will start."""

from dataclasses import replace
from datetime import date
from typing import Any

import duckdb
import pandas as pd

from gridharvest.analysis.forecasting.futures import Futures, interval_columns
from gridharvest.analysis.forecasting.known import STARTED, passing
from gridharvest.analysis.forecasting.outlook import Outlook, read_outlook
from gridharvest.analysis.jobs.selection import Selectable, Selection, require_store, selected
from gridharvest.analysis.simulation.inputs import SiteOrFile
from gridharvest.common.errors import AnalysisError
from gridharvest.common.instants import instant_at

_OF_THE_QUEUE = ["user_name", "queue", "job_name", "state", "submitted_at"]


def forecast(
    connection: duckdb.DuckDBPyConnection,
    selection: Selectable = Selection(),
    *,
    saved_queue: pd.DataFrame | None = None,
    at: date | str | None = None,
    site_file: SiteOrFile | None = None,
    widen: float | None = None,
    **filters: Any,
) -> pd.DataFrame:
    """Return a row for each waiting job and array task of one site, with its `start_at` and the `reason` for its wait.

    `start_low` and `start_high` bound an 80% interval, which is `widened_by` the factor `widen`, or else as the site's
    score calls for. All three times are missing where no forecast is possible, and `reason` then says why. The queue is
    the live one, or what `read_queue` returned, or the one that the records show for the moment `at`. Nothing from
    after that moment is used. The site is calibrated unless `site_file` gives a model. All jobs are simulated, and
    filters on users and the like choose the rows.
    """
    chosen = selected(selection, filters)
    outlook = read_outlook(
        connection, site_to_forecast(connection, chosen), queue=saved_queue, at=at, site_file=site_file
    )
    require_names_in(outlook, chosen)
    is_chosen = passing(connection, outlook.queue.assign(site=outlook.name), chosen)
    starts = starts_of(outlook.sample(widen=widen)).assign(widened_by=float(widen or outlook.widen))
    return starts[is_chosen[starts.index]].reset_index(drop=True)


def require_names_in(outlook: Outlook, chosen: Selection) -> None:
    """Raise `AnalysisError` for a chosen user, group, queue or workload that neither the history nor the queue has."""
    if chosen.partial_by:
        replace(chosen, site=None, not_site=None).require_names(outlook.known)


def starts_of(futures: Futures) -> pd.DataFrame:
    """Return what `forecast` does for all the waiting jobs, each under its row's number in the queue."""
    queue = futures.queue.reindex(columns=["job_id", *_OF_THE_QUEUE, "reason"])
    starts = queue[["job_id"]].assign(**interval_columns("start", futures.start_s), reason=pd.Series(futures.reason))
    starts = starts.join(queue[_OF_THE_QUEUE]).assign(
        scheduler_reason=queue["reason"], forecast_at=instant_at(futures.at_s)
    )
    return starts[~queue["state"].isin(STARTED)]


def site_to_forecast(connection: duckdb.DuckDBPyConnection, selection: Selection) -> str | None:
    """Return the one selected site. It may have rules or a queue, and no finished job yet."""
    require_store(connection)
    sites = """(
        SELECT site FROM jobs WHERE counted UNION SELECT site FROM rule_records UNION SELECT site FROM live_queues
    )"""
    rows = connection.execute(f"SELECT site, {selection.whole_sites.condition} FROM {sites} ORDER BY 1").fetchall()
    chosen: list[str | None] = [site for site, is_chosen in rows if is_chosen]
    if len(chosen) > 1:
        raise AnalysisError(f"choose a site with --site: {', '.join(filter(None, chosen))}")
    if not chosen:
        known = ", ".join(site for site, _ in rows if site)
        hint = f"its sites are {known}" if known else "it names none"
        raise AnalysisError(f"the store has no jobs, rules or queue of such a site; {hint}")
    return chosen[0]
