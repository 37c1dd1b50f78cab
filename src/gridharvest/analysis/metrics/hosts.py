"""The hosts that need a look: those of `perf --findings`, and those on which most jobs failed."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd
from prometheus_client.core import Metric

from gridharvest.analysis.jobs.outcomes import FAILED
from gridharvest.analysis.metrics.labels import OTHER, PERSONAL
from gridharvest.analysis.metrics.scope import Scope, gauge
from gridharvest.analysis.performance.findings.black_holes import black_holes
from gridharvest.analysis.performance.findings.slow_nodes import judge_hosts, slow_nodes
from gridharvest.analysis.performance.model.fit import fit_jobs

_KEYS = ["site", "host"]


def host_figures(scope: Scope) -> Iterator[Metric]:
    """Yield the failures and black holes of the last day, and the slow hosts of the last week."""
    failures = scope.connection.execute(
        f"SELECT site, host, count(*) AS jobs FROM {scope.ended_in('1d')} WHERE {FAILED} AND host <> '' GROUP BY ALL"
    ).df()
    meaning = "Jobs that failed in the last day, by their first host"
    yield gauge("host_failed_jobs", meaning, _labelled(scope, failures, "jobs"), _KEYS, "jobs")

    week = replace(scope.selection, since=scope.start_of("7d"), until=scope.at)
    if not week.any(scope.connection, "host IS NOT NULL"):
        return
    holes = black_holes(scope.connection, week)
    # A host that was mended days ago needs no look.
    holes = _labelled(scope, holes[holes["last_at"] >= scope.start_of("1d")], "fast_failures")
    meaning = "Jobs of the last week that failed at once, on a host that still did so in the last day"
    yield gauge("host_black_hole_jobs", meaning, holes, _KEYS, "fast_failures")

    fit = fit_jobs(scope.connection, week, with_times=False)
    hosts = judge_hosts(fit)
    slow = slow_nodes(fit, hosts)
    slow = _labelled(scope, slow.assign(loss=1 - slow["speed"]), "loss")
    # Speeds do not add up, so a host with no label of its own is only counted.
    named = slow[~slow["host"].isin([OTHER, PERSONAL])].drop_duplicates(_KEYS)
    meaning = "Speed of a slow host in the last week; its peers have 1"
    yield gauge("host_slow_speed_ratio", meaning, named, _KEYS, "speed")

    judged = hosts[hosts["is_judged"].astype(bool)].drop_duplicates(_KEYS)
    judged = judged.assign(site=scope.labels.of_sites(judged["site"]), judged=1, slow=0)
    counts = pd.concat([judged, slow.assign(judged=0, slow=1)])
    yield gauge("site_judged_hosts", "Hosts whose speed the last week's jobs can judge", counts, ["site"], "judged")
    yield gauge("site_slow_hosts", "Judged hosts that are slower than their peers", counts, ["site"], "slow")


def _labelled(scope: Scope, hosts: pd.DataFrame, size: str) -> pd.DataFrame:
    return hosts.assign(host=scope.labels.of_names(hosts, "host", size), site=scope.labels.of_sites(hosts["site"]))
