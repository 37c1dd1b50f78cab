import json

import numpy as np
import pandas as pd
from pytest import approx

from gridharvest import Selection
from gridharvest.analysis.calibration.calibrate import history_of, measured_site
from gridharvest.analysis.characterization.characterize import characterize
from gridharvest.analysis.simulation.replay import read_replay
from tests.support.job_tables import load_jobs
from tests.support.store import utc

MONDAY = 1782691200  # 2026-06-29T00:00:00Z


def load_swf(store, jobs, site="a", cores=10, zone="UTC"):
    """Each job is (submit, wait, run, cores, limit)."""
    header = f"; UnixStartTime: {MONDAY}\n; MaxProcs: {cores}\n; TimeZoneString: {zone}\n"
    lines = [
        f"{number} {submit} {wait} {run} {size} -1 -1 {size} {limit} -1 1 {number % 3} 1 {number % 5} 1 -1 -1 -1\n"
        for number, (submit, wait, run, size, limit) in enumerate(jobs, 1)
    ]
    store.load_text(header + "".join(lines), f"{site}.swf", site=site)


def described(store, selection=None):
    with store.connect() as connection:
        return characterize(connection, selection or Selection())


def test_figures_worked_out_by_hand(store):
    load_swf(store, [(0, 0, 3600, 5, 7200), (0, 3600, 3600, 1, 3600), (18000, 0, 18000, 2, 180000)])
    found = described(store)
    assert found.core_hours == 16
    assert (found.utilization, found.utilization_without_downtime) == approx((16 / 100, 16 / 70))
    assert found.downtime[["start", "duration_s"]].to_numpy().tolist() == [[utc("2026-06-29T02:00"), 10800]]
    assert (found.sequential_job_share, found.sequential_core_time_share) == approx((1 / 3, 1 / 16))
    assert (found.mean_wait_s, found.median_wait_s, found.mean_slowdown) == approx((1200, 0, 4 / 3))
    assert (found.median_limit_use, found.at_limit_job_share) == approx((0.5, 1 / 3))
    assert found.by_hour["utilization"][:6].tolist() == approx([0.5, 0.1, 0, 0, 0, 0.2])
    assert found.staff_job_share is None


def test_utilization_and_downtime_are_exact_on_random_jobs(store):
    random = np.random.default_rng(1)
    jobs = np.column_stack(
        [np.sort(random.integers(0, 2e6, 300)), *random.integers(1, [[900], [9000], [4], [9999]], (4, 300))]
    )
    load_swf(store, jobs, cores=50)
    found = described(store)
    span = jobs[:, :3].sum(axis=1).max() - jobs[0, 0]
    assert found.utilization == approx(jobs[:, 2] @ jobs[:, 3] / span / 50)
    with store.connect() as connection:
        history = history_of(read_replay(connection, Selection()), measured_site(connection, Selection()))
    calendar = [(span.start, span.end) for span in history.downtime()]
    assert len(calendar) > 10
    assert list(zip(found.downtime["start"], found.downtime["end"], strict=True)) == calendar


def test_each_site_keeps_its_own_clock_and_sites_add_up(store):
    load_swf(store, [(0, 0, 3600, 10, 3600)], "kathmandu", zone="Asia/Kathmandu")
    load_swf(store, [(0, 0, 3600, 15, 3600)], "chicago", cores=30, zone="America/Chicago")
    found = described(store)
    arrivals = found.by_weekday_and_hour.query("jobs > 0")
    assert arrivals[["weekday", "hour"]].to_numpy().tolist() == [["Mon", 5], ["Sun", 19]]
    assert (found.timezone, found.cores, found.utilization) == (None, 40, approx(25 / 40))


def test_a_period_counts_the_jobs_that_were_already_running(store):
    load_swf(store, [(0, 0, 3 * 86400, 5, -1), (86400 + 100, 0, 8640, 5, -1)])
    found = described(store, Selection(since=utc("2026-06-30"), until=utc("2026-07-01")))
    assert (found.jobs, found.utilization) == (1, approx(0.55))


def test_size_comes_from_the_inventory_or_else_the_peak(store):
    times = {"started_at": ["2026-07-01T00:00Z", "2026-07-01T01:00Z"], "wall_s": [7200, 3600], "cores": [2, 4]}
    load_jobs(store, {**times, "host": ["n1", "n2"]})
    found = described(store)
    assert (found.sites, found.cores, found.utilization) == ([None], 6, approx(8 / 12))
    assert found.capacity_basis.startswith("assumed")
    (store.folder / "hosts.csv").write_text("host,cores\nn1,8\nn2,8\nidle,4\n")
    assert store.cli("import-hosts", "hosts.csv").returncode == 0
    found = described(store)
    assert (found.capacity_basis, found.utilization) == ("the inventory", approx(8 / 40))


def test_a_dump_of_jobs_that_ended_in_a_window_starts_at_the_window(store):
    starts = pd.date_range("2026-07-30", periods=200, freq="h", tz="UTC").insert(0, utc("2026-07-01"))
    load_jobs(store, {"started_at": starts, "wall_s": [(29 * 24 + 200) * 3600] + [3600] * 200, "cores": 1})
    assert described(store).utilization == approx(1)


def test_records_with_nothing_but_a_run_time(store):
    load_jobs(store, {"wall_s": [60]})
    found = json.loads(store.cli("characterize", "--json").stdout)
    assert found["jobs"] == 1
    assert {found[key] for key in ("utilization", "sequential_job_share", "repeated_application_share")} == {None}
    assert "Unnamed site: 1 job" in store.cli("characterize").stdout


def test_a_large_sites_peak_is_found_from_its_timeline(store, monkeypatch):
    monkeypatch.setattr("gridharvest.analysis.characterization.timeline.MOST_JOBS_BY_SECOND", 1)
    load_jobs(
        store, {"started_at": pd.date_range("2026-07-01", periods=9, freq="h", tz="UTC"), "wall_s": 9000, "cores": 2}
    )
    assert described(store).cores == 6
