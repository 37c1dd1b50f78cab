import ast
import json
import os
import signal
import subprocess
import sys

import pytest

import gridharvest
from gridharvest.harvester.probe.launching import SCRIPT
from tests.support.shared import unavailable
from tests.support.store import assert_has, run_cli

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


def test_traffic_in_a_network_namespace_is_the_jobs_own(tmp_path):
    isolated = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if subprocess.run([*isolated, "true"], check=False).returncode:
        unavailable("cannot make a network namespace")
    record = measure(tmp_path, SEND_OVER_LOOPBACK, *isolated)
    assert record["net_scope"] == "job"
    assert [record["net_rx_bytes"], record["net_tx_bytes"]] == pytest.approx([200 * MIB] * 2, rel=0.05)


def test_traffic_on_a_shared_host_is_the_jobs_own_or_marked(tmp_path):
    record = measure(tmp_path, SEND_OVER_LOOPBACK + "time.sleep(3)")
    most = 1.05 * 200 * MIB if record["net_scope"] == "job" else float("inf")
    assert 0.95 * 200 * MIB < record["net_rx_bytes"] < most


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
