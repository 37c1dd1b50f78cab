"""What is fitted on top of a site's own rules. The logs are synthetic."""

from dataclasses import replace

import numpy as np
import pytest

from gridharvest.analysis.calibration.fitting.remainder import fit_remainder, fitted_settings
from gridharvest.analysis.calibration.rerun import Rerun
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.simulation.replay import read_replay
from gridharvest.simulator.running import run_jobs
from tests.support.sites import load_history, site_of, synthetic_jobs

pytestmark = pytest.mark.long

JOBS = synthetic_jobs(1200, 400)
LATER = np.arange(1200) >= 600


def waits(**scheduler):
    return run_jobs(JOBS, site_of(200, **scheduler)).wait_s


def remainder(store, wait_s, knows_eligibility=False, **stated):
    load_history(store, JOBS, wait_s)
    with store.connect() as connection:
        replay = replace(read_replay(connection, Selection()), knows_eligibility=knows_eligibility)
    return fit_remainder(Rerun(replay, site_of(200, **stated)), len(JOBS))


def test_nothing_is_fitted_where_the_rules_give_the_waits(store):
    result = remainder(store, waits())
    assert (result.scheduler, result.fitted_jobs) == (site_of(200).scheduler, 0)


def test_a_dispatch_delay_is_found_and_marked_as_fitted(store):
    result = remainder(store, waits(dispatch_delay_s=20))
    assert (result.scheduler.dispatch_delay_s, result.fitted_jobs) == (20, 600)
    assert fitted_settings(site_of(200).model_copy(update={"scheduler": result.scheduler})) == ["dispatch_delay_s"]


def test_a_delay_that_later_jobs_did_not_have_is_not_kept(store):
    assert remainder(store, np.where(LATER, waits(), waits(dispatch_delay_s=20))).fitted_jobs == 0


@pytest.mark.parametrize(("real_s", "fitted_s"), [(1, 0), (20, 20)])
def test_a_delay_is_only_what_clearly_exceeds_the_declared_turnaround(store, real_s, fitted_s):
    rules = {"policy": "slurm", "main_pass_delay_s": 1}
    result = remainder(store, waits(**rules, dispatch_delay_s=real_s), **rules)
    assert result.scheduler.dispatch_delay_s == fitted_s


def test_a_stated_delay_stays(store):
    assert remainder(store, waits(dispatch_delay_s=20), dispatch_delay_s=0).scheduler.dispatch_delay_s == 0


@pytest.mark.parametrize("knows_eligibility", [False, True])
def test_holds_stand_in_only_where_the_log_does_not_record_eligibility(store, knows_eligibility):
    random = np.random.default_rng(0)
    held_s = (random.random(1200) < 0.2) * random.exponential(3000, 1200).round()
    holds = remainder(store, waits() + held_s, knows_eligibility).scheduler.holds
    expected = [] if knows_eligibility else [pytest.approx((0.2, 3000), rel=0.25)]
    assert [(hold.share, hold.mean_s) for hold in holds] == expected
