"""Import a synthetic `sacct -P` dump, beside slurm2sql reading the same file.

uv run --group benchmarks python benchmarks/import_slurm.py [JOBS] [--no-peer]
"""

import argparse
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from support.measuring import GRIDHARVEST, Measured, measure


def write_dump(path: Path, jobs: int) -> None:
    """Each job has a batch step. A tenth are array tasks, and a tenth span several nodes."""
    duckdb.execute(f"""
        SET enable_progress_bar = false;
        CREATE OR REPLACE MACRO draw(job, salt, count) AS (hash(job * 31 + salt) % count)::BIGINT;
        CREATE OR REPLACE MACRO stamp(second) AS
            strftime(TIMESTAMP '2025-01-01' + to_seconds(second), '%Y-%m-%dT%H:%M:%S');
        CREATE OR REPLACE MACRO span(s) AS if(s >= 86400, s // 86400 || '-', '')
            || printf('%02d:%02d:%02d', s % 86400 // 3600, s % 3600 // 60, s % 60);
        COPY (
            WITH jobs AS (
                SELECT range // 2 + 1000000 AS n, range % 2 = 1 AS step, draw(n, 1, 300) AS owner,
                    (n - 1000000) * 30000000 // {jobs} + draw(n, 2, 20) AS submitted,
                    submitted + draw(n, 3, 7200) AS started, 1 + draw(n, 4, 100000) AS wall,
                    if(draw(n, 5, 10) = 0, 2 + draw(n, 6, 7), 1) AS nodes,
                    nodes * (1 << draw(n, 7, 6)) AS cores, 1 + draw(n, 8, 900) AS node,
                    if(step, '.batch', '') AS suffix
                FROM range({2 * jobs})
            )
            SELECT if(n % 1000 < 100, n // 1000 * 1000 || '_' || n % 1000, n::VARCHAR) || suffix AS JobID,
                n || suffix AS JobIDRaw,
                if(step, 'batch', 'app' || draw(n, 9, 200) || '_' || draw(n, 10, 50)) AS JobName,
                if(step, NULL, 'user' || owner) AS "User", 'project' || owner % 40 AS Account,
                if(step, NULL, ['short', 'long', 'gpu'][1 + draw(n, 11, 3)]) AS "Partition",
                ['FAILED', 'TIMEOUT', 'CANCELLED by 1001', 'COMPLETED'][least(4, 1 + draw(n, 12, 30))] AS State,
                if(State = 'FAILED', '1:0', '0:0') AS ExitCode,
                stamp(if(step, started, submitted)) AS Submit, stamp(started) AS Start,
                stamp(started + wall) AS "End", span(wall) AS Elapsed,
                if(step, NULL, '2-00:00:00') AS Timelimit, cores AS NCPUS, nodes AS NNodes,
                if(nodes = 1 OR step, printf('n%03d', node), printf('n[%03d-%03d]', node, node + nodes - 1))
                    AS NodeList,
                if(step, NULL, 2 * cores || 'G') AS ReqMem,
                if(step, 1000 + draw(n, 13, 2000000) || 'K', NULL) AS MaxRSS,
                span(wall * cores * (50 + draw(n, 14, 50)) // 100) AS TotalCPU,
                format('cpu={{}},mem={{}}G,node={{}}', cores, 2 * cores, nodes) AS AllocTRES
            FROM jobs
        ) TO '{path}' (FORMAT csv, DELIMITER '|', QUOTE '')""")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="?", type=int, default=1_000_000)
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        dump, table = Path(folder, "sacct.txt"), Path(folder, "sacct.csv")
        write_dump(dump, arguments.jobs)
        os.sync()
        stores = [Path(folder, f"{number}.duckdb") for number in range(3)]
        runs = [measure(GRIDHARVEST, "import", dump, "--store", store) for store in stores]
        show("gridharvest, median of 3", arguments.jobs, sorted(runs, key=lambda run: run.seconds)[1], stores[0])
        if not arguments.no_peer:
            # slurm2sql reads a file only with commas.
            duckdb.execute(f"COPY (FROM read_csv('{dump}', delim='|', all_varchar=true)) TO '{table}'")
            database = Path(folder, "peer.sqlite")
            run = measure(Path(sys.executable).with_name("slurm2sql"), database, "--csv-input", table)
            show("slurm2sql", arguments.jobs, run, database)


def show(name: str, jobs: int, run: Measured, store: Path) -> None:
    print(
        f"{name}: {jobs:,} synthetic jobs in {run.seconds:.1f} s, {jobs / run.seconds:,.0f} jobs/s, "
        f"peak {run.peak_mb:,.0f} MB, store {store.stat().st_size / 1e6:,.0f} MB",
        flush=True,
    )


if __name__ == "__main__":
    main()
