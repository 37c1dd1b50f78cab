"""Small synthetic job tables."""

import numpy as np
import pandas as pd

from benchmarks.support.planted_speeds import START, connection_to
from gridharvest.analysis.performance.speeds import perf

THREE = {"slow": 1.0, "middle": 1.5, "fast": 2.0}


def jobs_on(speeds, workload="sim", *, seconds=1000, jobs=120, hosts=4, noise=0.03, seed=0, **columns):
    """`jobs` jobs on each model of `speeds`, spread over its hosts and over 60 days."""
    random = np.random.default_rng([seed, *str(workload).encode()])
    model = np.repeat(list(speeds), jobs)
    count = len(model)
    return pd.DataFrame(
        {
            "workload": workload,
            "cpu_model": model,
            "host": [f"{name}-{number % hosts}" for number, name in enumerate(model)],
            "wall_s": seconds / np.repeat(list(speeds.values()), jobs) * np.exp(random.normal(0, noise, count)),
            "started_at": START + pd.to_timedelta(random.integers(60 * 86400, size=count), unit="s"),
        }
    ).assign(**columns)


def measure(*frames, **options):
    return perf(connection_to(*frames), **options)


def relative(table, to="slow", by="cpu_model"):
    speed = table.set_index(by)["speed"]
    return (speed / speed[to]).to_dict()


def reasons(speeds):
    return dict(zip(speeds.left_out["reason"], speeds.left_out["jobs"], strict=True))
