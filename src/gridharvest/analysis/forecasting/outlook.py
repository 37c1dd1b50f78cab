"""A site at one moment, made ready to be forecast."""

import time
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.calibration.calibrate import measured_site
from gridharvest.analysis.calibration.declared.rules import read_rules
from gridharvest.analysis.forecasting.futures import Futures, widened, with_model_error
from gridharvest.analysis.forecasting.job_log import JobLog, read_job_log
from gridharvest.analysis.forecasting.known import STARTED, live_queue, queue_in_records, store_at, write_queue
from gridharvest.analysis.forecasting.lessons import Lessons, learn
from gridharvest.analysis.forecasting.reasons import NO_SIZE, reasons_for_waiting
from gridharvest.analysis.forecasting.scores import widening_at
from gridharvest.analysis.forecasting.simulations import Situation
from gridharvest.analysis.jobs.outcomes import REPLAYABLE
from gridharvest.analysis.jobs.plain_values import as_instant
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.simulation.inputs import SiteOrFile, as_site
from gridharvest.analysis.simulation.past_usage import billed_usage, decayed, read_past_usage
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.engine.state import WEIGHTED
from gridharvest.simulator.jobs import PastUsage
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.policies import built_in

_TIME_TO_SAVE = timedelta(minutes=5)


@dataclass(frozen=True)
class Outlook:
    """All that a forecast may know. `read_outlook` makes one."""

    name: str | None
    """The site's name in the store."""
    at_s: float
    queue: pd.DataFrame
    known: duckdb.DuckDBPyConnection
    """The store as it was at the moment."""
    given_site: Site | None = None
    widen: float = 1
    """How much the daemon's forecasts had needed widening by then. They say nothing of a given site."""

    @cached_property
    def site(self) -> Site:
        """The model, which draws no random holds: the queue shows the real ones."""
        site = self.given_site or self._calibrated()
        return site.model_copy(update={"scheduler": site.scheduler.model_copy(update={"holds": []})})

    @cached_property
    def has_rules(self) -> bool:
        return read_rules(self.known, Selection(), self.name) is not None

    @cached_property
    def usage(self) -> list[PastUsage]:
        """What each user has used, as fair share counts it at the moment."""
        scheduler = self.site.scheduler
        rule = built_in(scheduler.policy)
        half_life_s = (scheduler.weights if rule and rule.order == WEIGHTED else scheduler.priority).half_life_s
        usage = read_past_usage(self.known, Selection(), self.at_s)
        return billed_usage(decayed(usage, self.at_s, half_life_s or np.inf), self.site)

    @cached_property
    def lessons(self) -> Lessons | None:
        """How forecasts from earlier moments erred. None if the site states its rules, or has too little history."""
        log = None if self.has_rules else self._log("queued")
        return learn(self.site, log, self.at_s) if log else None

    def sample(
        self, added: pd.DataFrame | None = None, *, runs: int | None = None, widen: float | None = None, seed: int = 0
    ) -> Futures:
        """Simulate the queue many times. The same arguments give the same result.

        `added` has further waiting jobs, with `job_id`, `cores` and any other columns of `live_jobs`. A `run_s` there
        fixes a job's run time. `widen` stretches the starts away from their medians, in log time; by default,
        as far as the site's score calls for.
        """
        parts = [self.queue] if added is None else [self.queue, added]
        queue = pd.concat(parts, ignore_index=True)
        start_s, end_s = np.full((2, runs or 1, len(queue)), np.nan)
        reason = np.array([None if state in STARTED else NO_SIZE for state in queue["state"]], object)
        write_queue(self.known, "asked", parts, self.name, self.at_s)
        log = self._log("asked")
        if log is not None:
            situation = Situation(self.site, log.as_known_at(self.at_s, is_when_seen=True), self.at_s, self.usage)
            simulated = situation.simulate(runs, seed)
            earliest_s = situation.earliest_s
            if self.lessons:
                delay_s = self.lessons.corrected_delays_s(situation, simulated.start_s)
            else:
                delay_s = with_model_error(simulated.start_s - earliest_s, np.random.default_rng(seed))
            starts = np.where(situation.waiting, earliest_s + widened(delay_s, widen or self.widen), simulated.start_s)
            place = situation.log.place[situation.present]
            start_s, end_s = np.full((2, len(starts), len(queue)), np.nan)
            start_s[:, place] = starts
            end_s[:, place] = simulated.end_s + starts - simulated.start_s
            reason[place] = reasons_for_waiting(situation, np.median(simulated.start_s, axis=0))
        return Futures(queue, self.at_s, start_s, end_s, list(reason))

    def _log(self, queue_table: str) -> JobLog | None:
        return read_job_log(self.known, f"(FROM finished UNION ALL BY NAME FROM {queue_table})", self.site)

    def _calibrated(self) -> Site:
        if not (self.has_rules or Selection().any(self.known, REPLAYABLE)):
            raise AnalysisError(
                "the store has neither this site's rules nor any job that had run there by then: import-rules, "
                "or give a site file"
            )
        return measured_site(self.known, Selection())


def read_outlook(
    connection: duckdb.DuckDBPyConnection,
    site: str | None,
    *,
    queue: pd.DataFrame | None = None,
    at: date | str | None = None,
    site_file: SiteOrFile | None = None,
) -> Outlook:
    """Return the named site as it was known when its `queue` was seen, which is `at` if that is given.

    Without a queue it is the live one, or with `at` the one that the records show for that moment.
    """
    given = None if site_file is None else as_site(site_file)
    if queue is not None:
        at_s = _moment_of(queue, at)
    elif at is None:
        queue, at_s = live_queue(connection, site)
    else:
        at_s = as_instant(at, "at").timestamp()
        queue = queue_in_records(connection, site, at_s)
    widen = 1 if given else widening_at(connection, site, at_s)
    return Outlook(site, at_s, queue.reset_index(drop=True), store_at(connection, site, at_s, queue), given, widen)


def _moment_of(queue: pd.DataFrame, at: date | str | None) -> float:
    """Return when a saved queue was taken. Raises `AnalysisError` if it shows that this cannot be."""
    if not isinstance(queue, pd.DataFrame) or not {"job_id", "state", "submitted_at", "seen_at"} <= set(queue.columns):
        raise AnalysisError("a saved queue is what read_queue(file) returns")
    if at is None and queue.empty:
        return time.time()
    moment = as_instant(queue["seen_at"].max() if at is None else at, "at")
    latest = queue["submitted_at"].max()
    if latest > moment + _TIME_TO_SAVE:
        raise AnalysisError(
            f"the queue has a job submitted at {latest:%Y-%m-%d %H:%M %Z}, so it was not taken at "
            f"{moment:%Y-%m-%d %H:%M %Z}: check --at and --timezone"
        )
    return moment.timestamp()
