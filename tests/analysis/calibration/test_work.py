import json

import numpy as np
import pandas as pd
import pytest

from gridharvest.analysis.calibration.work import fit_work
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.simulation.replay import read_replay
from gridharvest.common.errors import SimulationError
from gridharvest.simulator.generating import generate_jobs
from gridharvest.simulator.model.work import Work
from tests.support.shared import shared
from tests.support.sites import load_history, synthetic_jobs
from tests.support.store import run_cli

ZONE = "US/Pacific"


def shape(jobs):
    days = np.ptp(jobs.submit_s) / 86400
    local = pd.to_datetime(jobs.submit_s, unit="s", utc=True).tz_convert(ZONE)
    return {
        "jobs a day": len(jobs) / days,
        "core seconds a day": jobs.run_s @ jobs.cores / days,
        "share by day": np.mean((local.hour >= 8) & (local.hour < 18)),
        "share at weekends": np.mean(local.day_of_week >= 5),
        "share sequential": np.mean(jobs.cores == 1),
    }


def test_jobs_generated_from_a_real_log_have_its_load_and_cycles(store):
    store.load(shared("data/swf/nasa-ipsc-1993.swf.gz"))
    with store.connect() as connection:
        real = read_replay(connection, Selection()).jobs
    work = fit_work(real, ZONE)
    assert len(work.profiles) < 20
    assert shape(generate_jobs(work, 700, timezone=ZONE)) == pytest.approx(shape(real), rel=0.06)


WORK = Work(profiles=[{"name": "a", "jobs_per_day": 1000, "cores": {2: 1}, "wall_s": [60] * 8}])


def test_the_load_factor_scales_submissions_and_a_seed_repeats_them():
    assert len(generate_jobs(WORK, 20, load=1.5)) == pytest.approx(30_000, rel=0.03)
    first, again, other = (generate_jobs(WORK, 1, seed=seed).submit_s.tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_too_many_jobs_are_refused():
    with pytest.raises(SimulationError, match="up to 50,000,000"):
        generate_jobs(WORK, 365, load=1e6)


def test_a_calibrated_site_file_generates_jobs_without_a_store(store):
    load_history(store, real := synthetic_jobs(3000, 600), 0)
    assert store.cli("calibrate", "--out", "site.yaml").returncode == 0
    assert "work:  # fitted: 3,000 jobs" in (store.folder / "site.yaml").read_text()
    store.path.unlink()
    run = run_cli("simulate", "site.yaml", "--generate", 200, "--load", 0.5, "--json", cwd=store.folder)
    result = json.loads(run.stdout)
    assert result["jobs"] == pytest.approx(100 * 3000 / (np.ptp(real.submit_s) / 86400), rel=0.1)
    assert result["synthetic"]
    assert "The jobs are synthetic" in run.stderr
