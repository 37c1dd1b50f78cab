"""The jobs that are running and waiting, as each site's queue last showed them."""

from collections.abc import Iterator

import pandas as pd
from prometheus_client.core import Metric

from gridharvest.analysis.metrics.scope import Scope, gauge

_STATES = ("waiting", "held", "running", "suspended")
# A read that is further than this from the figures' moment says nothing of it.
_MOST_AGE_S = 3600


def live_job_figures(scope: Scope) -> Iterator[Metric]:
    """Yield when each site's queue was read and, if that was lately, its jobs, cores, GPUs and longest waits."""
    is_fresh = f"abs(epoch(seen_at) - {scope.at.timestamp()}) <= {_MOST_AGE_S}"
    sites = scope.connection.execute(f"""
        SELECT coalesce(site, '') AS site, epoch(max(seen_at)) AS seen_s, bool_or({is_fresh}) AS is_fresh
        FROM live_queues WHERE {scope.selection.whole_sites.condition} GROUP BY ALL""").df()
    if sites.empty:
        return
    sites["site"] = scope.labels.of_sites(sites["site"])
    oldest = sites.groupby("site", as_index=False)[["seen_s"]].min()
    yield gauge("site_queue_timestamp_seconds", "When the site's queue was last read", oldest, ["site"], "seen_s")

    rows = scope.connection.execute(f"""
        SELECT coalesce(site, '') AS site, coalesce(queue, '') AS queue, state, count(*) AS jobs,
            sum(cores) AS cores, sum(gpus) AS gpus,
            max(epoch(seen_at) - epoch(submitted_at)) FILTER (state = 'waiting') AS waited_s
        FROM live_jobs WHERE counted AND {is_fresh} AND {scope.selection.condition} GROUP BY ALL""").df()
    rows = rows.assign(queue=scope.labels.of_names(rows, "queue", "jobs"), site=scope.labels.of_sites(rows["site"]))

    # An empty queue has zeros, and one that was not read has no series.
    none = sites.loc[sites["is_fresh"], ["site"]].merge(pd.DataFrame({"state": _STATES, "jobs": 0}), "cross")
    counts = pd.concat([none, rows[["site", "state", "jobs"]]])
    yield gauge("site_live_jobs", "Jobs and array tasks that have not ended", counts, ["site", "state"], "jobs")
    keys = ["site", "queue", "state"]
    yield gauge("queue_live_jobs", "Jobs and array tasks that have not ended", rows, keys, "jobs")
    yield gauge("queue_live_cores", "Cores that those jobs hold or ask for", rows, keys, "cores")
    yield gauge("queue_live_gpus", "GPUs that those jobs hold or ask for", rows, keys, "gpus")
    longest = rows.groupby(["site", "queue"], as_index=False)[["waited_s"]].max()
    meaning = "Time since the submission of the oldest waiting job"
    yield gauge("queue_longest_wait_seconds", meaning, longest, ["site", "queue"], "waited_s")
