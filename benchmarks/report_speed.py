"""Time report, characterize, profile and plan on a large synthetic store, and the page in Chromium.

uv run python benchmarks/report_speed.py [JOBS]
"""

import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright
from support.measuring import GRIDHARVEST, measure

from gridharvest.store.database import open_database
from gridharvest.store.schema import migrate

HOSTS, SITES, MODELS, WORKLOADS, USERS = 5000, 20, 40, 2000, 300


def write_store(path: Path, jobs: int) -> None:
    """A year of jobs with every field that the report reads. No site states its size, which is the slower case."""
    with open_database(path) as connection:
        migrate(connection, path)
        connection.execute(f"""
            CREATE TEMP MACRO draw(number, salt) AS (hash(number * 16 + salt) % 1000003 + 0.5) / 1000003;
            INSERT INTO job_records BY NAME
            SELECT * EXCLUDE (i, h, w, speed) FROM (
                SELECT i, floor(draw(i, 1) * {HOSTS})::INT AS h, floor(draw(i, 2) ** 2 * {WORKLOADS})::INT AS w,
                    1 + h % {MODELS} / {MODELS} AS speed,
                    'synthetic' AS source, 'csv' AS backend, 'job' AS kind, true AS counted, 1 AS attempt,
                    i::VARCHAR AS job_id, 'synthetic-' || h // {HOSTS // SITES} AS site, 'node' || h AS host,
                    'model ' || h % {MODELS} AS cpu_model, round(15 * speed * (0.9 + 0.2 * draw(h, 3)), 1) AS db12,
                    'production-' || w AS workload, workload || '_' || i % 1000 AS job_name,
                    'user' || w % {USERS} AS user_name, 'group' || w % 30 AS group_name, 'queue' || w % 3 AS queue,
                    if(draw(i, 4) < 0.1, 'failed', 'completed') AS state, 1 << w % 4 AS cores,
                    round((600 + 10 * w) / speed * exp(0.3 * draw(i, 5))) AS wall_s,
                    round(-900 * ln(draw(i, 6))) AS wait_s, round(0.95 * wall_s * cores) AS cpu_s,
                    to_timestamp(1767225600 + i * 31536000 // {jobs}) AS submitted_at,
                    to_timestamp(epoch(submitted_at) + wait_s) AS started_at,
                    to_timestamp(epoch(started_at) + wall_s) AS ended_at, 86400 AS time_limit_s,
                    cores * (1e9 + 1e9 * draw(i, 7)) AS max_rss_bytes, cores * 4e9 AS requested_memory_bytes
                FROM range({jobs}) AS numbers(i))""")


def time_in_browser(page_file: Path) -> None:
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page = browser.new_page()
        started = time.perf_counter()
        page.goto(page_file.as_uri())
        page.locator("#speed .plot").first.scroll_into_view_if_needed()
        page.wait_for_selector("#speed .point")
        print(f"Chromium: loaded, with the first chart drawn, in {time.perf_counter() - started:.2f} s")
        started = time.perf_counter()
        page.locator("#jobs .plot").scroll_into_view_if_needed()
        page.wait_for_selector("#jobs .point")
        print(f"Chromium: the scatter plot drawn in {time.perf_counter() - started:.2f} s")
        started = time.perf_counter()
        page.select_option("[data-filter=site]", index=1)
        page.evaluate("new Promise(requestAnimationFrame)")
        print(f"Chromium: a filter applied in {time.perf_counter() - started:.2f} s")


def main() -> None:
    jobs = int(sys.argv[1]) if sys.argv[1:] else 10_000_000
    with TemporaryDirectory() as folder:
        store, page = Path(folder, "jobs.duckdb"), Path(folder, "report.html")
        write_store(store, jobs)
        print(f"{jobs:,} synthetic jobs, {SITES} sites, {HOSTS:,} hosts, {WORKLOADS:,} workloads")
        for command in (
            ["report", "--out", page],
            ["characterize", "--json"],
            ["profile", "--json"],
            ["plan", "--workload", "production-1999", "--jobs", 1_000_000],
        ):
            run = measure(GRIDHARVEST, *command, "--store", store)
            print(f"{command[0]}: {run.seconds:.1f} s, {run.cpu_seconds:.1f} s of CPU, peak {run.peak_mb:,.0f} MB")
        print(f"The page is {page.stat().st_size / 1e6:.1f} MB")
        time_in_browser(page)


if __name__ == "__main__":
    main()
