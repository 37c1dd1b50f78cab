"""docs/walkthroughs.md, followed from its own code blocks on real servers, by the installed command."""

import json
import os
import re
import shlex
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

import numpy as np
import pytest
import yaml

from benchmarks.support.centres import Centre, Stream, play
from benchmarks.support.private_slurm import private_slurm
from gridharvest.common.durations import seconds_in
from gridharvest.harvester.demo.facilities import FACILITIES, SLOW_HOST
from gridharvest.harvester.demo.native_logs import WRITERS
from gridharvest.harvester.demo.synthetic_jobs import synthetic_jobs
from tests.adapters.arc import test_server as arc
from tests.adapters.dirac import server as dirac
from tests.adapters.openstack import test_server as openstack
from tests.adapters.openstack.cloud import User
from tests.adapters.slurm.clusters import CLUSTERS, require_private_slurm
from tests.support.batch_servers import require_running
from tests.support.daemons import running_daemon, wait_for
from tests.support.docs import File, code_blocks, transcript
from tests.support.sources import configure
from tests.support.store import Store, run_cli

pytestmark = pytest.mark.long

PAGE = "docs/walkthroughs.md"
(SLOW_HOSTS,) = code_blocks(PAGE, "sql")
*_, DIRAC, CONFIGURATION = code_blocks(PAGE, "yaml")
FIRST_THREE, TO_A_SITE_FILE = code_blocks(PAGE, "sh")
# The GPUs are asked for about twice as often as they can serve, and the CPU nodes are two thirds full.
CENTRE = Centre(
    name="centre",
    slurm="24.11",
    slurm_conf="""
AccountingStorageTRES=gres/gpu,gres/gpu:a100
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=2
DefMemPerCPU=1000
SchedulerParameters=bf_interval=2,bf_resolution=2,sched_interval=2,batch_sched_delay=0
PriorityType=priority/basic
NodeName=c[1-2] CoresPerSocket=8 RealMemory=32000
NodeName=g1 CoresPerSocket=8 RealMemory=32000 Gres=gpu:a100:4
PartitionName=cpu Nodes=c[1-2] Default=YES
PartitionName=gpu Nodes=g1
""",
    sacctmgr="add account physics,biology\nadd user ann Account=physics\nadd user bob Account=biology",
    seed=1,
    span_s=50,
    streams=[
        Stream(1.2, (5, 8), ["ann", "bob"], ["-J train -p gpu --gres=gpu:1 -c2 -t1"]),
        Stream(3, (5, 8), ["ann", "bob"], ["-J fit -c4 -t1"]),
    ],
)


def follow(script, folder, path=os.defpath):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{path}", "TZ": "UTC"}
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def follow_section(heading, folder, changes=()):
    """Return what each command of a section prints. `changes` are pairs of the page's text and what stands for it."""
    printed = []
    for step in transcript(PAGE, heading):
        text = step.text if isinstance(step, File) else shlex.join(step.words)
        for old, new in changes:
            text = text.replace(old, new)
        if isinstance(step, File):
            File(step.name, text).add_to(folder)
        elif step.words[0] != "cd":
            printed.append(follow(text, folder))
    return printed


@pytest.fixture(scope="module")
def centre(tmp_path_factory):
    """A real Slurm after the three commands: the store, what they printed, and sacct's own lines."""
    require_private_slurm(CENTRE.slurm)
    store = Store(tmp_path_factory.mktemp("centre"))
    with private_slurm(CENTRE) as slurm:
        play(CENTRE, slurm.run)
        printed = follow(FIRST_THREE, store.folder, f"{slurm.tools}:{os.defpath}")
        lines = slurm.run("sacct -a -X -n -P --starttime=now-1days -o Account,Partition,CPUTimeRAW,Submit").splitlines()
    return store, printed, [line.split("|") for line in lines]


@pytest.mark.server
def test_three_commands_lead_from_a_slurm_to_a_report_and_a_checked_site_file(centre):
    store, printed, jobs = centre
    assert f"centre: {len(jobs)} added" in printed
    assert "centre" in (store.folder / "report.html").read_text(encoding="utf-8")
    site = yaml.safe_load((store.folder / "centre.yaml").read_text())
    assert [(nodes["count"], nodes.get("gpus")) for nodes in site["nodes"]] == [(2, None), (1, 4)]
    assert site["trust"]["verdict"] in printed


@pytest.mark.server
def test_a_slurm_that_is_short_of_gpus_is_told_to_buy_gpus(centre):
    store, _, _ = centre
    _, with_gpus, with_cpus, fewest = follow_section("Buy GPUs or CPUs", store.folder, [("wait 1h", "wait 15s")])
    after_gpus, after_cpus = (
        seconds_in(re.search(r"(?m)^all +\d+ +\S+ \w+ +(\S+ \w+)", printed)[1]) for printed in (with_gpus, with_cpus)
    )
    assert after_gpus < after_cpus / 2
    assert re.search(r"It takes [23] nodes of gpu_nodes", fewest)


@pytest.mark.server
def test_an_accounts_statement_has_slurms_own_hours_and_its_worst_waste(centre):
    store, _, jobs = centre
    month = f"{datetime.fromtimestamp(int(jobs[0][3]), UTC):%Y-%m}"
    _, waste, statement = follow_section("Send an account its statement", store.folder, [("2026-07", month)])
    core_hours = sum(int(core_s) for account, _, core_s, _ in jobs if account == "physics") / 3600
    assert float(re.search(r"took (\S+) core-hours", statement)[1]) == pytest.approx(core_hours, rel=0.01)
    # The jobs only sleep.
    assert re.search(r"ann +fit .* 1 core, not 4", waste)
    assert not re.search(r"\b(bob|biology)\b", (store.folder / "physics.html").read_text(encoding="utf-8"))


@pytest.mark.server
def test_a_power_cap_is_kept_and_priced_on_a_slurms_jobs(centre):
    store, _, _ = centre
    # The log is minutes long, and the site draws about 1.2 kW.
    always = ("days: [mon, tue, wed, thu, fri], hours: [13, 17]", "hours: [0, 24]")
    changes = [always, ("8000", "700"), ("10000", "900")]
    priced, swept = follow_section("Price a power cap", store.folder, changes)
    without, capped = map(float, re.search(r"at most (\S+) kW without the cut, and (\S+) kW with it", priced).groups())
    assert capped <= 0.9 < without
    assert "which leaves" in priced
    assert "Net benefit" in swept
    assert (store.folder / "sweep/sweep.html").exists()


@pytest.mark.server
def test_from_dirac_to_the_slow_site_and_a_plan_that_meets_its_deadline(tmp_path):
    group = f"mc-{uuid4().hex[:8]}"
    dirac.seed("production", group, 90)
    (shown,) = yaml.safe_load(DIRAC)["sources"]
    source = dirac.source("https", group)
    assert set(shown) <= set(source)
    (tmp_path / "gridharvest.yaml").write_text(yaml.safe_dump({"sources": [source]}))
    heading = "Find the slow site, and plan to a deadline"
    harvested, speeds, as_it_is, promised = follow_section(heading, tmp_path, [("mc-2027", group)])
    dirac.seed("drop", group)
    assert "90 added" in harvested
    assert speeds.splitlines()[-1].startswith("CLOUD.Gamma.example")
    assert "split ends in time: under 5%" in as_it_is
    # 20,000 jobs of 4 hours each, on 300 cores.
    assert float(re.search(r"ends first: (\S+) days", promised)[1]) == pytest.approx(20_000 * 4 / 300 / 24, rel=0.05)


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
