"""Synthetic jobs with planted speeds, for the performance benchmarks and tests."""

import duckdb
import numpy as np
import pandas as pd

from gridharvest.adapters.record import COLUMNS

SPEEDS = {"model-a": 1.0, "model-b": 1.15, "model-c": 1.3, "model-d": 1.5, "model-e": 1.8, "model-f": 2.2}
START = pd.Timestamp("2026-03-01", tz="UTC")


def planted_jobs(seed, *, hosts_per_model=20, jobs=6000, host_sd=0.03, noise=0.1, slow_share=0.0, rare_jobs=None):
    """Faster models get the longer workloads, so naive means rank them backwards.

    Noise is Student's t with 3 degrees of freedom, 2% of jobs straggle, and 10% fail early. Some hosts run
    ten times as many jobs as others. `slow_share` of the hosts are 20% slow and have "slow" in their name.
    The last model runs about `rare_jobs` jobs that succeed.
    """
    random = np.random.default_rng(seed)
    models, count = np.array(list(SPEEDS)), len(SPEEDS)
    host_model = np.repeat(np.arange(count), hosts_per_model)
    slow = random.permutation(len(host_model)) < slow_share * len(host_model)
    host_speed = np.array(list(SPEEDS.values()))[host_model] * np.exp(random.normal(0, host_sd, len(host_model)))
    host_speed[slow] *= 0.8
    names = np.array([f"{'slow' if is_slow else 'node'}{number:03}" for number, is_slow in enumerate(slow)])
    busy = random.uniform(0.2, 2, len(host_model))
    if rare_jobs:
        rare, share = host_model == count - 1, rare_jobs / 0.9 / jobs
        busy[rare] *= share / (1 - share) * busy[~rare].sum() / busy[rare].sum()
    host = random.choice(len(host_model), jobs, p=busy / busy.sum())
    model = host_model[host]
    workload = np.where(random.random(jobs) < 0.7, model, random.integers(count, size=jobs))
    wall = 600 * 2.0**workload / host_speed[host] * np.exp(noise * random.standard_t(3, jobs))
    wall *= np.where(random.random(jobs) < 0.02, random.uniform(2, 10, jobs), 1)
    failed = random.random(jobs) < 0.1
    wall *= np.where(failed, random.random(jobs), 1)
    return pd.DataFrame(
        {
            "workload": np.char.add("production-", workload.astype(str)),
            "cpu_model": models[model],
            "host": names[host],
            "site": np.char.add("site-", (model // 2).astype(str)),
            "state": np.where(failed, "failed", "completed"),
            "wall_s": wall,
            "started_at": START + pd.to_timedelta(random.integers(60 * 86400, size=jobs), unit="s"),
        }
    )


def columns_from(given):
    """A select list for the whole jobs view, from a table that has the `given` columns."""
    defaults = {"kind": "'job'", "counted": "true", "state": "'unknown'", "source": "'synthetic'", "backend": "'csv'"}
    return ", ".join(
        f"coalesce({name if name in given else 'NULL'}::{column.type}, {defaults.get(name, 'NULL')}) AS {name}"
        for name, column in COLUMNS.items()
    )


def connection_to(*frames):
    """The frames' rows as the jobs view of a database in memory, with no job running or waiting."""
    frame = pd.concat(frames, ignore_index=True)
    connection = duckdb.connect(config={"threads": 1})
    connection.register("given", frame)
    connection.execute(f"SET TimeZone = 'UTC'; CREATE TABLE jobs AS SELECT {columns_from(frame)} FROM given")
    connection.execute("CREATE VIEW live_jobs AS FROM jobs LIMIT 0")
    return connection


def against_truth(table):
    """For each model but the reference: `error` as a share of the true speed, and `covered`."""
    table = table[table["cpu_model"] != table["reference"]]
    truth = table["cpu_model"].map(SPEEDS) / table["reference"].map(SPEEDS)
    return table.assign(error=table["speed"] / truth - 1, covered=truth.between(table["low"], table["high"]))
