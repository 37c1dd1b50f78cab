"""All the findings on a selection of jobs."""

from dataclasses import dataclass
from typing import Any

import duckdb
import pandas as pd

from gridharvest.analysis.jobs.selection import Selectable, Selection, selected
from gridharvest.analysis.performance.findings.black_holes import black_holes
from gridharvest.analysis.performance.findings.not_judged import not_judged
from gridharvest.analysis.performance.findings.slow_nodes import judge_hosts, slow_nodes
from gridharvest.analysis.performance.findings.speed_changes import speed_changes
from gridharvest.analysis.performance.findings.two_speeds import two_speed_models
from gridharvest.analysis.performance.model.fit import JobFit, fit_jobs


@dataclass(frozen=True)
class Findings:
    """The result of `perf_findings`. `q_value` is the share of false finds to expect among rows at least as certain."""

    slow_nodes: pd.DataFrame
    """host, site, cpu_model, speed (the median of its `peers` is 1.0), low, high, jobs, peers, q_value."""
    speed_changes: pd.DataFrame
    """level (host or site), host, site, changed_at, speed (after; before is 1.0), low, high, jobs_before, jobs_after,
    q_value."""
    black_holes: pd.DataFrame
    """host, site, fast_failures, jobs, expected_share (on sound hosts), median_wall_s, first_at, last_at, q_value."""
    two_speed_models: pd.DataFrame
    """cpu_model, between ("hosts" or "jobs"), speed (slow; fast is 1.0), low, high, slow_share, slow, fast,
    slow_sites."""
    not_judged: pd.DataFrame
    """finding (a name above), subjects (how many hosts or models could not be tested), judged (how many could), reason,
    and names (the first 20 subjects)."""


def perf_findings(
    connection: duckdb.DuckDBPyConnection,
    selection: Selectable = Selection(),
    *,
    fit: JobFit | None = None,
    **filters: Any,
) -> Findings:
    """Find slow nodes, changes of speed, black holes and two-speed CPU models. Each frame may be empty."""
    selection = selected(selection, filters)
    fit = fit or fit_jobs(connection, selection)
    hosts = judge_hosts(fit)
    return Findings(
        slow_nodes(fit, hosts),
        speed_changes(fit),
        black_holes(connection, selection),
        two_speed_models(fit),
        not_judged(connection, selection, fit, hosts),
    )
