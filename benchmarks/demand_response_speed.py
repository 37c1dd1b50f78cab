"""Jobs per CPU second with placement, fallback and metering; and 1,000 scenarios on the KTH log through the command."""

import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from demand_response_shielding import LOGS, POWER, afternoons, machine
from support.busy_sites import plain_jobs
from support.measuring import GRIDHARVEST, measure

import gridharvest
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.running import run_jobs

VARIED = (
    "accept.share=0.1,0.3,0.5,0.7,0.9",
    "method=stop,saving",
    "windows.share=0.1,0.2,0.3,0.4,0.5",
    "policy=easy,sjf",
    "nodes.count=100,110",
)


def one_run(count: int, method: str, cap_w: float | None = None) -> None:
    site = Site(name="benchmark", nodes=[{"name": "all", "count": 128, "cores": 32, "memory_gib": 128, "power": POWER}])
    jobs = replace(plain_jobs(count, 4096, 0.6, 256), declared=np.arange(count) % 2 == 0)
    run_jobs(jobs.take(slice(10)), site, scenario=afternoons(method, cap_w))
    started = time.process_time()
    run_jobs(jobs, site, scenario=afternoons(method, cap_w)).summary()
    rate = count / (time.process_time() - started)
    depth = "under a cap" if cap_w else "of a quarter"
    print(f"synthetic, cores and memory, daily {method} {depth}: {count:,} jobs, {rate:,.0f} jobs/s", flush=True)


def main() -> None:
    for count, method in ((250_000, "both"), (10**6, "stop"), (10**6, "saving"), (10**6, "both")):
        one_run(count, method)
        one_run(count, method, cap_w=0.75 * 128 * POWER["busy_w"])
    with TemporaryDirectory() as name:
        site, scenario, store = (Path(name, file) for file in ("site.yaml", "cut.yaml", "jobs.duckdb"))
        gridharvest.import_files([LOGS / "kth-sp2.swf.gz"], store)
        gridharvest.write_site_file(machine("kth-sp2"), site)
        scenario.write_text(afternoons("stop", tariff=0.2).model_dump_json())
        files = (site, "--demand-response", scenario, "--store", store, "--out", name)
        took = measure(GRIDHARVEST, "sweep", *files, "--workers=2", *(f"--vary={values}" for values in VARIED))
        runs = len(Path(name, "runs.csv").read_text().splitlines()) - 1
        print(f"KTH, {runs:,} scenarios on two processes: {took.seconds:.1f} s, {took.cpu_seconds:.1f} CPU s")


if __name__ == "__main__":
    main()
