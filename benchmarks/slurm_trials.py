"""The table of docs/trials.md: what-ifs from declared rules, against runs of a real Slurm.

A folder of trials has the run `base`, and others in which the same jobs met other rules. The model gets the base run's
jobs, reservations and node events, and the other run's rules. It never sees that run's times, and nothing is fitted.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from tabulate import tabulate

import gridharvest

TRIALS = Path(__file__).parents[2] / "shared/data/slurm-trials"
SITE = "trial"
# The runs began at different moments, so these must come with the jobs.
DATED_RULES = ("events.txt", "reservations.txt")
# Each job's wait from its first submission to its last start.
REAL_WAITS = """
    SELECT job_id, any_value(queue) AS queue, epoch(max(started_at)) - epoch(min(submitted_at)) AS wait_s
    FROM jobs GROUP BY job_id"""


def mean_waits(trials: Path, run: str) -> pd.DataFrame:
    """Return the `real` and the `simulated` mean wait of each partition in one run."""
    rules = [file for file in (trials / run / "rules").iterdir() if file.name not in DATED_RULES]
    rules += [file for file in (trials / "base/rules").iterdir() if file.name in DATED_RULES]
    with TemporaryDirectory() as folder:
        gridharvest.import_files([trials / run / "sacct.txt.gz"], truth := Path(folder, "truth.duckdb"), site=SITE)
        with gridharvest.connect(truth) as connection:
            real = connection.sql(REAL_WAITS).df()

        gridharvest.import_files([trials / "base/sacct.txt.gz"], store := Path(folder, "jobs.duckdb"), site=SITE)
        gridharvest.import_rules(rules, store, site=SITE)
        with gridharvest.connect(store) as connection:
            gridharvest.write_site_file(gridharvest.calibrate(connection, search=False), Path(folder, "site.yaml"))
            simulated = gridharvest.simulate(connection, Path(folder, "site.yaml")).jobs
            queues = connection.sql(REAL_WAITS).df()[["job_id", "queue"]]
    if simulated["wait_s"].isna().any():
        raise RuntimeError(f"{run}: some jobs never started in the simulation")
    waits = {"real": real, "simulated": simulated[["job_id", "wait_s"]].merge(queues)}
    return pd.DataFrame({name: jobs.groupby("queue")["wait_s"].mean() for name, jobs in waits.items()})


def error(waits: pd.DataFrame) -> float:
    """Return the sum of the partitions' absolute errors in mean wait, over the sum of their real mean waits."""
    return float((waits["simulated"] - waits["real"]).abs().sum() / waits["real"].sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="?", type=Path, default=TRIALS)
    trials = parser.parse_args().trials
    runs = {file.parent.name: mean_waits(trials, file.parent.name) for file in sorted(trials.glob("*/sacct.txt.gz"))}
    table = [
        [run, *(f"{row.simulated:.0f} / {row.real:.0f}" for row in waits.itertuples()), error(waits)]
        for run, waits in runs.items()
    ]
    print("Mean wait in seconds, simulated / real\n")
    print(tabulate(table, ["Run", *runs["base"].index, "Error"], "github", floatfmt=".2f"))
    errors = [error(waits) for run, waits in runs.items() if run != "base"]
    print(f"\nMean error without the base run: {sum(errors) / len(errors):.3f}")


if __name__ == "__main__":
    main()
