"""Turn the store's jobs into the engine's arrays."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gridharvest.analysis.jobs.memory import little_memory
from gridharvest.analysis.jobs.outcomes import REPLAYABLE, REPLAYED_CORES
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.simulation.attempts import with_attempts_joined
from gridharvest.analysis.simulation.dependencies import dependency_links, without_circles
from gridharvest.analysis.simulation.past_usage import billed_usage, read_past_usage
from gridharvest.analysis.simulation.requests import REQUESTS, as_requested, requests_of
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.jobs import Flags, Floats, InitialState, Integers, Jobs, RunningJob
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.outcome import Outcome, Summary

_SUBMIT_S = """coalesce(
    epoch(submitted_at), epoch(started_at) - coalesce(wait_s, 0), epoch(ended_at) - wall_s - coalesce(wait_s, 0)
)"""
_START_S = f"coalesce(epoch(started_at), epoch(ended_at) - wall_s, {_SUBMIT_S} + coalesce(wait_s, 0))"
_ALWAYS = {
    "job_id": "job_id",
    "submit_s": "submit_s",
    "run_s": "wall_s",
    "cores": REPLAYED_CORES,
    "cpu_model": "cpu_model",
    "real_wait_s": "CASE WHEN wait_s >= 0 THEN wait_s END",
}
# For each optional field of `Jobs`, its value in SQL: NULL where the record does not say.
_FLOATS = {
    "limit_s": "time_limit_s::DOUBLE",
    "memory_bytes": "requested_memory_bytes::DOUBLE",
    "cpu_efficiency": "CASE WHEN cpu_s >= 0 THEN least(cpu_s / wall_s / cores, 1) END",
    "begin_s": "CASE WHEN epoch(eligible_at) > submit_s THEN epoch(eligible_at) END",
}
_COUNTS = {
    "gpus": "CASE WHEN gpus > 0 THEN gpus END",
    "nodes": "CASE WHEN nodes > 0 THEN least(nodes, cores) END",
    "array_limit": "CASE WHEN array_limit > 0 AND array_id IS NOT NULL THEN array_limit END",
}
_FLAGS = {"counts_only_nodes": "CASE WHEN cores IS NULL AND nodes > 0 AND wall_s > 0 THEN true END"}
_LABELS = {
    "user": "user_name",
    "group": "group_name",
    "queue": "queue",
    "workload": "workload",
    "qos": "qos",
    "gpu_model": "CASE WHEN gpus > 0 THEN gpu_model END",
    "features": "constraints",
    "reservation": "reservation",
    "array": """CASE WHEN array_limit > 0 AND array_id IS NOT NULL
        THEN concat_ws('/', site, cluster, user_name, array_id || '%' || array_limit) END""",
}
_ROWS_AT_A_TIME = 100_000


def _no_pairs() -> Integers:
    return np.empty((0, 2), np.int64)


@dataclass(frozen=True)
class Replay:
    """Recorded jobs in order of submission. `jobs_for` and `initial_for` give all that the simulator may see."""

    jobs: Jobs
    """With every request that the records have."""
    job_id: pa.ChunkedArray
    cpu_model: pd.Categorical
    real_wait_s: Floats
    """NaN where the log knows no wait."""
    dated: Flags
    """False for a record with no time at all, which is submitted with the first job."""
    first_submit_s: Floats
    """The submission of each job's first attempt."""
    skipped: int = 0
    """Selected jobs that have no positive run time and size."""
    knows_eligibility: bool = False
    """Whether the records say when jobs became eligible, or what they waited for."""
    without_cores: int = 0
    """Replayed jobs whose records count only nodes or GPUs."""
    requests: pd.DataFrame | None = None
    """A row for each job, if any asked for less than it got. `jobs` has what they got."""
    earlier_attempts: Integers = field(default_factory=_no_pairs)
    """Rows of two positions: an attempt that is replayed although its job was requeued, and the job's last attempt."""
    lost_attempts: int = 0
    """Attempts that are not replayed, since the site simulates what ended them."""
    initial: InitialState | None = None
    """When the run begins and what is running then, if it does not begin on an empty site."""
    past_usage: pd.DataFrame | None = None

    @property
    def dated_part(self) -> slice:
        """The positions of the jobs with a time, which follow all those with none."""
        return slice(len(self.dated) - np.count_nonzero(self.dated), None)

    @property
    def carried_over(self) -> Flags:
        """Which jobs were submitted before the selected period, and are only there to compete with its jobs."""
        return self.jobs.submit_s < (self.initial.at_s if self.initial else -np.inf)

    def at_speeds(self, speeds: Mapping[str, float]) -> "Replay":
        """Return the replay with each job at the speed of the CPU model that it ran on, where `speeds` has it."""
        by_model = np.array([speeds.get(model, np.nan) for model in self.cpu_model.categories] + [np.nan])
        speed = _for_all(np.nan, self.jobs) if np.isnan(by_model).all() else by_model[self.cpu_model.codes]
        return replace(self, jobs=replace(self.jobs, speed=speed))

    def jobs_for(self, sites: Sequence[Site]) -> Jobs:
        """Return the jobs with those of their recorded requests that apply on this site, or behind this broker."""
        jobs = as_requested(self.jobs, self.requests, sites)
        if not all(_keeps_node_counts(site) for site in sites):
            nodes = _for_all(0, jobs)
            if self.without_cores and any(kind.cores > 1 for site in sites for kind in site.nodes):
                # Nothing else says how large these jobs are.
                nodes = np.where(jobs.whole_nodes & (jobs.nodes == jobs.cores), jobs.nodes, 0)
            jobs = replace(jobs, nodes=nodes)
        if draws_holds(sites):
            jobs = replace(jobs, depends_on=_no_pairs(), begin_s=_for_all(np.nan, jobs), array_limit=_for_all(0, jobs))
        return jobs

    def initial_for(self, sites: Sequence[Site]) -> InitialState | None:
        """Return the state in which a run finds these sites, or None for an empty site with no past."""
        if self.initial is None or self.past_usage is None:
            return None
        return replace(self.initial, usage=billed_usage(self.past_usage, sites[0]))

    def summary_of(self, outcome: Outcome, until_s: float | None = None) -> Summary:
        """Return the summary of a run of these jobs, in which the figures on jobs are about the selected ones alone."""
        return outcome.summary(until_s, self.carried_over if self.initial else None)


def _keeps_node_counts(site: Site) -> bool:
    """Return whether a replayed job asks this site for as many nodes as it had."""
    return bool(site.partitions) if site.keep_node_counts is None else site.keep_node_counts


def draws_holds(sites: Sequence[Site]) -> bool:
    """Return whether random holds stand in for what jobs waited for. Behind a broker, no site's holds apply."""
    return len(sites) == 1 and bool(sites[0].scheduler.holds)


def is_held(jobs: Jobs) -> Flags:
    """Return which jobs have a dependency, a begin time or an array limit."""
    held: Flags = ~np.isnan(jobs.begin_s) | (jobs.array_limit > 0)
    held[jobs.depends_on[:, 0]] = True
    return held


def _for_all(value: float, jobs: Jobs) -> Any:
    return np.broadcast_to(value, len(jobs))


def read_replay(
    connection: duckdb.DuckDBPyConnection,
    selection: Selection,
    marked: str = "false",
    *,
    lost_states: Collection[str] = (),
    carry_over: bool = False,
) -> Replay:
    """Return every selected job with a positive run time and size, whatever its state.

    `marked` is the SQL condition under which a job is declared. An attempt that ended in one of `lost_states` is left
    out if its job ran again. With `carry_over` and a selection that has `since`, the replay also has the state at
    that instant: the jobs that were running or waiting, and past usage.
    """
    selection.require_jobs(connection)
    since = selection.period[0] if carry_over else None
    since_s = since.timestamp() if since else None
    at_any_time = replace(selection, since=None, until=None)
    records = _with_times(at_any_time, since_s)
    present = _present_columns(connection, records)
    rows = with_attempts_joined(records, lost_states) if "job_key" in present else records

    in_period = Selection(since=selection.since, until=selection.until).condition
    ((selected, replayable, without_cores, knows_eligibility),) = connection.execute(f"""
        SELECT count(*), count_if({REPLAYABLE}), count_if({REPLAYABLE} AND cores IS NULL),
            count(eligible_at) + count(depends_on) + count(array_limit) > 0
        FROM {rows if lost_states else records} WHERE {in_period}""").fetchall()
    if not replayable:
        raise AnalysisError("none of the jobs has both a run time and a core count, so there is nothing to replay")

    columns = _ALWAYS | present | {"declared": f"coalesce({marked}, false)"}
    wanted = in_period
    if since:
        wanted = f"({in_period} OR submit_s < {since_s} AND {_START_S} + wall_s > {since_s})"
        columns |= {"running_since_s": "running_since_s", "running_on": "running_on"}
    if "array_limit" in present:
        rows = _with_arrays_eligible_at_once(rows, records)
    table = _read_table(connection, f"(FROM {rows} WHERE {wanted} AND {REPLAYABLE})", columns)
    replay = replace(
        _replay_of(connection, table),
        skipped=selected - replayable,
        without_cores=without_cores,
        knows_eligibility=knows_eligibility,
    )
    if since_s is not None:
        replay = _begun_at(since_s, replay, table, read_past_usage(connection, at_any_time, since_s))
    # Arrow would keep the table's memory for itself, and the engine needs it.
    del table
    pa.default_memory_pool().release_unused()
    return replay


def replay_of_rows(
    connection: duckdb.DuckDBPyConnection, rows: str, also: Mapping[str, str]
) -> tuple[Replay, pa.Table]:
    """Return a replay of all the `rows`, and a table in its order with the columns whose SQL is in `also`.

    `rows` is a subquery with the columns of `jobs` and `submit_s`. All must be replayable, and first attempts.
    """
    table = _read_table(connection, rows, _ALWAYS | _present_columns(connection, rows) | {"declared": "false", **also})
    return _replay_of(connection, table), table.select(list(also))


def submission_times(connection: duckdb.DuckDBPyConnection, selection: Selection) -> Floats:
    """Return the submission times of the dated jobs that `read_replay` gives, in order."""
    query = f"SELECT {_SUBMIT_S} AS submit_s FROM {selection.jobs} WHERE {REPLAYABLE} AND submit_s IS NOT NULL"
    return np.sort(np.asarray(connection.execute(query).fetchnumpy()["submit_s"], np.float64))


def _with_times(selection: Selection, instant_s: float | None) -> str:
    """Return a subquery that adds `submit_s`. Jobs running at the instant get `running_since_s` and `running_on`."""
    is_running = f"{_START_S} < {instant_s} AND {_START_S} + wall_s > {instant_s}" if instant_s is not None else "false"
    return f"""(
        SELECT *, {_SUBMIT_S} AS submit_s, CASE WHEN {is_running} THEN {_START_S} END AS running_since_s,
            CASE WHEN {is_running} THEN coalesce(hosts, [host]) END AS running_on
        FROM {selection.jobs}
    )"""


def _present_columns(connection: duckdb.DuckDBPyConnection, records: str) -> dict[str, str]:
    """Return the SQL of the optional columns, by name. One that no record needs is left out, and takes no room."""
    optional = _FLOATS | _COUNTS | _FLAGS | _LABELS | REQUESTS
    tallies = ", ".join(f"count({value})" for value in optional.values())
    ((dependent, requeued, *counts),) = connection.execute(
        f"SELECT count(depends_on), count_if(attempt > 1), {tallies} FROM {records}"
    ).fetchall()
    columns = {name: value for (name, value), count in zip(optional.items(), counts, strict=True) if count}
    if dependent:
        columns |= {"depends_on": "depends_on", "array_id": "array_id", "id_scope": "hash(site, cluster)"}
    if requeued:
        columns |= {name: name for name in ("job_key", "first_submit_s", "lost_attempts")}
    return columns


def _with_arrays_eligible_at_once(rows: str, records: str) -> str:
    """Return a subquery of `rows` in which an array with a limit is eligible when its first task in `records` was.

    The later tasks' eligibility is the limit's doing, and the limit is simulated.
    """
    return f"""(
        SELECT task.* REPLACE (coalesce(arrays.eligible_at, task.eligible_at) AS eligible_at)
        FROM {rows} task LEFT JOIN (
            SELECT hash(site, cluster, array_id, user_name, array_limit) AS array_key, min(eligible_at) AS eligible_at
            FROM {records} WHERE array_limit > 0 AND array_id IS NOT NULL GROUP BY ALL
        ) arrays ON array_key = hash(site, cluster, array_id, user_name, array_limit)
    )"""


def _read_table(connection: duckdb.DuckDBPyConnection, rows: str, columns: Mapping[str, str]) -> pa.Table:
    """Return the rows in order of submission, with labels as codes. `columns` has the SQL of each, by name."""
    query = f"""
        SELECT {", ".join(f'{value} AS "{name}"' for name, value in columns.items())} FROM {rows}
        ORDER BY submit_s NULLS FIRST, length(job_id), job_id, attempt, site, cluster, wall_s, cores"""
    with little_memory(connection):
        return pa.Table.from_batches(map(_compact, connection.sql(query).to_arrow_reader(_ROWS_AT_A_TIME)))


def _compact(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return a copy with labels as codes. Any column that was not copied would keep the whole batch in memory."""
    columns = {}
    for name, values in zip(batch.column_names, batch.columns, strict=True):
        is_label = name in _LABELS or name == "cpu_model"
        columns[name] = values.dictionary_encode() if is_label else pa.concat_arrays([values])
    return pa.record_batch(columns)


def _replay_of(connection: duckdb.DuckDBPyConnection, table: pa.Table) -> Replay:
    """Return the replay of the rows that `_read_table` gave."""
    present = set(table.column_names)
    submit_s = table["submit_s"].to_numpy()
    dated = ~np.isnan(submit_s)
    submit_s = np.where(dated, submit_s, submit_s[dated.argmax()] if dated.any() else 0)

    fields: dict[str, Any] = {name: table[name].to_numpy() for name in present & _FLOATS.keys()}
    fields |= {name: table[name].fill_null(0).to_numpy() for name in present & _COUNTS.keys()}
    fields |= {name: _categorical(table[name]) for name in present & _LABELS.keys()}
    if "counts_only_nodes" in present:
        fields["whole_nodes"] = table["counts_only_nodes"].fill_null(False).to_numpy()
    if "cpu_efficiency" in present and "workload" in present:
        fields["cpu_efficiency"] = _filled_by_workload(fields["cpu_efficiency"], fields["workload"])

    first_submit_s = submit_s
    links = earlier_attempts = _no_pairs()
    lost_attempts = 0
    if "job_key" in present:
        first_submit_s = np.fmin(table["first_submit_s"].to_numpy(), submit_s)
        links, earlier_attempts = _attempt_links(table["job_key"])
        lost_attempts = pc.sum(table["lost_attempts"]).as_py() or 0
    if "depends_on" in present:
        ids = table.select(["job_id", "array_id", "depends_on", "id_scope"])
        recorded_links = dependency_links(connection, ids.append_column("first_submit_s", pa.array(first_submit_s)))
        links = without_circles(np.concatenate([links, recorded_links]))
    if "begin_s" in present:
        # When such a job became eligible followed from when others ended, which is now simulated.
        fields["begin_s"] = fields["begin_s"].copy()
        fields["begin_s"][links[:, 0]] = np.nan

    jobs = Jobs.of(
        submit_s,
        table["run_s"].to_numpy(),
        table["cores"].to_numpy(),
        declared=table["declared"].to_numpy(),
        depends_on=links,
        **fields,
    )
    return Replay(
        jobs=jobs,
        job_id=table["job_id"],
        cpu_model=_categorical(table["cpu_model"]),
        real_wait_s=table["real_wait_s"].to_numpy(),
        dated=dated,
        first_submit_s=first_submit_s,
        requests=requests_of(table),
        earlier_attempts=earlier_attempts,
        lost_attempts=lost_attempts,
    )


def _categorical(labels: pa.ChunkedArray) -> pd.Categorical:
    return pd.Categorical(labels.to_pandas())


def _filled_by_workload(values: Floats, workload: pd.Categorical) -> Floats:
    """Return the values with each unknown one replaced by the mean of its workload."""
    unknown = np.isnan(values)
    if not unknown.any():
        return values
    means = pd.Series(values, copy=False).groupby(pd.Series(workload)).transform("mean")
    return np.where(unknown, means, values)


def _attempt_links(job_key: pa.ChunkedArray) -> tuple[Integers, Integers]:
    """Return pairs of positions: each retry with the attempt before it, and each earlier attempt with the last one."""
    positions = pd.Series(np.flatnonzero(job_key.is_valid().to_numpy()))
    by_job = positions.groupby(job_key.drop_null().to_numpy())
    retries = np.column_stack([positions, by_job.shift(fill_value=-1)])
    with_last = np.column_stack([positions, by_job.transform("last")])
    return retries[retries[:, 1] >= 0], with_last[with_last[:, 0] != with_last[:, 1]]


def _begun_at(at_s: float, replay: Replay, table: pa.Table, past_usage: pd.DataFrame) -> Replay:
    """Return the replay with its state at the instant, or as it was if nothing had happened by then."""
    if past_usage.empty and replay.jobs.submit_s[0] >= at_s:
        return replay
    if replay.jobs.submit_s[-1] < at_s:
        raise AnalysisError("going by their waits and run times, all of these jobs were submitted before that period")
    # An attempt that was lost later may have run for longer than the job needs in the end. That job waits.
    is_running = (replay.jobs.submit_s < at_s) & (table["running_since_s"].to_numpy() + replay.jobs.run_s > at_s)
    rows = table.select(["running_since_s", "running_on"]).filter(is_running).to_pylist()
    running = [
        RunningJob(int(job), row["running_since_s"], tuple(filter(None, row["running_on"])))
        for job, row in zip(np.flatnonzero(is_running), rows, strict=True)
    ]
    links = replay.jobs.depends_on
    jobs = replace(replay.jobs, depends_on=links[~is_running[links[:, 0]]])
    return replace(replay, jobs=jobs, initial=InitialState(at_s, running), past_usage=past_usage)
