"""Time `perf` on 10 million synthetic jobs, 5,000 hosts and 2,000 workloads, and check its answer."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from support.measuring import GRIDHARVEST, measure
from support.planted_speeds import columns_from

import gridharvest
from gridharvest.analysis.performance.speeds import perf
from gridharvest.store.database import open_database
from gridharvest.store.schema import migrate

JOBS, HOSTS, WORKLOADS, MODELS = 10_000_000, 5000, 2000, 40
_GIVEN = ("job_id", "attempt", "site", "host", "cpu_model", "workload", "user_name", "state", "cores", "started_at")


def write_store(path, jobs=JOBS):
    """Model m has the speed 1 + m/40. Half of a model's jobs are of its own workloads, and the noise is logistic."""
    with open_database(path) as connection:
        migrate(connection, path)
        connection.execute(f"""
            CREATE TEMP MACRO uniform(number, salt) AS (hash(hash(number) // 7 + salt) % 1000003 + 0.5) / 1000003;
            INSERT INTO job_records BY NAME
            WITH drawn AS (
                SELECT i, floor(uniform(i, 1) * {HOSTS})::INT AS h, h % {MODELS} AS m,
                    floor(uniform(i, 2) * {WORKLOADS})::INT AS any_w,
                    if(uniform(i, 3) < 0.5, any_w, any_w // {MODELS} * {MODELS} + m) AS w,
                    0.06 * ln(uniform(i, 4) / (1 - uniform(i, 4))) + 2 * (uniform(i, 5) < 0.02)::INT AS noise
                FROM range({jobs}) AS numbers(i)
            )
            SELECT {columns_from((*_GIVEN, "wall_s", "cpu_s"))} FROM (
                SELECT i AS job_id, 1 AS attempt, 'site-' || h // 250 AS site, 'node' || h || '.example.org' AS host,
                    'model ' || m AS cpu_model, 'production-' || w AS workload,
                    'user' || (w + i % 3) % 300 AS user_name,
                    if(uniform(i, 6) < 0.1, 'failed', 'completed') AS state, 1 AS cores,
                    to_timestamp(1767225600 + 3 * i) AS started_at,
                    round((600 + 10 * w) / (1 + m / {MODELS}) * exp(noise + 0.1 * uniform(h, 7))) AS wall_s,
                    round(0.95 * wall_s) AS cpu_s
                FROM drawn
            )""")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "jobs.duckdb")
        if sys.argv[1:]:
            write_store(Path(sys.argv[1]))
            raise SystemExit
        # Peak memory is inherited by child processes, so this one stays small until they are measured.
        measure(sys.executable, __file__, store)
        for options in ("--by cpu_model", "--by site", "--by host"):
            run = measure(GRIDHARVEST, "perf", *options.split(), "--json", "--store", store)
            print(f"perf {options}: {run.seconds:.1f} s, {run.cpu_seconds:.1f} CPU s, {run.peak_mb:,.0f} MB")
        with gridharvest.connect(store) as connection:
            table = perf(connection, reference="model 0").table
    truth = 1 + table["cpu_model"].str.removeprefix("model ").astype(int) / MODELS
    print(f"{len(table)} models, largest error {np.abs(table['speed'] / truth - 1).max():.1%}")
