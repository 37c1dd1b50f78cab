"""Fit a site model to one site's jobs."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import duckdb
import numpy as np

from gridharvest.analysis.calibration.causes.shares import causes_of_waiting
from gridharvest.analysis.calibration.declared.rules import read_rules
from gridharvest.analysis.calibration.declared.site import add_declared_limits, declared_site, has_declared_scheduler
from gridharvest.analysis.calibration.fitting.remainder import fit_remainder
from gridharvest.analysis.calibration.fitting.search import fit_model
from gridharvest.analysis.calibration.grades import Evidence
from gridharvest.analysis.calibration.hardware import unknown_cpu_speed
from gridharvest.analysis.calibration.history import History
from gridharvest.analysis.calibration.observed.site import observed_site
from gridharvest.analysis.calibration.power.site import add_power
from gridharvest.analysis.calibration.rerun import Rerun, Run, as_simulated
from gridharvest.analysis.calibration.verdict import judge
from gridharvest.analysis.calibration.work import fit_work
from gridharvest.analysis.jobs.memory import little_memory
from gridharvest.analysis.jobs.outcomes import REPLAYABLE
from gridharvest.analysis.jobs.selection import Selectable, Selection, selected
from gridharvest.analysis.jobs.synthetic import has_synthetic_jobs
from gridharvest.analysis.simulation.replay import Replay, read_replay
from gridharvest.common.errors import AnalysisError
from gridharvest.common.specpower import SpecPower
from gridharvest.simulator.model.rules import Downtime
from gridharvest.simulator.model.site import Site

# The slowest policies take some seconds for so many.
_MOST_JOBS_JUDGED = 40_000


def calibrate(
    connection: duckdb.DuckDBPyConnection,
    selection: Selectable = Selection(),
    *,
    search: bool = True,
    specpower: SpecPower | None = None,
    progress: Callable[[str], None] | None = None,
    **filters: Any,
) -> Site:
    """Return a model of the selected site. Raises `AnalysisError` unless the selection holds exactly one site.

    Where the store has the site's rules, the model states them, and `search` fits only a small remainder. Elsewhere it
    fits the scheduler by simulation, if the log has waits. The site's `trust` has the verdict and the causes of the
    waiting. All of the site's jobs shared its nodes and queues, so filters on users and the like choose only the jobs
    that `work` describes. Nodes whose jobs recorded no energy are looked up in `specpower`, from `read_specpower`.
    """
    if not isinstance(specpower, SpecPower | None):
        raise AnalysisError(f"specpower takes what read_specpower(file) returns, not {specpower!r}")
    chosen = selected(selection, filters).at_its_site(connection)
    selection = chosen.whole_load
    site = measured_site(connection, selection)
    with little_memory(connection):
        add_power(site, connection, selection, specpower)
    if not selection.any(connection, REPLAYABLE):
        return site
    recorded = Rerun(read_replay(connection, selection, carry_over=True), site, progress)
    real = recorded.real
    if len(real.jobs):
        site = _fitted_and_judged(connection, selection, recorded, search=search)
    jobs = real.jobs
    which = ""
    if chosen.partial_by:
        jobs = history_of(read_replay(connection, chosen), site).jobs
        which = f" of the site's {len(real.jobs):,}, chosen by {chosen.partial_by}"
    if work := fit_work(jobs, site.timezone, by_queue=bool(site.partitions)):
        site.work = work
        site.basis["work"] = f"fitted: {len(jobs):,} jobs{which}; only simulate --generate uses it"
    return site


def _fitted_and_judged(
    connection: duckdb.DuckDBPyConnection, selection: Selection, recorded: Rerun, *, search: bool
) -> Site:
    """Return the site with what `search` fits to the waits, and with its `trust`."""
    unfitted = recorded.site
    recorded = recorded.with_calendar()
    real = recorded.real
    if search and not has_declared_scheduler(recorded.site) and (real.wait_s > 0).any():
        evidence = _fit_scheduler(recorded)
    else:
        replay = as_simulated(connection, selection, recorded.replay, recorded.site, most_jobs=_MOST_JOBS_JUDGED)
        evidence = _run_as_it_is(replace(recorded, replay=replay), search=search)
    waiting = causes_of_waiting(connection, selection, recorded.replay, evidence.site)
    verdict = replace(judge(evidence, waiting), is_partial=len(real.jobs) > _MOST_JOBS_JUDGED)
    fitted = {"nodes": evidence.site.nodes, "scheduler": evidence.site.scheduler, "trust": verdict.trust(waiting)}
    return unfitted.model_copy(update=fitted)


def _fit_scheduler(recorded: Rerun) -> Evidence:
    """Return the fitted site with its waits on the periods that the search held out, of which there may be none."""
    fit = fit_model(recorded.real, recorded.site, recorded.progress)
    since = slice(int(fit.held_out.argmax()), None)
    run = Run(fit.held_out_wait_s[since], fit.held_out_wall_s[since])
    evidence = Evidence.of(fit.site, recorded.real.take(since), run, is_declared=False)
    return evidence.take(np.flatnonzero(fit.held_out[since]))


def _run_as_it_is(rerun: Rerun, *, search: bool) -> Evidence:
    """Return the site with its waits. With `search` a declared one gains its remainder, and is judged on later jobs."""
    site, real = rerun.site, rerun.real
    is_declared = has_declared_scheduler(site)
    if np.isnan(real.wait_s).all():
        return Evidence(site, is_declared, real, Run(real.wait_s, real.jobs.run_s), real.wait_s)
    scheduler, run, fitted_jobs = fit_remainder(rerun, len(real.jobs) if search and is_declared else 0)
    evidence = Evidence.of(site.model_copy(update={"scheduler": scheduler}), real, run, is_declared=is_declared)
    return evidence.take(np.arange(fitted_jobs, len(real.jobs)))


def downtime_calendar(
    connection: duckdb.DuckDBPyConnection,
    selection: Selectable = Selection(),
    **filters: Any,
) -> list[Downtime]:
    """Return the spans of two hours or more in which nothing ran on the selected site, whichever jobs are chosen."""
    selection = selected(selection, filters).at_its_site(connection).whole_load
    selection.single_site(connection)
    replay = read_replay(connection, selection)
    return History(replay.jobs, replay.real_wait_s).take(replay.dated_part).downtime() if replay.dated.any() else []


def history_of(replay: Replay, site: Site) -> History:
    """Return the replay's dated jobs with their real waits, each at the speed that the site records for its CPU."""
    jobs = replay.at_speeds(site.recorded_speeds).jobs_for([site])
    return History(jobs, replay.real_wait_s, replay.knows_eligibility).take(replay.dated_part)


def measured_site(connection: duckdb.DuckDBPyConnection, selection: Selection) -> Site:
    """Return the site as its rules state it, or else its hardware as the store shows it, with plain EASY."""
    name = selection.single_site(connection)
    with little_memory(connection):
        rules = read_rules(connection, selection, name)
        site = declared_site(connection, selection, rules) if rules else observed_site(connection, selection, name)
    if not rules:
        add_declared_limits(connection, selection, site)
    nodes = site.nodes
    if speeds := {kind.cpu_model: kind.speed for kind in nodes if kind.cpu_model}:
        site.recorded_speeds = speeds
        site.basis["recorded_speeds"] = "fitted: what the store's jobs ran at; keep it when you change the nodes"
    if selection.any(connection, "cpu_model IS NULL"):
        site.reference_speed = unknown_cpu_speed(nodes)
        site.basis["reference_speed"] = "assumed: what jobs of unknown CPU ran at; keep it when you change the nodes"
    zone = connection.execute("SELECT max(timezone) FROM sites WHERE site IS NOT DISTINCT FROM ?", [name]).fetchone()
    if zone and zone[0]:
        site.timezone = zone[0]
        site.basis["timezone"] = "measured"
    if has_synthetic_jobs(connection, selection):
        site.synthetic = True
        site.basis["synthetic"] = "these values describe synthetic jobs, not a real site"
    return site
