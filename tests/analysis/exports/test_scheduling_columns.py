"""What jobs ask for and what nodes have goes out with the exports, as far as each format can hold it."""

import json
from xml.etree import ElementTree

import pytest

import gridharvest
from gridharvest.simulator.model.site import Site
from tests.support.store import Store

pytestmark = pytest.mark.long

JOBS = """\
job_id,cluster,queue,submitted_at,started_at,ended_at,cores,depends_on,array_id,array_limit,qos,eligible_at,gpu_utilization
70,east,q,1767225600,1767225600,1767225900,1,,,,high,1767225600,0.5
71_1,east,q,1767225610,1767225610,1767225700,1,,71,2,,,
70,west,q,1767225620,1767225620,1767225630,1,,,,,,
72,east,q,1767225650,1767225900,1767225950,1,"70,71",,,,1767225900,
73,east,q,1767226000,1767226000,1767226100,1,"71,5",,,,,
"""
GPU_NODES = {"gpus": 4, "gpu_model": 'a"100', "features": ["ib", "nvme"], "resources": {"scratch": 2}}
SITE = gridharvest.Site(
    name="north",
    nodes=[{"name": "gpu", "count": 3, "cores": 2, "names": "g[01-02]", **GPU_NODES}],
    partitions=[{"name": "q", "nodes": "g[01-02]"}, {"name": "first", "nodes": "g01", "limits": [{"jobs": 1}]}],
    licences={"matlab": 1},
)


def exported_and_read(store, tmp_path_factory, format):
    store.load_text(JOBS)
    other = Store(tmp_path_factory.mktemp("other"))
    with store.connect() as connection:
        gridharvest.export(connection, format, other.folder / "out")
    other.load(other.folder / "out")
    return other


def test_parquet_keeps_every_column(store, tmp_path_factory):
    other = exported_and_read(store, tmp_path_factory, "parquet")
    assert other.jobs() == store.jobs()
    assert other.job("72")["depends_on"] == ["70", "71"]


def test_swf_names_the_cluster_and_the_awaited_job_that_ended_last(store, tmp_path_factory):
    other = exported_and_read(store, tmp_path_factory, "swf")
    rows = other.rows("SELECT cluster, depends_on, (extra ->> 'think_time_s')::DOUBLE FROM jobs ORDER BY job_id")
    assert [tuple(row.values()) for row in rows] == [
        ("east", None, None),
        ("east", None, None),
        ("west", None, None),
        ("east", ["1"], None),
        ("east", ["2"], 300),
    ]


def exported_with_notes(store, format, site=SITE):
    store.load_text(JOBS)
    notes = []
    with store.connect() as connection:
        files = gridharvest.export(connection, format, store.folder / "out", site=site, note=notes.append)
    return files, " ".join(notes)


def test_simgrid_hosts_have_the_nodes_names_and_properties(store):
    (platform,), notes = exported_with_notes(store, "simgrid")
    hosts = {
        host.get("id"): {each.get("id"): each.get("value") for each in host}
        for host in ElementTree.parse(platform).iter("host")
    }
    gpu = {"gpus": "4", "gpu_model": 'a"100', "features": "ib,nvme", "resource.scratch": "2"}
    assert hosts == {"g01": gpu | {"partitions": "q,first"}, "g02": gpu | {"partitions": "q"}, "0-gpu-2": gpu}
    assert notes == "Of the site file, this format drops licences and caps."


def test_a_platform_says_which_power_figures_it_drops(store):
    store.load_text(JOBS)
    nodes = {"name": "n", "count": 1, "cores": 2, "gpus": 1, "power": {"idle_w": 1, "busy_w": 2, "gpu_w": 3}}
    site = Site(name="s", nodes=[nodes], pue=1.2, loads={"w": {"gpus": 2}})
    notes = []
    with store.connect() as connection:
        gridharvest.export(connection, "simgrid", store.folder / "out", site=site, note=notes.append)
    assert notes == ["Of the site file, this format drops the power of GPUs, the workloads' loads and the PUE."]


@pytest.mark.parametrize("format", ["batsim", "batsim5"])
def test_batsim_jobs_carry_their_requests_for_the_scheduler(store, format):
    (_, workload), notes = exported_with_notes(store, format)
    jobs = json.loads(workload.read_text())["jobs"]
    requests = jobs if format == "batsim" else [json.loads(job["extra_data"]) for job in jobs]
    assert [each.get("dependencies") for each in requests] == [None, None, None, ["1", "2"], ["2"]]
    assert (requests[0]["qos"], requests[1]["array_limit"], "gpus" in requests[0]) == ("high", 2, False)
    assert "Of the jobs" not in notes


def test_accasim_counts_the_nodes_resources_and_says_what_its_jobs_lose(store):
    (system, _), notes = exported_with_notes(store, "accasim")
    (group,) = json.loads(system.read_text())["groups"].values()
    assert (group["gpu"], group["scratch"], group["core"]) == (4, 2, 2)
    assert "drops node names, GPU models, node features, licences, partitions and caps." in notes
    assert "drops QOS (1 job), dependencies (2 jobs) and array limits (1 job)." in notes


def test_the_command_says_what_swf_drops_and_parquet_drops_nothing(store):
    store.load_text(JOBS)
    run = store.cli("export", "--format", "swf", "--out", "out.swf", "--json")
    (note,) = json.loads(run.stdout)["notes"]
    assert "QOS (1 job), all dependencies but the last to end (2 jobs) and array limits (1 job)" in note
    assert note in run.stderr
    assert store.cli("export", "--format", "parquet", "--out", "out").stderr == ""
