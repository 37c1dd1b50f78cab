"""How the jobs that ended in each window ended, and how long they had waited."""

from collections.abc import Iterator

import pandas as pd
from prometheus_client.core import Metric

from gridharvest.analysis.jobs.outcomes import FAILED, OUTCOME_KNOWN
from gridharvest.analysis.metrics.scope import WINDOWS, Scope, gauge

_OUTCOMES = {
    "completed": f"state IN ('completed', 'unknown') AND {OUTCOME_KNOWN} AND {FAILED} IS NOT TRUE",
    "failed": FAILED,
    "stopped": "state IN ('cancelled', 'preempted', 'requeued')",
    "unknown": f"NOT {OUTCOME_KNOWN}",
}
_LIMITS_AND_NODES = ("timeout", "out_of_memory", "node_fail")
_CAUSES = {state: f"state = '{state}'" for state in _LIMITS_AND_NODES} | {
    "error": f"{FAILED} AND state NOT IN {_LIMITS_AND_NODES}"
}
_WAITS = {"submission": "wait_s", "eligibility": "queued_s"}
_PERCENTILES = (50, 95)
_LONGEST_WINDOW = "30d"


def ended_job_figures(scope: Scope) -> Iterator[Metric]:
    """Yield the outcomes and waits of each queue, and the causes of each site's failures."""
    queues = scope.connection.execute(
        f"""SELECT coalesce(site, '') AS site, coalesce(queue, '') AS queue, count(*) AS jobs
        FROM {scope.ended_in(_LONGEST_WINDOW)} GROUP BY ALL"""
    ).df()
    if queues.empty:
        return
    queues["site_label"] = scope.labels.of_sites(queues["site"])
    queues["queue_label"] = scope.labels.of_names(queues, "queue", "jobs")
    rows = pd.concat([_of_window(scope, queues, window) for window in WINDOWS], ignore_index=True)

    keys = ["site", "queue", "window"]
    outcomes = rows.melt(keys, list(_OUTCOMES), "outcome")
    yield gauge("queue_ended_jobs", "Jobs that ended in the window", outcomes, [*keys, "outcome"], "value")
    causes = rows.melt(keys, list(_CAUSES), "cause")
    yield gauge("site_failed_jobs", "Jobs that failed in the window", causes, ["site", "window", "cause"], "value")
    waits = pd.concat(
        rows[keys].assign(since=since, percentile=str(percentile), value=rows[f"{column}_{percentile}"])
        for since, column in _WAITS.items()
        for percentile in _PERCENTILES
    )
    meaning = "Waits of the jobs that ended in the window"
    yield gauge("queue_wait_seconds", meaning, waits, [*keys, "since", "percentile"], "value")


def _of_window(scope: Scope, queues: pd.DataFrame, window: str) -> pd.DataFrame:
    """Return a row for each label of the `queues`. Where no job ended, its counts are 0 and its waits unknown."""
    counts = _OUTCOMES | _CAUSES
    figures = [f"count(*) FILTER ({condition}) AS {name}" for name, condition in counts.items()]
    figures += [
        f"quantile_cont({column}, {percentile / 100}) AS {column}_{percentile}"
        for column in _WAITS.values()
        for percentile in _PERCENTILES
    ]
    # Percentiles do not add up, so the jobs get their labels first.
    found = scope.connection.execute(
        f"""SELECT site_label, queue_label, {", ".join(figures)}
        FROM {scope.ended_in(window)} JOIN (
            SELECT unnest($site) AS place, unnest($queue) AS name,
                unnest($site_label) AS site_label, unnest($queue_label) AS queue_label
        ) ON coalesce(site, '') = place AND coalesce(queue, '') = name
        GROUP BY site_label, queue_label""",
        queues.drop(columns="jobs").to_dict("list"),
    ).df()
    rows = queues[["site_label", "queue_label"]].drop_duplicates().merge(found, "left")
    rows = rows.fillna(dict.fromkeys(counts, 0)).assign(window=window)
    return rows.rename(columns={"site_label": "site", "queue_label": "queue"})
