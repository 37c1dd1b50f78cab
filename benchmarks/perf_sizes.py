"""Accuracy of `perf` on synthetic jobs of unlike sizes: error, coverage and width of the intervals.

uv run python benchmarks/perf_sizes.py [SEEDS] [FIRST_SEED]
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from support.planted_speeds import connection_to
from support.unlike_jobs import MACHINES, larger_on_faster, on_gpus, one_steady_workload, scored, two_kinds

from gridharvest.analysis.performance.speeds import perf

CASES = {
    "identical jobs, one steady workload": ("cpu_model", one_steady_workload),
    "the same, by host": ("host", one_steady_workload),
    "the same, sizes drawn anew": ("cpu_model", partial(one_steady_workload, identical=False)),
    "larger on faster, bytes read": ("cpu_model", larger_on_faster),
    "the same, on GPUs": ("gpu_model", lambda seed: on_gpus(larger_on_faster(seed))),
    "the same, strictly sorted": ("cpu_model", partial(larger_on_faster, strictness=100)),
    "the same, a poor sign": ("cpu_model", partial(larger_on_faster, sign="max_rss_bytes", sign_sd=0.5)),
    "the same, no sign": ("cpu_model", partial(larger_on_faster, sign=None)),
    "no sign, strictly sorted": ("cpu_model", partial(larger_on_faster, sign=None, strictness=100)),
    "two kinds, ninefold": ("cpu_model", two_kinds),
    "two kinds, threefold": ("cpu_model", partial(two_kinds, factor=3)),
}


def score(by, make, seeds):
    tables = []
    for seed in seeds:
        jobs = make(seed)
        with connection_to(jobs) as connection:
            tables.append(scored(perf(connection, by=by).table, jobs, by))
    rows = pd.concat(tables)
    return {
        "given": f"{len(rows) / len(seeds) / (len(MACHINES) - 1):.0%}",
        "mean log error": f"{rows['error'].abs().mean():.3f}",
        "coverage": f"{rows['covered'].mean():.1%}",
        "median log margin": f"{np.log(rows['high'] / rows['speed']).median():.2f}",
    }


def main(count=200, first=1000):
    print(f"Synthetic jobs, {count} seeds a case")
    results = {name: score(by, make, range(first, first + count)) for name, (by, make) in CASES.items()}
    print(pd.DataFrame(results).T.to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
