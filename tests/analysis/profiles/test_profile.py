import json

import numpy as np
import pytest
from pytest import approx

from gridharvest import Selection
from gridharvest.analysis.profiles import profile as profiling
from gridharvest.analysis.profiles import wall_speeds
from gridharvest.analysis.profiles.profile import profile
from gridharvest.common.errors import AnalysisError
from tests.support.job_tables import load_jobs
from tests.support.shared import shared


def rows(store, **options):
    with store.connect() as connection:
        return profile(connection, **options).table.set_index("workload")


def test_distributions_are_of_successful_jobs_and_failures_are_counted(store):
    jobs = {
        "job_name": [f"fold_{number}.sh" for number in range(10)],
        "state": ["completed"] * 9 + ["failed"],
        "wall_s": [*range(100, 1000, 100), 1],
        "cpu_s": [*range(100, 1000, 100), 1],
        "cores": 2,
        "time_limit_s": 5000,
        "max_rss_bytes": 2**30,
        "requested_memory_bytes": 2**32,
        "net_rx_bytes": 7,
    }
    load_jobs(store, jobs)
    (row,) = json.loads(store.cli("profile", "--json").stdout)
    expected = {"jobs": 10, "failure_rate": 0.1, "wall_s_p50": 500, "wall_s_max": 900, "cpu_efficiency_p50": 0.5}
    expected |= {"time_limit_use_p50": 0.1, "memory_request_use_p50": 0.25, "net_rx_bytes_p50": 7}
    assert {key: row[key] for key in expected} == approx(expected)
    assert (row["workload"], row["disk_read_bytes_p50"], row["recommended_memory_bytes"]) == (
        "fold",
        None,
        1.25 * 2**30,
    )
    assert "1.25 GiB" in store.cli("profile").stdout


def test_wall_time_is_normalized_to_the_reference_cpu(store):
    noise = np.random.default_rng(0).lognormal(0, 0.02, 100)
    models = ["AMD EPYC 9354"] * 60 + ["AMD EPYC 7551"] * 40
    # By CPU time alone, the two would seem equally fast.
    times = {"wall_s": noise * np.repeat([1000, 2000], [60, 40]), "cpu_s": noise * 800}
    load_jobs(store, {"workload": "mc", "cpu_model": models} | times)
    row = rows(store).loc["mc"]
    assert row["reference"] == "AMD EPYC 9354"
    assert (row["wall_s_p95"], row["normalized_wall_s_p95"]) == approx((2000, 1000), rel=0.06)


def test_the_advice_kills_about_as_many_new_jobs_as_it_expects(store):
    seen, later = np.random.default_rng(0).lognormal(8, 0.6, (2, 40, 500))
    load_jobs(store, {"workload": np.repeat([f"w{number:02}x" for number in range(40)], 500), "wall_s": seen.ravel()})
    for aim in (0.01, 0.1):
        table = rows(store, kill_rate=aim).sort_index()
        killed = (later > table[["recommended_time_s"]].to_numpy()).mean()
        assert aim / 3 < killed < aim
        assert table["time_kill_rate"].mean() == approx(killed, rel=0.25)


def test_jobs_killed_at_their_limits_raise_the_advice(store):
    states = ["completed"] * 80 + ["timeout", "out_of_memory"] * 10
    walls = [1000] * 80 + [3600, 50] * 10
    load_jobs(
        store,
        {"workload": "w", "state": states, "wall_s": walls, "max_rss_bytes": 2**29, "requested_memory_bytes": 2**31},
    )
    row = rows(store).loc["w"]
    assert row["recommended_time_s"] > 1.5 * 3600
    assert row["recommended_memory_bytes"] > 1.5 * 2**31


def test_no_time_is_advised_for_machines_or_from_a_few_jobs(store):
    load_jobs(store, {"workload": ["web"] * 20 + ["rare"] * 2, "kind": ["vm"] * 20 + ["job"] * 2, "wall_s": 900})
    assert rows(store)["recommended_time_s"].isna().tolist() == [True, True]


def test_unlabelled_jobs_make_a_row_only_where_nothing_is_labelled(store):
    load_jobs(store, {"wall_s": [10, 20]})
    assert [row["workload"] for row in json.loads(store.cli("profile", "--json").stdout)] == [None]
    load_jobs(store, {"wall_s": [10], "workload": "it's"}, "more.csv")
    assert rows(store).index.tolist() == rows(store, workload="it's").index.tolist() == ["it's"]
    with pytest.raises(AnalysisError, match="the store has no workload 'other'"):
        rows(store, workload="other")


def test_a_large_workload_is_sampled_but_counted_in_full(store, monkeypatch):
    monkeypatch.setattr(profiling, "_MOST_JOBS_READ", 1000)
    load_jobs(store, {"workload": "w", "wall_s": np.arange(1, 8001)})
    row = rows(store).loc["w"]
    assert row["jobs"] == 8000
    assert row["wall_s_p50"] == approx(4000, rel=0.1) and row["wall_s_p50"] != 4000.5


def test_memory_advice_counts_shared_pages_once(store):
    store.load(shared("data/panda/task-14773217.csv"))
    row = rows(store).loc["14773217"]
    assert row["max_rss_bytes_p50"] > 20e9
    assert 4.5e9 < row["memory_bytes_p95"] < row["recommended_memory_bytes"] < 7e9
    shown = store.cli("profile")
    assert "4.57 GiB" in shown.stdout and "23.1 GiB" not in shown.stdout
    assert "Summed resident sizes" in shown.stderr


def test_cpu_use_is_of_all_core_time_where_a_workload_has_two_kinds_of_job(store):
    store.load(shared("data/panda/task-13332803.csv"))
    assert rows(store).loc["13332803", "cpu_efficiency"] == approx(0.541, abs=0.001)


@pytest.mark.parametrize("aim", [0.001, 0.01, 0.05])
def test_a_request_is_expected_to_kill_no_more_than_its_aim_or_is_withheld(store, aim):
    random, sizes = np.random.default_rng(0), np.tile([5, 12, 31, 99, 120, 400], 10)
    names = np.repeat([f"w{number:02}x" for number in range(len(sizes))], sizes)
    load_jobs(store, {"workload": names, "wall_s": random.lognormal(8, np.repeat(random.random(60), sizes))})
    table = rows(store, kill_rate=aim)
    assert table["time_kill_rate"].max() <= aim
    assert table["recommended_time_s"].isna().tolist() == table["time_withheld"].notna().tolist()
    assert table["recommended_time_s"].count() > 10


def test_short_jobs_with_a_few_that_hit_a_long_limit_get_no_advice(store):
    states, walls = ["completed"] * 28 + ["timeout"] * 3, [340] * 28 + [3 * 86400] * 3
    load_jobs(store, {"workload": "w", "state": states, "wall_s": walls})
    assert rows(store).loc["w", "time_withheld"] == "too varied for so few jobs"


def test_speeds_come_from_a_sample_of_very_many_jobs(store, monkeypatch):
    monkeypatch.setattr(wall_speeds, "_MOST_JOBS_FITTED", 200)
    wall_s = np.random.default_rng(0).lognormal(0, 0.02, 1000) * np.repeat([1000, 2000], [700, 300])
    load_jobs(store, {"workload": "mc", "site": ["fast"] * 700 + ["slow"] * 300, "wall_s": wall_s})
    with store.connect() as connection:
        (speeds,) = wall_speeds.wall_speeds(connection, Selection(workload="mc"), ["site"])
        assert connection.sql("SELECT count(*) FROM jobs").fetchall() == [(1000,)]
    assert speeds.table["jobs"].sum() == approx(200, rel=0.25)
    assert speeds.table["speed"].tolist() == approx([1, 0.5], rel=0.02)


def test_application_numbers_of_two_logs_are_different_workloads(store):
    for site, wall_s in (("north", 100), ("south", 9000)):
        load_jobs(store, {"wall_s": [wall_s] * 5, "workload": "3", "backend": "swf"}, f"{site}.csv", site=site)
    assert rows(store)["wall_s_p50"].to_dict() == {"3 at north": 100, "3 at south": 9000}
    assert list(rows(store, site="north").index) == ["3"]
