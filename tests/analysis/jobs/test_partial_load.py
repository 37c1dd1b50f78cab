"""Some of a site's jobs never pass for its whole load."""

import pandas as pd
import pytest

import gridharvest
from gridharvest import AnalysisError, SimulationError
from tests.support.job_tables import load_jobs
from tests.support.store import Store

pytestmark = pytest.mark.long


class AnyThatFit:
    def schedule(self, cluster):
        for job in filter(cluster.fits, cluster.waiting):
            cluster.start(job)


@pytest.fixture(scope="module")
def connection(tmp_path_factory):
    """Every four hours `big` fills north's 8 cores for three, and `small` waits for it. South is another site."""
    store = Store(tmp_path_factory.mktemp("partial"))
    times = pd.date_range("2026-07-01", periods=60, freq="4h", tz="UTC")
    big = pd.DataFrame({"submitted_at": times, "user_name": "big", "cores": 8, "wall_s": 10800, "wait_s": 0})
    small = big.assign(submitted_at=times + pd.Timedelta("1h"), user_name="small", cores=1, wall_s=60, wait_s=7200)
    load_jobs(store, pd.concat([big, small]), site="north")
    load_jobs(store, big[:3].assign(user_name="other"), "south.csv", site="south")
    with store.connect() as connection:
        yield connection


@pytest.fixture(scope="module")
def north(connection):
    return gridharvest.calibrate(connection, "north", search=False)


def test_calibration_takes_the_machine_from_all_jobs_and_the_work_from_the_chosen(connection):
    site = gridharvest.calibrate(connection, user="small", search=False)
    assert (site.name, site.cores) == ("north", 8)
    assert "60 jobs of the site's 120, chosen by user" in site.basis["work"]
    assert gridharvest.downtime_calendar(connection, user="small") == []


def test_validation_simulates_all_jobs_and_scores_the_chosen(connection):
    result = gridharvest.validate(connection, user="small")
    assert (result.fitted_jobs, result.scored_jobs, result.scored_by) == (80, 20, "user")
    assert (result.real_mean_wait_s, result.easy.mean_wait_s) == pytest.approx((7200, 7200))


def test_a_replay_of_some_jobs_says_so(connection, north):
    result = gridharvest.simulate(connection, north, not_user="big")
    assert result.summary.mean_wait_s == 0
    assert any(note.startswith("Only 60 of 120 jobs are replayed, with 0.069% of the core") for note in result.notes)


def test_sites_that_are_named_are_all_replayed(connection, north):
    assert len(gridharvest.simulate(connection, north, ["north", "south"]).jobs) == 123


def test_an_exported_log_says_that_it_is_partial_and_names_nobody(connection, tmp_path):
    (file,) = gridharvest.export(connection, "swf", tmp_path / "part.swf", user="small")
    assert "; Note: not the site's whole load: jobs were chosen by user\n" in file.read_text()
    assert "small" not in file.read_text()


def test_a_simulation_takes_a_path_a_class_and_plain_dates(connection, north, tmp_path):
    gridharvest.write_site_file(north, path := tmp_path / "north.yaml")
    assert gridharvest.simulate(connection, str(path), policy=AnyThatFit).summary.mean_wait_s == 3600
    closed = gridharvest.simulate(connection, path, downtime=[("2026-06-30", "2026-07-01T00:30")])
    assert closed.jobs["wait_s"][0] == 1800
    assert gridharvest.simulate(None, path, generate=3).synthetic
    swept = gridharvest.sweep(connection, path, vary={"policy": [AnyThatFit, "fcfs"]}, workers=1)
    assert swept.runs["mean_wait_s"].tolist() == [3600, 3600]


def test_a_simulation_names_what_it_cannot_take(connection, north):
    with pytest.raises(SimulationError, match="a policy is a name, or a class"):
        gridharvest.simulate(connection, north, policy=dict)
    with pytest.raises(AnalysisError, match="'north' is no Site and no site file"):
        gridharvest.simulate(connection, "north")
