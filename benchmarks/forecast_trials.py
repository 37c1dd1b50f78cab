"""For docs/evidence.md: the command `forecast` on saved queues of a real Slurm.

Each folder has one run's `sacct.txt.gz` and `rules`, and folders `queue-*` that `run_slurm_trials.py --queues` saved.

uv run python benchmarks/forecast_trials.py [FOLDER ...]
"""

import argparse
import json
import subprocess
import sys
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from tabulate import tabulate

import gridharvest

CAMPUS = Path(__file__).parents[2] / "shared/data/slurm-trials/base"
OUR_RUNS = Path(__file__).with_name("queues")
SITE = "trial"
COLUMNS = ["Centre", "Jobs", "Error", "Best single guess", "`squeue --start`", "Jobs it estimates", "In the interval"]


def forecast(run: Path, queue: Path, *, whole_log: bool) -> pd.DataFrame:
    """Return what the command says. The store has the jobs that had ended by then, or with `whole_log` all."""
    at_s = int((queue / "taken-at.txt").read_text())
    records = _records(run)
    with TemporaryDirectory() as folder:
        log, store = Path(folder, "sacct.txt"), Path(folder, "jobs.duckdb")
        records[whole_log | (records["End"].astype(int) <= at_s)].to_csv(log, sep="|", index=False)
        gridharvest.import_files([log], store, site=SITE)
        gridharvest.import_rules(list((run / "rules").iterdir()), store, site=SITE)
        options = ["--store", store, "--site", SITE, "--queue", queue / "jobs.txt.gz", "--at", str(at_s), "--json"]
        printed = subprocess.check_output([sys.executable, "-m", "gridharvest", "forecast", *options], text=True)
    return pd.DataFrame(json.loads(printed))


def compared(run: Path, queue: Path, starts: pd.DataFrame) -> pd.DataFrame:
    """Return in Unix seconds each waiting job's `real` next start, the forecast, and the two other answers."""
    at_s = int((queue / "taken-at.txt").read_text())
    records = _records(run)
    real_s = pd.to_numeric(records["Start"], errors="coerce")
    jobs = starts.set_index("job_id")[["start_at", "start_low", "start_high"]]
    jobs = jobs.map(lambda text: datetime.fromisoformat(text).timestamp())
    jobs["real"] = real_s[real_s >= at_s].groupby(records["JobID"]).min()
    jobs["guess"] = jobs["real"].median()
    slurm = pd.read_csv(queue / "squeue-start.txt", sep="|", names=["id", "start", "reason"], dtype=str, index_col="id")
    jobs["slurm"] = pd.to_numeric(slurm["start"], errors="coerce")
    return jobs


def _records(run: Path) -> pd.DataFrame:
    return pd.read_csv(run / "sacct.txt.gz", sep="|", dtype=str, keep_default_na=False)


def row(name: str, run: Path) -> list[str]:
    """Raises `RuntimeError` if later records change a forecast."""
    parts = []
    for queue in sorted(run.glob("queue-*")):
        starts = forecast(run, queue, whole_log=False)
        if not starts.equals(forecast(run, queue, whole_log=True)):
            raise RuntimeError(f"{queue}: the forecast differs if the store has the whole log")
        parts.append(compared(run, queue, starts))
    jobs = pd.concat(parts)
    errors = [(jobs[answer] - jobs["real"]).abs().mean() for answer in ("start_at", "guess", "slurm")]
    inside = jobs["real"].between(jobs["start_low"], jobs["start_high"]).mean()
    return [name, str(len(jobs)), *(f"{each:.0f} s" for each in errors), str(jobs["slurm"].count()), f"{inside:.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    runs = {folder.name: folder for folder in parser.parse_args().folders}
    runs = runs or {"campus": CAMPUS} | {folder.name: folder for folder in sorted(OUR_RUNS.iterdir())}
    print(tabulate([row(name, run) for name, run in runs.items()], COLUMNS, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
