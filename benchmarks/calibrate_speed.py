"""The whole `calibrate` command, on the KTH log and on a million synthetic jobs."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from simulate_speed import KTH
from support.busy_sites import plain_jobs, plain_site
from support.measuring import GRIDHARVEST, measure

import gridharvest
from gridharvest.simulator.model.caps import Limit
from gridharvest.simulator.model.scheduler import Scheduler
from gridharvest.simulator.running import run_jobs


def write_synthetic_log(path: Path) -> None:
    jobs, site = plain_jobs(10**6, 4096, 0.85, 256), plain_site(4096)
    site.scheduler = Scheduler(policy="multifactor", limits=[Limit(per="user", cores=2048)], dispatch_delay_s=10)
    times = {"submitted_at": jobs.submit_s, "started_at": run_jobs(jobs, site).start_s}
    columns = {"wall_s": jobs.run_s, "time_limit_s": jobs.limit_s, "cores": jobs.cores, "user_name": jobs.user.codes}
    table = pd.DataFrame(columns | {name: pd.to_datetime(time, unit="s", utc=True) for name, time in times.items()})
    table.rename_axis("job_id").reset_index().to_parquet(path)


def main() -> None:
    with TemporaryDirectory() as folder:
        write_synthetic_log(synthetic := Path(folder, "synthetic.parquet"))
        for log in (KTH, synthetic):
            jobs = gridharvest.import_files([log], store := Path(folder, f"{log.stem}.duckdb")).added
            run = measure(GRIDHARVEST, "calibrate", "--store", store, "--out", Path(folder, "site.yaml"))
            print(f"{log.name}: {jobs:,} jobs in {run.seconds:.1f} s ({run.cpu_seconds:.1f} s of CPU)", flush=True)


if __name__ == "__main__":
    main()
