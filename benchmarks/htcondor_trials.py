"""For docs/evidence.md: what-ifs from declared rules, against runs of a real HTCondor pool.

The model gets the jobs of the run `base` and another run's rules. It never sees that run's times, and nothing is
fitted. run_htcondor_trials.py made the runs.

uv run python -m benchmarks.htcondor_trials
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from tabulate import tabulate

import gridharvest
from benchmarks.slurm_trials import error

POOLS = Path(__file__).with_name("pools")
RUNS = ("repeat", "moved-quota", "more-slots")
SITE = "pool"
WAITS = "SELECT job_id, group_name, wait_s FROM jobs"


def real_means(run: Path) -> pd.Series:
    """Return the mean wait of each accounting group in a run."""
    with TemporaryDirectory() as folder:
        gridharvest.import_files([run / "history.ads.gz"], store := Path(folder, "truth.duckdb"), site=SITE)
        with gridharvest.connect(store) as connection:
            return connection.sql(WAITS).df().groupby("group_name")["wait_s"].mean()


def simulated_means(base: Path, run: Path, *, forgetful: bool = False) -> pd.Series:
    """Return the same as `real_means`, for the jobs of `base` under the rules of `run`.

    A `forgetful` model halves past usage in each of the negotiator's cycles.
    """
    with TemporaryDirectory() as folder:
        gridharvest.import_files([base / "history.ads.gz"], store := Path(folder, "jobs.duckdb"), site=SITE)
        gridharvest.import_rules(run / "rules", store, site=SITE)
        with gridharvest.connect(store) as connection:
            site = gridharvest.calibrate(connection, search=False)
            if forgetful:
                site.scheduler.weights.half_life_s = site.scheduler.weights.period_s
            gridharvest.write_site_file(site, Path(folder, "site.yaml"))
            simulated = gridharvest.simulate(connection, Path(folder, "site.yaml")).jobs
            groups = connection.sql(WAITS).df()[["job_id", "group_name"]]
    if simulated["wait_s"].count() != len(groups):
        raise RuntimeError(f"{run}: some jobs never started in the simulation")
    return simulated[["job_id", "wait_s"]].merge(groups).groupby("group_name")["wait_s"].mean()


def main() -> None:
    table = []
    for trials in sorted(POOLS.iterdir()):
        base = real_means(trials / "base")
        for run in RUNS:
            real = real_means(trials / run)
            simulated = simulated_means(trials / "base", trials / run)
            waits = [f"{simulated[group]:.0f} / {real[group]:.0f}" for group in real.index]
            forgetful = simulated_means(trials / "base", trials / run, forgetful=True)
            table.append([trials.name, run, *waits, *(error(each, real) for each in (simulated, base, forgetful))])
    print("Mean wait in seconds, simulated / real\n")
    errors = ["Error", "Base run", "Short half-life"]
    results = pd.DataFrame(table, columns=["Workload", "Run", *real.index, *errors])
    print(tabulate(results, "keys", "github", floatfmt=".2f", showindex=False))
    print(f"\nMeans:\n{results[errors].mean().round(3).to_string()}")


if __name__ == "__main__":
    main()
