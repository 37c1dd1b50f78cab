"""What energy shares, CO2 and costs take to work out, for all stored jobs and for those of one harvest.

uv run python benchmarks/books_speed.py [STORED_JOBS]
"""

import math
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from support.busy_year import write_store

from gridharvest.harvester.configuration.model import load_configuration
from gridharvest.store.derived.books.filling import fill_books
from gridharvest.store.merging import last_stored_row
from gridharvest.store.publication import publishing
from gridharvest.store.shared_energy import apportion_energy

CONFIGURATION = """
rates:
  - {per_core_hour: 0.02, per_gpu_hour: 0.6, per_kwh: 0.2}
  - {per_core_hour: 0.03, valid_from: 2026-07-01}
  - {qos: qos0, factor: 0.25}
energy: [{pue: 1.3, carbon: grid.csv}]
power: [{cores: 64, idle_w: 100, busy_w: 450, gpu_w: 250}]
"""
HARVESTED = 1000
_NEW_YEAR_S = 1_767_225_600


@contextmanager
def timed(name: str) -> Iterator[None]:
    started = time.perf_counter()
    started_cpu = time.process_time()
    yield
    print(f"{name}: {time.perf_counter() - started:.2f} s, {time.process_time() - started_cpu:.2f} CPU s", flush=True)


def measure(store: Path) -> None:
    """Every job of the store has a reading, and nearly every one shares its node."""
    hours = (f"{_NEW_YEAR_S + 3600 * hour},{300 + 100 * math.sin(hour / 4):.0f}\n" for hour in range(400 * 24))
    store.with_name("grid.csv").write_text("time,co2_g_per_kwh\n" + "".join(hours))
    (configuration := store.with_name("gridharvest.yaml")).write_text(CONFIGURATION)
    with timed("Apportioning all jobs"), publishing(store) as draft:
        apportion_energy(draft.connection)
        draft.changed = True
    with timed("Applying new rates, power figures and an hourly carbon series"), publishing(store) as draft:
        load_configuration(configuration).apply_books(draft)
    with publishing(store) as draft:
        for _ in range(3):
            with timed(f"All of it for the last {HARVESTED:,} jobs"):
                fill_books(draft, last_stored_row(draft.connection) - HARVESTED)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"Store: {store.stat().st_size / 1e6:,.0f} MB. Peak memory: {peak_mb:,.0f} MB")


def main(stored_jobs: int = 10_000_000) -> None:
    with TemporaryDirectory() as folder:
        write_store(store := Path(folder, "jobs.duckdb"), stored_jobs)
        measure(store)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
