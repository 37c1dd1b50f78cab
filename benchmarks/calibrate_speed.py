"""The whole `calibrate` command, on the KTH log and on a synthetic year of a large site, without and with its rules."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from simulate_speed import KTH
from support import large_centre
from support.busy_sites import plain_jobs, plain_site
from support.measuring import GRIDHARVEST, measure

import gridharvest
from gridharvest.simulator.running import run_jobs


def report(title: str, store: Path) -> None:
    run = measure(GRIDHARVEST, "calibrate", "--store", store, "--out", store.with_suffix(".yaml"))
    print(f"{title}: {run.seconds:.1f} s ({run.cpu_seconds:.1f} s of CPU)", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2_000_000, help="in the large site's year")
    count = parser.parse_args().jobs
    # The engine compiles once for each backfill rule, which is no part of these timings.
    for policy in ("easy", "conservative", "slurm"):
        run_jobs(plain_jobs(100, 8, 0.9, 4), plain_site(8, policy=policy))
    with TemporaryDirectory() as name:
        folder = Path(name)
        jobs = gridharvest.import_files([KTH], store := folder / "kth.duckdb").added
        report(f"KTH, {jobs:,} jobs", store)

        large_centre.write_jobs(log := folder / "centre.parquet", count)
        jobs = gridharvest.import_files([log], store := folder / "centre.duckdb", site=large_centre.NAME).added
        report(f"5,000 nodes, {jobs:,} jobs, without rules", store)
        gridharvest.import_rules(large_centre.write_rules(folder), store, site=large_centre.NAME)
        report("The same with rules", store)


if __name__ == "__main__":
    main()
