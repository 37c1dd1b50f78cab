"""Real traces, imported with the manual's mappings. The expected figures come from the files, by pandas alone."""

import lzma
import re

import pandas as pd
import pytest

from tests.support.docs import ROOT
from tests.support.shared import shared

SWF_FIELDS = {1: "submit", 2: "wait", 3: "run", 4: "processors", 8: "limit", 9: "memory"}


def load(store, title, file):
    manual = (ROOT / "docs/importing.md").read_text(encoding="utf-8")
    (options,) = re.findall(rf"^\| {title} \|[^|]*\|([^|]*)\|", manual, re.MULTILINE)
    path = shared(f"data/traces/{file}")
    return path, store.load(path, columns=dict(re.findall(r"`(\w+)=(.*?)`", options)))


def seconds(times):
    return (pd.to_datetime(times) - pd.Timestamp(0)).dt.total_seconds()


def assert_sums(store, expected):
    """Each key is SQL over the jobs, and each value the same for the file's rows."""
    sums = ", ".join(f'sum(({value})::DOUBLE) AS "{value}"' for value in expected)
    (found,) = store.rows(f"SELECT {sums} FROM jobs WHERE counted")
    assert found == pytest.approx({value: column.astype(float).sum() for value, column in expected.items()}, rel=1e-11)


def read_swf(path):
    rows = pd.read_csv(path, sep=r"\s+", comment=";", header=None).rename(columns=SWF_FIELDS)
    # Two of CERIT-SC's jobs have a negative run time, which is none.
    return rows.assign(run=rows.run.where(rows.run >= 0))


def swf_sums(rows):
    return {
        "epoch(ended_at)": rows.submit + rows.wait + rows.run,
        "wait_s": rows.wait,
        "wall_s * cores": rows.run * rows.processors,
        "time_limit_s": rows.limit,
    }


def test_theta(store):
    path, summary = load(store, "ALCF Theta 2022", "alcf-theta-2022.swf.xz")
    rows = read_swf(path)
    assert (summary.added, summary.rejected) == (len(rows), 0)
    assert_sums(store, swf_sums(rows) | {"nodes": rows.processors})


def test_cerit(store):
    path, summary = load(store, "CERIT-SC 2013", "cerit-sc-2013.swf.xz")
    rows = read_swf(path)
    assert (summary.added, summary.rejected) == (len(rows), 0)
    nodes = rows[18].map(lambda cores: len(set(cores.strip("{}").split(","))))
    further = {"nodes": nodes, "requested_memory_bytes": rows.memory, "queue = 'q_1d'": rows[19] == "q_1d"}
    assert_sums(store, swf_sums(rows) | further)
    assert store.value("SELECT count(cpu_s) + count(max_rss_bytes) + count(depends_on) FROM jobs") == 0


def test_thetagpu(store):
    path, summary = load(store, "ALCF ThetaGPU 2023", "alcf-thetagpu-2023.csv.xz")
    rows = pd.read_csv(path)
    assert (summary.added, summary.rejected) == (len(rows), 0)
    expected = {
        "job_id": rows.job,
        "epoch(started_at)": rows.submit_time + rows.wait_time,
        "epoch(ended_at)": rows.submit_time + rows.wait_time + rows.run_time,
        "wall_s * nodes / 3600": rows.node_hour,
        "time_limit_s": rows.wall_time,
        "state = 'completed'": rows.new_status == "Pass",
    }
    assert_sums(store, expected)
    assert store.value("SELECT count(gpus) + count(cores) FROM jobs") == 0


def test_philly(store):
    path, summary = load(store, "Microsoft Philly 2017", "philly-2017-no-waits.csv.xz")
    rows = pd.read_csv(path)
    assert (summary.added, summary.rejected) == (len(rows), 0)
    assert_sums(store, {"epoch(submitted_at)": seconds(rows.timestamp), "wall_s * gpus": rows.gpu_time})
    assert store.value("SELECT [count(DISTINCT queue), count(wait_s)] FROM jobs") == [rows.cluster.nunique(), 0]


def test_eagle(store):
    path, summary = load(store, "NREL Eagle sample", "nrel-eagle-sample.csv.xz")
    every_row = pd.read_csv(path)
    rows = every_row.drop_duplicates()
    assert (summary.added, summary.unchanged, summary.rejected) == (len(rows), len(every_row) - len(rows), 0)
    expected = {
        "epoch(ended_at)": seconds(rows.end_time),
        "wait_s": seconds(rows.start_time) - seconds(rows.submit_time),
        "wall_s * nodes": rows.run_time * rows.nodes_req,
        "cores": rows.processors_req,
        "gpus": rows.gpus_req,
        "time_limit_s": rows.wallclock_req,
        "requested_memory_bytes": rows.mem_req * 2**20,
        "qos = 'normal'": rows.qos == "normal",
    }
    assert_sums(store, expected)


def test_kestrel(store):
    path, summary = load(store, "NREL Kestrel 2024", "nrel-kestrel-2024-09.parquet")
    rows = pd.read_parquet(path)
    assert (summary.added, summary.rejected) == (len(rows), 0)
    node_s = rows.nodes * rows.runtime.dt.total_seconds()
    expected = {
        "epoch(ended_at)": seconds(rows.end),
        "wait_s": seconds(rows.start) - seconds(rows.submit),
        "wall_s * nodes": node_s,
        "energy_j": node_s * rows.avg_power_per_node,
        "energy_j IS NULL": rows.avg_power_per_node == 0,
    }
    assert_sums(store, expected)


def test_lisa(store):
    path, summary = load(store, "SURF Lisa 2022", "surf-lisa-2022-no-waits.parquet")
    rows = pd.read_parquet(path)
    assert (summary.added, summary.rejected) == (len(rows), 0)
    core_s = rows.duration / 1000 * rows.cpu_count
    assert_sums(
        store, {"job_id": rows.id, "epoch(submitted_at)": rows.submission_time / 1000, "wall_s * cores": core_s}
    )


def test_lonestar(store):
    path, summary = load(store, "TACC Lonestar6 A100", "tacc-lonestar6-a100.log.xz")
    with lzma.open(path, "rt") as file:
        lines = [line.split("\t") for line in file.read().splitlines()[3:]]
    names = ["id", "name", "uid", "start", "submit", "end", "priority", "limit", "exit", "nodes"]
    # One job's name has two words.
    rows = pd.DataFrame([line[:2] + line[-8:] for line in lines], columns=names)
    assert (summary.added, summary.rejected) == (len(rows), 0)
    expected = {
        "epoch(submitted_at)": seconds(rows.submit),
        "wall_s * nodes": (seconds(rows.end) - seconds(rows.start)) * rows.nodes.astype(int),
        "time_limit_s": rows.limit.astype(int) * 60,
        "user_name": rows.uid,
    }
    assert_sums(store, expected)


def test_eagle_needs_its_mapping_only_for_the_memory(store):
    summary = store.load(shared("data/traces/nrel-eagle-sample.csv.xz"))
    assert summary.formats == ["csv"]
    assert store.value("SELECT bool_and(wall_s > 0 AND nodes > 0 AND wait_s IS NOT NULL) FROM jobs")
