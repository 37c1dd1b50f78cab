"""Time every command and its Python function on synthetic jobs, with peak memory.

uv run python benchmarks/everything.py [JOBS ...] [--only NAME ...] [--no-python]

The jobs are awkward on purpose: each has a name of its own, and the site is overloaded by the first quarter of them,
so that the queue grows very long. Small files and wide records are imported at a tenth of the size.
"""

import argparse
import os
import shlex
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from measuring import GRIDHARVEST, measure

HOSTS, HOST_CORES = 2000, 32
SITE = f"""\
name: big
nodes:
  - name: all
    count: {HOSTS}
    cores: {HOST_CORES}
    power: {{idle_w: 100, busy_w: 300, saving: {{speed: 0.5, idle_w: 60, busy_w: 150}}}}
"""
SCENARIO = """\
accept: {share: 0.5, seed: 1}
windows: [{start: 2025-01-01T00:30:00Z, end: 2025-01-01T04:00:00Z, method: saving, share: 0.25}]
"""
READ = "c = g.connect(); "
# Each command's arguments, and the same call from Python.
COMMANDS = {
    "--help": ("--help", None),
    "import": ("import jobs.csv --site big", "g.import_files('jobs.csv', 'other.duckdb', site='big')"),
    "import again": ("import jobs.csv --site big", "g.import_files('jobs.csv', site='big')"),
    "import small files": ("import small --store small.duckdb", "g.import_files('small', 'small2.duckdb')"),
    "import wide records": ("import wide.txt --store wide.duckdb", "g.import_files('wide.txt', 'wide2.duckdb')"),
    "import-hosts": ("import-hosts hosts.csv", "g.import_hosts(['hosts.csv'], 'other.duckdb')"),
    "harvest": ("harvest --config h.yaml", "g.harvest('h.yaml', 'harvested2.duckdb')"),
    "status": ("status --config h.yaml", "g.status('h.yaml')"),
    "sql": (
        "sql 'SELECT user_name, sum(core_hours) FROM usage_daily GROUP BY 1'",
        "g.sql('SELECT user_name, sum(core_hours) FROM usage_daily GROUP BY 1')",
    ),
    "perf": ("perf", READ + "g.perf(c)"),
    "profile": ("profile", READ + "g.profile(c)"),
    "plan": ("plan --workload app120 --jobs 100000", READ + "g.plan(c, workload='app120', jobs=100000)"),
    "characterize": ("characterize", READ + "g.characterize(c)"),
    "report": ("report --out report.html", READ + "g.report(c, out='report.html')"),
    "calibrate": ("calibrate --out fitted.yaml", READ + "g.calibrate(c)"),
    "validate": ("validate", READ + "g.validate(c)"),
    "simulate": ("simulate site.yaml", READ + "g.simulate(c, g.read_site_file('site.yaml'))"),
    "simulate --demand-response": ("simulate site.yaml --demand-response cut.yaml", None),
    "export parquet": ("export --format parquet --out out1", READ + "g.export(c, 'parquet', 'out2')"),
    "export swf": ("export --format swf --out out.swf", READ + "g.export(c, 'swf', 'out.swf')"),
    "backup": ("backup --out copy1.duckdb", "g.backup('copy2.duckdb')"),
    "remove-user": ("remove-user user1 --pseudonymize --yes", "g.remove_user('user2', pseudonymize=True)"),
}


def write_inputs(jobs: int) -> None:
    padding = ", ".join(f"'twenty characters ..' AS Pad{a}{b}" for a in "abcdefghij" for b in "abcdefghij")
    with duckdb.connect() as db:
        db.execute(f"""
            SET enable_progress_bar = false;
            CREATE MACRO draw(n, salt, count) AS (hash(n * 37 + salt) % count)::BIGINT;
            CREATE VIEW made AS
            SELECT n AS job_id, 'app' || draw(n // 20, 1, 300) || '_' || n AS job_name,
                'user' || draw(n // 20, 2, 500) AS user_name, if(draw(n, 3, 20) = 0, 'failed', 'completed') AS state,
                'wn' || draw(n, 4, {HOSTS}) AS host, 1 << draw(n // 20, 5, 5) AS cores,
                (600 + 20 * draw(n // 20, 1, 300)) * (90 + draw(n, 6, 20))
                    // (80 + 10 * (draw(n, 4, {HOSTS}) % 5)) AS wall_s,
                wall_s * cores * 9 // 10 AS cpu_s, 3 * wall_s AS time_limit_s,
                (500 + draw(n, 7, 900)) << 20 AS max_rss_bytes,
                TIMESTAMP '2025-01-01' + to_seconds((n - 0.7 * least(n, {jobs // 4})) // 2) AS submitted_at,
                submitted_at + to_seconds(draw(n, 8, 900)) AS started_at, started_at + to_seconds(wall_s) AS ended_at
            FROM range({jobs}) AS numbers(n);
            COPY made TO 'jobs.csv';
            COPY (SELECT 'wn' || range AS host, 'model ' || range % 5 AS cpu_model, {HOST_CORES} AS cores
                FROM range({HOSTS})) TO 'hosts.csv';
            CREATE VIEW dump AS SELECT job_id AS JobID, job_name AS JobName, upper(state) AS State,
                submitted_at AS Submit, started_at AS Start, ended_at AS "End", cores AS NCPUS
                FROM made WHERE job_id < {jobs // 10};
            COPY (SELECT *, JobID % {min(5000, jobs // 10)} AS part FROM dump)
            TO 'small' (DELIMITER '|', PARTITION_BY part, FORMAT csv);
            COPY (SELECT *, {padding} FROM dump)
            TO 'wide.txt' (DELIMITER '|', FORMAT csv)""")
    Path("site.yaml").write_text(SITE)
    Path("cut.yaml").write_text(SCENARIO)
    Path("h.yaml").write_text("store: harvested.duckdb\nsources: [{name: table, type: file, path: jobs.csv}]\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", type=int, default=[1000, 1_000_000, 10_000_000])
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--no-python", action="store_true")
    arguments = parser.parse_args()
    for jobs in arguments.jobs:
        print(f"{jobs:,} synthetic jobs; a Python time includes starting Python")
        with TemporaryDirectory() as folder:
            os.chdir(folder)
            measure(sys.executable, __file__, "--write", jobs)
            for name, (words, call) in COMMANDS.items():
                if name not in (*arguments.only, "import", "import-hosts"):
                    continue
                runs = [measure(GRIDHARVEST, *shlex.split(words))]
                if call and not arguments.no_python:
                    runs.append(measure(sys.executable, "-c", f"import gridharvest as g; {call}"))
                figures = (f"{run.seconds:7.2f} s ({run.cpu_seconds:5.1f} CPU) {run.peak_mb:6,.0f} MB" for run in runs)
                print(f"  {name:28}", "   Python".join(figures), flush=True)


if __name__ == "__main__":
    # In a process of its own: a child's peak memory starts from its parent's.
    write_inputs(int(sys.argv[2])) if sys.argv[1:2] == ["--write"] else main()
