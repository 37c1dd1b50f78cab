"""The time or memory to ask for, and how often it will be too little."""

from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.profiles.needs import jobs_for_advice, with_needs

KILL_RATE = 0.01
FEWEST_JOBS = 5
TOO_FEW = "too few jobs"
TOO_VARIED = "too varied for so few jobs"
ONE_TASK = "only one task's is known"
_MARGIN = 1.1
_MOST_OVER_LARGEST = 3
_TAIL_JOBS = 10


@dataclass(frozen=True)
class Resource:
    """Time or memory, and how a request for it is worked out."""

    need: str
    """The sample's column; the next three are the result's."""
    request: str
    kill_rate: str
    withheld: str
    usual_spread: float
    """Assumed: the mean logarithm of a need in the tail over the tail's start. It counts as much as two jobs."""
    steps: tuple[tuple[float, float], ...]
    """From each amount on, the multiple to round up to."""

    def rounded_up(self, amounts: Any) -> Any:
        """Return an amount, or each of an array, rounded up to the multiple for its size."""
        bounds, multiples = np.array(self.steps).T
        multiple = multiples[np.searchsorted(bounds, amounts, side="right") - 1]
        return np.ceil(amounts / multiple) * multiple


TIME = Resource(
    need="time_need",
    request="recommended_time_s",
    kill_rate="time_kill_rate",
    withheld="time_withheld",
    usual_spread=0.9,
    steps=((0, 60), (600, 300), (3600, 900), (21600, 3600)),
)
MEMORY = Resource(
    need="memory_need",
    request="recommended_memory_bytes",
    kill_rate="memory_kill_rate",
    withheld="memory_withheld",
    usual_spread=0.15,
    steps=((0, 2**26), (2**30, 2**28), (2**33, 2**30)),
)


def recommend(sample: duckdb.DuckDBPyConnection, resource: Resource, kill_rate: float) -> pd.DataFrame:
    """Return each workload's request and expected kill rate, or why there is none.

    The jobs are in the connection's table `sample`, and the result is indexed by its `number`. The expected rate is
    never above `kill_rate`.
    """
    # Enough of the largest needs to reach the percentile in a sample that came out larger than planned.
    top = _TAIL_JOBS + round(2 * kill_rate * jobs_for_advice(kill_rate))
    largest = sample.execute(f"""
        SELECT number, {resource.need}::DOUBLE AS need, count(*) OVER (PARTITION BY number) AS jobs,
            row_number() OVER (PARTITION BY number ORDER BY {resource.need} DESC) AS place
        FROM sample WHERE {resource.need} > 0 QUALIFY place <= {top} ORDER BY number, place""").df()
    advice = _advice(largest, resource, kill_rate)
    if resource is MEMORY:
        unseen = pd.Index(_with_unseen_tasks(sample, kill_rate), dtype=int)
        advice = advice.drop(unseen, errors="ignore").reindex(advice.index.union(unseen))
        advice.loc[unseen, resource.withheld] = ONE_TASK
    return advice


def recommend_memory(connection: duckdb.DuckDBPyConnection, selection: Selection) -> tuple[float | None, str | None]:
    """Return the bytes that `profile` would advise for the selected jobs as one workload, and why not if none."""
    ((jobs,),) = connection.execute(f"SELECT count(*) FROM {selection.jobs}").fetchall()
    needs = with_needs(selection.jobs, str(jobs_for_advice(KILL_RATE) / jobs))
    with connection.cursor() as scratch:
        scratch.execute(f"""
            CREATE TEMP TABLE sample AS
            SELECT 0 AS number, cores AS width, memory_need, partial_memory FROM {needs} WHERE advises""")
        request, _, reason = recommend(scratch, MEMORY, KILL_RATE).reindex([0]).iloc[0]
    return None if pd.isna(request) else float(request), None if pd.isna(reason) else reason


def _advice(largest: pd.DataFrame, resource: Resource, kill_rate: float) -> pd.DataFrame:
    """Return what `recommend` does, from each workload's largest needs in falling order and its number of `jobs`.

    A new job is equally likely to fall in any of the gaps between those seen. Beyond the largest, the chance falls
    off as a power law, which is fitted to the upper half of the jobs or to the top ten.
    """
    need, place = largest["need"].to_numpy(float), largest["place"].to_numpy(int)
    first = np.flatnonzero(place == 1)
    workload = np.cumsum(place == 1) - 1
    jobs = largest["jobs"].to_numpy(int)[first]
    listed = np.bincount(workload)

    in_tail = np.minimum(np.minimum(_TAIL_JOBS, (jobs + 1) // 2), listed - 1)
    over_the_tails_start = np.log(need / need[first + in_tail][workload]) * (place <= in_tail[workload])
    # A few jobs that happen to be alike do not show that all are.
    spread = (np.bincount(workload, over_the_tails_start) + 2 * resource.usual_spread) / (in_tail + 2)
    gaps_to_lose = kill_rate * (jobs + 1)
    log_factor = np.maximum(-spread * np.log(gaps_to_lose), 0)
    at_the_percentile = need[first + np.clip(gaps_to_lose.astype(int), 1, listed) - 1]
    request = resource.rounded_up(at_the_percentile * np.maximum(_MARGIN, np.exp(np.minimum(log_factor, 10))))
    over = np.bincount(workload, need > request[workload])
    gaps_lost = np.where(over > 0, over + 0.5, np.minimum(need[first] / request, 1) ** (1 / spread))

    advice = pd.DataFrame({resource.request: request, resource.kill_rate: gaps_lost / (jobs + 1)})
    withheld = pd.Series(None, advice.index, "str")
    withheld = withheld.mask(log_factor > np.log(_MOST_OVER_LARGEST), TOO_VARIED).mask(jobs < FEWEST_JOBS, TOO_FEW)
    advice.loc[withheld.notna()] = np.nan
    return advice.assign(**{resource.withheld: withheld}).set_axis(largest["number"].to_numpy(int)[first])


def _with_unseen_tasks(sample: duckdb.DuckDBPyConnection, kill_rate: float) -> list[int]:
    """Return the workloads whose memory cannot be advised.

    Too many of their jobs are known only by one task's peak, and are wider than the jobs that are known whole.
    """
    rows = sample.execute(f"""
        SELECT number FROM sample JOIN (
            SELECT number, max(coalesce(width, 1), {FEWEST_JOBS}) FILTER (memory_need > 0)[{FEWEST_JOBS}] AS known
            FROM sample GROUP BY number
        ) USING (number)
        WHERE partial_memory OR memory_need > 0 GROUP BY number
        HAVING avg((partial_memory AND (width <= known) IS NOT TRUE)::INTEGER) > {kill_rate / 2}""").fetchall()
    return [number for (number,) in rows]
