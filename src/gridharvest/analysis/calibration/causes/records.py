"""What the records say of a job beyond what a replay may see: when it became eligible, and where it ran."""

from typing import NamedTuple

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gridharvest.analysis.calibration.history import History
from gridharvest.analysis.jobs.memory import little_memory
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.jobs.times import dated_jobs
from gridharvest.analysis.simulation.replay import Replay
from gridharvest.simulator.jobs import Floats, Integers


class Records(NamedTuple):
    eligible_s: Floats
    """By job, when nothing of its own kept it any longer, but for its array's limit."""
    job: Integers
    host: pd.Categorical
    """Pairs of a job's position and one of its hosts."""


def read_records(
    connection: duckdb.DuckDBPyConnection, selection: Selection, replay: Replay, positions: Integers
) -> Records:
    """Return the records of the jobs at these positions of the replay, which are numbered anew."""
    real = History(replay.jobs, replay.real_wait_s)
    # An id may come round again, and all attempts of a job share one.
    second = np.floor(real.start_s[positions] + 0.5)
    wanted = pa.table(
        {"position": np.arange(len(positions)), "job_id": replay.job_id.take(positions), "second": second}
    )
    query = f"""
        SELECT position, epoch(eligible_at) AS eligible_s, coalesce(hosts, [host]) AS hosts
        FROM {dated_jobs(selection.whole_sites)} AS recorded
        JOIN wanted ON wanted.job_id = recorded.job_id AND second = floor(start_s + 0.5)
        WHERE eligible_at IS NOT NULL OR hosts IS NOT NULL OR host IS NOT NULL"""
    with little_memory(connection), connection.cursor() as cursor:
        found = cursor.register("wanted", wanted).sql(query).to_arrow_table()
    position = found["position"].to_numpy()
    eligible_s = np.fmax(replay.jobs.begin_s, _last_awaited_end_s(real))[positions]
    # Slurm dates a task's eligibility anew whenever its array is at its limit, whatever held the task before.
    recorded_s = np.where(replay.jobs.array_limit[positions[position]] > 0, np.nan, found["eligible_s"].to_numpy())
    eligible_s[position] = np.where(np.isnan(recorded_s), eligible_s[position], recorded_s)
    hosts = found["hosts"].combine_chunks()
    job = position[pc.list_parent_indices(hosts).to_numpy()]
    return Records(eligible_s, job, pd.Categorical(pc.list_flatten(hosts).dictionary_encode().to_pandas()))


def _last_awaited_end_s(real: History) -> Floats:
    """Return when the last of the jobs that each one waited for ended, or minus infinity."""
    end_s = np.full(len(real.jobs), -np.inf)
    job, awaited = real.jobs.depends_on.T
    np.maximum.at(end_s, job, real.end_s[awaited])
    return end_s
