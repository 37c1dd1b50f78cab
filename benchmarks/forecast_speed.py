"""Time `forecast` on a synthetic saved queue: 20,000 waiting jobs on a busy Slurm site of 5,000 nodes, with its rules.

uv run python benchmarks/forecast_speed.py [--folder FOLDER]
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from support.busy_sites import FIRST_SUBMISSION
from support.large_centre import NAME, YEAR_S, write_jobs, write_rules
from support.measuring import GRIDHARVEST, measure

import gridharvest

HISTORY = 1_000_000
WAITING = 20_000
MOMENT = pd.Timestamp(FIRST_SUBMISSION + YEAR_S - 30 * 86_400, unit="s", tz="UTC")


def as_scontrol_shows(job: dict, number: int) -> str:
    is_running = pd.notna(job["started_at"])
    submitted = f"{job['submitted_at']:%FT%T}"
    minutes = int(job["time_limit_s"] // 60)
    gpus = f",gres/gpu={job['gpus']}" if job["gpus"] else ""
    return f"""JobId={number} JobName=job
   UserId={job["user_name"]}(1000) GroupId=users(100)
   Priority=1 Nice=0 Account={job["group_name"]} QOS=normal
   JobState={"RUNNING Reason=None" if is_running else "PENDING Reason=Priority"} Dependency=(null)
   TimeLimit={minutes // 1440}-{minutes // 60 % 24:02}:{minutes % 60:02}:00
   SubmitTime={submitted} EligibleTime={submitted}
   StartTime={f"{job['started_at']:%FT%T}" if is_running else "Unknown"}
   Partition={job["queue"]}
   NodeList={job["hosts"] if is_running else ""}
   NumNodes={job["nodes"]} NumCPUs={job["cores"]}
   TRES=cpu={job["cores"]},mem={job["requested_memory_bytes"] >> 20}M,node={job["nodes"]}{gpus}
   Command=(null)

"""


def write_inputs(folder: Path) -> None:
    """Write the store and the queue. The waiting jobs ask for what others did, and came within the last day."""
    write_jobs(folder / "jobs.parquet", HISTORY)
    gridharvest.import_files(folder / "jobs.parquet", folder / "jobs.duckdb", site=NAME)
    gridharvest.import_rules(write_rules(folder), folder / "jobs.duckdb", site=NAME)
    jobs = pd.read_parquet(folder / "jobs.parquet")
    running = jobs[(MOMENT - jobs["started_at"]).dt.total_seconds().between(0, jobs["wall_s"], inclusive="left")]
    submitted_at = pd.date_range(MOMENT - pd.Timedelta(days=1), MOMENT, WAITING)
    waiting = jobs.sample(WAITING, random_state=1).assign(submitted_at=submitted_at, started_at=pd.NaT)
    queue = [*running.to_dict("records"), *waiting.to_dict("records")]
    (folder / "queue.txt").write_text("".join(map(as_scontrol_shows, queue, range(2 * HISTORY, 3 * HISTORY))))
    print(f"{len(running):,} running and {WAITING:,} waiting jobs, all synthetic")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keep the inputs there, and use them again")
    with TemporaryDirectory() as temporary:
        folder = parser.parse_args().folder or Path(temporary)
        if not (folder / "queue.txt").exists():
            write_inputs(folder)
        command = [GRIDHARVEST, "forecast", "--queue", "queue.txt", "--at", MOMENT.isoformat(), "--json"]
        # The first run may have to compile the engine.
        for run in [measure(*command, folder=str(folder)) for _ in range(3)][1:]:
            print(f"{run.seconds:.1f} s ({run.cpu_seconds:.1f} CPU), {run.peak_mb:,.0f} MiB")


if __name__ == "__main__":
    main()
