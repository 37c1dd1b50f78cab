"""Estimate the energy of jobs that have no reading, from what their hardware draws."""

import duckdb

from gridharvest.store.derived.books.entries import matches, precedence, store_columns
from gridharvest.store.job_columns import READING_J, as_in_view

COLUMNS = ("estimated_energy_j",)
_FIELDS = ("site", "queue", "cpu_model", "gpu_model")


def estimate_energy(connection: duckdb.DuckDBPyConnection, rows: str) -> None:
    """Set `estimated_energy_j` of the rows that meet the condition `rows`.

    A job bears the idle draw of the cores that it holds, and the rest of the draw for the CPU time that it used. It
    gets no estimate if it has GPUs whose draw is not known.
    """
    fields = ", ".join(_FIELDS)
    best = precedence(_FIELDS, dated=False)
    found = f"""
        WITH unread AS (
            SELECT rowid AS stored_row, wall_s, cores, nodes, gpus, gpu_utilization, {as_in_view("cpu_s", *_FIELDS)}
            FROM job_records WHERE {rows} AND {READING_J} IS NULL AND apportioned_energy_j IS NULL
        ), draws AS (
            SELECT hash({", ".join(f"job.{name}" for name in _FIELDS)}) AS hardware,
                arg_max(entry.cores, {best}) AS node_cores, arg_max(idle_w, {best}) AS idle_w,
                arg_max(busy_w, {best}) AS busy_w, arg_max(gpu_w, {best}) AS gpu_w
            FROM (SELECT DISTINCT {fields} FROM unread) job JOIN power_figures entry ON {matches(_FIELDS)}
            GROUP BY hardware
        ), shares AS (
            SELECT *, wall_s * coalesce(cores / node_cores, nodes) AS held_node_s,
                if(cpu_s < held_node_s * node_cores, cpu_s / node_cores, held_node_s) AS busy_node_s
            FROM unread JOIN draws ON hash({fields}) = hardware
        )
        SELECT stored_row, held_node_s * idle_w + busy_node_s * (busy_w - idle_w)
            + if(gpus > 0, wall_s * gpus * gpu_w * coalesce(gpu_utilization, 1), 0) AS estimated_energy_j
        FROM shares"""
    store_columns(connection, COLUMNS, rows, found)
