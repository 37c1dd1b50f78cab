"""Time `usage` and every shipped view on a large synthetic store. Each time is the best of three.

uv run python benchmarks/usage_speed.py [JOBS]
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from support.busy_year import add_queue, write_store
from support.measuring import GRIDHARVEST, measure

from gridharvest.analysis.accounting.usage import usage
from gridharvest.harvester.configuration.applying import apply_books
from gridharvest.store.reading import connect

MONTH = {"since": "2026-06-01", "until": "2026-07-01"}
TRIES = 3
RUNNING, WAITING = 10_000, 20_000
RATES = "rates: [{per_core_hour: 0.02, per_gpu_hour: 0.6}]\nenergy: [{pue: 1.2, carbon: 300}]\n"


def time_call(name: str, store: Path, work: Callable[..., object]) -> None:
    """Each try has a new connection, so that none gains by DuckDB's cache."""
    tries = []
    for _ in range(TRIES):
        with connect(store) as connection:
            started, cpu_started = time.perf_counter(), time.process_time()
            work(connection)
            tries.append((time.perf_counter() - started, time.process_time() - cpu_started))
    print("{}: {:.2f} s, {:.2f} s of CPU".format(name, *min(tries)), flush=True)


def time_command(name: str, *options: object) -> None:
    month = [f"--{bound}={day}" for bound, day in MONTH.items()]
    runs = [measure(GRIDHARVEST, "usage", "--by", "account", *month, *options) for _ in range(TRIES)]
    best = min(runs, key=lambda run: run.seconds)
    print(f"{name}: {best.seconds:.2f} s, {best.cpu_seconds:.2f} s of CPU", flush=True)


def time_everything(store: Path) -> None:
    configuration = store.with_name("rates.yaml")
    configuration.write_text(RATES)
    apply_books(configuration, store)
    time_command("The command, a month by account", "--store", store)
    time_command("The same, checking a configuration for edited rates", "--store", store, "--config", configuration)
    time_call("The function, a month by account", store, partial(usage, by="account", **MONTH))
    time_call("The function, a year by account and month", store, partial(usage, by="account,month"))
    with connect(store) as connection:
        views = connection.sql("SELECT view_name FROM duckdb_views() WHERE NOT internal ORDER BY 1").fetchall()
    for (view,) in views:
        # Hashing makes DuckDB work out every cell. Views with a row for each job are there to take columns from.
        has_every_job = view in ("jobs", "job_sources", "job_spans", "usage_spans", "usage_parts")
        cells = "count(DISTINCT site)" if has_every_job else "max(hash(COLUMNS(*)))"
        query = f"SELECT count(*), {cells} FROM {view}"
        time_call(view, store, lambda connection, query=query: connection.execute(query).fetchall())


def main() -> None:
    jobs = int(sys.argv[1]) if sys.argv[1:] else 10_000_000
    with TemporaryDirectory() as folder:
        store = Path(folder, "jobs.duckdb")
        write_store(store, jobs)
        add_queue(store, RUNNING, WAITING)
        print(f"{jobs:,} synthetic jobs that have ended, {RUNNING:,} running and {WAITING:,} waiting")
        time_everything(store)


if __name__ == "__main__":
    main()
