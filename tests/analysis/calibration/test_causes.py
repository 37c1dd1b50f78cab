"""The causes of waiting, on cases worked out by hand and against the reasons that a real Slurm gave."""

import gzip
import re
from collections import Counter

import numpy as np
import pytest

import gridharvest
from gridharvest.analysis.calibration.causes import moments
from gridharvest.analysis.calibration.causes.reasons import DEPENDENCIES, FIRST_CAP, RESOURCES, UNEXPLAINED, Reasons
from gridharvest.analysis.calibration.causes.records import read_records
from gridharvest.analysis.calibration.causes.shares import (
    as_recorded,
    causes_by_name,
    causes_of_waiting,
    waiting_in_words,
)
from gridharvest.analysis.calibration.history import History
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.simulation.replay import read_replay
from gridharvest.simulator.running import run_jobs
from tests.support.replays import NEW_YEAR, after, job, load_jobs, small_site
from tests.support.shared import shared
from tests.support.sites import load_history, site_of, synthetic_jobs

pytestmark = pytest.mark.long

OWN = "the jobs' own dependencies"
UNKNOWN = "nothing we know"
TWO_NODES = [{"name": "n", "count": 2, "cores": 4, "memory_gib": 8, "gpus": 1, "names": "n[1-2]"}]
ONE_EACH = {"limits": [{"per": "user", "jobs": 1}]}


def waiting_on(store, site):
    with store.connect() as connection:
        return causes_of_waiting(connection, Selection(), read_replay(connection, Selection()), site)


def shares_on(store, site):
    shares = causes_by_name(waiting_on(store, site).overall.document())
    assert sum(shares.values()) == pytest.approx(1, abs=1e-9)
    return {cause: share for cause, share in shares.items() if share}


CASES = {
    "one wait passes through every cause": (
        small_site(2, scheduler=ONE_EACH),
        [
            job("ann's first", 0, wall_s=300, user_name="ann"),
            job("waits", 0, start=1000, eligible=100, user_name="ann"),
            job("wide", 300, wall_s=300, cores=2, user_name="bob"),
        ],
        {OWN: 0.1, "the cap of 1 job per user": 0.2, "resources": 0.3, UNKNOWN: 0.4},
    ),
    "a job gives way to a wider one": (
        small_site(2),
        [job("runs", 0), job("wide", 0, start=100, cores=2), job("narrow", 0, start=200)],
        {"resources": 1},
    ),
    "a job that overtakes a wider one was not behind it": (
        small_site(2),
        [job("runs", 0, wall_s=300), job("wide", 0, start=300, cores=2), job("narrow", 0, start=100)],
        {"resources": 0.75, UNKNOWN: 0.25},
    ),
    "a job is not behind one in another partition": (
        small_site(nodes=TWO_NODES, partitions=[{"name": "a", "nodes": "n1"}, {"name": "b", "nodes": "n2"}]),
        [job("runs", 0, cores=4, queue="a"), job("short", 0, start=100, queue="a"), job("b", 0, start=300, queue="b")],
        {"resources": 0.25, UNKNOWN: 0.75},
    ),
    "a dependency ends": (
        small_site(2),
        [job("1", 0), job("2", 0, start=400, depends_on="1")],
        {OWN: 0.25, UNKNOWN: 0.75},
    ),
    "an array is at its limit": (
        small_site(2),
        [job(f"1_{task}", 0, start=100 * task, array_id="1", array_limit=1) for task in range(3)],
        {OWN: 1},
    ),
    "GPUs are taken while cores are free": (
        small_site(nodes=TWO_NODES),
        [job("1", 0, cores=2, gpus=2), job("2", 0, start=200, gpus=1)],
        {"resources": 0.5, UNKNOWN: 0.5},
    ),
    "free cores lie on different hosts": (
        small_site(nodes=TWO_NODES),
        [job("1", 0, cores=2, host="n1"), job("2", 0, cores=2, host="n2"), job("3", 0, start=100, cores=4, host="n1")],
        {"resources": 1},
    ),
    "memory is taken": (
        small_site(nodes=TWO_NODES),
        [
            job(str(number), 0, start=start, host=host, requested_memory_bytes=5 * 2**30)
            for number, (start, host) in enumerate([(0, "n1"), (0, "n2"), (400, "n1")])
        ],
        {"resources": 0.25, UNKNOWN: 0.75},
    ),
    "narrow jobs take whole nodes": (
        small_site(nodes=[TWO_NODES[0] | {"placement": "whole"}]),
        [job("1", 0), job("2", 0), job("3", 0, start=100)],
        {"resources": 1},
    ),
    "a partition's jobs share no node": (
        small_site(nodes=TWO_NODES, partitions=[{"name": "a", "whole_nodes": True}]),
        [job("1", 0, host="n1"), job("2", 0, host="n2"), job("3", 0, start=200, host="n1")],
        {"resources": 0.5, UNKNOWN: 0.5},
    ),
    "one node is down, and then both": (
        small_site(
            nodes=TWO_NODES,
            downtime=[{"start": after(0), "end": after(100), "nodes": "n2"}, {"start": after(100), "end": after(400)}],
        ),
        [job("1", 0, cores=4, host="n1"), job("2", 0, start=400, host="n1")],
        {"resources": 0.25, "downtime": 0.75},
    ),
    "a job would reach into a reservation": (
        small_site(1, reservations=[{"name": "works", "start": after(100), "end": after(200)}]),
        [job("1", 0, start=400, time_limit_s=500)],
        {"downtime": 0.5, UNKNOWN: 0.5},
    ),
    "nodes come into service": (
        small_site(
            nodes=[{"name": "a", "count": 1, "cores": 1}, {"name": "b", "count": 1, "cores": 1, "since": after(100)}]
        ),
        [job("1", 0, wall_s=500), job("2", 0, start=400)],
        {"resources": 0.25, UNKNOWN: 0.75},
    ),
    "an account's cap counts those below it": (
        small_site(8, accounts=[{"name": "top", "limits": [{"cores": 3}]}, {"name": "sub", "parent": "top"}]),
        [job("1", 0, cores=2, group_name="sub"), job("2", 0, start=100, cores=2, group_name="top")],
        {"the cap of 3 cores for account top": 1},
    ),
    "a cap holds only in its hours": (
        small_site(1, scheduler={"limits": [{"jobs": 0, "hours": [1, 2]}]}),
        [job("1", 0, start=7200)],
        {"the cap of 0 jobs from 1 to 2 h": 0.5, UNKNOWN: 0.5},
    ),
    "a cap is lifted during the log": (
        small_site(2, scheduler={"limits": [{"jobs": 1, "until": after(120)}]}),
        [job("1", 0, wall_s=500), job("2", 0, start=480)],
        {"the cap of 1 job until 2026-01-01 00:02": 0.25, UNKNOWN: 0.75},
    ),
    "a cap lapses": (
        small_site(1, scheduler={"limits": [{"jobs": 0, "at_most_s": 100}]}),
        [job("1", 0, start=400)],
        {"the cap of 0 jobs": 0.25, UNKNOWN: 0.75},
    ),
    "the site could never run the job": (small_site(1), [job("1", 0, start=100, cores=2)], {UNKNOWN: 1}),
}


@pytest.mark.parametrize(("site", "jobs", "expected"), CASES.values(), ids=CASES)
def test_on_paper(store, site, jobs, expected):
    load_jobs(store, *jobs)
    assert shares_on(store, site) == pytest.approx(expected, abs=0.01)


def test_a_queue_with_short_waits_has_its_own_shares_and_its_true_weight(store):
    load_jobs(
        store,
        job("1", 0, start=10**6, queue="slow"),
        job("2", 2e6, start=2e6 + 1000, eligible=2e6 + 250, queue="quick"),
    )
    waiting = waiting_on(store, small_site(1))
    assert waiting.by_queue["quick"].dependencies == pytest.approx(0.25, abs=0.01)
    assert waiting.overall.dependencies == pytest.approx(250 / 1_001_000, abs=1e-4)


def test_a_licence_is_a_resource(store):
    lines = ["JobID|State|Submit|Start|End|AllocCPUS|ReqTRES|AllocTRES"]
    for number, start in enumerate((0, 400), 1):
        times = "|".join(str(NEW_YEAR + seconds) for seconds in (0, start, start + 100))
        lines.append(f"{number}|COMPLETED|{times}|1|cpu=1,license/ansys=1|cpu=1,license/ansys=1")
    store.load_text("\n".join(lines) + "\n")
    assert shares_on(store, small_site(2, licences={"ansys": 1})) == pytest.approx({"resources": 0.25, UNKNOWN: 0.75})


def test_in_a_deep_queue_one_wide_job_explains_all_behind_it(store):
    narrow = [job(str(number), 0, start=2000) for number in range(1000)]
    load_jobs(store, job("runs", 0, wall_s=1900), job("wide", 0, start=1900, cores=1000), *narrow)
    assert shares_on(store, small_site(1000)) == {"resources": 1}


def test_the_true_rules_explain_a_simulated_log_and_others_leave_some_unexplained(store):
    jobs = synthetic_jobs(1500, 400)
    site = site_of(48, policy="fcfs", limits=[{"per": "user", "jobs": 3}])
    load_history(store, jobs, run_jobs(jobs, site).wait_s)
    assert shares_on(store, site).keys() == {"resources", "the cap of 3 jobs per user"}
    # The manual gives these two figures, to show how a busy machine hides a rule.
    assert shares_on(store, site)["the cap of 3 jobs per user"] == pytest.approx(0.65, abs=0.01)
    assert shares_on(store, site_of(48))[UNKNOWN] == pytest.approx(0.17, abs=0.01)


def test_fewer_moments_are_taken_where_many_jobs_are_present(monkeypatch):
    real = History(synthetic_jobs(1000, 1), np.full(1000, 10**6))
    monkeypatch.setattr(moments, "_MOST_SIGHTINGS", 200_000)
    assert len(moments.choose_moments(real, np.ones(1000))) == pytest.approx(200, abs=2)


def test_a_sentence_names_the_largest_caps_and_sums_the_others():
    caps = {f"{jobs} jobs": 0.1 for jobs in range(2, 9)}
    words = waiting_in_words({"resources": 0.3, "caps": caps, "dependencies": 0, "downtime": 0, "unexplained": 0})
    assert "10% from the cap of 6 jobs, 20% from 2 other caps, 0% from the jobs' own dependencies and 0%" in words


def slurm_reasons(folder):
    """Return Slurm's reason for each waiting job that is not in an array."""
    with gzip.open(folder / "jobs.txt.gz", "rt") as file:
        jobs = [dict(re.findall(r"(\w+)=(\S*)", text)) for text in file.read().split("\n\n")]
    return {j["JobId"]: j["Reason"] for j in jobs if j.get("JobState") == "PENDING" and "ArrayJobId" not in j}


def test_the_reasons_are_those_of_a_real_slurm(store):
    base = shared("data/slurm-trials/base")
    store.load(base / "sacct.txt.gz", site="trial")
    store.cli("import-rules", base / "rules", "--site", "trial")
    with store.connect() as connection:
        site = gridharvest.calibrate(connection, search=False)
        replay = read_replay(connection, Selection())
        records = read_records(connection, Selection(), replay, np.arange(len(replay.jobs)))
    real = as_recorded(replay, site)
    ids = np.array(replay.job_id.to_pylist())
    reasons = Reasons(real, site, records)
    pairs = Counter()
    for folder in sorted(base.glob("queue-*")):
        taken_s = int((folder / "taken-at.txt").read_text())
        ever_capped = set()
        for moment in moments.walk(real, taken_s + np.arange(-60.0, 1)):
            ours = dict(zip(ids[moment.waiting], reasons.at(moment, moment.waiting).tolist(), strict=True))
            ever_capped |= {job_id for job_id, reason in ours.items() if reason >= FIRST_CAP}
        for job_id, reason in slurm_reasons(folder).items():
            # One job started within the second.
            if job_id not in ours:
                continue
            kind = {"Dependency": "own", "BeginTime": "own", "AssocGrpCpuLimit": "cap"}.get(reason, "nodes")
            # Slurm keeps a limit as the reason until a pass looks at the job again.
            pairs[kind, FIRST_CAP if kind == "cap" and job_id in ever_capped else ours[job_id]] += 1
    assert pairs == {
        ("own", DEPENDENCIES): 24,
        ("cap", FIRST_CAP): 5,
        ("nodes", RESOURCES): 81,
        ("nodes", UNEXPLAINED): 38,
    }
