import numpy as np
import pandas as pd
import pytest

from gridharvest.analysis.calibration.calibrate import calibrate
from gridharvest.simulator.site_files import read_site_file, write_site_file


def calibrated(store, cores, watts, together=1, **columns):
    """Hour-long jobs on one host, so many at a time."""
    started = pd.to_datetime(1.7e9 + 3600 * (np.arange(len(cores)) // together), unit="s", utc=True)
    jobs = {"job_id": np.arange(len(cores)), "started_at": started, "wall_s": 3600, "cores": cores, "host": "n1"}
    store.load_text(pd.DataFrame({**jobs, "energy_j": 3600 * watts, **columns}).to_csv(index=False), "jobs.csv")
    with store.connect() as connection:
        write_site_file(calibrate(connection), path := store.folder / "site.yaml")
    return read_site_file(path).nodes[0].power, path.read_text()


def test_jobs_alone_on_a_node_show_its_idle_and_busy_power(store):
    cores = np.tile([2, 4, 8], 20)
    watts = (120 + 25 * cores) * np.random.default_rng(1).normal(1, 0.02, 60)
    watts[7] = 1e12
    power, text = calibrated(store, cores, watts)
    assert (power.idle_w, power.busy_w, power.assumed) == pytest.approx((120, 320, False), rel=0.03)
    assert "fitted: the energy of 59 jobs" in text


def test_busy_is_as_busy_as_the_jobs_keep_their_cores(store):
    efficiency = np.tile([0.5, 1], 10)
    power, _ = calibrated(store, np.full(20, 8), 100 + 200 * efficiency, cpu_s=8 * 3600 * efficiency)
    assert (power.idle_w, power.busy_w) == (100, 250)


def test_jobs_that_share_a_node_do_not_show_its_idle_power(store):
    cores = np.tile([2, 6], 10)
    power, text = calibrated(store, cores, 40.0 * cores, together=2)
    assert power.busy_w == 320
    assert "idle_w: 128  # assumed" in text


def test_without_energy_records_power_is_marked_assumed(store):
    power, text = calibrated(store, np.full(20, 8), np.nan)
    assert power.assumed
    assert "assumed: true}  # assumed" in text
