"""A store with a synthetic year of four sites in four zones: jobs, nodes, account trees, outages and reservations."""

from pathlib import Path

from gridharvest.store.database import open_database
from gridharvest.store.schema import migrate

ZONES = ["Europe/London", "America/New_York", "Asia/Kolkata", "Australia/Sydney"]
HOSTS, USERS, ACCOUNTS, WORKLOADS = 5000, 3000, 200, 2000
_NEW_YEAR_S = 1_767_225_600
_YEAR_S = 365 * 86400

_DRAW = "CREATE TEMP MACRO draw(number, salt) AS (hash(number * 16 + salt) % 1000003 + 0.5) / 1000003"
_SITES = f"""
    INSERT INTO site_facts BY NAME
    SELECT 'synthetic-' || place AS site, {ZONES}[place + 1] AS timezone, [] AS staff_groups,
        [] AS interactive_queues, true AS configured
    FROM range({len(ZONES)}) AS places(place)"""
# Each kind of rule: how many there are, its topic, and the facts of number `n`, which is at site `n % 4`.
_RULES = {
    "node": (
        HOSTS,
        "nodes",
        f"host: 'node' || n, cores: 64, memory_bytes: {256 * 2**30}, gpus: if(n % 40 < 4, 4, 0)",
    ),
    "share": (ACCOUNTS, "accounts", "account: 'account' || n, parent: 'faculty' || n % 20"),
    "outage": (
        HOSTS,
        "outages",
        "host: 'node' || n, state: 'down', starts_at: moment, ends_at: moment + INTERVAL 30 HOUR",
    ),
    "reservation": (
        100,
        "reservations",
        """reservation: 'course' || n, starts_at: moment, ends_at: moment + INTERVAL 2 DAY,
            hosts: list_transform(range(10), lambda k: 'node' || n + 4 * k)""",
    ),
    "holder": (
        100,
        "reservations",
        """reservation: 'course' || n, starts_at: moment, ends_at: moment + INTERVAL 2 DAY,
            account: 'account' || n, cores: 640""",
    ),
}


def write_store(path: Path, jobs: int) -> None:
    """Write so many jobs, in the order of their submission. Half run over 40 minutes, and some for a week."""
    with open_database(path) as connection:
        migrate(connection, path)
        connection.execute(_DRAW)
        connection.execute(_SITES)
        connection.execute(_jobs(jobs))
        for kind, (count, topic, facts) in _RULES.items():
            connection.execute(f"""
                INSERT INTO rule_records BY NAME
                SELECT 'synthetic' AS source, 'synthetic-' || n % {len(ZONES)} AS site, '{topic}' AS topic,
                    '{kind}' AS kind, to_json({{{facts}}}) AS facts, now() AS stored_at
                FROM (
                    SELECT n, to_timestamp({_NEW_YEAR_S} + floor(draw(n, 1) * {_YEAR_S})) AS moment
                    FROM range({count}) AS numbers(n))""")


def add_queue(path: Path, running: int, waiting: int) -> None:
    """Give the store a queue at the end of its year, of further jobs like its last ones."""
    with open_database(path) as connection:
        connection.execute(f"""
            INSERT INTO live_records BY NAME
            SELECT source, backend, site, 1 AS site_basis, kind, counted, user_name, group_name, queue, qos, workload,
                cores, nodes, gpus, billing, submitted_at, to_timestamp({_NEW_YEAR_S + _YEAR_S}) AS seen_at,
                row_number() OVER () AS place, 'live-' || place AS job_id,
                if(place <= {running}, 'running', 'waiting') AS state,
                if(state = 'running', submitted_at, NULL) AS started_at,
                epoch(seen_at) - epoch(if(state = 'running', submitted_at, NULL)) AS wall_s
            FROM (
                SELECT * EXCLUDE (job_id, state, started_at, wall_s) FROM job_records
                ORDER BY submitted_at DESC LIMIT {running + waiting}
            )""")


def _jobs(count: int) -> str:
    return f"""
        INSERT INTO job_records BY NAME
        SELECT * EXCLUDE (i, u, w, h) FROM (
            SELECT i, floor(draw(i, 1) ** 3 * {USERS})::INT AS u, (u * 7 + i % 3) % {WORKLOADS} AS w,
                floor(draw(i, 2) * {HOSTS // len(ZONES)})::INT * {len(ZONES)} + u % {len(ZONES)} AS h,
                'synthetic' AS source, 'slurm' AS backend, 'job' AS kind, true AS counted, 1 AS attempt,
                i::VARCHAR AS job_id, 'synthetic-' || u % {len(ZONES)} AS site, 'node' || h AS host, [host] AS hosts,
                'model ' || h % 10 AS cpu_model, 10 + h % 10 AS hs23, 'user' || u AS user_name,
                'account' || u % {ACCOUNTS} AS group_name, 'production-' || w AS workload, workload AS job_name,
                if(h % 40 < 4, 1, 0) AS gpus, if(gpus > 0, 'a100', NULL) AS gpu_model,
                if(gpus > 0, draw(i, 9), NULL) AS gpu_utilization,
                if(gpus > 0, 'gpu', 'queue' || w % 3) AS queue, 'qos' || w % 4 AS qos,
                if(draw(i, 3) < 0.1, 'failed', 'completed') AS state, if(state = 'failed', 1, 0) AS exit_code,
                1 << w % 7 AS cores, 1 AS nodes, cores + 16 * gpus AS billing,
                least(ceil(2400 * (draw(i, 4) / (1 - draw(i, 4)))), 604800) AS wall_s,
                round(-900 * ln(draw(i, 5))) AS queued_s, queued_s + if(i % 10 = 0, 3600, 0) AS wait_s,
                round(draw(i, 6) ** 0.2 * wall_s * cores) AS cpu_s, round(6 * wall_s * cores) AS energy_j,
                to_timestamp({_NEW_YEAR_S} + i * {_YEAR_S} // {count}) AS submitted_at,
                to_timestamp(epoch(submitted_at) + wait_s - queued_s) AS eligible_at,
                to_timestamp(epoch(submitted_at) + wait_s) AS started_at,
                to_timestamp(epoch(started_at) + wall_s) AS ended_at, ceil(wall_s / 43200) * 43200 AS time_limit_s,
                cores * 3e9 * draw(i, 7) AS max_rss_bytes, cores * 3e9 AS requested_memory_bytes
            FROM range({count}) AS numbers(i))"""
