"""The jobs that recorded their energy, on each kind of hardware, with the jobs that ran beside them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gridharvest.analysis.jobs.outcomes import REPLAYABLE, REPLAYED_CORES
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.jobs.times import dated_jobs
from gridharvest.simulator.jobs import Floats, Integers
from gridharvest.simulator.model.node_names import expanded
from gridharvest.simulator.model.site import NodeType

# Energy counters are sampled, so short jobs read badly.
_HAS_READING = "energy_j > 0 AND wall_s >= 60"
# The CPU models share these evenly.
_MOST_JOBS = 300_000
_ROUNDING = 1e-6


class Hardware(NamedTuple):
    """What node types have in common if they draw the same."""

    cpu_model: str | None
    cores: int
    gpus: int
    gpu_model: str | None

    @classmethod
    def of(cls, nodes: NodeType) -> "Hardware":
        return cls(nodes.cpu_model, nodes.cores, nodes.gpus, nodes.gpu_model)


class Readings:
    """The jobs on one kind of hardware.

    `jobs` has `workload`, `cores`, `gpus`, `nodes`, `wall_s`, `cpu_efficiency` and `gpu_utilization`; `watts`, which is
    NaN for a job with no reading; and `reads_others`, if that reading takes in other jobs on the same nodes.
    A job whose record counts only nodes has all their `cores`, and one of each in `replayed_cores`.
    """

    def __init__(self, hardware: Hardware, table: pa.Table) -> None:
        self.hardware = hardware
        jobs = table.drop_columns(["host", "hosts", "cpu_model", "gpu_model"]).to_pandas()
        jobs["replayed_cores"] = jobs["cores"]
        jobs["cores"] = jobs["cores"] * np.where(jobs["counts_only_nodes"], hardware.cores, 1)
        jobs["nodes"] = np.fmax(np.ceil(jobs["cores"] / hardware.cores), jobs["nodes"])
        self.jobs = jobs
        # A job that fills its nodes has no neighbours, and its list of hosts may be long.
        leaves_room = (jobs["cores"] < jobs["nodes"] * hardware.cores) | jobs["reads_others"]
        self.is_located = table["hosts"].is_valid().to_numpy() & (jobs["end_s"] > jobs["start_s"]).to_numpy()
        self._index_by_host(np.flatnonzero(self.is_located & leaves_room), table["hosts"])

    def _index_by_host(self, sharing: Integers, hosts: pa.ChunkedArray) -> None:
        """Put the start and the end of each of these jobs on each of its hosts in order of host and time."""
        lists = hosts.take(sharing).combine_chunks()
        self._job = sharing[pc.list_parent_indices(lists).to_numpy()]
        self._host_counts = np.bincount(self._job, minlength=len(self.jobs))
        host = np.tile(lists.flatten().dictionary_encode(null_encoding="encode").indices.to_numpy(), 2)
        times = np.concatenate([self.jobs[edge].to_numpy()[self._job] for edge in ("start_s", "end_s")])
        self._order = np.lexsort((times, host))
        self._gaps_s = np.diff(times[self._order]) * (np.diff(host[self._order]) == 0)

    def on_its_nodes(self, amounts: Floats) -> Floats:
        """Return for each job the sum of the amounts of all jobs on its nodes, itself too, as a mean over its run."""
        if not len(self._job):
            return amounts
        per_host = amounts[self._job] / self._host_counts[self._job]
        level = np.cumsum(np.append(per_host, -per_host)[self._order])
        integral = np.empty(len(level))
        integral[self._order] = np.append(0, np.cumsum(level[:-1] * self._gaps_s))
        at_start, at_end = np.split(integral, 2)
        sums = np.bincount(self._job, at_end - at_start, len(amounts))
        means = sums / (self.jobs["end_s"] - self.jobs["start_s"]).to_numpy().clip(_ROUNDING)
        return np.where(self._host_counts > 0, np.where(means > _ROUNDING, means, 0), amounts)

    def in_its_reading(self, amounts: Floats) -> Floats:
        """Return for each job how much of the jobs' amounts drew the power that it recorded."""
        reads_others = self.jobs["reads_others"].to_numpy()
        return np.where(reads_others, self.on_its_nodes(amounts), amounts) if reads_others.any() else amounts


def read_readings(
    connection: duckdb.DuckDBPyConnection, selection: Selection, types: Sequence[NodeType]
) -> list[Readings]:
    """Return the readings of each kind of hardware among the node types that has any."""
    query = f"SELECT DISTINCT cpu_model FROM {selection.jobs} WHERE {_HAS_READING} AND {REPLAYABLE}"
    if not (models := connection.execute(query).fetchall()):
        return []
    table = _latest_jobs(connection, selection, math.ceil(_MOST_JOBS / len(models)))
    kinds = list(dict.fromkeys(map(Hardware.of, sorted(types, key=lambda nodes: -nodes.count * nodes.cores))))
    kind_of_job = _hardware_of(table.select(["host", "cpu_model", "gpu_model", "gpus"]).to_pandas(), types, kinds)
    measured = np.unique(kind_of_job[table["watts"].is_valid().to_numpy() & (kind_of_job >= 0)])
    return [Readings(kinds[kind], table.filter(kind_of_job == kind)) for kind in measured]


def _latest_jobs(connection: duckdb.DuckDBPyConnection, selection: Selection, count: int) -> pa.Table:
    """Return for each CPU model the latest `count` of the jobs that began by the time of its last reading.

    Where earlier ones are left out, a job that may have run beside them keeps no reading.
    """
    return connection.sql(f"""
        WITH sized AS NOT MATERIALIZED (FROM {dated_jobs(selection)} WHERE {REPLAYABLE}),
        measured AS (SELECT cpu_model AS model, max(end_s) AS last_end FROM sized WHERE {_HAS_READING} GROUP BY ALL),
        in_time AS NOT MATERIALIZED (
            FROM sized JOIN measured ON cpu_model IS NOT DISTINCT FROM model WHERE (start_s > last_end) IS NOT TRUE
        ),
        bounds AS (
            SELECT model, max(end_s, {count})[{count}] AS first_end
            FROM in_time GROUP BY ALL
        )
        SELECT workload, host, cpu_model, gpu_model, wall_s, start_s, end_s,
            CASE WHEN len(hosts) > 1 THEN list_distinct(hosts) WHEN host IS NOT NULL THEN [host] END AS hosts,
            {REPLAYED_CORES}::DOUBLE AS cores, greatest(gpus, 0)::DOUBLE AS gpus, nodes::DOUBLE AS nodes,
            coalesce(in_time.cores IS NULL AND nodes > 0, false) AS counts_only_nodes,
            CASE WHEN cpu_s >= 0 THEN least(cpu_s / wall_s / in_time.cores, 1) END AS cpu_efficiency, gpu_utilization,
            coalesce(energy_basis = 'apportioned', false) AS reads_others,
            CASE WHEN {_HAS_READING} AND (reads_others AND start_s < first_end) IS NOT TRUE
                THEN energy_j / wall_s END AS watts
        FROM in_time JOIN bounds ON in_time.model IS NOT DISTINCT FROM bounds.model
        WHERE (end_s < first_end) IS NOT TRUE ORDER BY start_s, job_id, attempt""").to_arrow_table()


def _hardware_of(jobs: pd.DataFrame, types: Sequence[NodeType], kinds: list[Hardware]) -> Integers:
    """Return the position in `kinds` of what each job ran on, or -1. Its host says so, or else its CPU and GPUs do."""
    if len(kinds) == 1:
        return np.zeros(len(jobs), np.int64)
    by_host = {
        host: kinds.index(Hardware.of(nodes)) for nodes in types if nodes.names for host in expanded(nodes.names)
    }
    found = np.array(jobs["host"].map(by_host).fillna(-1), np.int64)
    unnamed = {Hardware.of(nodes) for nodes in types if not nodes.names}
    for place, kind in enumerate(kinds):
        fits = (jobs["gpus"] > 0) == (kind.gpus > 0)
        if kind.gpu_model:
            fits &= jobs["gpu_model"] == kind.gpu_model
        if kind.cpu_model or not kind.gpus:
            fits &= jobs["cpu_model"].fillna("") == (kind.cpu_model or "")
        if kind not in unnamed:
            fits &= jobs["host"].isna()
        found[fits & (found < 0)] = place
    return found
