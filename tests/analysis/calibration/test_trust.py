"""What `calibrate` writes into a site file's `trust`, and whether a real Slurm bears it out."""

import json

import pandas as pd
import pytest

import gridharvest
from benchmarks.slurm_trials import CENTRES
from benchmarks.verdict_trials import grades, what_ifs
from gridharvest.analysis.calibration import calibrate as calibrating
from gridharvest.simulator.running import run_jobs
from tests.analysis.report.test_claims import Page
from tests.support.shared import shared
from tests.support.sites import load_history, site_of, synthetic_jobs

pytestmark = pytest.mark.long

JOBS = synthetic_jobs(3000, 400)
SLURM_CONF = """ClusterName=test
SchedulerType=sched/builtin
PriorityType=priority/basic
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
NodeName=n1 CPUs=48
PartitionName=long Nodes=n1
"""


def load_declared(store, **scheduler):
    """Load a site with its rules, which ran its jobs in order of submission."""
    load_history(store, JOBS, run_jobs(JOBS, site_of(48, policy="fcfs", **scheduler)).wait_s, queue="long")
    (rules := store.folder / "slurm.conf").write_text(SLURM_CONF)
    store.cli("import-rules", rules, "--site", "test")


def test_the_file_and_both_outputs_have_the_verdict_and_the_shares(store):
    load_history(store, JOBS, run_jobs(JOBS, site_of(48, limits=[{"per": "user", "jobs": 4}])).wait_s)
    out = store.folder / "site.yaml"
    printed = json.loads(store.cli("calibrate", "--out", out, "--json").stdout)["trust"]
    trust = gridharvest.read_site_file(out).trust
    assert printed == trust.model_dump()
    assert trust.queues == {"long": "good", "short": "good"}
    assert list(trust.caps) == ["4 jobs per user (fitted)"]
    shares = [trust.resources, *trust.caps.values(), trust.dependencies, trust.downtime, trust.unexplained]
    assert sum(shares) == pytest.approx(1)
    waiting, verdict = store.cli("calibrate", "--out", out, "--no-search").stdout.splitlines()
    assert waiting.startswith("The recorded waiting comes") and "cap" not in waiting
    assert verdict == gridharvest.read_site_file(out).trust.verdict != trust.verdict


def test_a_long_log_is_judged_on_its_latest_jobs_from_the_real_state(store, monkeypatch):
    load_declared(store)
    with store.connect() as connection:
        monkeypatch.setattr(calibrating, "_MOST_JOBS_JUDGED", 300)
        assert gridharvest.calibrate(connection).trust.queues == {"long": "good"}
        monkeypatch.setattr(calibrating, "_MOST_JOBS_JUDGED", 20)
        assert gridharvest.calibrate(connection).trust.verdict.startswith("The latest part of the log is too short")


def test_only_a_search_adds_a_remainder_to_declared_rules(store):
    load_declared(store, dispatch_delay_s=120)
    out = store.folder / "site.yaml"
    assert "nothing was fitted" in store.cli("calibrate", "--out", out, "--no-search").stderr
    declared = gridharvest.read_site_file(out).scheduler
    assert "only dispatch_delay_s came from the waits" in store.cli("calibrate", "--out", out).stderr
    assert "dispatch_delay_s: 120  # fitted" in out.read_text()
    assert gridharvest.read_site_file(out).scheduler == declared.model_copy(update={"dispatch_delay_s": 120})
    scores = json.loads(store.cli("validate", "--json").stdout)
    assert (scores["fitted_jobs"], scores["scored_jobs"], scores["grade"]) == (2000, 1000, "good")


def test_a_shared_report_names_nobody_in_its_queues_or_caps(store):
    jobs = JOBS.take(slice(600))
    wait_s = run_jobs(jobs, site_of(48, policy="fcfs", limits=[{"jobs": 12}])).wait_s
    load_history(store, jobs, wait_s, user_name="garcia", group_name="optics", queue="garcia_q")
    (store.folder / "slurm.conf").write_text(
        SLURM_CONF.replace("long", "garcia_q") + "AccountingStorageEnforce=limits\n"
    )
    (store.folder / "accounts.txt").write_text(
        "Cluster|Account|User|Partition|ParentName|Share|GrpJobs\ntest|optics|||root|1|12\n"
    )
    store.cli("import-rules", store.folder / "slurm.conf", store.folder / "accounts.txt", "--site", "test")
    plain, hidden = Page(store), Page(store, pseudonymize=True)
    assert "the cap of 12 jobs for account optics" in plain.text("simulator")
    assert "the cap of 12 jobs for one account" in hidden.text("simulator")
    assert "in the queue anon-1_q" in hidden.findings
    assert "garcia" not in hidden.source and "optics" not in hidden.source


def test_trusted_what_ifs_come_out_right_on_a_real_slurm():
    rows = pd.concat(map(what_ifs, [shared("data/slurm-trials"), CENTRES / "capability", CENTRES / "institute"]))
    good = rows[rows["grade"] == "good"]
    assert len(good) >= 16 and good["right"].all()
    trusted = rows[rows["grade"].isin(["good", "rough"]) & rows["changed"]]
    assert len(trusted) >= 6 and trusted["right_direction"].all()


def test_a_quarter_of_an_hour_without_rules_is_too_short_to_tell():
    assert set(grades(shared("data/slurm-trials/base"), with_rules=False).values()) == {"not judged"}
