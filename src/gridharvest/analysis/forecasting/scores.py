"""How the daemon's stored forecasts turned out.

A forecast is judged when its interval has ended, however early its job started. Judging each job as it starts would
count the short waits first, and leave out just those that are late.
"""

from dataclasses import asdict
from datetime import timedelta

import duckdb
import pandas as pd

from gridharvest.analysis.forecasting.accuracy import ROUNDING_S, accuracy, needed_widening
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.simulator.jobs import Floats

FEWEST_SUBMISSIONS = 20
"""With fewer, a site's forecasts are not judged."""
SCORE_WINDOWS = {"1d": timedelta(days=1), "7d": timedelta(days=7), "30d": timedelta(days=30)}

_WIDENING_WINDOW = timedelta(days=7)
_COUNTS = ["submissions", "jobs", "still_waiting"]
_FIGURES = ["coverage", "early", "late", "median_error_s", "log_error"]


def forecast_scores(connection: duckdb.DuckDBPyConnection, selection: Selection, at_s: float) -> pd.DataFrame:
    """Return a row for each selected site that has forecasts, and each `window` that ends at the moment.

    It counts the `submissions` and `jobs` whose intervals ended in the window, and those `still_waiting`. It has their
    coverage and errors as in `Accuracy`, unless they are too few, and the `widening` of the site's next forecast.
    """
    query = f"""
        SELECT DISTINCT site FROM forecast_records
        WHERE {selection.whole_sites.condition} AND epoch(forecast_at) <= ? ORDER BY site"""
    sites = [site for (site,) in connection.execute(query, [at_s]).fetchall()]
    rows = []
    if sites:
        issued = _outcomes(connection, selection, at_s, max(SCORE_WINDOWS.values()), "start")
        unwidened = _outcomes(connection, selection, at_s, _WIDENING_WINDOW, "unwidened")
    for site in sites:
        of_site = {"site": site, "widening": _widening(unwidened[unwidened["site"] == (site or "")])}
        for window, length in SCORE_WINDOWS.items():
            judged = issued[(issued["site"] == (site or "")) & (issued["due_s"] > at_s - length.total_seconds())]
            rows.append(of_site | {"window": window} | _score(judged))
    return pd.DataFrame(rows, columns=["site", "window", *_COUNTS, *_FIGURES, "widening"])


def widening_at(connection: duckdb.DuckDBPyConnection, site: str | None, at_s: float) -> float:
    """Return the factor by which the site's intervals should have been wider, as far as was known at the moment."""
    return _widening(_outcomes(connection, Selection(site or ""), at_s, _WIDENING_WINDOW, "unwidened"))


def _outcomes(
    connection: duckdb.DuckDBPyConnection, selection: Selection, at_s: float, window: timedelta, interval: str
) -> pd.DataFrame:
    """Return the forecasts whose `interval`, "start" or "unwidened", ended in the window, as known at the moment.

    Waits count from each job's earliest start. A job that had not started has the time that it had waited by then.
    """

    def wait_until(instant_s: str) -> str:
        return f"greatest({instant_s} - epoch(earliest_at), 0)"

    # Nothing is known of the time since a source's queue was last read.
    last_reads = """(
        SELECT source, epoch(max(seen_at)) AS read_s FROM (
            SELECT source, seen_at FROM live_queues UNION ALL SELECT source, forecast_at FROM forecast_records
        ) GROUP BY source
    )"""
    return connection.execute(
        f"""
        SELECT coalesce(site, '') AS site, forecast_at, submission, epoch({interval}_high) AS due_s,
            {wait_until(f"epoch({interval}_low)")} AS low_s, {wait_until("epoch(start_at)")} AS middle_s,
            {wait_until("due_s")} AS high_s, {wait_until("least(epoch(waited_until), $at)")} AS real_s,
            (epoch(started_at) <= $at) IS TRUE AS has_started,
            NOT has_started AND (outcome = 'waiting' OR epoch(waited_until) > $at) AS is_waiting
        FROM forecasts JOIN {last_reads} USING (source)
        WHERE {selection.whole_sites.condition} AND due_s > $since AND due_s + {ROUNDING_S} < least(read_s, $at)
            AND (has_started OR epoch(waited_until) > due_s + {ROUNDING_S} AND (outcome <> 'held' OR is_waiting))
        """,
        {"at": at_s, "since": at_s - window.total_seconds()},
    ).df()


def _score(outcomes: pd.DataFrame) -> dict[str, float]:
    submissions = _count_submissions(outcomes)
    counts = {"submissions": submissions, "jobs": len(outcomes), "still_waiting": outcomes["is_waiting"].sum()}
    return counts | (asdict(accuracy(*_waits_and_weights(outcomes))) if submissions >= FEWEST_SUBMISSIONS else {})


def _widening(outcomes: pd.DataFrame) -> float:
    return needed_widening(*_waits_and_weights(outcomes)) if _count_submissions(outcomes) >= FEWEST_SUBMISSIONS else 1.0


def _count_submissions(outcomes: pd.DataFrame) -> int:
    return len(outcomes.drop_duplicates(["forecast_at", "submission"]))


def _waits_and_weights(outcomes: pd.DataFrame) -> list[Floats]:
    """Return the arguments of `accuracy`. The jobs of one submission fare alike, so together they count as one."""
    weights = 1 / outcomes.groupby(["forecast_at", "submission"])["real_s"].transform("size")
    return [*outcomes[["low_s", "middle_s", "high_s", "real_s"]].to_numpy(float).T, weights.to_numpy(float)]
