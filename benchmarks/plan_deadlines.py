"""Whether `plan`'s intervals and chances come true, when jobs that it has not seen are played through a queue.

uv run python benchmarks/plan_deadlines.py [DATA_FOLDER]
"""

import heapq
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import gridharvest

DATA = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[2] / "shared" / "data"
SAMPLE, TRIALS = 30, 25
# Jobs, and the slots for them.
SIZES = ((5000, 50), (2500, 1000), (100, 100))


def play(run_s: np.ndarray, failed: np.ndarray, jobs: int, slots: int, random: np.random.Generator) -> float:
    """When the last job succeeds. Each attempt is drawn from those given, and a failed one is queued again."""
    free, queue = [0.0] * slots, [0.0] * jobs
    for attempt in random.integers(len(run_s), size=3 * jobs):
        end = max(free[0], heapq.heappop(queue)) + run_s[attempt]
        heapq.heapreplace(free, end)
        if failed[attempt]:
            heapq.heappush(queue, end)
        if not queue:
            break
    return max(free)


def populations(folder: Path) -> dict[str, pd.DataFrame]:
    random, count = np.random.default_rng(1), 50_000
    failed = random.random(count) < 0.05
    rough_s = 7200 / random.choice([0.7, 1, 1.4], count) * random.lognormal(0, 0.3, count)
    rough_s *= np.where(random.random(count) < 0.02, 3, 1) * np.where(failed, random.random(count), 1)
    found = {
        "Synthetic, steady": pd.DataFrame({"wall_s": random.normal(3600, 100, count), "failed": False}),
        "Synthetic, log-normal": pd.DataFrame({"wall_s": random.lognormal(8, 0.6, count), "failed": False}),
        "Synthetic, stragglers and failures": pd.DataFrame({"wall_s": rough_s, "failed": failed}),
    }
    gridharvest.import_files([DATA / "panda"], folder / "panda.duckdb")
    with gridharvest.connect(folder / "panda.duckdb") as connection:
        jobs = connection.sql("SELECT workload, wall_s, false AS failed FROM jobs ORDER BY job_id").df()
    return found | {f"PanDA {task}": rows.drop(columns="workload") for task, rows in jobs.groupby("workload")}


def trials(jobs: pd.DataFrame, store: Path) -> pd.DataFrame:
    random, rows = np.random.default_rng(2), []
    samples = [jobs.sample(SAMPLE, random_state=random).assign(workload=f"trial {n}") for n in range(TRIALS)]
    table = pd.concat(samples, ignore_index=True).assign(cores=1, site="here")
    table["state"] = np.where(table.pop("failed"), "failed", "completed")
    table.to_csv(store.with_suffix(".csv"), index_label="job_id")
    gridharvest.import_files([store.with_suffix(".csv")], store)
    with gridharvest.connect(store) as connection:
        for trial, sample in enumerate(samples):
            unseen = [jobs.drop(sample.index)[name].to_numpy() for name in ("wall_s", "failed")]
            for count, slots in SIZES:
                # A user's guess, which knows no more than the plan does.
                bulk_s = sample["wall_s"].mean() * (count / slots - 1)
                deadline_s = bulk_s * random.uniform(0.9, 1.25) + sample["wall_s"].max() * random.uniform(0.9, 3)
                options = {"jobs": count, "cores": {"here": slots}, "deadline": deadline_s}
                plan = gridharvest.plan(connection, workload=f"trial {trial}", **options)
                end_s, needed = play(*unseen, count, slots, random), plan.sites["cores_needed"][0]
                rows.append(
                    {
                        "size": f"{count} on {slots}",
                        "error": abs(plan.elapsed_s / end_s - 1),
                        "covered": plan.elapsed_s_low <= end_s <= plan.elapsed_s_high,
                        "chance": plan.chance,
                        "in time": end_s <= deadline_s,
                        "with cores needed": np.nan
                        if np.isnan(needed)
                        else float(play(*unseen, count, int(needed), random) <= deadline_s),
                    }
                )
    return pd.DataFrame(rows)


with TemporaryDirectory() as name:
    every = populations(Path(name)).items()
    results = pd.concat(trials(jobs, Path(name, f"{n}.duckdb")).assign(jobs=key) for n, (key, jobs) in enumerate(every))
results["said"] = pd.cut(results["chance"], [0, 0.2, 0.5, 0.8, 0.95, 1], include_lowest=True)
figures = {"error": "median", "covered": "mean", "chance": "mean", "in time": "mean", "with cores needed": "mean"}
for by in ("jobs", "size", "said"):
    print(results.groupby(by).agg(figures | {"size": "count"}).round(3).to_string(), end="\n\n")
print(results.agg(figures).round(3))
