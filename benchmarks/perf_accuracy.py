"""Accuracy of `perf` on synthetic jobs with planted speeds: error, coverage of the intervals, slow nodes found."""

import sys

import pandas as pd
from support.planted_speeds import against_truth, connection_to, planted_jobs

from gridharvest.analysis.performance.findings.slow_nodes import slow_nodes
from gridharvest.analysis.performance.model.fit import fit_jobs
from gridharvest.analysis.performance.speeds import perf

SEEDS = int(sys.argv[1]) if sys.argv[1:] else 200
CASES = {
    "20 hosts a model, 2% apart, 5% slow": {"host_sd": 0.02, "slow_share": 0.05, "rare_jobs": 200},
    "50 hosts a model, 5% apart, 5% slow": {"hosts_per_model": 50, "host_sd": 0.05, "slow_share": 0.05, "jobs": 15000},
    "3 hosts a model, 5% apart": {"hosts_per_model": 3, "host_sd": 0.05, "jobs": 2000},
    "identical hosts": {"host_sd": 0, "jobs": 2000},
}


def score(shape):
    speeds, found, planted = [], [], 0
    for seed in range(SEEDS):
        jobs = planted_jobs(seed, **shape)
        with connection_to(jobs) as connection:
            fit = fit_jobs(connection, with_times=False)
            speeds.append(against_truth(perf(connection, fit=fit).table).assign(seed=seed))
        found += list(slow_nodes(fit)["host"].str.startswith("slow"))
        planted += jobs["host"][jobs["host"].str.startswith("slow")].nunique()
    rows = pd.concat(speeds)
    error = rows["error"].abs()
    return {
        "mean error": f"{error.mean():.1%}",
        "within 3%": f"{(error < 0.03).mean():.1%}",
        "seeds all within 3%": f"{(error.groupby(rows['seed']).max() < 0.03).mean():.1%}",
        "coverage": f"{rows['covered'].mean():.1%}",
        "slow found": f"{sum(found)} of {planted}",
        "false finds": len(found) - sum(found),
    }


if __name__ == "__main__":
    print(f"Synthetic jobs, {SEEDS} seeds a case")
    print(pd.DataFrame({name: score(shape) for name, shape in CASES.items()}).T.to_string())
