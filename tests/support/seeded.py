"""Prints a digest of every bit of each seeded result. Run it as a module, with a folder to work in."""

import hashlib
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import gridharvest
from gridharvest.analysis.simulation.inputs import Generate
from gridharvest.harvester.demo.facilities import FACILITIES
from gridharvest.harvester.demo.native_logs import WRITERS
from gridharvest.harvester.demo.synthetic_jobs import synthetic_jobs
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.running import run_jobs
from tests.support import sites

SCENARIO = DemandResponse(accept={"share": 0.5}, windows=[{"hours": [13, 17], "method": "both", "share": 0.3}])
RULES = {"policy": "multifactor", "priority": {"half_life_s": 900}, "holds": [{"share": 0.3, "mean_s": 600}]}


def results(folder):
    facility = replace(FACILITIES[-1], load=0.9, nodes=[replace(nodes, count=1) for nodes in FACILITIES[-1].nodes])
    jobs = synthetic_jobs(facility, np.random.default_rng(1))
    yield "demo", jobs.to_csv()

    gridharvest.import_files(WRITERS["slurm"](facility, jobs, folder), folder / "jobs.duckdb", site="north")
    with gridharvest.connect(folder / "jobs.duckdb") as connection:
        site = gridharvest.calibrate(connection)
        yield "calibration", site.model_dump_json()
        yield "replay", gridharvest.simulate(connection, site, demand_response=SCENARIO).jobs.to_csv()

    site.work.profiles[0].burst = 3
    generated = gridharvest.simulate(None, site, generate=Generate(days=20), demand_response=SCENARIO)
    yield "generated", (generated.outcome.jobs.run_s.tolist(), generated.outcome.wait_s.tolist(), generated.document())

    swept = gridharvest.sweep(None, site, vary={"load": [0.8]}, generate=Generate(days=5), seeds=3, workers=1)
    yield "sweep", swept.runs.to_csv() + swept.summary.to_csv()

    burst_jobs = replace(sites.synthetic_jobs(3000, 500), run_s=np.arange(3000) % 97 * 70.0 + 1)
    yield "fair share and holds", run_jobs(burst_jobs, sites.site_of(26, **RULES)).wait_s.tolist()


if __name__ == "__main__":
    for name, result in results(Path(sys.argv[1])):
        print(name, hashlib.sha256(repr(result).encode()).hexdigest())
