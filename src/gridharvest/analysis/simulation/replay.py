"""Turn the store's jobs into the engine's arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from gridharvest.analysis.jobs.memory import little_memory
from gridharvest.analysis.jobs.outcomes import REPLAYABLE
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.jobs import Floats, Jobs
from gridharvest.simulator.long_arrays import in_parts, long_array, set_aside

_LABELS = {"user": "user_name", "group": "group_name", "queue": "queue", "workload": "workload"}
_SUBMIT_S = """coalesce(
    epoch(submitted_at), epoch(started_at) - coalesce(wait_s, 0), epoch(ended_at) - wall_s - coalesce(wait_s, 0)
)"""
_ROWS_AT_A_TIME = 100_000


@dataclass(frozen=True)
class Replay:
    """Recorded jobs in order of submission. `jobs` is all that the simulator may see of them."""

    jobs: Jobs
    job_id: pa.ChunkedArray
    cpu_model: pd.Categorical
    real_wait_s: Floats
    """NaN where the log knows no wait."""
    dated: NDArray[np.bool_]
    """False for a record with no time at all, which is submitted with the first job."""
    skipped: int
    """Selected jobs that have no positive run time and size."""

    @property
    def dated_part(self) -> slice:
        """The undated jobs come first."""
        return slice(len(self.dated) - np.count_nonzero(self.dated), None)

    def at_speeds(self, speeds: Mapping[str, float]) -> Jobs:
        """The jobs, each with the speed of the CPU model that it ran on."""
        by_model = np.array([speeds.get(model, np.nan) for model in self.cpu_model.categories] + [np.nan])
        if np.isnan(by_model).all():
            return replace(self.jobs, speed=np.broadcast_to(np.nan, len(self.jobs)))
        return replace(self.jobs, speed=in_parts(len(self.jobs), lambda part: by_model[self.cpu_model.codes[part]]))


def read_replay(connection: duckdb.DuckDBPyConnection, selection: Selection, marked: str = "false") -> Replay:
    """Every selected job with a positive run time and size, whatever its state.

    `marked` is the SQL condition under which a job is declared.
    """
    selection.require_jobs(connection)
    ((selected, count, id_bytes),) = connection.execute(
        f"SELECT count(*), count_if({REPLAYABLE}), sum(strlen(job_id)) FROM {selection.jobs}"
    ).fetchall()
    if not count:
        raise AnalysisError("none of the jobs has both a run time and a core count, so there is nothing to replay")
    query = f"""
        SELECT job_id, {_SUBMIT_S} AS submit_s,
            wall_s, cores::BIGINT AS cores, time_limit_s::DOUBLE AS time_limit_s,
            requested_memory_bytes::DOUBLE AS memory_bytes, cpu_model,
            CASE WHEN cpu_s >= 0 THEN least(cpu_s / wall_s / cores, 1) END AS cpu_efficiency,
            coalesce({marked}, false) AS declared,
            CASE WHEN wait_s >= 0 THEN wait_s END AS wait_s, {", ".join(_LABELS.values())}
        FROM {selection.jobs} WHERE {REPLAYABLE}
        ORDER BY submit_s NULLS FIRST, length(job_id), job_id, attempt, site, cluster, wall_s, cores"""
    with little_memory(connection):
        job_id, columns = _fetch(connection.sql(query).to_arrow_reader(_ROWS_AT_A_TIME), count, id_bytes)
    submit_s = columns["submit_s"]
    dated = ~np.isnan(submit_s)
    first_s = submit_s[dated.argmax()] if dated.any() else 0
    jobs = Jobs.of(
        in_parts(count, lambda part: np.where(dated[part], submit_s[part], first_s)),
        columns["wall_s"],
        columns["cores"],
        limit_s=columns["time_limit_s"],
        memory_bytes=columns["memory_bytes"],
        cpu_efficiency=_or_the_workload_s(columns["cpu_efficiency"], columns["workload"]),
        declared=columns["declared"],
        **{name: columns[column] for name, column in _LABELS.items()},
    )
    set_aside()
    return Replay(jobs, job_id, columns["cpu_model"], columns["wait_s"], dated, selected - count)


def submission_times(connection: duckdb.DuckDBPyConnection, selection: Selection) -> Floats:
    """Those of the dated jobs that `read_replay` gives, in order."""
    query = f"SELECT {_SUBMIT_S} AS submit_s FROM {selection.jobs} WHERE {REPLAYABLE} AND submit_s IS NOT NULL"
    return np.sort(np.asarray(connection.execute(query).fetchnumpy()["submit_s"], np.float64))


def _fetch(batches: pa.RecordBatchReader, count: int, id_bytes: int) -> tuple[pa.ChunkedArray, dict[str, Any]]:
    """The job ids, and the other columns as long arrays and categoricals."""
    codes: dict[str, dict[str, int]] = {name: {} for name in ("cpu_model", *_LABELS.values())}
    columns: dict[str, Any] = {}
    id_ends, id_text, done = long_array(count + 1, np.int64), long_array(id_bytes, np.uint8), 0
    for batch in batches:
        rows, done = slice(done, done + len(batch)), done + len(batch)
        _, offsets, text = batch["job_id"].cast(pa.large_string()).buffers()
        bounds, written = np.frombuffer(offsets, np.int64, len(batch) + 1), id_ends[rows.start]
        id_ends[1:][rows] = written + bounds[1:] - bounds[0]
        id_text[written : id_ends[done]] = np.frombuffer(text, np.uint8)[bounds[0] : bounds[-1]]
        for name in batch.drop_columns("job_id").column_names:
            if name in codes or batch[name].null_count < len(batch):
                values = _coded(batch[name], codes[name]) if name in codes else batch[name].to_numpy(False)
                if name not in columns:
                    columns[name] = long_array(count, values.dtype)
                    columns[name][: rows.start] = np.nan if values.dtype.kind == "f" else 0
                elif values.itemsize > columns[name].itemsize:
                    columns[name] = columns[name].astype(values.dtype)
                columns[name][rows] = values
            elif name in columns:
                columns[name][rows] = np.nan
        set_aside()
    for name, labels in codes.items():
        columns[name] = pd.Categorical.from_codes(columns[name], pd.Index(list(labels), dtype=str))
    # A column that no job has takes no room.
    unknown = dict.fromkeys(batches.schema.names, np.broadcast_to(np.nan, count))
    job_id = pa.LargeStringArray.from_buffers(count, pa.py_buffer(id_ends), pa.py_buffer(id_text))
    return pa.chunked_array([job_id]), unknown | columns


def _coded(labels: pa.Array, codes: dict[str, int]) -> Any:
    """The labels' codes in the narrowest type, with -1 for none. New labels are added to `codes`."""
    encoded = labels.dictionary_encode()
    own = [codes.setdefault(label, len(codes)) for label in encoded.dictionary.to_pylist()]
    return np.array([*own, -1], np.min_scalar_type(-1 - len(codes)))[encoded.indices.fill_null(-1).to_numpy()]


def _or_the_workload_s(values: Floats, workload: pd.Categorical) -> Floats:
    """Unknown values become the mean of their workload."""
    unknown = np.isnan(values)
    if unknown.any() and not unknown.all():
        means = pd.Series(values, copy=False).groupby(pd.Series(workload)).transform("mean")
        values[unknown] = means.to_numpy()[unknown]
    return values
