import ast
import json
import os
import signal
import subprocess
import sys
from itertools import pairwise

import pytest

import gridharvest
from gridharvest.harvester.probe.launching import SCRIPT
from gridharvest.harvester.probe.standalone import MOST_SAMPLES, Sample, allocated_cores, program_name, thinned
from tests.support.shared import unavailable
from tests.support.store import assert_has, run_cli

pytestmark = pytest.mark.long

MIB = 2**20
SEND_OVER_LOOPBACK = """
import socket, threading, time
server = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(server.getsockname())
peer = server.accept()[0]
threading.Thread(target=lambda: [client.sendall(bytes(2**20)) for _ in range(200)]).start()
left = 200 * 2**20
while left:
    left -= len(peer.recv(2**20))
"""
SINK = """
import socket
peer = socket.create_server(("", 7000)).accept()[0]
while peer.recv(2**20):
    pass
"""
SEND_TO_SINK = """
while (remote := socket.socket()).connect_ex(("10.9.0.2", 7000)):
    time.sleep(0.1)
remote.sendall(bytes(50 * 2**20))
time.sleep(3)
"""
# Two private hosts, joined by a cable. The second runs "$PYTHON -c $SINK".
TWO_HOSTS = """
set -e
unshare --net sh -c 'until ip address add 10.9.0.2/24 dev far 2>/dev/null; do sleep 0.1; done
    ip link set far up; exec timeout 60 "$PYTHON" -Sc "$SINK"' &
while [ "$(readlink /proc/$!/ns/net)" = "$(readlink /proc/$$/ns/net)" ]; do sleep 0.1; done
ip link add name near type veth peer name far netns $!
ip address add 10.9.0.1/24 dev near; ip link set near up; ip link set lo up
"$@"
"""


def measure(tmp_path, source, *before):
    out = tmp_path / "probe.jsonl"
    subprocess.run([*before, sys.executable, SCRIPT, "--out", out, "--", sys.executable, "-Sc", source], check=True)
    return json.loads(out.read_text())


def test_memory_of_a_tree_counts_shared_pages_once(tmp_path):
    source = """
import os, time
shared = b"x" * 200 * 2**20
for _ in range(2):
    if not os.fork():
        own = b"y" * 150 * 2**20
        time.sleep(6)
        os._exit(0)
os.wait(), os.wait()
"""
    record = measure(tmp_path, source)
    assert record["max_rss_bytes"] == pytest.approx(500 * MIB, rel=0.05)
    assert all(rss for seconds, rss, *_ in record["samples"] if seconds < 6)


def test_a_peak_between_two_samples_is_seen(tmp_path):
    large_parent = [sys.executable, "-c", "import os, sys; b'x' * 2**29; os.execv(sys.argv[1], sys.argv[1:])"]
    assert measure(tmp_path, "b'x' * 2**28", *large_parent)["max_rss_bytes"] == pytest.approx(256 * MIB, rel=0.05)


def test_cpu_time_includes_orphans(tmp_path):
    source = """
import os, time
done, doing = os.pipe()
if not os.fork() and os.fork():
    os._exit(0)
while time.process_time() < 1:
    pass
os.close(doing)
os.read(done, 1)
"""
    record = measure(tmp_path, source)
    assert record["cpu_s"] == pytest.approx(2, rel=0.05)
    series = [sample[record["sample_columns"].index("cpu_s")] for sample in record["samples"]]
    assert series[0] < series[-1] == pytest.approx(record["cpu_s"], abs=0.01)


def test_disk_writes(tmp_path):
    source = f"import os; f = open({str(tmp_path / 'data')!r}, 'wb'); f.write(bytes(2**25)); os.fsync(f.fileno())"
    if "tmpfs" in subprocess.check_output(["stat", "-fc%T", tmp_path], text=True):
        pytest.skip("the temporary folder is not on a disk")
    # The file system charges its own bookkeeping to the writer too.
    assert 32 * MIB <= measure(tmp_path, source)["disk_write_bytes"] < 64 * MIB


@pytest.mark.parametrize("shared_host", [False, True])
def test_traffic_to_another_host_counts_and_loopback_does_not(tmp_path, shared_host):
    isolated = ["unshare", "--net", "--map-root-user"]
    if subprocess.run([*isolated, "ip", "link", "add", "type", "veth"], check=False).returncode:
        unavailable("cannot make a network namespace")
    # Where process 1 is in the same namespace, the probe must go by the job's connections.
    isolated += ["--pid", "--fork", "--mount-proc"] * shared_host
    hosts = ["env", f"PYTHON={sys.executable}", f"SINK={SINK}", *isolated, "sh", "-c", TWO_HOSTS, "sh"]
    record = measure(tmp_path, SEND_OVER_LOOPBACK + SEND_TO_SINK, *hosts)
    assert record["net_scope"] == "job"
    assert record["net_tx_bytes"] == pytest.approx(50 * MIB, rel=0.06)
    assert record["net_rx_bytes"] < MIB


@pytest.mark.parametrize(
    ("environment", "cores"),
    [
        ({"SLURM_CPUS_ON_NODE": "4", "SLURM_CPUS_PER_TASK": "3"}, 4),
        ({"SLURM_CPUS_ON_NODE": "8", "SLURM_CPUS_PER_TASK": "2", "SLURM_STEP_NUM_TASKS": "4"}, 2),
        ({"SLURM_CPUS_ON_NODE": "64", "DIRAC_JOB_PROCESSORS": "1"}, 1),
        ({"NCPUS": "6"}, 6),
        ({"NSLOTS": "5"}, 5),
        ({"LSB_DJOB_NUMPROC": "7"}, 7),
        ({"_CONDOR_MACHINE_AD": "slot.ad", "NSLOTS": "32"}, 8),
        ({"NSLOTS": "undefined", "NCPUS": "0"}, None),
    ],
)
def test_cores_come_from_the_innermost_layer(monkeypatch, tmp_path, environment, cores):
    (tmp_path / "slot.ad").write_text("TotalCpus = 64.0\nCpus = 8\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", environment)
    assert allocated_cores() == cores


def test_outside_a_batch_system_busy_threads_stand_in_for_cores(tmp_path):
    source = """
import os, time
for _ in range(3):
    if not os.fork():
        end = time.monotonic() + 2.5
        while time.monotonic() < end:
            pass
        os._exit(0)
os.wait(), os.wait(), os.wait()
"""
    record = measure(tmp_path, source, "env", "-i")
    assert (record["cores"], record["cores_basis"]) == (3, "assumed from busy threads")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/usr/bin/python3.11 -u ./fold.py s3cret", "fold.py"),
        ("python -m fold.main s3cret", "fold.main"),
        ("python -c s3cret fold.py", "python"),
        ("./simulate fold.py", "simulate"),
    ],
)
def test_a_script_names_the_job_and_no_other_argument_does(monkeypatch, tmp_path, command, name):
    (tmp_path / "fold.py").touch()
    monkeypatch.chdir(tmp_path)
    assert program_name(command.split()) == name


def test_workload_and_work_units_reach_the_store(store):
    out = store.folder / "usage.jsonl"
    assert run_cli("probe", "--out", out, "--workload", "fold 7", "--work-units", "1e3", "--", "true").returncode == 0
    assert gridharvest.probe(["true"], out, workload="-x", work_units=5) == 0
    store.load(out)
    assert {job["workload"]: job["work_units"] for job in store.jobs()} == {"fold 7": 1000, "-x": 5}


def test_a_long_job_keeps_samples_of_its_whole_life_and_its_peak():
    samples = []
    for seconds in range(5, 86400, 5):
        samples = thinned(samples) if len(samples) >= MOST_SAMPLES else samples
        samples.append(Sample(seconds, 9 if seconds == 1005 else 1, 0, [], {}))
    assert max(later.seconds - sample.seconds for sample, later in pairwise(samples)) < 600
    assert [sample.seconds for sample in samples if sample.memory == 9] == [pytest.approx(1005, abs=600)]


def test_streams_and_exit_code_pass_through_and_arguments_are_not_recorded(store):
    result = run_cli(
        *("probe", "--", "sh", "-c", "cat; echo s3cret >&2; exit 3"),
        input="in",
        cwd=store.folder,
        env=os.environ | {"SLURM_JOB_ID": "12", "SLURM_ARRAY_JOB_ID": "10", "SLURM_ARRAY_TASK_ID": "2"},
    )
    assert (result.returncode, result.stdout, result.stderr) == (3, "in", "s3cret\n")
    (out,) = store.folder.glob("gridharvest-probe-*.jsonl")
    assert "s3cret" not in out.read_text()
    store.load(out)
    assert_has(store.job(), job_id="10_2", state="failed", exit_code=3, job_name="sh")


@pytest.mark.parametrize(("handler", "status"), [("lambda *_: sys.exit(42)", 42), ("signal.SIG_DFL", -signal.SIGTERM)])
def test_signals_reach_the_payload_and_the_probe_ends_as_it_did(tmp_path, handler, status):
    source = f"import signal, sys, time; signal.signal(15, {handler}); print(flush=True); time.sleep(60)"
    command = [sys.executable, SCRIPT, "--out", tmp_path / "out", "--", sys.executable, "-c", source]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait() == status
    assert json.loads((tmp_path / "out").read_text())["exit_code"] == status


def test_the_probes_failure_is_not_the_jobs(tmp_path):
    assert gridharvest.probe(["true"], tmp_path) == 0
    assert gridharvest.probe(["no-such-program"], tmp_path / "out") == 127


def test_the_shipped_file_needs_only_an_old_standard_library(tmp_path):
    (tmp_path / "probe.py").write_text(script := run_cli("probe", "--script").stdout)
    ast.parse(script, feature_version=(3, 6))
    subprocess.run([sys.executable, "-IS", "probe.py", "--out", "out", "true"], cwd=tmp_path, check=True)
    assert json.loads((tmp_path / "out").read_text())["exit_code"] == 0
