"""Which jobs accept the effects of demand response."""

import re
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from gridharvest.analysis.presenting.readable import listed
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.jobs import Jobs
from gridharvest.simulator.model.scenario import Accept

_MOST_NAMED = 5


def harvested_condition(accept: Accept) -> str:
    """Return an SQL condition for the jobs whose `extra` fields declare them. Letter case does not matter."""
    conditions = []
    for key, wanted in accept.extra.items():
        pointer = duckdb.ConstantExpression("/" + key.lower().replace("~", "~0").replace("/", "~1"))
        pattern = duckdb.ConstantExpression("(?s)" + ".*".join(map(re.escape, str(wanted).lower().split("*"))))
        conditions.append(f"regexp_full_match(json_extract_string(lower(extra::VARCHAR), {pointer}), {pattern})")
    return f"({' OR '.join(conditions) or 'false'})"


def declare(jobs: Jobs, job_id: pa.ChunkedArray, accept: Accept) -> tuple[Jobs, list[str]]:
    """Return the jobs with these declarations added to the harvested ones, and notes on names that match no job."""
    if accept.file:
        raise AnalysisError(f"{accept.file} has not been read; load the scenario with read_demand_response")
    notes = ["No job has the fields under accept.extra."] if accept.extra and not jobs.declared.any() else []
    declared = jobs.declared.copy()
    shuffled = np.random.default_rng(accept.seed).permutation(len(jobs))
    declared[shuffled[: int(accept.share * len(jobs) + 0.5)]] = True
    for key in ("users", "groups", "queues", "workloads", "jobs"):
        if wanted := getattr(accept, key):
            labels = pd.Series(job_id.to_pandas() if key == "jobs" else getattr(jobs, key.removesuffix("s")))
            matches = labels.isin(wanted).to_numpy()
            declared |= matches
            if absent := sorted(set(wanted) - set(labels[matches].unique())):
                notes.append(f"{len(absent):,} of the accepting {key} match no job: {listed(absent, _MOST_NAMED)}.")
    return replace(jobs, declared=declared), notes
