"""Which jobs accept the effects of demand response."""

import re
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from gridharvest.analysis.presenting.readable import listed
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator import portable
from gridharvest.simulator.jobs import Jobs
from gridharvest.simulator.model.scenario import Accept, DemandResponse

_MOST_NAMED = 5


def harvested_condition(accept: Accept) -> str:
    """Return an SQL condition for the jobs whose `extra` fields declare them. Letter case does not matter."""
    conditions = []
    for key, wanted in accept.extra.items():
        pointer = duckdb.ConstantExpression("/" + key.lower().replace("~", "~0").replace("/", "~1"))
        pattern = duckdb.ConstantExpression("(?s)" + ".*".join(map(re.escape, str(wanted).lower().split("*"))))
        conditions.append(f"regexp_full_match(json_extract_string(lower(extra::VARCHAR), {pointer}), {pattern})")
    return f"({' OR '.join(conditions) or 'false'})"


def accepting_share(scenario: DemandResponse) -> float:
    """Return the share of jobs that is drawn to accept: the given one, or the curve's at the scenario's discount."""
    curve = scenario.accept.curve
    if curve is None:
        return scenario.accept.share
    if isinstance(curve, Path):
        raise AnalysisError(f"{curve} has not been read; load the scenario with read_demand_response")
    if scenario.discount is None:
        raise AnalysisError("accept.curve needs a discount; set one in the file, or sweep --vary discount=0,0.1")
    discounts, shares = np.array(sorted(curve.items())).T
    if not discounts[0] <= scenario.discount <= discounts[-1]:
        raise AnalysisError(
            f"discount={scenario.discount:g}: accept.curve only goes from {discounts[0]:g} to {discounts[-1]:g}"
        )
    return float(portable.interpolated(scenario.discount, discounts, shares))


def declare(jobs: Jobs, job_id: pa.ChunkedArray, scenario: DemandResponse) -> tuple[Jobs, list[str]]:
    """Return the jobs with these declarations added to the harvested ones, and notes on names that match no job."""
    accept = scenario.accept
    if accept.file:
        raise AnalysisError(f"{accept.file} has not been read; load the scenario with read_demand_response")
    notes = ["No job has the fields under accept.extra."] if accept.extra and not jobs.declared.any() else []
    declared = jobs.declared.copy()
    shuffled = np.random.default_rng(accept.seed).permutation(len(jobs))
    declared[shuffled[: int(accepting_share(scenario) * len(jobs) + 0.5)]] = True
    for key in ("users", "groups", "queues", "workloads", "jobs"):
        if wanted := getattr(accept, key):
            labels = pd.Series(job_id.to_pandas() if key == "jobs" else getattr(jobs, key.removesuffix("s")))
            matches = labels.isin(wanted).to_numpy()
            declared |= matches
            if absent := sorted(set(wanted) - set(labels[matches].unique())):
                notes.append(f"{len(absent):,} of the accepting {key} match no job: {listed(absent, _MOST_NAMED)}.")
    return replace(jobs, declared=declared), notes
