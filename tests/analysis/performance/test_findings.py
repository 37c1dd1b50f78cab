import numpy as np
import pandas as pd
import pytest

from benchmarks.support.planted_speeds import START, connection_to, planted_jobs
from gridharvest.analysis.performance.findings.summary import perf_findings
from tests.analysis.performance.samples import THREE, jobs_on
from tests.support.shared import shared

pytestmark = pytest.mark.long

MIDWAY = START + pd.Timedelta(days=35)


def findings(*frames):
    return perf_findings(connection_to(*frames))


def slowed(jobs, rows, factor=1.25):
    return jobs.assign(wall_s=jobs["wall_s"] * np.where(rows, factor, 1))


def test_healthy_hardware_gives_no_findings():
    for seed in range(4):
        found = vars(findings(planted_jobs(seed))).copy()
        assert (found.pop("not_judged")["judged"] > 80).all()
        assert sum(map(len, found.values())) == 0


def test_slow_nodes_are_found_with_few_false_finds():
    runs = [findings(planted_jobs(seed, jobs=12000, slow_share=0.05)).slow_nodes for seed in range(5)]
    found = pd.concat(runs)
    right = found["host"].str.startswith("slow")
    assert right.sum() >= 0.9 * 6 * len(runs)
    assert right.mean() >= 0.95
    assert found.loc[right, "speed"].mean() == pytest.approx(0.8, abs=0.02)


def test_a_slow_node_among_four():
    jobs = jobs_on({"x": 1})
    assert list(findings(slowed(jobs, jobs["host"] == "x-2")).slow_nodes["host"]) == ["x-2"]


def test_a_host_that_got_the_work_its_model_is_bad_at_is_not_slow():
    hard = jobs_on({"slow": 1, "fast": 1.1}, "memory", hosts=1, jobs=400)
    assert findings(jobs_on(THREE, hosts=8), hard).slow_nodes.empty


def test_a_host_that_slowed_down_is_dated():
    jobs = jobs_on(THREE, jobs=400, site="s")
    (change,) = findings(
        slowed(jobs, (jobs["host"] == "fast-1") & (jobs["started_at"] > MIDWAY))
    ).speed_changes.itertuples()
    assert (change.level, change.host) == ("host", "fast-1")
    assert change.speed == pytest.approx(0.8, abs=0.02)
    assert abs(change.changed_at - MIDWAY) < pd.Timedelta(days=2)


def test_a_host_that_recovered_has_two_changes():
    jobs = jobs_on(THREE, jobs=600)
    spell = jobs["started_at"].between(MIDWAY - pd.Timedelta(days=15), MIDWAY)
    changes = findings(slowed(jobs, spell & (jobs["host"] == "fast-1"))).speed_changes
    assert list(changes["speed"]) == pytest.approx([0.8, 1.25], abs=0.03)


@pytest.mark.parametrize("others", [0, 1, 3])
def test_a_site_that_slowed_down_is_one_finding(others):
    jobs = pd.concat(jobs_on(THREE, site=f"site-{seed}", seed=seed) for seed in range(1 + others))
    (change,) = findings(
        slowed(jobs, (jobs["site"] == "site-0") & (jobs["started_at"] > MIDWAY))
    ).speed_changes.itertuples()
    assert (change.level, change.site) == ("site", "site-0")
    assert change.speed == pytest.approx(0.8, abs=0.02)
    assert abs(change.changed_at - MIDWAY) < pd.Timedelta(days=1)


def test_a_workload_that_got_slower_everywhere_is_no_change_of_hardware():
    jobs = pd.concat(jobs_on(THREE, site=f"site-{seed}", seed=seed) for seed in range(3))
    assert findings(slowed(jobs, jobs["started_at"] > MIDWAY)).speed_changes.empty


def test_the_edges_of_a_log_are_no_change():
    jobs = jobs_on({"x": 1}, seconds=3 * 86400, jobs=6000, hosts=1, noise=0.3)
    ends = jobs["started_at"] + pd.to_timedelta(jobs["wall_s"], unit="s")
    assert findings(jobs[ends.between(MIDWAY - pd.Timedelta(days=20), MIDWAY)]).speed_changes.empty


def failures(hosts, jobs, workload="sim"):
    moments = MIDWAY + pd.to_timedelta(np.arange(jobs), unit="min")
    return jobs_on({"fast": 1}, workload, hosts=hosts, jobs=jobs, state="failed", wall_s=4.0, started_at=moments)


@pytest.mark.parametrize("dated", [True, False])
def test_a_black_hole_is_found(dated):
    jobs = pd.concat([jobs_on(THREE), failures(hosts=1, jobs=200)])
    (hole,) = findings(jobs if dated else jobs.drop(columns="started_at")).black_holes.itertuples()
    assert (hole.host, hole.fast_failures, hole.median_wall_s) == ("fast-0", 200, 4)


def test_an_hour_as_a_black_hole_shows_in_two_sound_months():
    (hole,) = findings(jobs_on(THREE, jobs=1200), failures(hosts=1, jobs=40)).black_holes.itertuples()
    assert (hole.host, hole.first_at) == ("fast-0", MIDWAY)


@pytest.mark.parametrize("hosts", [1, 4])
def test_a_broken_workload_does_not_make_its_hosts_black_holes(hosts):
    assert findings(jobs_on(THREE), failures(hosts, 400, "broken")).black_holes.empty


def test_a_model_whose_hosts_have_two_speeds():
    jobs = jobs_on(THREE, hosts=10, jobs=300, site="plain")
    threaded = jobs["host"].isin([f"fast-{number}" for number in range(4)])
    jobs.loc[threaded, "site"] = "threaded"
    found = findings(slowed(jobs, threaded, 1.6))
    (model,) = found.two_speed_models.itertuples()
    assert (model.cpu_model, model.between, model.slow, model.slow_sites) == ("fast", "hosts", 4, ["threaded"])
    assert model.speed == pytest.approx(1 / 1.6, rel=0.03)
    assert found.slow_nodes.empty


def test_two_speeds_from_job_to_job_count_only_if_other_models_have_one():
    jobs = jobs_on(THREE, jobs=400)
    loaded = np.random.default_rng(0).random(len(jobs)) < 0.4
    (model,) = findings(slowed(jobs, loaded & (jobs["cpu_model"] == "fast"), 1.6)).two_speed_models.itertuples()
    assert (model.cpu_model, model.between) == ("fast", "jobs")
    assert findings(slowed(jobs, loaded, 1.6)).two_speed_models.empty


def test_a_real_log_without_hosts_shows_no_change_of_speed(store):
    store.load(shared("data/swf/kth-sp2.swf.gz"))
    with store.connect() as connection:
        assert perf_findings(connection).speed_changes.empty


def test_what_could_not_be_tested_is_not_judged():
    jobs = jobs_on({"x": 1}, hosts=2).drop(columns="started_at")
    found = findings(slowed(jobs, jobs["host"] == "x-1", 1.5))
    untested = found.not_judged.set_index("finding")
    assert found.slow_nodes.empty
    assert list(untested.index) == ["slow_nodes", "speed_changes", "black_holes", "two_speed_models"]
    assert untested.loc["slow_nodes"].tolist() == [2, 0, "fewer than 3 like hosts ran the same work", ["x-0", "x-1"]]


def test_the_real_centres_slow_node_has_too_few_peers(store):
    centre = shared("servers/slurm/captures/centre")
    store.load(centre / "sacct-centre.txt")
    store.cli("import-hosts", centre / "scontrol-node.txt")
    assert "Slow nodes: not judged" in store.cli("perf", "--findings", "--time", "wall").stdout


def test_a_batch_of_long_unnamed_jobs_does_not_make_its_host_slow():
    jobs = jobs_on({"x": 1}, None, hosts=8, jobs=400)
    assert findings(slowed(jobs, jobs["host"] == "x-0", 15)).slow_nodes.empty


def test_a_change_has_an_interval_around_it():
    jobs = jobs_on(THREE, jobs=400)
    changed = slowed(jobs, (jobs["host"] == "fast-1") & (jobs["started_at"] > MIDWAY))
    (change,) = findings(changed).speed_changes.itertuples()
    assert 0.77 < change.low < 0.8 < change.high < 0.83
