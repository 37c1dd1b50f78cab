import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from gridharvest import Selection
from gridharvest.analysis.calibration.calibrate import history_of, measured_site
from gridharvest.analysis.characterization.characterize import characterize
from gridharvest.analysis.characterization.sentences import sentences
from gridharvest.analysis.characterization.tables import shown_tables
from gridharvest.analysis.jobs.capacity import site_capacities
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


def test_a_large_sites_peak_is_found_by_the_quarter_hour(store, monkeypatch):
    monkeypatch.setattr("gridharvest.analysis.jobs.capacity._MOST_JOBS_BY_SECOND", 1)
    load_jobs(
        store, {"started_at": pd.date_range("2026-07-01", periods=9, freq="h", tz="UTC"), "wall_s": 9000, "cores": 2}
    )
    assert described(store).cores == 6


def hourly(start, count, **columns):
    return {"submitted_at": pd.date_range(start, periods=count, freq="h", tz="UTC"), "wall_s": 60, "cores": 1} | columns


def test_the_peak_is_the_one_that_plans_use(store):
    random = np.random.default_rng(2)
    load_jobs(
        store, hourly("2026-07-01", 200, wall_s=random.integers(1, 20, 200) * 1800, cores=random.integers(1, 9, 200))
    )
    with store.connect() as connection:
        assert characterize(connection).cores == site_capacities(connection, [""])[""].latest


def test_distributions_worked_out_by_hand(store):
    submitted_at = pd.to_datetime(MONDAY + np.array([0, 0, 5, 65, 3665, 7265]), unit="s", utc=True)
    jobs = {"wall_s": [9, 10, 3599, 3600, 3600, 86400], "workload": [*"aaaaa", "b"], "cores": 2}
    load_jobs(store, {"submitted_at": submitted_at, **jobs})
    found = described(store)
    assert found.by_run_time["jobs"].tolist() == [1, 1, 0, 1, 2, 0, 1]
    assert found.by_run_time["core_hours"].tolist()[4:] == approx([4, 0, 48])
    assert (found.median_wall_s, found.p95_wall_s) == (3599, 86400)
    assert found.by_interarrival["jobs"].tolist() == [1, 1, 0, 1, 0, 2, 0, 0]
    gaps = np.array([0, 5, 60, 3600, 3600])
    assert (found.median_interarrival_s, found.mean_interarrival_s) == approx((60, gaps.mean()))
    assert found.interarrival_cv == approx(gaps.std(ddof=1) / gaps.mean())
    runs = found.by_application_runs.query("applications > 0")
    assert runs[["runs", "applications", "jobs"]].to_numpy().tolist() == [["1", 1, 1], ["5-9", 1, 5]]


def test_some_users_get_their_part_of_the_whole_site(store):
    load_jobs(store, hourly("2026-07-01", 120, wall_s=3600, cores=[8, 8, 8, 2] * 30, user_name=[*"aaab"] * 30))
    found = described(store, Selection(user="b"))
    assert (found.jobs, found.cores, found.downtime_s, found.partial_by) == (30, 8, 0, "user")
    assert (found.utilization, found.whole_load_utilization) == approx((2 / 32, 26 / 32))
    assert "selected jobs used 6.2% of 8 cores" in sentences(found)["utilization"]
    assert found.mean_interarrival_s == 4 * 3600


def test_three_days_are_no_weekly_pattern(store):
    load_jobs(
        store, hourly("2026-07-03", 72) | {"submitted_at": pd.date_range("2026-07-03", periods=432, freq="10min")}
    )
    found = described(store)
    assert (found.weekday_jobs_per_day, found.weekend_jobs_per_day, found.peak_hour) == (None, None, None)
    assert "arrivals" not in sentences(found)
    assert {"by_day", "by_weekday", "by_period"} & set(shown_tables(found)) == {"by_day"}


def test_an_idle_weekend_counts_and_a_closed_week_does_not(store):
    times = pd.date_range("2026-06-29", periods=35 * 24, freq="h", tz="UTC")
    times = times[(times.day_of_week < 5) & (times.isocalendar()["week"] != 29)]
    load_jobs(store, {"submitted_at": times, "wall_s": 60, "cores": 1})
    found = described(store)
    assert (found.weekday_jobs_per_day, found.weekend_jobs_per_day) == approx((24, 0), abs=0.1)


def test_the_last_long_job_does_not_thin_out_rates_or_utilization(store):
    load_jobs(store, hourly("2026-06-29", 21 * 24, wall_s=[3600] * (21 * 24 - 1) + [10 * 86400], cores=4))
    found = described(store)
    assert (found.utilization, found.weekday_jobs_per_day) == approx((1, 24))


def test_a_log_without_dates_has_no_weekdays(store):
    load_jobs(store, hourly("1970-01-01", 30 * 24, wall_s=1800))
    found = described(store)
    assert (found.start, found.peak_hour, len(found.by_weekday)) == (None, None, 0)
    assert found.utilization == approx(0.5, abs=0.001)


def test_jobs_of_unknown_size_do_not_pass_for_idle_cores(store):
    load_jobs(store, hourly("2026-07-01", 10, wall_s=3600, cores=pd.array([4, None] * 5)))
    found = described(store)
    assert found.utilization is None
    assert found.by_day["utilization"].isna().all()
    assert sentences(found)["size"] == "Of the 5 jobs whose size is known, no job used a single core."


def test_unknown_outcomes_are_left_out_and_exit_codes_count(store):
    states = {"state": ["completed", "timeout", *["unknown"] * 4], "exit_code": pd.array([0, None, 0, 1, None, None])}
    load_jobs(store, hourly("2026-07-01", 6, **states))
    found = described(store)
    assert (found.judged_jobs, found.failure_rate, found.failed_core_time_share) == (4, 0.5, 0.5)
    shares = found.by_state.set_index("state")["job_share"]
    assert shares.dropna().to_dict() == {"completed": 0.5, "failed": 0.25, "timeout": 0.25}


def test_a_status_column_that_was_never_filled_in_is_no_failure_rate(store):
    load_jobs(store, hourly("2026-07-01", 1000, state="failed"))
    assert described(store).failure_rate is None


@pytest.mark.long
def test_each_sites_row_is_what_it_gives_alone(store):
    random = np.random.default_rng(3)
    for site, count in (("a", 500), ("b", 30), ("c", 400)):
        columns = {name: random.integers(1, 9, count) for name in ("user_name", "workload", "cores")}
        columns |= {name: random.integers(1, 9000, count) for name in ("wall_s", "wait_s", "time_limit_s")}
        load_jobs(store, hourly("2026-07-01", count, **columns), f"{site}.csv", site=site)
    found = described(store)
    assert (found.together, found.cores, found.utilization, found.users) == (False, None, None, 24)
    for site, figures in found.each_site().items():
        alone = vars(described(store, Selection(site)))
        for name, value in vars(figures).items():
            assert value == (approx(alone[name]) if isinstance(value, float) else alone[name]), (site, name)
