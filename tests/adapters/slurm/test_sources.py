"""Faults that a real Slurm will not show on demand."""

import json
from datetime import timedelta
from itertools import pairwise
from urllib.parse import parse_qs, urlsplit

import pytest

from gridharvest.adapters.backends.slurm import inventories
from gridharvest.adapters.backends.slurm.sources import FIELDS, Sacct
from gridharvest.adapters.contract import Host
from gridharvest.adapters.inputs import Input
from tests.adapters.slurm.samples import PARSABLE, as_json, json_job
from tests.support.batch_servers import fake_tool
from tests.support.http_server import serving
from tests.support.shared import shared
from tests.support.sources import harvest
from tests.support.store import assert_has, utc

pytestmark = pytest.mark.long

NODES = """\
NodeName=a1 Arch=x86_64 CoresPerSocket=20
   CPUAlloc=2 CPUEfctv=38 CPUTot=40 CPULoad=1.63
   AvailableFeatures=ib,gold6248,v100
   Gres=gpu:v100-32g:2(S:0-1),mps:200,gpu:2080ti:1(S:1)
   RealMemory=192000 AllocMem=2000
   Reason=was CPUTot=8 before

NodeName=a2 CPUTot=128 AvailableFeatures=(null) RealMemory=1 Comment=AMD EPYC 7742 64-Core Processor Extra=rack
NodeName=a3 CPUTot=4 Gres=(null) AvailableFeatures=skylake,intel RealMemory=1000 Comment=to be retired
"""


@pytest.fixture
def faked(store):
    def source(script):
        fake_tool(store.folder, "sacct", f'echo "$@" >>{store.folder}/calls\n{script}')
        fake_tool(store.folder, "scontrol", "true")
        return {"name": "cluster", "type": "slurm", "tools": str(store.folder), "window": "60d"}

    return source


def periods_asked(folder):
    calls = [dict(word.partition("=")[::2] for word in line.split()) for line in (folder / "calls").open()]
    return [tuple(int(call[key].removeprefix("uts")) for key in ("--starttime", "--endtime")) for call in calls]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo 'sacct: error: Connection refused' >&2; exit 1", "Connection refused"),
        (f"echo '{PARSABLE}'; kill -9 $$", "killed by signal 9"),
        ("echo 'JobID|State'; echo 'sacct: error: slurmdbd: Too wide of a date range' >&2", "Too wide"),
        ("echo 'Accounting is down for maintenance'", "down for maintenance"),
        ("true", "printed no table"),
    ],
    ids=["exit status", "killed", "error with status 0", "only a message", "silence"],
)
def test_fault_16_a_misbehaving_sacct_is_an_error_and_the_cursor_stays(store, faked, script, message):
    assert message in harvest(store, faked(script)).error
    outcome = harvest(store, faked(f"echo 'Welcome | to the cluster'; echo '{PARSABLE}'"))
    assert (outcome.error, outcome.added, outcome.rejected) == (None, 2, 0)
    start, end = periods_asked(store.folder)[-1]
    assert end - start > 29 * 86400


def test_fault_10_windows_across_the_repeated_hour_neither_overlap_nor_leave_a_hole(store, faked):
    settings = faked("echo 'JobID|State'") | {"timezone": "Europe/Berlin", "window": timedelta(minutes=30)}
    start, now = utc("2025-10-25T23:00"), utc("2025-10-26T03:00")
    for step in Sacct(**settings, since=start).fetch({}, now):
        list(step.batches)
    bounds = range(int(start.timestamp()), int(now.timestamp()) + 1, 1800)
    assert periods_asked(store.folder) == list(pairwise(bounds))


def test_a_release_without_the_newer_fields_is_still_harvested(store, faked):
    refusal = """echo 'sacct: error: Invalid field requested: "Constraints"' >&2; exit 1"""
    outcome = harvest(store, faked(f"case \"$*\" in *Constraints*) {refusal};; esac; echo '{PARSABLE}'"))
    assert (outcome.error, outcome.added) == (None, 2)


def test_a_sacct_that_dies_leaves_no_command_line_in_the_error(store, faked):
    script = f"echo '{FIELDS}'; echo '1|COMPLETED|sbatch --export=KEY=hunter2 a.sh'; kill -9 $$"
    error = harvest(store, faked(script)).error
    assert "signal 9" in error
    assert "hunter2" not in error


def test_rest_picks_the_newest_version_and_encodes_its_query(store, monkeypatch):
    monkeypatch.setenv("SLURM_JWT", "abc.def")
    asked = []

    def answer(request):
        assert request.headers["X-SLURM-USER-TOKEN"] == "abc.def"
        address = urlsplit(request.path)
        if address.path == "/openapi/v3":
            return 200, json.dumps({"paths": {f"/slurmdb/v0.0.{n}/jobs/": {} for n in (9, 42, 41)}}).encode()
        if address.path == "/slurm/v0.0.42/nodes":
            return 200, json.dumps({"nodes": [{"name": "n1", "cpus": 8, "features": ["ib", "epyc7742"]}]}).encode()
        asked.append(address)
        return 200, as_json(json_job(1)).encode()

    with serving(answer) as url:
        source = {"name": "rest", "type": "slurmrestd", "url": url, "token": {"env": "SLURM_JWT"}, "window": "60d"}
        assert harvest(store, source | {"rules": False, "watch_queue": False}).error is None
    assert {address.path for address in asked} == {"/slurmdb/v0.0.42/jobs"}
    for flag in ("show_duplicates", "disable_truncate_usage_time"):
        assert all(parse_qs(address.query)[flag] == ["true"] for address in asked)
    assert not any(mark in address.query for address in asked for mark in ":,")
    assert store.value("SELECT cpu_model FROM hosts") == "AMD EPYC 7742"


def test_rest_takes_no_partial_answer(store, monkeypatch):
    monkeypatch.setenv("SLURM_JWT", "abc.def")
    with serving(lambda request: (200, as_json(json_job(1), errors=[{"error": "Lost database"}]).encode())) as url:
        source = {"name": "rest", "type": "slurmrestd", "url": url, "token": {"env": "SLURM_JWT"}}
        assert "Lost database" in harvest(store, source | {"api_version": "v0.0.41"}).error


def test_nodes_in_both_layouts_with_a_model_only_where_one_is_named():
    source = Input("nodes", NODES.encode())
    assert inventories.recognises(source)
    features = ("gold6248", "ib", "v100")
    assert list(inventories.read(source)) == [
        Host("a1", "gold6248", 38, 192000 * 2**20, gpus=3, gpu_model="2080ti,v100-32g", features=features),
        Host("a2", "AMD EPYC 7742 64-Core Processor", 128, None),
        Host("a3", None, 4, 1000 * 2**20, gpus=0, features=("intel", "skylake")),
    ]


def test_real_nodes():
    hosts = inventories.read(Input("nodes", shared("servers/slurm/captures/scontrol-show-node.txt")))
    assert list(hosts) == [Host(f"n{number}", None, 8, 16000 * 2**20, gpus=0) for number in range(1, 5)]


def test_a_real_completion_log(store):
    summary = store.load(shared("servers/slurm/captures/jobcomp.txt"))
    assert (summary.jobs, summary.rejected) == (14, 0)
    assert [job["state"] for job in store.jobs() if job["job_id"] == "10"] == ["requeued", "completed"]
    assert_has(store.job("1"), state="timeout", wall_s=88, time_limit_s=60, exit_code=None, cpu_s=None)
    assert_has(store.job("3"), exit_code=3, time_limit_s=None, group_name="biology")
    assert_has(store.job("5"), state="cancelled", started_at=None, hosts=None, cores=4)
    assert_has(store.job("8"), hosts=["n2", "n3"], requested_memory_bytes=4000 * 2**20)
    assert_has(store.job("6_3"), state="completed")
    assert_has(store.job("9"), job_name="name|with|pipes")


def test_the_other_real_captures_account_for_every_record(store):
    running = store.load(shared("servers/slurm/captures/sacct-all-fields-while-running.txt"))
    assert running.rejected == 0
    assert not {"1", "10"} & {job["job_id"] for job in store.jobs()}
    rest = store.load(shared("servers/slurm/captures/slurmrestd-slurmdb-v0.0.38-jobs.json"))
    assert (rest.jobs, rest.rejected) == (12, 0)
    window = store.load(shared("servers/slurm/captures/sacct-time-window-no-duplicates.txt"))
    assert (window.added, window.rejected) == (0, 0)
    trial = store.load(shared("servers/slurm/captures/backfill-trial.sacct"))
    assert (trial.jobs, trial.rejected) == (300, 0)


def test_a_record_that_slurmdbd_has_only_half_of_keeps_its_job(store):
    store.load_text("JobID|State|ReqMem|AllocTRES\n9|CANCELLED by 0|18446744073709551616.00M|cpu=1,mem=1000M\n")
    assert store.job()["requested_memory_bytes"] == 1000 * 2**20
