"""The grades of fitted models, held against the truth on synthetic sites whose rules the store does not have.

uv run python -m benchmarks.verdict_fitted
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from tabulate import tabulate

import gridharvest
from benchmarks.verdict_trials import is_near
from gridharvest.simulator.jobs import Jobs
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.running import run_jobs
from tests.support.sites import load_history, site_of, synthetic_jobs
from tests.support.store import Store

JOBS = 6000
CORES = 48
GROWTH = 7 / 6


def hidden_truths(seed: int) -> Iterator[tuple[str, Jobs, Site]]:
    """Yield sites with their jobs. The log shows neither their rules, nor begin times, memory or licences."""
    jobs = synthetic_jobs(JOBS, 400, seed=seed)
    random = np.random.default_rng(seed)
    for policy in ("easy", "fcfs", "multifactor"):
        yield policy, jobs, site_of(CORES, policy=policy)
    yield "cap per user", jobs, site_of(CORES, limits=[{"per": "user", "jobs": 4}])
    yield "cap on a queue", jobs, site_of(CORES, limits=[{"queue": "long", "cores": 24}])
    begin_s = np.where(random.random(JOBS) < 0.3, jobs.submit_s + random.exponential(15_000, JOBS).round(), np.nan)
    yield "begin times", replace(jobs, begin_s=begin_s), site_of(CORES)
    hungry = replace(jobs, memory_bytes=jobs.cores * random.choice([1, 1, 4], JOBS) * 2.0**30)
    yield "memory", hungry, site_of({"count": CORES // 8, "cores": 8, "memory_gib": 16})
    licensed = replace(jobs, resources={"solver": (random.random(JOBS) < 0.3).astype(int)})
    yield "licences", licensed, site_of(CORES).model_copy(update={"licences": {"solver": 4}})


def grown(site: Site) -> Site:
    nodes = [kind.model_copy(update={"count": round(kind.count * GROWTH)}) for kind in site.nodes]
    return site.model_copy(update={"nodes": nodes})


def what_if(jobs: Jobs, truth: Site) -> pd.DataFrame:
    """Return each queue's `grade`, and its `real` and `simulated` mean wait on more nodes."""
    wait_s = run_jobs(jobs, truth).wait_s
    ran = np.flatnonzero(~np.isnan(wait_s))
    jobs = jobs.take(ran)
    with TemporaryDirectory() as folder:
        load_history(store := Store(Path(folder)), jobs, wait_s[ran])
        with store.connect() as connection:
            model = gridharvest.calibrate(connection)
            simulated = gridharvest.simulate(connection, grown(model), force=True).jobs
    in_order = simulated.sort_values("job_id", key=lambda ids: ids.astype(int))
    waits = pd.DataFrame({"real": run_jobs(jobs, grown(truth)).wait_s, "simulated": in_order["wait_s"].to_numpy()})
    return waits.groupby(np.asarray(jobs.queue)).mean().assign(grade=pd.Series(model.trust.queues))


def main() -> None:
    cases = {(name, seed): what_if(jobs, truth) for seed in (1, 2) for name, jobs, truth in hidden_truths(seed)}
    rows = pd.concat(cases, names=["hidden", "seed", "queue"]).reset_index()
    rows["right"] = is_near(rows["simulated"], rows["real"])
    print(tabulate(rows, "keys", "github", floatfmt=".0f", showindex=False), end="\n\n")
    print(tabulate(rows.assign(cases=1).groupby("grade")[["cases", "right"]].sum(), "keys", "github"))


if __name__ == "__main__":
    main()
