import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from gridharvest.adapters import inputs, lines
from gridharvest.adapters.backends.htcondor import inventories
from gridharvest.adapters.backends.htcondor.ads import read_ads
from gridharvest.adapters.contract import UNFINISHED, Host
from gridharvest.adapters.inputs import Input
from gridharvest.common.errors import InputError
from tests.adapters.htcondor.samples import ENDED, QUEUED, STARTED, Expression, as_json, history, job, long_form
from tests.support.shared import shared
from tests.support.store import Store, assert_has

pytestmark = pytest.mark.long

CAPTURES = "servers/htcondor/captures"
REMOVED = {"JobStatus": 3, "CompletionDate": 0, "ExitCode": None}


@pytest.fixture(params=[history, as_json])
def load(request, store):
    return lambda *ads: store.load_text(request.param(*ads))


def at(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def extra(row):
    return json.loads(row["extra"] or "{}")


def test_fault_28_wall_time_is_the_last_runs(store, load):
    restarted = {"RemoteWallClockTime": 5000.0, "JobStartDate": QUEUED + 1, "JobCurrentStartDate": ENDED - 1200}
    load(
        job(1, **restarted, LastRemoteWallClockTime=1200.0, JobRunCount=2),
        job(2, **restarted, **REMOVED, LastRemoteWallClockTime=1200.0, CommittedTime=0),
        job(3, **restarted),
        job(4, **restarted | {"JobCurrentStartDate": None}, LastRemoteWallClockTime=1200.0),
    )
    assert [(row["wall_s"], row["started_at"]) for row in store.jobs()] == [(1200, at(ENDED - 1200))] * 4
    assert extra(store.job("1.0")) == {"runs": 2, "earlier_runs_wall_s": 3800}


def test_fault_29_a_removed_job_does_not_end_in_1970(store, load):
    load(
        job(1, **REMOVED),
        job(2, **REMOVED | {"CompletionDate": Expression("undefined")}),
        job(3, **REMOVED, EpochWriteDate=ENDED, EnteredCurrentStatus=ENDED + 50),
    )
    assert [(row["state"], row["ended_at"]) for row in store.jobs()] == [("cancelled", at(ENDED))] * 3


def test_fault_30_a_huge_cpu_time_is_unknown(store, load):
    load(job(1, RemoteUserCpu=4.2e9), job(2, RemoteUserCpu=2.1e9, RemoteWallClockTime=3e6, RequestCpus=1024))
    assert_has(store.job("1.0"), cpu_s=None, wall_s=3600, state="completed")
    assert store.job("2.0")["cpu_s"] == 2.1e9 + 100


def test_why_a_job_was_removed(store, load):
    memory = {"LastHoldReasonCode": 34, "LastHoldReason": "Job has gone over cgroup memory limit"}
    load(
        job(1, **REMOVED, LastJobStatus=5, **memory),
        job(2, **REMOVED, LastJobStatus=5, LastHoldReasonCode=47, AllowedExecuteDuration=3600),
        job(3, **REMOVED, LastJobStatus=2, **memory, RemoveReason="via condor_rm"),
        job(4, JobStatus=3, LastJobStatus=4, EnteredCurrentStatus=ENDED + 86400),
    )
    assert [row["state"] for row in store.jobs()] == ["out_of_memory", "timeout", "cancelled", "completed"]
    assert store.job("2.0")["time_limit_s"] == 3600
    assert store.job("3.0")["failure_reason"] == "via condor_rm"
    assert store.job("4.0")["ended_at"] == at(ENDED)


def test_expressions_are_unknown_and_text_is_kept(store, load):
    name = 'a = "b" \\ ***'
    load(
        job(1, RequestMemory=Expression("ifThenElse(A, 1, 2)"), AcctGroup=Expression("Owner"), JobBatchName=name),
        job(2, AccountingGroup="group_cms.prod.ana", RequestGpus=2, MachineAttrCpuModel0="AMD EPYC 7742 64-Core"),
    )
    assert_has(store.job("1.0"), requested_memory_bytes=None, group_name=None, job_name=name)
    assert_has(store.job("2.0"), group_name="group_cms.prod", gpus=2, cpu_model="AMD EPYC 7742", workload="fold")


def test_universes(store, load):
    slots = "slot1@b,slot1@a,slot2@a"
    load(job(1, JobUniverse=11, MaxHosts=3, RequestCpus=4, AllRemoteHosts=slots, MemoryUsage=9), job(2, JobUniverse=7))
    assert_has(store.job("1.0"), cores=12, nodes=2, hosts=["a", "b"], counted=True, max_rss_bytes=None)
    assert_has(store.job("2.0"), counted=False)


def test_a_ce_names_the_batch_job_beneath(store, load):
    grid_id = "batch slurm ce.example.org_9619_ce.example.org#124.0#1740823200 slurm/20250301/5555"
    load(
        job(123, RoutedToJobId="124.0", xcount=8, maxMemory=16000, maxWallTime=90, x509UserProxyVOName="lhcb"),
        job(124, JobUniverse=9, RoutedFromJobId="123.0", GridJobId=grid_id),
    )
    own, copy = store.jobs()
    assert_has(own, kind="job", cores=8, requested_memory_bytes=16000 * 2**20, time_limit_s=5400, group_name="lhcb")
    assert extra(own) == {"local_job_id": "124.0"}
    assert extra(copy) == {"local_job_id": "5555", "routed_from_job_id": "123.0"}
    assert (own["counted"], copy["counted"]) == (True, False)


@pytest.mark.parametrize(
    ("grid_id", "expected"),
    [
        ("slurm/20250301/55@north", {"local_job_id": "55", "local_cluster": "north"}),
        ("pbs/20250301/55.server", {"local_job_id": "55.server"}),
        ("condor/55//", {"local_job_id": "55"}),
        ("condor/55/schedd@submit/pool:9618", {"local_job_id": "55"}),
    ],
)
def test_each_batch_systems_id_in_a_grid_job_id(store, grid_id, expected):
    store.load_text(history(job(1, GridJobId=f"batch {grid_id.partition('/')[0]} ce_9619_ce#1.0#17 {grid_id}")))
    assert extra(store.job()) == expected


def test_a_route_to_a_named_slurm_cluster_is_counted_once_and_linked_to_no_other(store):
    copy = {"JobUniverse": 9, "RoutedFromJobId": "1.0", "RouteName": "To Slurm"}
    grid_id = "batch slurm ce_9619_ce#2.0#17 slurm/20250301/55@north"
    store.load_text(history(job(1, RoutedToJobId="2.0"), job(2, **copy, GridJobId=grid_id)), site="campus")
    for cluster, counted in (("south", True), ("north", False)):
        table = f"backend,job_id,cluster,started_at,ended_at\nslurm,55,{cluster},{STARTED},{ENDED}\n"
        store.load_text(table, name=cluster, site="campus")
        assert_has(store.job("1.0"), counted=counted, queue="To Slurm")


def test_a_ce_removes_a_job_at_its_time_limit(store, load):
    reason = "CE job removed by SYSTEM_PERIODIC_REMOVE due to {}.".format
    causes = ["job exceeded allowed walltime: 60 minutes", "being in the hold state for 24 hours"]
    load(*(job(n, **REMOVED, LastJobStatus=2, RemoveReason=reason(cause)) for n, cause in enumerate(causes, 1)))
    assert [row["state"] for row in store.jobs()] == ["timeout", "cancelled"]


def test_a_shadow_that_only_transfers_files_is_no_job(store, load):
    summary = load(job(1), job(1, ProcId=-1000, JobStatus=2, EpochWriteDate=ENDED))
    assert (summary.jobs, summary.skipped) == (1, {"records of file transfers and starts": 1})


def test_two_schedds_jobs_of_one_id_stay_apart(store, load):
    load(*(job(1, GlobalJobId=f"{schedd}#1.0#{QUEUED}") for schedd in ("ap1", "ap2")))
    assert sorted(row["cluster"] for row in store.jobs()) == ["ap1", "ap2"]


def test_arrays_billing_and_gpus(store, load):
    gpu = {"GPUsAverageUsage": 0.5, "GPUsMemoryUsage": 300.0, "MachineAttrGPUs_DeviceName0": "NVIDIA L40"}
    load(
        job(1, **gpu, RequestGPUs=1, TotalSubmitProcs=1, MachineAttrSlotWeight0=4),
        job(2, **gpu, RequestGPUs=2, TotalSubmitProcs=9, JobMaterializeLimit=3),
    )
    one, two = store.jobs()
    assert_has(one, gpu_model="NVIDIA L40", gpu_utilization=0.5, gpu_memory_bytes=300 * 2**20, billing=4, array_id=None)
    assert_has(two, gpu_utilization=0.25, gpu_memory_bytes=None, billing=None, array_id="2", array_limit=3)


def test_an_unreadable_optional_attribute_costs_only_itself(store, load):
    names = ["RemoteUserCpu", "RemoteSysCpu", "ExitCode", "ResidentSetSize", "JobStatus"]
    assert load(*(job(number, **{name: "n/a"}) for number, name in enumerate(names, 1))).added == 5
    jobs = store.jobs()
    assert [extra(row)["unreadable"].partition(":")[0] for row in jobs] == names
    assert [row["cpu_s"] for row in jobs] == [None, None, 3100, 3100, 3100]
    assert [row["state"] for row in jobs] == ["completed", "completed", "unknown", "completed", "completed"]


def test_json_that_was_appended_or_went_through_jq(store):
    trimmed = {name: job(3).get(name) for name in ("ClusterId", "ProcId", "JobStatus", "RemoteWallClockTime", "Err")}
    indented = "".join(json.dumps(ad, indent=2) + "\n" for ad in (trimmed, job(4)))
    assert store.load_text(indented + as_json(job(1)) + as_json(job(1), job(2))).added == 4
    assert {row["wall_s"] for row in store.jobs()} == {3600}
    assert store.job("3.0")["state"] == "unknown"


def test_what_is_no_finished_job_is_counted_by_kind(store):
    summary = store.load_text(
        long_form({"ClusterId": 1, "ProcId": 0, "TransferSuccess": True}, closing="*** INPUT ClusterId=1\n")
        + long_form(job(1, JobStatus=2, EpochWriteDate=STARTED), closing="*** SPAWN ClusterId=1\n")
        + history(job(2, JobStatus=2, CompletionDate=0), job(3))
    )
    assert (summary.jobs, summary.rejected) == (1, 0)
    assert summary.skipped == {"records of file transfers and starts": 2, UNFINISHED: 1}


def test_letter_case_spacing_repeats_and_a_site_message(store):
    text = long_form(job(1, CompletionDate=0)).strip() + f'\n  completiondate={ENDED + 5}\nOWNER  =  "bo" \n'
    summary = store.load_text("Welcome to the pool\n\n" + text)
    assert summary.rejected == 0
    assert_has(store.job(), ended_at=at(ENDED + 5), user_name="bo")


def test_an_ad_that_is_cut_short_is_rejected_without_its_secrets(store):
    summary = store.load_text(history(job(1)) + long_form({"Environment": "KEY=hush"} | job(2))[:150])
    assert (summary.jobs, summary.rejected) == (1, 1)
    (reject,) = store.rows("FROM rejects")
    assert "cut short" in reject["reason"]
    assert "ClusterId = 2" in reject["text"]
    assert "hush" not in reject["text"]


def test_ads_joined_with_nothing_between_them_are_not_taken_for_one(store):
    with pytest.raises(InputError, match="line 1: 3 jobs run together"):
        store.load_text(long_form(job(1), job(2), job(3), closing=""))


@pytest.mark.parametrize("ending", ["  \n", "\r"])
def test_other_line_endings(store, ending):
    assert store.load_text(history(job(1), job(2)).replace("\n", ending)).added == 2
    assert_has(store.job("1.0"), user_name="ana", wall_s=3600)


def test_blank_lines_are_no_ads(store):
    assert store.load_text(history(job(1)) + "\n\n").rejected == 0
    (ads,) = read_ads([Input("blank", b"\n\n")], ["ClusterId"])
    assert len(ads.table()) == 0


def test_ads_survive_the_cut_between_batches(store, monkeypatch):
    monkeypatch.setattr(lines, "CHUNK_CHARS", 2000)
    monkeypatch.setattr(inputs.Input.text_blocks, "__defaults__", (700,))
    spawn = long_form(job(99, JobStatus=2, EpochWriteDate=STARTED), closing="*** SPAWN ClusterId=99\n")
    summary = store.load_text("".join(history(job(number)) + spawn for number in range(1, 13)))
    assert (summary.jobs, summary.rejected, sum(summary.skipped.values())) == (12, 0, 12)
    assert store.value("SELECT count(*) FROM jobs WHERE wall_s = 3600 AND host = 'n1.example.org'") == 12


def test_a_folder_of_per_job_files(store):
    (folder := store.folder / "per-job").mkdir()
    for number in (1, 2, 3):
        (folder / f"history.{number}.0").write_text(long_form(job(number), closing=""))
    assert store.load(folder).added == 3


def test_real_ads_of_2010(store):
    summary = store.load(shared("data/htcondor"))
    assert (summary.jobs, summary.rejected, summary.skipped) == (30, 0, {})
    assert [row["state"] for row in store.jobs()].count("cancelled") == 10
    assert_has(store.job("377260.0"), state="completed", wall_s=910, host="s1-01.cs.wisc.edu", group_name="vdt")
    assert_has(store.job("377270.0"), state="cancelled", wall_s=377, ended_at=at(1290674724), exit_code=None)


def test_the_traps_of_a_real_history_in_both_forms(store, tmp_path_factory):
    other = Store(tmp_path_factory.mktemp("json"))
    other.load(shared(f"{CAPTURES}/condor_history.json"))
    assert store.load(shared(f"{CAPTURES}/history")).jobs == 8
    assert store.jobs() == other.jobs()
    assert_has(store.job("1.0"), group_name="physics", cores=2, requested_memory_bytes=100 * 2**20)
    assert_has(store.job("2.0"), state="failed", exit_code=3)
    assert_has(store.job("3.0"), state="failed", exit_code=None, failure_reason="signal 9")
    assert_has(store.job("5.0"), state="cancelled", started_at=None, ended_at=at(1798868987), cpu_s=None, hosts=None)
    assert_has(store.job("6.0"), state="cancelled", wall_s=6, max_rss_bytes=3252 * 1024, exit_code=None)
    assert_has(store.job("7.0"), state="completed", exit_code=0, failure_reason=None, wall_s=12)


@pytest.mark.parametrize("order", [("history", "epoch_history"), ("epoch_history", "history")])
def test_real_epochs_add_the_earlier_run_and_nothing_twice(store, order):
    for name in order:
        store.load(shared(f"{CAPTURES}/{name}"))
    assert len(store.jobs()) == 9
    runs = [(row["attempt"], row["state"], row["wall_s"]) for row in store.jobs() if row["job_id"] == "7.0"]
    assert runs == [(1, "requeued", 6), (2, "completed", 12)]
    assert [store.job(job_id)["state"] for job_id in ("2.0", "3.0", "6.0")] == ["failed", "failed", "cancelled"]


def test_real_slots_are_one_machine_and_no_jobs(store):
    slots = shared(f"{CAPTURES}/condor_status-long.txt")
    (host,) = inventories.read(Input("slots", slots))
    assert replace(host, features=None) == Host("localhost", None, 8, 16000 * 2**20, gpus=0)
    assert "has_avx2" in host.features
    with pytest.raises(InputError):
        store.load(slots)


@pytest.mark.parametrize("form", [long_form, as_json])
def test_a_published_cpu_model(form):
    slot = {"Machine": "n1", "Cpus": 1, "TotalCpus": 64.0, "TotalMemory": Expression("A"), "CpuModel": "EPYC 7742"}
    source = Input("slots", form(slot, slot).encode())
    assert inventories.recognises(source)
    assert list(inventories.read(source)) == [Host("n1", "EPYC 7742", 64, None)]


@pytest.mark.parametrize("form", [long_form, as_json])
def test_gpus_and_features_of_a_machine(form):
    slot = {"Machine": "n1", "TotalCpus": 8, "TotalGPUs": 2, "has_avx2": True, "has_avx512f": False}
    (host,) = inventories.read(Input("slots", form(slot | {"GPUs_DeviceName": "NVIDIA L40"}, slot).encode()))
    assert (host.gpus, host.gpu_model, host.features) == (2, "NVIDIA L40", ("has_avx2",))
