"""Efficiencies against the formulas of Slurm's seff (contribs/seff, 24.11), worked on sacct's own text."""

import csv
import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import pytest

from gridharvest.analysis.waste.waste import waste
from tests.adapters.slurm.clusters import CLUSTERS
from tests.support.shared import shared
from tests.support.sources import harvest

FIELDS = "JobID,State,ElapsedRaw,AllocTRES,TotalCPU,TRESUsageInTot,TimelimitRaw"
HOLD = "perl -e '$x = 1; $x x= 40 * 2**20; sleep 5'"
SPIN = "perl -e '$end = time + 4; 1 while time < $end'"


def tres(text, name):
    found = re.search(rf"(?:^|,){name}=([\d.]+)([KMG]?)", text)
    return float(found[1]) * 1024 ** " KMG".index(found[2] or " ") if found else 0


def seconds(text):
    return sum(float(part) * 60**place for place, part in enumerate(reversed(text.split(":"))))


def seff(rows):
    """By job and attempt: the CPU and memory efficiency, the other steps' share of memory, and the core-seconds."""
    runs = defaultdict(list)
    for row in rows:
        job_id, _, step = row["JobID"].partition(".")
        runs[job_id][-1].append(row) if step else runs[job_id].append([row])
    figures = {}
    for job_id, attempts in runs.items():
        for attempt, (job, *steps) in enumerate(attempts, 1):
            core_s = int(job["ElapsedRaw"]) * tres(job["AllocTRES"], "cpu")
            if core_s and job["State"] != "RUNNING":
                cpu = sum(seconds(step["TotalCPU"]) for step in steps) / core_s
                shares = [tres(step["TRESUsageInTot"], "mem") / tres(job["AllocTRES"], "mem") for step in steps]
                figures[job_id, attempt] = cpu, max(shares, default=0), sum(shares) - max(shares, default=0), core_s
    return figures


def assert_equals_seff(store, rows, **options):
    with store.connect() as connection:
        table = waste(connection, by="job", **options).table.set_index(["job_id", "attempt"])
    expected = seff(rows)
    assert set(table.index) == set(expected)
    for job, (cpu, memory, beside, core_s) in expected.items():
        # Where Slurm gathered nothing, seff shows 0% and the figure is withheld here.
        found = table.loc[job].filter(like="efficiency").astype(float)
        assert (found["cpu_efficiency"] > 0, found["memory_efficiency"] > 0) == (cpu > 0, memory > 0)
        assert not (found == 0).any()
        found = found.fillna(0)
        # sacct cuts each line's CPU time to milliseconds.
        assert found["cpu_efficiency"] == pytest.approx(cpu, abs=0.005 / core_s), job
        assert found["seff_memory_efficiency"] == pytest.approx(memory), job
        assert found["memory_efficiency"] == pytest.approx(memory + beside), job
    return table


def read(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="|"))


def test_every_job_of_a_real_centre(store):
    path = shared("servers/slurm/captures/centre/sacct-centre.txt")
    store.load(path)
    table = assert_equals_seff(store, read(path))
    assert len(table) == 433
    assert set(table.loc[table["memory_efficiency"] > table["seff_memory_efficiency"], "workload"]) == {"mpimem"}


def test_a_job_that_left_four_gpus_idle(store):
    path = shared("cases/analysis/gpu-idle.txt")
    store.load(path)
    (job,) = assert_equals_seff(store, read(path)).to_dict("records")
    assert job["gpu_efficiency"] == pytest.approx(0.03 / 4)
    assert (job["unit"], job["charge"], job["cpu_waste"]) == ("billing_hours", 138, 0)
    assert 0.85 * 138 < job["gpu_waste"] < 138 - 8
    assert job["advice"] == "1 GPU, not 4; still 8 GiB"


@pytest.mark.server
@pytest.mark.parametrize("slurm", CLUSTERS, ids=lambda cluster: cluster.release)
def test_jobs_on_a_live_slurm(store, slurm):
    slurm.require()
    since = datetime.now(UTC) - timedelta(seconds=2)
    ids = [
        slurm.submit("alice", SPIN, "-c2", "--mem=200M", "-t2"),
        slurm.submit("alice", f"srun {HOLD}", "-N2", "-n4", "--mem-per-cpu=100M", "-t3"),
        slurm.submit("bob", f"for i in 1 2; do srun -n1 --exact --mem=100M {HOLD} & done; wait", "-n2", "--mem=400M"),
        slurm.submit("bob", HOLD, "--exclusive", "-n1", "--mem-per-cpu=100M"),
    ]
    slurm.wait_until_accounted(ids)
    assert harvest(store, slurm.source("sacct", since, store.folder)).error is None
    rows = [vars(row) for row in slurm.sacct(ids, FIELDS)]
    table = assert_equals_seff(store, rows, job=ids).droplevel("attempt")
    assert table.loc[ids[0], "time_limit_efficiency"] == pytest.approx(int(rows[0]["ElapsedRaw"]) / 120)
    assert table.loc[ids[2], "memory_efficiency"] > 1.9 * table.loc[ids[2], "seff_memory_efficiency"]
