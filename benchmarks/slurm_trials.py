"""For docs/evidence.md: what-ifs from declared rules, against runs of a real Slurm.

A folder of trials has the run `base`, and others in which the same jobs met other rules. The model gets the base run's
jobs, reservations and node events, and the other run's rules. It never sees that run's times, and nothing is fitted.

uv run python benchmarks/slurm_trials.py [FOLDER ...]
"""

import argparse
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import pandas as pd
from tabulate import tabulate

import gridharvest

CAMPUS = Path(__file__).parents[2] / "shared/data/slurm-trials"
CENTRES = Path(__file__).with_name("centres")
SITE = "trial"
# The runs began at different moments, so these must come with the jobs.
DATED_RULES = ("events.txt", "reservations.txt")
# Each job's wait from its first submission to its last start. Jobs that name several partitions count together,
# wherever they ran, so that both sides of a comparison are about the same jobs.
REAL_WAITS = """
    SELECT job_id, any_value(coalesce(extra ->> 'requested_queues', queue)) AS queue,
        epoch(max(started_at)) - epoch(min(submitted_at)) AS wait_s
    FROM jobs GROUP BY job_id"""


def real_waits(run: Path) -> pd.DataFrame:
    """Return the `job_id`, `queue` and `wait_s` of each job of a run."""
    with TemporaryDirectory() as folder:
        gridharvest.import_files([run / "sacct.txt.gz"], store := Path(folder, "truth.duckdb"), site=SITE)
        with gridharvest.connect(store) as connection:
            return connection.sql(REAL_WAITS).df()


def simulated_waits(base: Path, run: Path) -> pd.DataFrame:
    """Return the same as `real_waits`, for the jobs of `base` under the rules of `run`."""
    rules = [file for file in (run / "rules").iterdir() if file.name not in DATED_RULES]
    rules += [file for file in (base / "rules").iterdir() if file.name in DATED_RULES]
    with TemporaryDirectory() as folder:
        gridharvest.import_files([base / "sacct.txt.gz"], store := Path(folder, "jobs.duckdb"), site=SITE)
        gridharvest.import_rules(rules, store, site=SITE)
        with gridharvest.connect(store) as connection:
            gridharvest.write_site_file(gridharvest.calibrate(connection, search=False), Path(folder, "site.yaml"))
            simulated = gridharvest.simulate(connection, Path(folder, "site.yaml")).jobs
            queues = connection.sql(REAL_WAITS).df()[["job_id", "queue"]]
    if simulated["wait_s"].count() != len(queues):
        raise RuntimeError(f"{run}: some jobs never started in the simulation")
    return simulated[["job_id", "wait_s"]].merge(queues)


def mean_waits(trials: Path, run: str) -> pd.DataFrame:
    """Return the `real` and the `simulated` mean wait of each partition in one run."""
    waits = {"real": real_waits(trials / run), "simulated": simulated_waits(trials / "base", trials / run)}
    return pd.DataFrame({name: jobs.groupby("queue")["wait_s"].mean() for name, jobs in waits.items()})


def error(estimate: pd.Series, real: pd.Series) -> float:
    """Return the sum of the partitions' absolute errors in mean wait, over the sum of their real mean waits."""
    return float((estimate - real).abs().sum(skipna=False) / real.sum())


def show(trials: Path) -> None:
    runs = {file.parent.name: mean_waits(trials, file.parent.name) for file in sorted(trials.glob("*/sacct.txt.gz"))}
    errors = {run: error(waits["simulated"], waits["real"]) for run, waits in runs.items()}
    table = [
        [run, *(f"{row.simulated:.0f} / {row.real:.0f}" for row in waits.itertuples()), errors[run]]
        for run, waits in runs.items()
    ]
    print(f"\n{trials.name}: mean wait in seconds, simulated / real\n")
    print(tabulate(table, ["Run", *runs["base"].index, "Error"], "github", floatfmt=".2f"))
    others = [run for run in runs if run != "base"]
    unchanged = [error(runs["base"]["real"], runs[run]["real"]) for run in others]
    print(f"\nMean error without the base run: {mean(errors[run] for run in others):.3f}")
    print(f"The same, taking the real base run as the answer: {mean(unchanged):.3f}")
    if "repeat" in runs:
        print(f"Two real runs differ by {error(runs['base']['real'], runs['repeat']['real']):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Score folders of trials on a real Slurm.")
    every_folder = [folder for folder in (CAMPUS, *sorted(CENTRES.iterdir())) if (folder / "base").exists()]
    parser.add_argument("folders", nargs="*", type=Path, default=every_folder)
    for trials in parser.parse_args().folders:
        show(trials)


if __name__ == "__main__":
    main()
