"""Times, chances and splits, against jobs played one by one through a queue."""

import heapq
import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from gridharvest import AnalysisError, plan
from gridharvest.analysis.planning.bandwidth import BandwidthLimits
from gridharvest.analysis.planning.deadline import seconds_left
from gridharvest.analysis.planning.run_times import RunTimes
from gridharvest.analysis.planning.schedule import PlannedSite, Uncertain, fastest_split, shared_ends_s
from tests.support.job_tables import load_jobs

HOUR = 3600


def play(runs, *sites):
    """The last end, where each job goes to the first free slot. A site is its slots, wait and pace."""
    free = sorted((wait, pace) for slots, wait, pace in sites for _ in range(slots))
    end = 0
    for run in runs:
        start, pace = free[0]
        heapq.heapreplace(free, (start + pace * run, pace))
        end = max(end, start + pace * run)
    return end


def site(slots, wait_s=0, pace=1, **more):
    return PlannedSite(slots, Uncertain.exact(wait_s), Uncertain.exact(pace), **more)


@pytest.mark.parametrize("spread", [0.01, 0.1, 0.6])
@pytest.mark.parametrize(("jobs", "slots"), [(5000, 100), (330, 100), (101, 100), (40, 100), (200, 1), (1, 5)])
def test_elapsed_time_matches_the_queue(jobs, slots, spread):
    random = np.random.default_rng(0)
    seen = random.lognormal(8, spread, 5000)
    played = [play(random.choice(seen, jobs), (slots, 0, 1)) for _ in range(max(20, 10_000 // jobs))]
    assert np.median(RunTimes(seen).ends_s(jobs, slots)) == approx(np.median(played), rel=0.06)


def test_no_other_split_ends_much_sooner():
    sites, times = [site(4), site(7, 500, 1 / 1.5), site(50, 1e6)], RunTimes(np.linspace(900, 1100, 100))

    def end(*counts):
        return max(np.median(each.ends_s(count, times)) for count, each in zip(counts, sites, strict=False))

    split = fastest_split(200, sites, times)
    assert (split.sum(), split[2]) == (200, 0)
    assert end(*split[:2]) == approx(min(end(first, 200 - first) for first in range(1, 200)), rel=0.02)


def test_jobs_move_to_the_site_that_turns_out_faster():
    random = np.random.default_rng(0)
    seen = random.lognormal(8, 0.3, 5000)
    surprise = PlannedSite(50, Uncertain(0, 20_000), Uncertain(1, 0.5))
    ends = shared_ends_s([(2000, site(50)), (2000, surprise)], RunTimes(seen), np.inf)
    played = [play(random.choice(seen, 4000), (50, 0, 1), (50, 20_000, 0.5)) for _ in range(10)]
    assert np.median(ends) == approx(np.median(played), rel=0.05)


def test_a_shared_link_is_used_from_the_first_site_s_start():
    sites = [site(100, wait_s, job_bytes=Uncertain.exact(1000)) for wait_s in (0, 50_000)]
    times = RunTimes(np.full(10, 100.0))
    split = list(zip(fastest_split(150_000, sites, times), sites, strict=True))
    assert np.median(shared_ends_s(split, times, 500)) == approx(150_000 * 1000 / 500, rel=0.01)


@pytest.mark.long
def test_the_cores_needed_meet_the_deadline_about_as_often_as_said(store):
    random = np.random.default_rng(0)
    names = np.repeat([f"trial-{trial}" for trial in range(30)], 30)
    load_jobs(store, {"workload": names, "site": "a", "cores": 4, "wall_s": random.lognormal(8, 0.4, 900)})
    met = []
    with store.connect() as connection:
        for name in np.unique(names):
            (row,) = plan(connection, workload=name, jobs=2000, deadline="20h").sites.to_dict("records")
            if row["obstacle"] == "longest job":
                continue
            slots = [int(row[cores]) // 4 for cores in ("cores_for_even_chance", "cores_needed")]
            met.append([play(random.lognormal(8, 0.4, 2000), (count, 0, 1)) <= 20 * HOUR for count in slots])
    even, needed = np.mean(met, axis=0)
    assert len(met) >= 27
    assert 0.3 < even < 0.75 and needed >= 0.8


@pytest.fixture
def trial(store):
    """Each job takes two cores for an hour, after an hour's wait, and moves 3.6 GB."""
    wall_s = HOUR * np.random.default_rng(0).lognormal(0, 0.01, 50)
    jobs = {"site": "a", "cores": 2, "wall_s": wall_s, "wait_s": HOUR, "net_rx_bytes": 3 * 10**9}
    load_jobs(store, jobs | {"workload": "w", "net_tx_bytes": 6 * 10**8})
    return store


def test_cores_chance_and_bandwidth_from_the_command(trial):
    arguments = ("plan", "--jobs", 10_000, "--deadline", "101h", "--cores", "a=220", "--bandwidth", "1Gbit/s")
    result = json.loads(trial.cli(*arguments, "--json").stdout)
    (row,) = result["sites"]
    assert row["cores_needed"] == approx(200, rel=0.02)
    assert (row["bandwidth_needed_bytes_per_s"], row["bandwidth_limit_bytes_per_s"]) == approx((1e8, 1.25e8))
    assert result["chance"] == row["chance"] == 1
    shown = trial.cli(*arguments).stdout
    assert "over 95%" in shown and "79.2% of the limit" in shown


@pytest.mark.parametrize(
    ("options", "obstacle"),
    [
        ({"deadline": "101h", "bandwidth": "50MB/s"}, "bandwidth"),
        ({"deadline": "101h", "bandwidth": {"a": 5e7}}, "bandwidth"),
        ({"deadline": "90m"}, "queue wait"),
        ({"deadline": "30m"}, "longest job"),
    ],
)
def test_a_deadline_that_no_cores_can_meet_says_why(trial, options, obstacle):
    with trial.connect() as connection:
        result = plan(connection, jobs=10_000, cores={"a": 100_000}, **options)
    (row,) = result.sites.to_dict("records")
    assert (row["obstacle"], row["chance"], result.chance) == (obstacle, 0, 0) and np.isnan(row["cores_needed"])
    if obstacle == "bandwidth":
        assert result.elapsed_s == approx(201 * HOUR, rel=0.01)


def test_days_with_long_waits_lower_the_chance(store):
    days = pd.date_range("2025-01-01", periods=100, tz="UTC")
    wait_s = np.tile([60, 60, 60, 20 * HOUR], 25)
    load_jobs(store, {"site": "a", "submitted_at": days, "wait_s": wait_s, "wall_s": HOUR, "cores": 1})
    with store.connect() as connection:
        assert plan(connection, jobs=100, cores={"a": 20}, deadline="10h").chance == approx(0.75, abs=0.03)


def test_a_limit_is_not_judged_without_network_figures(store):
    load_jobs(store, {"site": "a", "wall_s": [100, 110, 120]})
    with store.connect() as connection:
        result = plan(connection, jobs=10, deadline="1d", bandwidth="1Gb/s")
        with pytest.raises(AnalysisError, match="no site 'b' to limit; its sites are a"):
            plan(connection, jobs=10, bandwidth={"b": "1Gb/s"})
    assert result.bandwidth_needed_bytes_per_s is None
    assert any("Bandwidth is not judged" in note for note in result.notes)


def test_deadlines_and_rates_as_people_write_them():
    later = datetime.now(UTC) + timedelta(days=2)
    for deadline in ("2d", "48 hours", timedelta(days=2), 48 * HOUR, later, later.isoformat()):
        assert seconds_left(deadline) == approx(48 * HOUR, abs=60)
    for rate in ("8Gbit/s", "8 Gbps", "8Gb/s", "1GB/s", "1000 MB", 1e9):
        assert BandwidthLimits.of(rate).total == 1e9
    for deadline in ("soon", "14", "2001-01-01", 0, float("nan")):
        with pytest.raises(AnalysisError, match="deadline"):
            seconds_left(deadline)
    for rate in ("fast", "100", "0MB/s", "10G", -1):
        with pytest.raises(AnalysisError, match="10Gbit/s or 500MB/s"):
            BandwidthLimits.of(rate)
