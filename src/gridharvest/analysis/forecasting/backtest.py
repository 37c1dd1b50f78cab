"""Forecast from past moments of a log, with only what was known at each, and score that beside two baselines."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.forecasting.accuracy import accuracy
from gridharvest.analysis.forecasting.futures import LEVELS, interval, with_model_error
from gridharvest.analysis.forecasting.hindcasts import MOST_JOBS, MOST_MOMENTS, Hindcast, hindcast, past_moments
from gridharvest.analysis.forecasting.job_log import JobLog, read_job_log
from gridharvest.analysis.forecasting.known import timed_jobs
from gridharvest.analysis.forecasting.lessons import lessons_of
from gridharvest.analysis.forecasting.outlook import Outlook, read_outlook
from gridharvest.analysis.forecasting.signs import recent_median_wait_s
from gridharvest.analysis.forecasting.simulations import Situation
from gridharvest.analysis.jobs.selection import Selectable, Selection, selected
from gridharvest.analysis.jobs.synthetic import has_synthetic_jobs
from gridharvest.analysis.presenting.documents import as_records
from gridharvest.analysis.simulation.inputs import SiteOrFile
from gridharvest.analysis.simulation.replay import submission_times
from gridharvest.common.errors import AnalysisError
from gridharvest.common.instants import instant_at
from gridharvest.simulator.jobs import Floats

_MOMENTS_WITH_RULES = 30
_RUNS = 30
# Without rules, the hardware is measured anew at every so many moments.
_MOMENTS_A_MODEL = 20
_ANSWERS = {"forecast": "middle_s", "time limits": "by_limits_s", "recent median": "recent_median_s"}
_FIGURES = ("log_error", "within_two", "median_error_s", "coverage")


@dataclass(frozen=True)
class Backtest:
    site: str | None
    synthetic: bool
    waits: pd.DataFrame
    """A row for each job that waited at a moment `at_s`, and started later. `is_new` says that it had just been
    submitted. From the moment on, it waited `real_s`; `low_s`, `middle_s` and `high_s` are the forecast, or NaN, and
    `by_limits_s` and `recent_median_s` the baselines."""

    @property
    def scores(self) -> pd.DataFrame:
        """The figures of each `answer`, for the `jobs` that were "waiting" and for "new" ones. Moments weigh alike."""
        rows = []
        for is_new, jobs in self.waits.dropna(subset="middle_s").groupby("is_new"):
            for answer, column in _ANSWERS.items():
                scored = jobs.dropna(subset=column)
                if scored.empty:
                    continue
                weights = 1 / scored.groupby("at_s")["real_s"].transform("size").to_numpy()
                low_s, middle_s, high_s, real_s = scored[["low_s", column, "high_s", "real_s"]].to_numpy().T
                figures = asdict(accuracy(low_s, middle_s, high_s, real_s, weights))
                if answer != "forecast":
                    figures["coverage"] = None
                about = {"jobs": "new" if is_new else "waiting", "answer": answer, "count": len(scored)}
                rows.append(about | {"moments": scored["at_s"].nunique()} | {name: figures[name] for name in _FIGURES})
        return pd.DataFrame(rows, columns=["jobs", "answer", "count", "moments", *_FIGURES])

    def document(self) -> dict[str, Any]:
        """Return what `validate --forecasts --json` prints."""
        return {
            "site": self.site,
            "synthetic": self.synthetic,
            "moments": self.waits["at_s"].nunique(),
            "without_forecast": int(self.waits["middle_s"].isna().sum()),
            "scores": as_records(self.scores),
        }


def backtest(
    connection: duckdb.DuckDBPyConnection,
    selection: Selectable = Selection(),
    *,
    site_file: SiteOrFile | None = None,
    progress: Callable[[str], None] | None = None,
    **filters: Any,
) -> Backtest:
    """Forecast one site's queue at up to 120 moments among its latest jobs, and compare with what happened.

    Filters choose the jobs that are scored, and `since` and `until` the moments. A `site_file` replaces the model
    that each forecast would calibrate. Raises `AnalysisError` if the log records no waits.
    """
    chosen = selected(selection, filters).at_its_site(connection)
    name = chosen.whole_load.single_site(connection)
    submit_s = submission_times(connection, chosen.whole_load)[-2 * MOST_JOBS :]
    if len(submit_s) < 2 or not chosen.any(connection, "wait_s > 0"):
        raise AnalysisError("a backtest needs jobs that waited, with their times, and the selected ones have none")
    parts = []
    for part in _forecasts(connection, name, chosen, submit_s, site_file):
        parts.append(part)
        if progress:
            progress(f"moment {len(parts)}")
    if not any(map(len, parts)):
        raise AnalysisError("none of the selected jobs was waiting at any of the moments that were tried")
    return Backtest(name, has_synthetic_jobs(connection, chosen), pd.concat(parts, ignore_index=True))


def _forecasts(
    connection: duckdb.DuckDBPyConnection,
    name: str | None,
    chosen: Selection,
    submit_s: Floats,
    site_file: SiteOrFile | None,
) -> Iterator[pd.DataFrame]:
    """Yield the rows of `Backtest.waits` for one moment after another."""
    # Only the chosen jobs have a place.
    rows = f"""(
        SELECT *, if({chosen.condition}, 0, NULL) AS place, NULL::DOUBLE AS run_s FROM {timed_jobs(name)}
        WHERE submit_s <= {submit_s[-1]}
        QUALIFY end_s >= {submit_s[0]} OR rank() OVER (ORDER BY submit_s DESC) <= {len(submit_s) + MOST_JOBS}
    )"""

    def known_at(at_s: float) -> tuple[Outlook, JobLog]:
        outlook = read_outlook(connection, name, at=instant_at(at_s), site_file=site_file)
        log = read_job_log(connection, rows, outlook.site)
        assert log
        return outlook, log

    outlook, log = known_at((submit_s[0] + submit_s[-1]) / 2)
    if outlook.has_rules:
        moments_s = past_moments(log, submit_s, _MOMENTS_WITH_RULES)
        for at_s in moments_s[moments_s >= outlook.at_s]:
            then, log = known_at(at_s)
            situation = Situation(then.site, log.as_known_at(at_s), at_s, then.usage)
            yield _compared(situation, log, _simulated_interval(situation))
        return
    hindcasts: list[Hindcast] = []
    scored = 0
    for at_s in past_moments(log, submit_s, 2 * MOST_MOMENTS):
        is_scored = at_s >= outlook.at_s
        if scored and scored % _MOMENTS_A_MODEL == 0:
            outlook, log = known_at(at_s)
        situation = Situation(outlook.site, log.as_known_at(at_s), at_s)
        now = hindcast(situation)
        if is_scored:
            scored += 1
            yield _compared(situation, log, _learnt_interval(situation, now, hindcasts, log))
        hindcasts.append(now)


def _simulated_interval(situation: Situation) -> Floats:
    """Return the three rows of the present jobs' waits, as `forecast` gives them where it learns nothing."""
    delay_s = situation.simulate(_RUNS).start_s - situation.at_s
    return interval(with_model_error(delay_s, np.random.default_rng(0)))


def _learnt_interval(situation: Situation, now: Hindcast, earlier: list[Hindcast], log: JobLog) -> Floats:
    lessons = lessons_of(earlier, log, situation.at_s)
    if lessons is None or not len(now.job):
        return _simulated_interval(situation)
    waits_s = np.full((len(LEVELS), len(situation.present)), np.nan)
    levels = np.repeat(np.array(LEVELS)[:, None], len(now.job), axis=1)
    waits_s[:, np.isin(situation.log.serial[situation.present], now.job)] = lessons.delays_s(now.signs, levels)
    return waits_s


def _compared(situation: Situation, log: JobLog, waits_s: Floats) -> pd.DataFrame:
    """Return the chosen jobs that waited and went on to start, given the forecast for all present ones."""
    at_s = situation.at_s
    job = situation.log.serial[situation.present]
    has_limit = log.jobs.limit_s[job] > 0
    columns = {
        "at_s": at_s,
        "job_id": log.job_id.take(job).to_numpy(),
        "is_new": log.jobs.submit_s[job] == at_s,
        "real_s": log.start_s[job] - at_s,
        **dict(zip(("low_s", "middle_s", "high_s"), waits_s, strict=True)),
        "by_limits_s": situation.starts_by_limits() - at_s if 2 * has_limit.sum() > len(job) else np.nan,
        "recent_median_s": recent_median_wait_s(situation),
    }
    return pd.DataFrame(columns).loc[situation.waiting & np.isfinite(log.start_s[job]) & (log.place[job] >= 0)]
