"""Small sites and synthetic job sets for the simulator's tests."""

import numpy as np
import pandas as pd

from gridharvest.simulator.jobs import Jobs
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.running import run_jobs

MONDAY = 1_767_571_200  # 2026-01-05 00:00 UTC


def site_of(*nodes, name="test", downtime=(), **scheduler):
    """Each of `nodes` is a number of one-core nodes, or the keys of a node type."""
    types = [{"count": kind, "cores": 1} if isinstance(kind, int) else kind for kind in nodes]
    named = [{"name": f"type{place}", **kind} for place, kind in enumerate(types)]
    spans = [{"start": start, "end": end} for start, end in downtime]
    return Site(name=name, nodes=named, scheduler=scheduler, downtime=spans)


def jobs_of(*rows, **optional):
    """Each row is submit, run, cores."""
    return Jobs.of(*zip(*rows, strict=True), **optional)


def starts(site, *rows, policy=None, **optional):
    return run_jobs(jobs_of(*rows, **optional), site, policy).start_s.tolist()


def synthetic_jobs(count, gap_s, widths=(1, 2, 4, 8), seed=1):
    """Bursts of about five like jobs from one of eight users, in two queues."""
    random = np.random.default_rng(seed)
    burst = np.cumsum(random.random(count) < 0.2)
    submit_s = MONDAY + np.cumsum(random.exponential(5 * gap_s, count)).round()[burst]
    run_s = np.ceil(random.exponential(3600, count))
    return Jobs.of(
        submit_s,
        run_s,
        random.choice(widths, count)[burst],
        limit_s=np.ceil(2 * run_s / 3600) * 3600,
        user=random.choice(list("abcdefgh"), count)[burst],
        queue=random.choice(["long", "short"], count)[burst],
    )


def load_history(store, jobs, wait_s, site="test", **columns):
    """Put the jobs in the store as if they had waited so long."""
    table = pd.DataFrame(
        {
            "job_id": np.arange(len(jobs)).astype(str),
            "submitted_at": pd.to_datetime(jobs.submit_s, unit="s", utc=True),
            "started_at": pd.to_datetime(jobs.submit_s + wait_s, unit="s", utc=True),
            "wall_s": jobs.run_s,
            "time_limit_s": jobs.limit_s,
            "cores": jobs.cores,
            "user_name": jobs.user,
            "queue": jobs.queue,
            **columns,
        }
    )
    store.load_text(table.to_csv(index=False), f"{site}.csv", site=site)
