"""Write the inputs of `everything` into the current folder: python awkward_jobs.py JOBS SHAPE

The jobs are synthetic, and awkward on purpose. Each has a name of its own, some span nodes, and the first quarter
of them overload the site, so that the queue grows very long. Small files, wide records and JSON hold a tenth of them.
"""

import sys
from pathlib import Path

HOSTS, HOST_CORES = 2000, 32
# What each shape changes in the jobs, as SQL. `n` is a job's number.
SHAPES = {
    "plain": {},
    "gpus": {
        "gpus": "if(draw(n // 20, 11, 5) > 0, greatest(1, least(cores, 32) // 8), 0)",
        "gpu_model": "if(gpus > 0, 'gpu ' || host[3:]::INTEGER % 2, NULL)",
        "gpu_utilization": "if(gpus > 0, draw(n, 12, 100) / 100, NULL)",
        "energy_j": "wall_s * (300 + 250 * gpus)",
    },
    "users": {"user_name": "'user' || draw(n // 3, 2, 3000)", "group_name": "'group' || draw(n // 3, 2, 300)"},
    "sites": {"site": "if(host[3:]::INTEGER < 4, 'big', 'site' || host[3:]::INTEGER // 4)"},
    "workloads": {"workload": "'app' || draw(n, 13, 250000)"},
    "accounts": {"group_name": "'group' || draw(n // 20, 2, 500) * 4", "queue": "'all'"},
    "chains": {"depends_on": "if(n >= 20000, (n - 20000)::VARCHAR, NULL)"},
}
ACCOUNTS, ACCOUNT_DEPTH = 2000, 20
FILES = {
    "rules/slurm.conf": f"""\
ClusterName=big
PriorityWeightFairShare=1000
NodeName=wn[0-{HOSTS - 1}] CPUs={HOST_CORES} RealMemory=131072
PartitionName=all Nodes=wn[0-{HOSTS - 1}]
""",
    "rules/accounts.txt": "Cluster|Account|User|ParentName|Share\nbig|root|||1\n"
    + "".join(
        f"big|group{account}||{f'group{account - 1}' if account % ACCOUNT_DEPTH else 'root'}|1\n"
        for account in range(ACCOUNTS)
    ),
    "site.yaml": f"""\
name: big
nodes:
  - name: all
    count: {HOSTS}
    cores: {HOST_CORES}
    memory_gib: 128
    gpus: GPUS
    power: {{idle_w: 100, busy_w: 300, saving: {{speed: 0.5, idle_w: 60, busy_w: 150}}}}
""",
    "cut.yaml": """\
accept: {share: 0.5, seed: 1}
windows: [{hours: [0, 4], method: both, share: 0.25}]
tariff: 0.2
""",
    "h.yaml": "sources: [{name: table, type: file, path: jobs.csv}]\ndaemon: {listen: off}\n",
    "in_order.py": """\
class InOrder:
    def schedule(self, cluster):
        for job in cluster.waiting:
            if not cluster.fits(job):
                break
            cluster.start(job)
""",
}


def write_inputs(jobs: int, shape: str) -> None:
    # Not at the top, since `everything` imports this module and its memory would count as each command's.
    import duckdb

    changed = "".join(f", {value} AS {name}" for name, value in SHAPES[shape].items())
    padding = ", ".join(f"'twenty characters ..' AS Pad{a}{b}" for a in "abcdefghij" for b in "abcdefghij")
    with duckdb.connect() as db:
        db.execute(f"""
            SET enable_progress_bar = false;
            CREATE MACRO draw(n, salt, count) AS (hash(n * 37 + salt) % count)::BIGINT;
            CREATE VIEW made AS
            SELECT n AS job_id, 'app' || draw(n // 20, 1, 300) || '_' || n AS job_name,
                'user' || draw(n // 20, 2, 500) AS user_name, 'group' || draw(n // 20, 2, 50) AS group_name,
                if(draw(n, 3, 20) = 0, 'failed', 'completed') AS state, 'wn' || draw(n, 4, {HOSTS}) AS host,
                if(draw(n // 20, 9, 100) = 0, 40, 1 << draw(n // 20, 5, 5)) AS cores,
                (600 + 20 * draw(n // 20, 1, 300)) * (90 + draw(n, 6, 20))
                    // (80 + 10 * (draw(n, 4, {HOSTS}) % 5)) AS wall_s,
                wall_s * cores * 9 // 10 AS cpu_s, 3 * wall_s AS time_limit_s,
                (500 + draw(n, 7, 900)) << 20 AS max_rss_bytes,
                (1 + draw(n // 20, 10, 4)) * cores << 30 AS requested_memory_bytes,
                TIMESTAMP '2025-01-01' + to_seconds((n - 0.7 * least(n, {jobs // 4})) // 2) AS submitted_at,
                submitted_at + to_seconds(draw(n, 8, 900)) AS started_at, started_at + to_seconds(wall_s) AS ended_at
            FROM range({jobs}) AS numbers(n);
            COPY (
                SELECT COLUMNS(lambda name: name NOT IN {["n", *SHAPES[shape]]}){changed}
                FROM (SELECT *, job_id AS n FROM made)
            ) TO 'jobs.csv';
            COPY (SELECT * EXCLUDE (job_id) FROM made) TO 'no-ids.csv';
            COPY (SELECT 'wn' || range AS host, 'model ' || range % 5 AS cpu_model, {HOST_CORES} AS cores
                FROM range({HOSTS})) TO 'hosts.csv';
            CREATE VIEW tenth AS FROM made WHERE job_id < {jobs // 10};
            CREATE VIEW dump AS SELECT job_id AS JobID, job_name AS JobName, upper(state) AS State,
                submitted_at AS Submit, started_at AS Start, ended_at AS "End", cores AS NCPUS FROM tenth;
            COPY (SELECT *, JobID % {min(5000, jobs // 10)} AS part FROM dump)
            TO 'small' (DELIMITER '|', PARTITION_BY part, FORMAT csv);
            COPY (SELECT *, {padding} FROM dump) TO 'wide.txt' (DELIMITER '|', FORMAT csv);
            COPY (
                SELECT job_id AS ClusterId, 0 AS ProcId, 4 AS JobStatus, epoch(submitted_at) AS QDate,
                    epoch(started_at) AS JobStartDate, epoch(ended_at) AS CompletionDate, {padding} FROM tenth
            ) TO 'ads.json' (ARRAY)""")
    Path("rules").mkdir()
    for name, text in FILES.items():
        Path(name).write_text(text.replace("GPUS", "4" if shape == "gpus" else "0"))


if __name__ == "__main__":
    write_inputs(int(sys.argv[1]), sys.argv[2])
