"""Divide a node's measured energy among the jobs that shared the node.

Slurm and PBS read each node's counter at a job's start and end, so a job's reading includes its neighbours' energy.
"""

from itertools import pairwise
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gridharvest.common.quoting import literal
from gridharvest.store.database import first_row, first_value, has_rows
from gridharvest.store.job_columns import READING_J

Floats = NDArray[np.float64]

_NODE_READING_BACKENDS = ("slurm", "pbs")
# An assumption: about 250 W for a busy GPU, and 8 W for a busy core.
_CORES_PER_GPU = 32
_ROUNDS = 30
_PLACEMENTS_AT_ONCE = 400_000
# Enough for the milliseconds of 139 years.
_TIME_BITS = 42
# A payload or a probed command runs inside a job, and is no neighbour of it.
_ON_A_NODE = "kind <> 'payload' AND backend <> 'probe'"
_NODE = "hash(site, cluster, unnest(hosts))"


def apportion_energy(connection: duckdb.DuckDBPyConnection, last_row: int = -1) -> int | None:
    """Set `apportioned_energy_j` of the rows after `last_row`, and of the jobs that shared a node with them.

    Returns the lowest rowid that changed, or None. The temporary table `reapportioned` then lists all that did.
    """
    on_nodes = f"{reads_nodes(connection)} AND len(hosts) > 0 AND ended_at > started_at AND suspect IS NULL"
    if last_row < 0:
        connection.execute("UPDATE job_records SET apportioned_energy_j = NULL WHERE apportioned_energy_j IS NOT NULL")
    if not has_rows(connection, "job_records WHERE energy_j IS NOT NULL"):
        return None
    arrivals = f"rowid > {last_row} AND {on_nodes}"
    affected = arrivals if last_row < 0 else _beside(connection, arrivals, on_nodes, "affected_jobs")
    connection.execute("CREATE OR REPLACE TEMP TABLE reapportioned (stored_row BIGINT)")
    for period in _periods(connection, affected):
        jobs = f"{affected} AND {period}"
        shares = _shares(_placements(connection, _beside(connection, jobs, on_nodes, "neighbours")))
        _store_shares(connection, shares, jobs)
    lowest: int | None = first_value(connection, "SELECT min(stored_row) FROM reapportioned")
    return lowest


def reads_nodes(connection: duckdb.DuckDBPyConnection) -> str:
    """Return a condition for the rows whose `energy_j`, if they have one, is that of their whole nodes.

    The configuration says so first, then the site's rules, and then what the back end usually does.
    """
    stated = connection.sql("""
        SELECT site, readings = 'node' FROM energy_factors WHERE readings IS NOT NULL
        ORDER BY site IS NULL, place DESC""").fetchall()
    stated += connection.sql("""
        SELECT DISTINCT site, false FROM rule_records
        WHERE kind = 'scheduler' AND valid_to IS NULL AND (facts ->> 'meters_own_gpus') = 'true'
        ORDER BY site""").fetchall()
    cases = [
        f"WHEN {f'lower(site) = lower({literal(site)})' if site else 'true'} THEN {of_nodes}"
        for site, of_nodes in stated
    ]
    usual = f"backend IN {_NODE_READING_BACKENDS}"
    return f"(CASE {' '.join(cases)} ELSE {usual} END AND {_ON_A_NODE})" if cases else usual


def _periods(connection: duckdb.DuckDBPyConnection, jobs: str) -> list[str]:
    """Return conditions that cut the rows that meet the condition `jobs` into parts that fit in memory."""
    starts = connection.sql(f"""
        SELECT min(hour) AS first_hour FROM (
            SELECT epoch_ms(ended_at) // 3600000 AS hour, sum(sum(len(hosts))) OVER (ORDER BY hour) AS placements
            FROM job_records WHERE {jobs} GROUP BY hour
        ) GROUP BY placements // {_PLACEMENTS_AT_ONCE} ORDER BY first_hour""").fetchall()
    bounds = [*(f"to_timestamp({hour * 3600})" for (hour,) in starts), "'infinity'"]
    return [f"ended_at >= {since} AND ended_at < {until}" for since, until in pairwise(bounds)]


def _beside(connection: duckdb.DuckDBPyConnection, jobs: str, candidates: str, table: str) -> str:
    """Return a condition for the `candidates` that include all which ran on a node together with one of the `jobs`.

    Both are conditions. The result holds while the temporary `table` is left alone.
    """
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE node_spans AS
        SELECT node, min(started_at) AS since, max(ended_at) AS until
        FROM (SELECT {_NODE} AS node, started_at, ended_at FROM job_records WHERE {jobs}) GROUP BY node""")
    since, until = first_row(connection, "SELECT min(since)::VARCHAR, max(until)::VARCHAR FROM node_spans")
    if since is None:
        return "false"
    # Constant bounds let DuckDB skip the other rows unread.
    around = f"ended_at > '{since}' AND started_at < '{until}'"
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE {table} AS
        SELECT DISTINCT stored_row FROM (
            SELECT rowid AS stored_row, {_NODE} AS node, started_at, ended_at
            FROM job_records WHERE {around} AND {candidates}
        ) JOIN node_spans USING (node) WHERE ended_at > since AND started_at < until""")
    return f"{around} AND rowid IN (FROM {table})"


def _placements(connection: duckdb.DuckDBPyConnection, jobs: str) -> dict[str, NDArray[Any]]:
    """Return columns with a row for each node of each row that meets the condition `jobs`. No reading is 0."""
    placements: dict[str, Any] = connection.sql(f"""
        SELECT rowid AS stored_row, {_NODE} AS node, epoch_ms(started_at) AS start_ms, epoch_ms(ended_at) AS end_ms,
            greatest({READING_J}, 0) AS reading_j,
            (greatest(cores, len(hosts)) + {_CORES_PER_GPU}::DOUBLE * greatest(gpus, 0)) / len(hosts) AS weight
        FROM job_records WHERE {jobs}""").fetchnumpy()
    return placements


class _Spans:
    """Each node's time, cut wherever a job starts or ends. A placement covers a run of neighbouring spans."""

    def __init__(self, placements: dict[str, NDArray[Any]]) -> None:
        self.stored_rows, self.first_placement, self.job = np.unique(
            placements["stored_row"], return_index=True, return_inverse=True
        )
        node = np.unique(placements["node"], return_inverse=True)[1] << _TIME_BITS
        instants = np.stack([placements["start_ms"], placements["end_ms"]]) - placements["start_ms"].min()
        edges, places = np.unique((node + instants).ravel(), return_inverse=True)
        self._first, self._last = places.reshape(2, -1)
        self._count = len(edges)
        self.jobs = self.sum_in_spans(np.ones(len(self.job)))
        self.seconds = np.where(self.jobs > 0, np.diff(edges, append=0) / 1000, 0)

    def sum_in_spans(self, by_placement: Floats) -> Floats:
        """Return for each span the sum over the placements that cover it."""
        starting = np.bincount(self._first, by_placement, self._count)
        ending = np.bincount(self._last, by_placement, self._count)
        return np.cumsum(starting - ending)

    def sum_in_jobs(self, by_span: Floats, weight: Floats | float = 1) -> Floats:
        """Return for each job the sum over its spans, each times the `weight` of its placement."""
        before = np.append(0, np.cumsum(by_span))
        return np.bincount(self.job, weight * (before[self._last] - before[self._first])).astype(float, copy=False)


def _shares(placements: dict[str, NDArray[Any]]) -> pa.Table:
    """Return each job's `stored_row` and `share_j`, which is NULL if the job ran alone or no reading covers it."""
    spans = _Spans(placements)
    reading_j = placements["reading_j"][spans.first_placement]
    readers = spans.sum_in_spans((reading_j > 0)[spans.job].astype(float))
    is_shared = spans.sum_in_jobs((spans.jobs > 1).astype(float)) > 0
    is_covered = spans.sum_in_jobs((readers == 0).astype(float)) == 0

    span_j = _span_energies(spans, reading_j, readers, _ROUNDS if is_shared.any() else 0)
    weight = placements["weight"]
    # Every job weighs at least 1, so the floor touches only empty spans.
    own_j = spans.sum_in_jobs(span_j / np.maximum(spans.sum_in_spans(weight), 1), weight)
    # Where readings contradict each other, a job's own counts.
    share_j = own_j * np.where(reading_j > 0, _excess(spans, reading_j, span_j), 1)
    unknown = ~(is_shared & is_covered)
    return pa.table({"stored_row": spans.stored_rows, "share_j": pa.array(share_j.round(2), mask=unknown)})


def _span_energies(spans: _Spans, reading_j: Floats, readers: Floats, rounds: int) -> Floats:
    """Return the joules of each span, such that the spans of each job add up to its reading as nearly as they can.

    A node draws more while more jobs run, so spreading each reading evenly would count too much. This starts from an
    even spread, and in each round scales a span by the mean excess of the readings that cover it (Richardson-Lucy).
    """
    span_j = np.where(readers > 0, spans.seconds, 0)
    for _ in range(1 + rounds):
        excesses = spans.sum_in_spans(_excess(spans, reading_j, span_j)[spans.job])
        span_j *= np.maximum(excesses, 0) / np.maximum(readers, 1)
    return span_j


def _excess(spans: _Spans, reading_j: Floats, span_j: Floats) -> Floats:
    """Return each job's reading over the sum of its spans."""
    explained_j = spans.sum_in_jobs(span_j)
    excess: Floats = np.divide(reading_j, explained_j, out=np.zeros_like(reading_j), where=explained_j > 0)
    return excess


def _store_shares(connection: duckdb.DuckDBPyConnection, shares: pa.Table, jobs: str) -> None:
    """Store the `shares` of the rows that meet the condition `jobs`, and note in `reapportioned` those that differ."""
    connection.register("shares", shares)
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE new_shares AS
        SELECT shares.* FROM shares
        JOIN (SELECT rowid AS stored_row, apportioned_energy_j FROM job_records WHERE {jobs}) USING (stored_row)
        WHERE share_j IS DISTINCT FROM apportioned_energy_j;

        UPDATE job_records SET apportioned_energy_j = share_j FROM new_shares WHERE job_records.rowid = stored_row;
        INSERT INTO reapportioned SELECT stored_row FROM new_shares""")
    connection.unregister("shares")
