"""The time or memory to ask for, and how often it will be too little."""

from dataclasses import dataclass

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.profiles.needs import jobs_for_advice, with_needs
from gridharvest.simulator.jobs import Floats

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

    def rounded_up(self, amount: float) -> float:
        multiple = max(multiple for bound, multiple in self.steps if amount >= bound)
        return float(np.ceil(amount / multiple) * multiple)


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
    workloads = sample.execute(f"""
        SELECT number, count(*), max({resource.need}::DOUBLE, {top})
        FROM sample WHERE {resource.need} > 0 GROUP BY number""").fetchall()
    rows = {number: _advice(jobs, np.array(largest), resource, kill_rate) for number, jobs, largest in workloads}
    if resource is MEMORY:
        rows |= dict.fromkeys(_with_unseen_tasks(sample, kill_rate), (np.nan, np.nan, ONE_TASK))
    types = {resource.request: "float", resource.kill_rate: "float", resource.withheld: "str"}
    return pd.DataFrame(list(rows.values()), pd.Index(rows, dtype=int), list(types)).astype(types)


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


def _advice(jobs: int, largest: Floats, resource: Resource, kill_rate: float) -> tuple[float, float, str | None]:
    """Return a request, its kill rate and why it is withheld, from the `largest` needs among `jobs`, in falling order.

    A new job is equally likely to fall in any of the gaps between those seen. Beyond the largest, the chance falls
    off as a power law, which is fitted to the upper half of the jobs or to the top ten.
    """
    if jobs < FEWEST_JOBS:
        return np.nan, np.nan, TOO_FEW
    tail = np.log(largest[: 1 + min(_TAIL_JOBS, (jobs + 1) // 2)])
    # A few jobs that happen to be alike do not show that all are.
    spread = float(np.mean([*(tail[:-1] - tail[-1]), resource.usual_spread, resource.usual_spread]))
    gaps_to_lose = kill_rate * (jobs + 1)
    if gaps_to_lose >= 1:
        wanted = _MARGIN * largest[min(int(gaps_to_lose), len(largest)) - 1]
    elif (log_factor := -spread * np.log(gaps_to_lose)) <= np.log(_MOST_OVER_LARGEST):
        wanted = max(_MARGIN, np.exp(log_factor)) * largest[0]
    else:
        return np.nan, np.nan, TOO_VARIED
    request = resource.rounded_up(wanted)
    over = np.count_nonzero(largest > request)
    gaps_lost = over + 0.5 if over else (largest[0] / request) ** (1 / spread)
    return request, gaps_lost / (jobs + 1), None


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
