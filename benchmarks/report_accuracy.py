"""How well `plan` predicts from 30 jobs, and whether advised requests kill as many jobs as `profile` expects.

uv run python benchmarks/report_accuracy.py [DATA_FOLDER]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pandas as pd

import gridharvest
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.planning.sample import read_sample, total_cost
from gridharvest.analysis.profiles.needs import with_needs
from gridharvest.analysis.profiles.requests import MEMORY, TIME, recommend

DATA = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[2] / "shared" / "data"
SAMPLE, DRAWS = 30, 2000


def synthetic_production() -> pd.DataFrame:
    """20,000 attempts on CPUs of three speeds, with log-normal times, 2% stragglers and 5% failures."""
    random, count = np.random.default_rng(1), 20_000
    wall_s = 7200 / random.choice([0.7, 1, 1.4], count) * random.lognormal(0, 0.3, count)
    succeeded = random.random(count) > 0.05
    wall_s *= np.where(random.random(count) < 0.02, 3, 1) * np.where(succeeded, 1, random.random(count))
    return pd.DataFrame({"wall_s": wall_s, "cores": 8, "succeeded": succeeded, "work_units": np.nan})


def plan_errors(jobs: pd.DataFrame, amounts: pd.Series) -> pd.DataFrame:
    costs, yields, random = (
        (jobs["wall_s"] * jobs["cores"]).to_numpy(),
        amounts.to_numpy(float),
        np.random.default_rng(2),
    )
    rows = []
    for _ in range(DRAWS):
        drawn = random.choice(len(jobs), SAMPLE, replace=False)
        estimate = total_cost(costs[drawn], yields[drawn], yields.sum())
        rows.append((abs(estimate.value / costs.sum() - 1), estimate.at(0.05) <= costs.sum() <= estimate.at(0.95)))
    return pd.DataFrame(rows, columns=["error", "covered"])


def summary(errors: pd.DataFrame) -> str:
    return f"median error {errors['error'].median():5.1%}, covered {errors['covered'].mean():5.1%}"


def kill_rates(connection, name: str, seen: int, *, earliest: bool = False) -> None:
    """Advise from `seen` random or `earliest` jobs of each larger workload, and count kills among the rest."""
    order, draws = ("started_at, job_id", 1) if earliest else ("hash(job_id || '/' || draw)", 20)
    jobs = connection.execute(f"""
        SELECT dense_rank() OVER (ORDER BY workload, draw) AS number, cores AS width, time_need, memory_need,
            partial_memory, row_number() OVER (PARTITION BY workload, draw ORDER BY {order}) <= {seen} AS seen
        FROM (FROM {with_needs("jobs", "1")} WHERE workload IS NOT NULL AND time_need > 0
            QUALIFY count(*) OVER (PARTITION BY workload) >= {max(60, 2 * seen)}),
            range({draws}) AS draws(draw)""").df()
    with connection.cursor() as scratch:
        scratch.register("sample", jobs[jobs["seen"]])
        for resource in (TIME, MEMORY):
            advice = recommend(scratch, resource, 0.01)
            rest = jobs[~jobs["seen"]].dropna(subset=resource.need)
            rest = rest.join(advice.dropna(subset=resource.request), on="number", how="inner")
            if len(rest):
                killed = (rest[resource.need] > rest[resource.request]).groupby(rest["number"]).mean().mean()
                print(
                    f"  {name}, {resource.kill_rate} from {seen} {'earliest' if earliest else 'random'} jobs: "
                    f"advised {advice[resource.request].notna().mean():.0%}, "
                    f"expected {advice[resource.kill_rate].mean():.2%}, found {killed:.2%}"
                )


def unseen_sites(store: Path) -> pd.DataFrame:
    """Plan each task at each site that ran 20 of its jobs, with those jobs hidden, against what they really cost."""
    rows = []
    with gridharvest.connect(store) as real, duckdb.connect() as hidden:
        for name in ("jobs", "hosts", "sites", "doubtful_memory"):
            hidden.from_arrow(real.table(name).to_arrow_table()).create(name)
        cases = hidden.sql("""
            SELECT workload, site, count(*), sum(work_units), sum(wall_s * cores) / 3600 FROM jobs
            GROUP BY workload, site QUALIFY count(*) >= 20 AND count(*) OVER (PARTITION BY workload) > 1""").fetchall()
        for task, site, jobs, events, truth in cases:
            hidden.execute(
                "UPDATE jobs SET state = if((workload, site) = (?, ?), 'cancelled', 'completed')", [task, site]
            )
            plan = gridharvest.plan(hidden, workload=task, jobs=jobs, work_units=events, cores={site: 100})
            (row,) = plan.sites.to_dict("records")
            covered = row["core_hours_low"] <= truth <= row["core_hours_high"]
            rows.append((row["speed_basis"], abs(row["core_hours"] / truth - 1), covered))
    return pd.DataFrame(rows, columns=["basis", "error", "covered"])


def main() -> None:
    print(f"plan: total core-hours from {DRAWS:,} samples of {SAMPLE} jobs")
    made_up = synthetic_production()
    print(f"  synthetic production: {summary(plan_errors(made_up, made_up['succeeded']))}")
    if not DATA.exists():
        raise SystemExit(f"{DATA} is missing: give the folder with panda/ and swf/")
    with TemporaryDirectory() as folder:
        panda, nasa, thunder = (Path(folder, f"{name}.duckdb") for name in ("panda", "nasa", "thunder"))
        gridharvest.import_files([DATA / "panda"], panda)
        gridharvest.import_files([DATA / "swf" / "nasa-ipsc-1993.swf.gz"], nasa)
        gridharvest.import_files([DATA / "swf" / "llnl-thunder.swf.gz"], thunder)
        with gridharvest.connect(panda) as connection:
            by_count, by_events = {}, {}
            for (task,) in connection.execute("SELECT DISTINCT workload FROM jobs ORDER BY 1").fetchall():
                jobs = read_sample(connection, Selection(workload=task))
                by_count[task] = plan_errors(jobs, jobs["succeeded"])
                by_events[task] = plan_errors(jobs, jobs["work_units"])
            for errors in (by_count, by_events):
                errors["all four"] = pd.concat(errors)
            for task in by_count:
                print(f"  PanDA {task}: {summary(by_count[task])}; with --work-units: {summary(by_events[task])}")
        for basis, errors in unseen_sites(panda).groupby("basis"):
            print(f"  {len(errors)} sites that did not run the sample, by {basis}: {summary(errors)}")
        print("profile: kill rates on jobs that the advice did not see")
        for name, store in (("PanDA", panda), ("NASA", nasa), ("Thunder", thunder)):
            with gridharvest.connect(store) as connection:
                for seen in (10, 30, 200):
                    kill_rates(connection, name, seen)
                    if name != "PanDA":
                        kill_rates(connection, name, seen, earliest=True)


if __name__ == "__main__":
    main()
