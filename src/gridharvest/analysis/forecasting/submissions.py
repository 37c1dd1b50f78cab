"""When a job would start and end if it were submitted now, and which of several ways to submit it ends first."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.forecasting.descriptions import Described, Description, read_description
from gridharvest.analysis.forecasting.forecast import site_to_forecast
from gridharvest.analysis.forecasting.futures import interval_columns
from gridharvest.analysis.forecasting.outlook import Outlook, read_outlook
from gridharvest.analysis.jobs.outcomes import SUCCEEDED
from gridharvest.analysis.jobs.selection import Selectable, Selection, selected
from gridharvest.analysis.presenting.readable import counted, duration
from gridharvest.analysis.simulation.inputs import SiteOrFile
from gridharvest.common.errors import AnalysisError
from gridharvest.common.instants import instant_at
from gridharvest.simulator.jobs import Floats

_MOST_ALTERNATIVES = 50
_LIKE_JOBS = 30


class _RunTime(NamedTuple):
    examples_s: Floats
    """Run times that are each as likely."""
    basis: str

    @property
    def seconds(self) -> float:
        return float(np.median(self.examples_s))


class _Future(NamedTuple):
    """Unix seconds in each run, which are NaN if the job has no forecast."""

    start_s: Floats
    end_s: Floats
    reason: str | None


def forecast_submission(
    connection: duckdb.DuckDBPyConnection,
    selection: Selectable = Selection(),
    *,
    jobs: Described | Sequence[Described],
    saved_queue: pd.DataFrame | None = None,
    at: date | str | None = None,
    site_file: SiteOrFile | None = None,
    **filters: Any,
) -> pd.DataFrame:
    """Return a row for each of the `jobs`, which are alternatives, with the one that ends first on top.

    Each is text such as "partition=gpu gpus=2 time=4h", or a mapping with such keys. A single user, group, queue or
    workload among the filters holds for those that name none. A row has `start_at` and `end_at` with 80% intervals,
    and the `chance_first` that it ends before all others. The queue and the site are as for `forecast`.
    """
    chosen = selected(selection, filters)
    texts = [jobs] if isinstance(jobs, str | Mapping) else list(jobs)
    if not 1 <= len(texts) <= _MOST_ALTERNATIVES:
        raise AnalysisError(f"describe from 1 to {_MOST_ALTERNATIVES} jobs")
    described = [_with_filters(read_description(text), chosen) for text in texts]
    sites = [site_to_forecast(connection, replace(chosen, site=job.site) if job.site else chosen) for job in described]
    if len(set(sites)) > 1 and (saved_queue is not None or site_file is not None):
        raise AnalysisError("a saved queue or a site file is of one site, but the jobs name several")
    outlooks = {
        site: read_outlook(connection, site, queue=saved_queue, at=at, site_file=site_file) for site in set(sites)
    }

    run_times = [_run_time(job, described, outlooks[site]) for job, site in zip(described, sites, strict=True)]
    futures = [_future(job, run, outlooks[site]) for job, run, site in zip(described, run_times, sites, strict=True)]
    starts, ends = (_side_by_side([getattr(each, name) for each in futures]) for name in ("start_s", "end_s"))
    table = pd.DataFrame(
        {
            "job": [text if isinstance(text, str) else _as_text(text) for text in texts],
            "site": sites,
            **interval_columns("start", starts),
            **interval_columns("end", ends),
            "chance_first": _chances_of_ending_first(ends),
            "run_s": [run.seconds for run in run_times],
            "run_basis": [run.basis for run in run_times],
            "reason": [each.reason for each in futures],
            "forecast_at": [instant_at(outlooks[site].at_s) for site in sites],
        }
    )
    return table.sort_values("end_at", kind="stable", ignore_index=True)


def _with_filters(job: Description, chosen: Selection) -> Description:
    """Return the job with what it leaves open taken from the filters that name one thing."""
    keys = {"user": "user", "account": "group", "partition": "queue", "name": "workload"}
    named = {key: chosen.names(field) for key, field in keys.items() if getattr(job, key) is None}
    return job.model_copy(update={key: names[0] for key, names in named.items() if len(names) == 1})


def _as_text(keys: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={value}" for key, value in keys.items())


def _run_time(job: Description, alternatives: list[Description], outlook: Outlook) -> _RunTime:
    """Return how long the job runs. Alternatives of one size do the same work, so a limit alone changes nothing."""
    same_size = [each for each in (job, *alternatives) if each.size == job.size]
    if given := next((each.run for each in same_size if each.run), None):
        return _RunTime(np.array([given]), "given")
    if job.name:
        like_s = outlook.known.execute(
            f"""
            SELECT wall_s FROM finished
            WHERE $name IN (job_name, workload) AND coalesce(user_name = $user, $user IS NULL)
                AND {SUCCEEDED} AND wall_s > 0 AND coalesce(gpus, 0) = coalesce($gpus, 0)
                AND if($cores IS NULL AND $nodes IS NOT NULL, nodes = $nodes, cores = coalesce($cores, 1))
            ORDER BY end_s DESC, job_id LIMIT {_LIKE_JOBS}""",
            job.model_dump(include={"name", "user", "cores", "nodes", "gpus"}),
        ).fetchnumpy()["wall_s"]
        if len(like_s):
            return _RunTime(np.asarray(like_s), f"median of {counted(len(like_s), 'like job')}")
    if limits := [each.time for each in same_size if each.time]:
        return _RunTime(np.array([min(limits)]), "assumed from the limit")
    raise AnalysisError("give each job its limit, as in time=4h, or its run time, as in run=3h")


def _future(job: Description, run: _RunTime, outlook: Outlook) -> _Future:
    """Simulate the site with this one job added."""
    if obstacle := _obstacle(job, run.seconds, outlook):
        return _Future(np.full(1, np.nan), np.full(1, np.nan), f"No forecast: {obstacle}.")
    row = job.as_queued() | {"job_id": "new", "run_s": run.seconds}
    if job.user and not job.account:
        latest = "SELECT arg_max(group_name, submitted_at) FROM jobs WHERE user_name = ?"
        ((row["group_name"],),) = outlook.known.execute(latest, [job.user]).fetchall()
    futures = outlook.sample(pd.DataFrame([row]))
    # Alternatives draw alike, so that chance in the run time favours none of them.
    run_s = np.minimum(np.resize(run.examples_s, len(futures.end_s)), job.time or np.inf)
    return _Future(futures.start_s[:, -1], futures.end_s[:, -1] + run_s - run.seconds, futures.reason[-1])


def _obstacle(job: Description, run_s: float, outlook: Outlook) -> str | None:
    """Return why the job could not run to its end, if its limit is the cause.

    Raises `AnalysisError` if it asks for what the site does not have, which a simulation would pass over.
    """
    site = outlook.site
    queues = [partition.name for partition in site.partitions]
    if not queues:
        queues = [name for name in Selection().found(outlook.known, "queue") if name]
    asked = job.partition.split(",") if job.partition else [each.name for each in site.partitions if each.default]
    for subject, names, known in (
        ("partition", asked, queues),
        ("QOS", [job.qos] if job.qos and site.qos else [], [qos.name for qos in site.qos]),
    ):
        if unknown := [name for name in names if name not in known]:
            raise AnalysisError(f"{site.name} has no {subject} {unknown[0]!r}; it has {', '.join(known) or 'none'}")
    if job.gpus and not any(nodes.gpus for nodes in site.nodes):
        return "the site has no GPUs, as far as is known"
    if job.time and run_s > job.time:
        return f"it runs for {duration(run_s)}, and would be killed at its limit"
    longest = """
        SELECT max(coalesce((facts ->> 'max_time_s')::DOUBLE, 'inf')) FROM rule_records
        WHERE kind = 'partition' AND valid_to IS NULL AND list_contains(?::VARCHAR[], facts ->> 'queue')"""
    ((longest_s,),) = outlook.known.execute(longest, [asked]).fetchall()
    if longest_s and (job.time or run_s) > longest_s:
        return f"its partition allows at most {duration(longest_s)}"
    return None


def _side_by_side(samples: list[Floats]) -> Floats:
    """Return the samples as columns. A shorter one is repeated."""
    runs = max(map(len, samples))
    return np.column_stack([np.resize(each, runs) for each in samples])


def _chances_of_ending_first(end_s: Floats) -> Floats:
    """Return the share of the runs in which each column ends first. Those that tie share the run."""
    possible = ~np.isnan(end_s).any(axis=0)
    chances = np.full(end_s.shape[1], np.nan)
    if possible.any():
        seconds = end_s[:, possible].round()
        is_first = seconds == seconds.min(axis=1, keepdims=True)
        chances[possible] = (is_first / is_first.sum(axis=1, keepdims=True)).mean(axis=0)
    return chances
