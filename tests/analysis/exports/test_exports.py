import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import dask.dataframe
import pytest

import gridharvest
from gridharvest.simulator.model.site import Site
from tests.adapters.slurm.samples import PARSABLE
from tests.adapters.swf import samples as swf
from tests.store.test_layers import AT_THE_CE, IN_BATCH, PAYLOAD, load
from tests.support.shared import shared, unavailable
from tests.support.store import Store, run_cli

POWER = {"off_w": 5, "idle_w": 100, "busy_w": 300, "saving": {"speed": 0.5, "idle_w": 60, "busy_w": 150}}
SITE = Site(
    name='north & <"co">',
    nodes=[
        {"name": "new: fast", "count": 1, "cores": 4, "speed": 2, "power": POWER, "memory_gib": 16, "gpus": 2},
        {"name": "old", "count": 2, "cores": 2, "power": POWER},
        {"name": "retired", "count": 9, "cores": 2, "until": "2020-01-01"},
    ],
)
JOBS = """\
job_id,submitted_at,wall_s,cores,time_limit_s
1,2026-01-01 00:00:00,100,8,50
2,2026-01-01 00:00:10,20.5,2,
3,2026-01-01 00:00:20,,2,
"""
# Half of the first host's cores work on 2e11 flop each.
IN_SIMGRID = """
import json, sys, simgrid
engine = simgrid.Engine(["test", "--cfg=plugin:host_energy"])
engine.load_platform(sys.argv[1])
hosts = sorted(engine.all_hosts, key=lambda host: host.name)
for number in range(2):
    simgrid.Actor.create(str(number), hosts[0], lambda: simgrid.this_actor.execute(2e11))
engine.run()
print(json.dumps({"hosts": [[h.core_count, h.speed, h.pstate_count] for h in hosts], "clock": engine.clock}))
"""
# The workload's first job as Batsim runs it: one parallel task, with one entry for each machine.
AS_BATSIM = """
import json, sys, simgrid
engine = simgrid.Engine(["test", "--cfg=host/model:ptask_L07", "--cfg=plugin:host_energy"])
engine.load_platform(sys.argv[1])
workload = json.load(open(sys.argv[2]))
job = workload["jobs"][0]
hosts = [host for host in engine.all_hosts if host.name != "master_host"][:job["res"]]
work = [workload["profiles"][job["profile"]]["cpu"]] * len(hosts)
simgrid.Actor.create("job", hosts[0], lambda: simgrid.this_actor.parallel_execute(hosts, work, []))
engine.run()
print(json.dumps({"clock": engine.clock}))
"""
# AccaSim was written for a Python that still had collections.Mapping.
IN_ACCASIM = """
import collections.abc
collections.Mapping = collections.abc.Mapping
from accasim.base.allocator_class import FirstFit
from accasim.base.scheduler_class import FirstInFirstOut
from accasim.base.simulator_class import Simulator
policy = FirstInFirstOut(FirstFit())
Simulator("workload.swf", "system.config", policy, RESULTS_FOLDER_PATH="results").start_simulation()
"""


def export(store, format, site=SITE):
    with store.connect() as connection:
        return gridharvest.export(connection, format, store.folder / format, site=site)


def run_simgrid(*files, program=IN_SIMGRID):
    # Debian builds the bindings for its own Python.
    python = shutil.which("python3", path="/usr/bin")
    if not python or subprocess.run([python, "-c", "import simgrid"], capture_output=True, check=False).returncode:
        unavailable("python3-simgrid is not installed")
    result = subprocess.run([python, "-c", program, *files], capture_output=True, text=True, check=True)
    return json.loads(result.stdout), float(re.search(r"Total energy consumption: ([\d.]+)", result.stderr)[1])


def test_real_simgrid_finds_the_sites_speed_and_power(tmp_path):
    gridharvest.write_site_file(SITE, tmp_path / "site.yaml")
    assert run_cli("export", "site.yaml", "--format", "simgrid", "--out", "p.xml", cwd=tmp_path).returncode == 0
    result, energy_j = run_simgrid(tmp_path / "p.xml")
    assert result == {"hosts": [[4, 2e10, 2], [2, 1e10, 2], [2, 1e10, 2]], "clock": 10}
    assert energy_j == pytest.approx(10 * (200 + 100 + 100))


def test_batsim_gets_a_machine_per_core_with_its_share_of_the_power(store):
    store.load_text(JOBS)
    platform, workload = export(store, "batsim")
    result, energy_j = run_simgrid(platform)
    assert [host[0] for host in result["hosts"]] == [1] * 9
    assert energy_j == pytest.approx(20 * (75 + 3 * 25 + 4 * 50))
    assert ElementTree.parse(platform).find(".//host[@id='master_host']") is not None

    document = json.loads(workload.read_text())
    assert document["nb_res"] == 8
    assert [(job["subtime"], job["res"]) for job in document["jobs"]] == [(0, 8), (10, 2)]
    first = document["jobs"][0]
    assert document["profiles"][first["profile"]] == {"type": "parallel_homogeneous", "cpu": 1e12, "com": 0}
    assert first["walltime"] > 100


@pytest.mark.parametrize("placement", ["whole", "shared"])
def test_a_batsim_job_that_fills_its_nodes_draws_their_busy_power(store, placement):
    store.load_text(JOBS)
    site = Site(name="a", nodes=[{"name": "n", "count": 3, "cores": 4, "placement": placement, "power": POWER}])
    result, energy_j = run_simgrid(*export(store, "batsim", site), program=AS_BATSIM)
    assert (result["clock"], energy_j) == pytest.approx((100, 100 * (2 * 300 + 100)))


def test_batsim_5_and_whole_nodes(store):
    store.load_text(JOBS)
    site = Site(name="a", nodes=[{"name": "n", "count": 3, "cores": 4, "placement": "whole"}])
    document = json.loads(export(store, "batsim5", site)[1].read_text())
    assert (document["nb_res"], [job["res"] for job in document["jobs"]]) == (3, [2, 1])
    assert document["profiles"]["0"]["type"] == "ParallelTaskHomogeneousProfile"


def test_real_accasim_runs_every_job(store):
    store.load_text(JOBS)
    folder = export(store, "accasim")[0].parent
    (folder / "run.py").write_text(IN_ACCASIM)
    subprocess.run([sys.executable, "run.py"], cwd=folder, check=True, capture_output=True)
    statistics = next(folder.glob("results/stats-*")).read_text()
    assert "Total jobs: 2\n" in statistics
    assert "Makespan: 121\n" in statistics


def test_cgsim_has_the_keys_and_types_that_its_parser_reads(store):
    connections, information = gridharvest.export(None, "cgsim", store.folder / "out", site=SITE)
    ((name, site),) = json.loads(information.read_text()).items()
    assert (name, json.loads(connections.read_text())) == ("north-co", {})
    assert all(isinstance(value, str) for value in site["SITE_PROPERTIES"].values())
    speed_1 = int(site["SITE_PROPERTIES"]["GFLOPS"])
    assert [(cpu["units"], cpu["cores"], cpu["speed"] / speed_1) for cpu in site["CPUInfo"]] == [(1, 4, 2), (2, 2, 1)]


def test_a_real_log_comes_back_from_swf(store, tmp_path_factory):
    store.load(shared("data/swf/kth-sp2.swf.gz"), site="kth")
    other = Store(tmp_path_factory.mktemp("other"))
    other.load(*export(store, "swf", None))
    columns = "site, submitted_at, started_at, wall_s, cores, time_limit_s, state"
    for query in (f"SELECT {columns} FROM jobs ORDER BY ALL", "SELECT count(DISTINCT user_name) FROM jobs"):
        assert other.rows(query) == store.rows(query)


def test_parquet_of_several_harvesters_is_read_by_dask_and_merges_without_loss(tmp_path):
    north, south, centre = stores = [Store(tmp_path / name) for name in ("north", "south", "centre")]
    for store in stores:
        store.folder.mkdir()
    load(north, PAYLOAD, AT_THE_CE, IN_BATCH)
    north.load_text(PARSABLE + "9|no time|ana|FAILED|1:0|||||1|||\n", site="north")
    south.load_text(swf.HEADER + swf.JOBS, site="south")
    for store in (north, south):
        assert store.cli("export", "--format", "parquet", "--out", "out").returncode == 0

    frame = dask.dataframe.read_parquet(north.folder / "out")
    assert frame.groupby("month", observed=True).size().compute().to_dict() == {
        "2025-03": 2,
        "2026-05": 3,
        "unknown": 1,
    }

    summary = centre.load(north.folder / "out", south.folder / "out")
    assert (summary.rejected, summary.notes) == (0, [])
    assert sorted(centre.jobs(), key=str) == sorted(north.jobs() + south.jobs(), key=str)
    assert centre.rows("FROM sites") == south.rows("FROM sites")
    assert "not empty" in north.cli("export", "--format", "parquet", "--out", "out").stderr


def test_a_site_format_without_a_site_file_says_so(tmp_path):
    result = run_cli("export", "--format", "simgrid", "--out", "p.xml", cwd=tmp_path)
    assert (result.returncode, "name a site file" in result.stderr, list(Path(tmp_path).iterdir())) == (1, True, [])
