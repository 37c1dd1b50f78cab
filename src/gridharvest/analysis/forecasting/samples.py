"""The forecasts by which the daemon keeps score: a sample of the jobs that have come since its last round.

No job is taken twice. One that waits long would otherwise count many times, and for no other reason than its fate.
"""

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.forecasting.futures import interval, widened
from gridharvest.analysis.forecasting.outlook import read_outlook
from gridharvest.common.instants import instant_at

MOST_PER_ROUND = 100
MOST_PER_SUBMISSION = 10

_JOB = ["source", "cluster", "job_id"]
_OF_THE_QUEUE = [*_JOB, "site", "user_name", "queue", "submitted_at", "expected_start_at"]
_NEW_JOBS = """
    SELECT live.* FROM live_jobs live
    WHERE state = 'waiting' AND counted AND NOT EXISTS (
        FROM forecast_records stored WHERE stored.source = live.source AND stored.job_id = live.job_id
            AND stored.cluster IS NOT DISTINCT FROM live.cluster
            AND stored.submitted_at IS NOT DISTINCT FROM live.submitted_at
    ) AND (submitted_at <= (
        SELECT max(forecast_at) FROM forecast_records stored WHERE stored.site IS NOT DISTINCT FROM live.site
    )) IS NOT TRUE"""


def sites_with_new_jobs(connection: duckdb.DuckDBPyConnection) -> list[str | None]:
    """Return the sites at which a job waits that came after their last stored forecast."""
    return [site for (site,) in connection.sql(f"SELECT DISTINCT site FROM ({_NEW_JOBS}) ORDER BY site").fetchall()]


def sample_forecasts(connection: duckdb.DuckDBPyConnection, site: str | None) -> pd.DataFrame:
    """Forecast the site's live queue as `forecast` does, and return rows of `forecast_records` for some new jobs."""
    outlook = read_outlook(connection, site)
    queue = outlook.queue
    earliest_s = np.fmax((queue["eligible_at"] - instant_at(0)).dt.total_seconds().to_numpy(float), outlook.at_s)
    start_s = outlook.sample(widen=1).start_s
    unwidened_low, _, unwidened_high = interval(start_s)
    low, middle, high = interval(earliest_s + widened(np.maximum(start_s - earliest_s, 0), outlook.widen))
    starts_s = {
        "start_at": middle,
        "start_low": low,
        "start_high": high,
        "unwidened_low": unwidened_low,
        "unwidened_high": unwidened_high,
    }
    forecasts = queue[_OF_THE_QUEUE].assign(
        forecast_at=instant_at(outlook.at_s),
        submission=_submissions(queue),
        earliest_at=pd.to_datetime(earliest_s, unit="s", utc=True),
        widened_by=outlook.widen,
        **{name: pd.to_datetime(seconds.round(), unit="s", utc=True) for name, seconds in starts_s.items()},
    )
    new = connection.execute(f"FROM ({_NEW_JOBS}) WHERE site IS NOT DISTINCT FROM ?", [site]).df()[_JOB]
    return _some_of(forecasts.dropna(subset="start_at").merge(new), seed=int(outlook.at_s))


def _submissions(queue: pd.DataFrame) -> pd.Series:
    """Number the submissions: the jobs that one user submitted in one minute, and so also the tasks of an array."""
    keys = [queue["user_name"], queue["submitted_at"].dt.floor("min")]
    return queue.groupby(keys, dropna=False).ngroup()


def _some_of(forecasts: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return rows drawn at random from each submission in turn."""
    shuffled = forecasts.sample(frac=1, random_state=seed)
    turn = shuffled.groupby("submission").cumcount()
    drawn = turn[turn < MOST_PER_SUBMISSION].sort_values(kind="stable").index[:MOST_PER_ROUND]
    return forecasts.loc[drawn.sort_values()]
