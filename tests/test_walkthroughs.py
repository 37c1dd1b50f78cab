"""docs/walkthroughs.md, followed from its own code blocks."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

import numpy as np
import pytest
import yaml

from gridharvest.harvester.demo.facilities import FACILITIES, SLOW_HOST
from gridharvest.harvester.demo.native_logs import WRITERS
from gridharvest.harvester.demo.run import write_gpu_centre
from gridharvest.harvester.demo.synthetic_jobs import synthetic_jobs
from tests.adapters.arc import test_server as arc
from tests.adapters.dirac import server as dirac
from tests.adapters.openstack import test_server as openstack
from tests.adapters.openstack.cloud import User
from tests.adapters.slurm.clusters import CLUSTERS
from tests.support.batch_servers import require_running
from tests.support.daemons import running_daemon, wait_for
from tests.support.docs import code_blocks
from tests.support.sources import configure
from tests.support.store import Store, run_cli

PAGE = "docs/walkthroughs.md"
(SLOW_HOSTS,) = code_blocks(PAGE, "sql")
CONFIGURATION, CUT = code_blocks(PAGE, "yaml")
TO_A_SITE_FILE, TO_A_DECISION = code_blocks(PAGE, "sh")
TO_A_CENTRE, *QUESTIONS = code_blocks(PAGE, "console")


def follow(script, folder):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def north(tmp_path_factory):
    store, facility = Store(tmp_path_factory.mktemp("north")), FACILITIES[0]
    (dump,) = WRITERS["slurm"](facility, synthetic_jobs(facility, np.random.default_rng(1)), store.folder)
    dump.rename(store.folder / "jobs.txt")
    (store.folder / "nodes.txt").write_text(
        "".join(
            f"{host}: CPU(s): {nodes.cores}\n{host}: Model name: {nodes.cpu_model}\n"
            for nodes in facility.nodes
            for host in nodes.hosts
        )
    )
    return store, follow(TO_A_SITE_FILE, store.folder)


def test_from_a_dump_to_a_report_and_a_validated_site_file(north):
    store, printed = north
    assert "Intel Xeon Gold 6130" in printed
    assert SLOW_HOST in (store.folder / "report.html").read_text(encoding="utf-8")
    assert store.rows(SLOW_HOSTS)[0]["host"] == SLOW_HOST
    scores = json.loads(store.cli("validate", "--json").stdout)
    assert scores["wait_ks"] < scores["baselines"]["no_queue"]["wait_ks"]


@pytest.fixture(scope="module")
def centre(tmp_path_factory):
    write_gpu_centre(folder := tmp_path_factory.mktemp("centre"))
    follow(TO_A_CENTRE, folder)
    return folder


@pytest.mark.parametrize(("question", "answer"), list(zip(QUESTIONS, code_blocks(PAGE, "text"), strict=True)))
def test_from_sacct_to_a_purchase_prints_what_the_page_shows(centre, question, answer):
    printed = follow(question, centre).splitlines()
    assert [line for line in answer.splitlines() if line not in printed] == [], "\n".join(printed)


def test_the_examples_of_what_ifs_run_on_that_centre(centre, monkeypatch, capsys):
    commands = "".join(code_blocks("docs/purchases.md", "console"))
    assert "accounts.physics.shares from 3 to 1" in follow(commands.replace("\n", " --reruns 3\n"), centre)
    monkeypatch.chdir(centre)
    exec(code_blocks("docs/purchases.md", "python")[0], {})
    assert "It takes 5 nodes of gpu_nodes" in capsys.readouterr().out


def test_from_a_site_file_to_a_demand_response_decision(north):
    store, _ = north
    (store.folder / "cut.yaml").write_text(CUT)
    assert "discount" in follow(TO_A_DECISION, store.folder)
    assert list((store.folder / "sweep").glob("*.html"))
    result = json.loads(store.cli("simulate", "north.yaml", "--demand-response", "cut.yaml", "--json").stdout)
    assert result["in_windows"]["energy_saved_j"] > 0
    assert result["declared"]["jobs"] == pytest.approx(result["jobs"] / 2, rel=0.05)


@pytest.mark.server
def test_from_four_real_servers_to_a_daemon_and_sql(store):
    (slurm := CLUSTERS[0]).require()
    require_running("arc", "run/arex.pid")
    name = f"walk-{uuid4().hex[:8]}"
    dirac.seed("add", name, 20)
    arc.submit(store.folder, name, "sleep 1")
    slurm.submit("alice", "sleep 2", "-J", name)
    admin = User("admin", "admin")
    admin.call("POST", "/flavors", flavor={"id": name, "name": name, "vcpus": 1, "ram": 512, "disk": 1})
    machine = admin.boot(name, name)
    admin.wait_for(name, "ACTIVE")
    admin.call("DELETE", f"/servers/{machine}")

    page = yaml.safe_load(CONFIGURATION)
    recent = {"since": (datetime.now(UTC) - timedelta(days=2)).isoformat()}
    sources = [
        dirac.source("https", name),
        page["sources"][1] | {"path": arc.SOURCE["path"]},
        page["sources"][2] | {"environment": slurm.environment} | recent,
        openstack.source() | recent,
    ]
    assert [source["type"] for source in sources] == [source["type"] for source in page["sources"]]
    configure(store, *sources, hosts=page["hosts"], daemon={"every": "2s", "listen": "127.0.0.1:0"})
    assert run_cli("check", cwd=store.folder).returncode == 0

    ours = f"SELECT count(DISTINCT source) FROM jobs WHERE '{name}' IN (job_name, workload)"
    with running_daemon(store):
        wait_for(lambda: store.path.exists() and store.value(ours) == 4, interval_s=1)
        wait_for(lambda: store.cli("status").returncode == 0, lambda: store.cli("status").stdout, interval_s=1)
        answer = json.loads(store.cli("sql", SLOW_HOSTS, "--json").stdout)
    assert answer
    assert all(row["host"] and row["times_as_long"] > 0 for row in answer)
