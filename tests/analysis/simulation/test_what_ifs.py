"""Whole simulations of jobs that ask or wait for something. Times are seconds after the start of 2026."""

import csv
import json

import pytest

import gridharvest
from gridharvest import DemandResponse, simulate
from tests.support.replays import PREEMPTING, REQUEUED, after, job, load_jobs, small_site
from tests.support.shared import shared

pytestmark = pytest.mark.long

POWERED = [{"name": "n", "count": 1, "cores": 1, "power": {"idle_w": 100, "busy_w": 300}}]
AROUND_200 = [
    job("done", 0),
    job("running", 10, start=150),
    job("waiting", 20, start=9000),
    job("selected", 210, start=9100),
]


def simulated(store, jobs, site, **options):
    load_jobs(store, *jobs)
    with store.connect() as connection:
        return simulate(connection, site, **options)


def waits(result):
    return dict(zip(result.jobs["job_id"], result.jobs["wait_s"], strict=True))


def test_dependencies_and_array_limits_follow_the_simulated_ends(store):
    jobs = [
        job("1", 0, start=5000),
        job("2", 0, start=5100, eligible=5100, depends_on="1"),
        job("3_1", 0, start=7000, eligible=0, array_id="3", array_limit=1),
        job("3_2", 0, start=7100, eligible=7100, array_id="3", array_limit=1),
        job("4", 0, start=9000, eligible=40),
    ]
    assert waits(simulated(store, jobs, small_site(9))) == {"1": 0, "2": 100, "3_1": 0, "3_2": 100, "4": 40}
    held = simulated(store, jobs, small_site(9, scheduler={"holds": [{"share": 0, "mean_s": 1}]}))
    assert held.summary.max_wait_s == 0
    assert "`holds` replace the recorded dependencies, begin times and array limits of 4 jobs" in held.notes[-1]


def test_notes_name_requests_that_are_ignored_and_those_that_never_fit(store):
    jobs = [job("1", 0, gpus=2, gpu_model="a100", constraints="ib", queue="gpu"), job("2", 0, reservation="course")]
    (note,) = simulated(store, jobs, small_site()).notes
    assert note.endswith("GPUs (1 job), node features (1 job) and a reservation (1 job).")
    one_gpu = small_site(nodes=[{"name": "n", "count": 1, "cores": 4, "gpus": 1}])
    unfit, ignored = simulated(store, jobs, one_gpu).notes
    assert unfit.endswith("1 (1 core, 2 a100 GPUs, features ib, queue gpu).")
    assert "a GPU model (1 job)" in ignored


def test_a_requeued_job_has_one_row_whether_or_not_the_site_preempts(store):
    columns = ["job_id", "submitted_at", "started_at", "wait_s", "attempts"]
    as_recorded = simulated(store, REQUEUED, small_site(1))
    assert as_recorded.jobs[columns].to_numpy().tolist() == [["1", after(0), after(190), 190, 3]]
    jobs = [*REQUEUED, job("2", 60, qos="high")]
    preempting = simulated(
        store, jobs, small_site(1, partitions=[{"name": "all"}], **PREEMPTING), against=small_site(1)
    )
    assert preempting.jobs[columns].to_numpy().tolist()[0] == ["1", after(0), after(160), 160, 2]
    assert preempting.jobs["partition"].tolist() == ["all", "all"]
    assert (preempting.summary.preempted_jobs, preempting.before.jobs, preempting.before.makespan_s) == (1, 2, 200)


def test_since_begins_with_the_site_as_it_was_and_reports_on_the_selected_jobs(store):
    result = simulated(store, AROUND_200, small_site(nodes=POWERED), since=after(200), against=small_site(3))
    assert waits(result) == {"selected": 140}
    summary = result.summary
    assert (summary.jobs, summary.mean_wait_s, summary.makespan_s, summary.energy_j) == (1, 140, 250, 250 * 300)
    assert (result.before.jobs, result.before.mean_wait_s) == (1, 0)
    assert result.document()["sites"] == [{"site": "small", "jobs": 1}]
    assert "as it was at 2026-01-01 00:03:20 UTC: 1 job running, 1 waiting" in result.notes[0]


def test_past_usage_puts_a_heavy_user_behind(store):
    jobs = [job("1", 0, user_name="ana"), job("2", 300, user_name="ana"), job("3", 300, user_name="bob")]
    site = small_site(1, scheduler={"policy": "multifactor"})
    assert waits(simulated(store, jobs, site, since=after(200))) == {"2": 100, "3": 0}


def test_demand_response_and_sweeps_begin_from_the_same_state(store):
    site = small_site(nodes=POWERED)
    window = {"start": after(250), "end": after(300), "method": "stop", "share": 1}
    scenario = DemandResponse(accept={"share": 1}, windows=[window])
    result = simulated(store, AROUND_200, site, since=after(200), demand_response=scenario)
    figures = result.document()
    assert (figures["declared"]["jobs"], figures["declared"]["mean_wait_increase_s"]) == (1, 50)
    assert (result.power["time"][0], result.response.users["jobs"].tolist()) == (after(200), [1])
    with store.connect() as connection:
        policies = ["fcfs", "shortest+conservative"]
        runs = gridharvest.sweep(connection, site, since=after(200), vary={"policy": policies}).runs
    assert runs[["jobs", "mean_wait_s"]].to_numpy().tolist() == [[1, 140], [1, 140]]


def test_downtime_with_nodes_stops_those_alone(store):
    jobs = [job(str(number), 10) for number in range(3)]
    site = small_site(nodes=[{"name": "n", "count": 3, "cores": 1, "names": "c[1-3]"}])
    result = simulated(store, jobs, site, downtime=[(after(0), after(50), "c[1,3]")])
    assert (list(waits(result).values()), result.notes) == ([0, 40, 40], [])
    assert (
        "The whole site is closed in 1 span" in simulated(store, jobs, site, downtime=[(after(0), after(5))]).notes[0]
    )


def test_one_node_of_a_real_site_being_down_hardly_matters(store):
    store.load(shared("data/slurm/pozidriv.log.gz"))
    assert store.cli("calibrate", "--no-search", "--out", "site.yaml").returncode == 0
    calendar = shared("cases/analysis/one-node-downtime.txt")
    run = store.cli("simulate", "site.yaml", "--downtime", calendar, "--jobs-out", "out.csv", "--json")
    assert "whole site" not in " ".join(json.loads(run.stdout)["notes"])
    rows = csv.DictReader((store.folder / "out.csv").read_text().splitlines())
    assert sum(row["started_at"].startswith("2016-12-30") for row in rows) > 1000


def test_faster_nodes_shorten_the_waits_of_jobs_of_unknown_cpu(store):
    store.load(shared("data/swf/kth-sp2.swf.gz"))
    fast, base = (shared(f"cases/analysis/kth-{name}.yaml") for name in ("twice-as-fast", "base"))
    with store.connect() as connection:
        result = simulate(connection, fast, against=base)
    assert result.before.mean_wait_s == pytest.approx(6858, rel=0.01)
    assert result.summary.mean_wait_s < result.before.mean_wait_s / 4
