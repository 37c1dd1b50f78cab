"""For docs/evidence.md: described jobs, and the ends of workloads, against what really happened.

Each forecast is made at a past moment, from what was known then.
"""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from tabulate import tabulate

import gridharvest

DATA = Path(__file__).parents[2] / "shared/data"
TRIAL = DATA / "slurm-trials/repeat"
COLUMNS = ["Forecast", "Cases", "Median real time", "Median error", "Within a factor of 2", "In the interval"]
DESCRIBED = """
    SELECT submitted_at, ended_at, queue, cores, nullif(gpus, 0) AS gpus, requested_memory_bytes / 2 ** 30 AS memory,
        time_limit_s AS time, user_name AS user, group_name AS account, qos, job_name AS name
    FROM jobs WHERE state = 'completed' AND eligible_at = submitted_at AND array_id IS NULL AND reservation IS NULL
    QUALIFY count(*) OVER (PARTITION BY job_id) = 1 AND submitted_at > min(submitted_at) OVER () + INTERVAL 3 MINUTE
    ORDER BY hash(job_id) LIMIT 60"""
# The 15 busiest users, once a quarter, half and three quarters of their jobs were submitted.
IN_PROGRESS = """
    SELECT user_name, moment, max(ended_at) AS real FROM jobs JOIN (
        SELECT user_name, unnest(quantile_disc(submitted_at, [0.25, 0.5, 0.75])) AS moment FROM jobs GROUP BY user_name
        QUALIFY rank() OVER (ORDER BY count(*) DESC) <= 15
    ) USING (user_name) WHERE submitted_at <= moment GROUP BY ALL HAVING real > moment ORDER BY ALL"""


def case(at: pd.Timestamp, real: pd.Timestamp, forecast: dict) -> dict[str, float]:
    """Return the real end and the three forecast ones, in seconds from the moment."""
    ends = {"real": real, **{name: forecast[name] for name in ("end_low", "end_at", "end_high")}}
    return {name: float("nan") if pd.isna(end) else (end - at).total_seconds() for name, end in ends.items()}


def described_jobs(connection) -> Iterator[dict[str, float]]:
    """Describe some of the jobs a second before they were submitted."""
    for job in connection.sql(DESCRIBED).to_arrow_table().to_pylist():
        at, real = job.pop("submitted_at") - timedelta(seconds=1), job.pop("ended_at")
        yield case(at, real, gridharvest.forecast_submission(connection, jobs=job, at=at).iloc[0])


def finishes(connection) -> Iterator[dict[str, float]]:
    """Forecast when the jobs that a user has in the queue will have ended."""
    for user, at, real in connection.sql(IN_PROGRESS).df().itertuples(index=False):
        yield case(at, real, vars(gridharvest.forecast_finish(connection, at=at, user=user)))


def row(name: str, cases: Iterator[dict[str, float]]) -> list[str]:
    """A case with no forecast counts as a miss."""
    ends = pd.DataFrame(cases)
    within_two = (ends["end_at"] / ends["real"]).between(0.5, 2).mean()
    inside = ends["real"].between(ends["end_low"], ends["end_high"]).mean()
    seconds = ends["real"].median(), (ends["end_at"] - ends["real"]).abs().median()
    return [name, str(len(ends)), *(f"{each:,.0f} s" for each in seconds), f"{within_two:.0%}", f"{inside:.0%}"]


def main() -> None:
    with TemporaryDirectory() as folder:
        trial, log = Path(folder, "trial.duckdb"), Path(folder, "log.duckdb")
        gridharvest.import_files(TRIAL / "sacct.txt.gz", trial, site="trial")
        gridharvest.import_rules(TRIAL / "rules", trial, site="trial")
        gridharvest.import_files(DATA / "swf/kth-sp2.swf.gz", log)
        with gridharvest.connect(trial) as slurm, gridharvest.connect(log) as kth:
            rows = [
                row("A described job's end, on Slurm", described_jobs(slurm)),
                row("The end of a user's jobs, on Slurm", finishes(slurm)),
                row("The same on the KTH log", finishes(kth)),
            ]
    print(tabulate(rows, COLUMNS, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
