"""Hold estimated and apportioned energy against known figures.

Estimates are for NREL Kestrel's jobs, in the folder `data` under GRIDHARVEST_SHARED (default: ../shared). Shares are
for synthetic jobs, since no log at hand has both readings and node names.
"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import gridharvest

DATA = Path(os.environ.get("GRIDHARVEST_SHARED", Path(__file__).parents[2] / "shared")) / "data"
# The log gives only nodes, so this has no bearing on the estimate.
KESTREL_CORES = 104
NODES, NODE_CORES, MINUTES, TRIES = 20, 64, 10_000, 12_000


def booked(jobs: pd.DataFrame, configuration: str) -> pd.Series:
    """Import the jobs under the configuration, and return the kWh that the store gives each."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        jobs.rename_axis("job_id").to_csv(folder / "jobs.csv")
        (folder / "gridharvest.yaml").write_text(configuration)
        gridharvest.import_files(folder / "jobs.csv", folder / "jobs.duckdb", configuration=folder / "gridharvest.yaml")
        with gridharvest.connect(folder / "jobs.duckdb") as connection:
            found = connection.sql("SELECT job_id::BIGINT AS job_id, energy_kwh FROM jobs").df()
    return found.set_index("job_id")["energy_kwh"].reindex(jobs.index)


def show(name: str, found: pd.Series, true: pd.Series) -> None:
    in_total = found.sum() / true.sum() - 1
    by_job = (found - true).abs().sum() / true.sum()
    print(f"{name}: {found.count():,} jobs, total {in_total:+.1%}, job by job {by_job:.1%}")


def estimates() -> None:
    """The first two thirds of the measured jobs give a node's draw. The rest are imported without their readings."""
    log = pd.read_parquet(DATA / "traces" / "nrel-kestrel-2024-09.parquet")
    log = log[log["avg_power_per_node"] > 0].sort_values("start", kind="stable", ignore_index=True)
    node_hours = log["nodes"] * (log["end"] - log["start"]).dt.total_seconds() / 3600
    kwh = log["avg_power_per_node"] * node_hours / 1000
    cut = 2 * len(log) // 3
    mean_w = 1000 * kwh[:cut].sum() / node_hours[:cut].sum()
    jobs = log[["start", "end", "nodes"]][cut:].set_axis(["started_at", "ended_at", "nodes"], axis="columns")
    own = f"power: [{{cores: {KESTREL_CORES}, idle_w: 0, busy_w: {mean_w:.0f}}}]"
    show(f"Kestrel, at its earlier mean of {mean_w:.0f} W a node", booked(jobs, own), kwh[cut:])


def shares() -> None:
    """A node draws 100 W, and 2 to 6 W for each core that is held. Its true draw is divided by cores in each minute."""
    random = np.random.default_rng(2026)
    held = np.zeros((NODES, MINUTES))
    watts = np.full((NODES, MINUTES), 100.0)
    placed = []
    for _ in range(TRIES):
        length = int(np.exp(random.uniform(1, 7)))
        start = random.integers(MINUTES - length)
        nodes = random.choice(NODES, random.choice([1, 1, 1, 2]), replace=False)
        cores = random.choice([1, 4, 16, 48])
        run = (nodes, slice(start, start + length))
        if held[run].max() + cores <= NODE_CORES:
            held[run] += cores
            watts[run] += cores * random.uniform(2, 6)
            placed.append((run, cores))
    jobs = pd.DataFrame(
        {
            "started_at": 1_767_225_600 + 60 * minutes.start,
            "ended_at": 1_767_225_600 + 60 * minutes.stop,
            "hosts": ",".join(f"node{node}" for node in nodes),
            "cores": cores * len(nodes),
            "energy_j": 60 * watts[nodes, minutes].sum(),
        }
        for (nodes, minutes), cores in placed
    )
    true = pd.Series([(watts[run] * cores / held[run]).sum() / 60_000 for run, cores in placed])
    show("Synthetic shared nodes, as reported", jobs["energy_j"] / 3.6e6, true)
    show("Synthetic shared nodes, apportioned", booked(jobs, "energy: [{readings: node}]"), true)


if __name__ == "__main__":
    estimates()
    shares()
