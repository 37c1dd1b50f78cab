"""The host inventory, and the CPU and GPU models that it gives to jobs whose back end reports none."""

from collections.abc import Iterable
from dataclasses import asdict
from datetime import datetime

import duckdb

from gridharvest.adapters.contract import Host
from gridharvest.adapters.cpu_names import canonical_cpu_name
from gridharvest.store.database import first_value, has_rows
from gridharvest.store.derived.books.filling import refill_books
from gridharvest.store.publication import Draft
from gridharvest.store.small_tables import Replacement, Rows, load_rows

_SAME_HOST = "hosts.host = wanted.host AND hosts.site IS NOT DISTINCT FROM wanted.site AND hosts.source = wanted.source"
_CURRENT_ENTRY = f"{_SAME_HOST} AND hosts.valid_to IS NULL"
# A node that is down may report nothing, which is no change of hardware.
_SAME_HARDWARE = " AND ".join(
    f"(wanted.{name} IS NULL OR wanted.{name} IS NOT DISTINCT FROM hosts.{name})"
    for name in ("cpu_model", "cores", "hs23", "gpus", "gpu_model", "features")
)


def short_name(host: str) -> str:
    """Return SQL for the name `host` without its domain. An address stays whole."""
    return rf"lower(regexp_replace({host}, '\.\D.*', ''))"


def configured_hosts(hosts: Iterable[Host]) -> Replacement:
    """Return the change that stores the configuration's hosts. Call `fill_hardware` after applying it."""
    return Replacement("hosts", _as_rows("configuration", hosts), "source = 'configuration'")


def add_hosts(draft: Draft, source: str, hosts: Iterable[Host]) -> None:
    """Store inventory entries. Each replaces an earlier one for the same host and `valid_from`."""
    corrected = f"EXISTS (FROM wanted WHERE {_SAME_HOST} AND hosts.valid_from IS NOT DISTINCT FROM wanted.valid_from)"
    if Replacement("hosts", _as_rows(source, hosts), corrected).apply(draft):
        fill_hardware(draft)


def hosts_have_changed(connection: duckdb.DuckDBPyConnection, source: str, hosts: Iterable[Host]) -> bool:
    """Return whether `observe_hosts` would store anything. The connection may be read-only."""
    _load_changed_hosts(connection, source, hosts)
    return has_rows(connection, "wanted")


def observe_hosts(draft: Draft, source: str, hosts: Iterable[Host], now: datetime) -> None:
    """Store the hardware that a back end shows `now`. A host's first sighting is assumed to hold for its past too."""
    connection = draft.connection
    _load_changed_hosts(connection, source, hosts)
    if not has_rows(connection, "wanted"):
        return
    # Hosts that were first seen before their GPUs and features were read have had them all along.
    connection.execute(f"""
        UPDATE hosts SET gpus = wanted.gpus, gpu_model = wanted.gpu_model, features = wanted.features
        FROM wanted WHERE {_CURRENT_ENTRY} AND hosts.gpus IS NULL AND hosts.features IS NULL
            AND (wanted.gpus IS NOT NULL OR wanted.features IS NOT NULL)""")
    _leave_out_unchanged(connection)
    connection.execute(f"UPDATE wanted SET valid_from = ? FROM hosts WHERE {_SAME_HOST}", [now])
    connection.execute(f"UPDATE hosts SET valid_to = ? FROM wanted WHERE {_CURRENT_ENTRY}", [now])
    connection.execute("INSERT INTO hosts FROM wanted")
    draft.changed = True
    fill_hardware(draft)


def _load_changed_hosts(connection: duckdb.DuckDBPyConnection, source: str, hosts: Iterable[Host]) -> None:
    """Fill the temporary table `wanted` with the `hosts` that are new, or differ from their current entries."""
    newest = {(host.site, host.host): host for host in hosts}
    load_rows(connection, _as_rows(source, newest.values()), like="hosts", into="wanted")
    _leave_out_unchanged(connection)


def _leave_out_unchanged(connection: duckdb.DuckDBPyConnection) -> None:
    connection.execute(f"DELETE FROM wanted USING hosts WHERE {_CURRENT_ENTRY} AND {_SAME_HARDWARE}")


def _as_rows(source: str, hosts: Iterable[Host]) -> Rows:
    return [
        {
            **asdict(host),
            "source": source,
            "cpu_model_raw": host.cpu_model,
            "cpu_model": canonical_cpu_name(host.cpu_model) if host.cpu_model else None,
        }
        for host in hosts
    ]


def fill_hardware(draft: Draft, scope: str = "true") -> None:
    """Give each row that meets the condition `scope` the CPU model, score and GPU model of its host when it ran.

    Where inventory entries overlap, what people wrote wins over what was observed, and then the newest.
    """
    if scope != "true" and not has_rows(draft.connection, "hosts"):
        return
    # The best entry is found once for each host and period between two bounds, not for each job.
    draft.connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE host_periods AS
        WITH entries AS (
            SELECT * REPLACE (
                coalesce(valid_from, '-infinity') AS valid_from, coalesce(valid_to, 'infinity') AS valid_to
            )
            FROM hosts WHERE cpu_model IS NOT NULL OR hs23 IS NOT NULL OR gpu_model IS NOT NULL
        ), matches AS (
            SELECT used.site AS job_site, used.host AS job_host, entries.*
            FROM (SELECT DISTINCT site, host FROM job_records WHERE {scope}) used
            JOIN entries ON {short_name("used.host")} = {short_name("entries.host")}
            WHERE (entries.site IS NULL OR entries.site = used.site) AND (
                lower(used.host) = lower(entries.host)
                OR NOT contains(used.host, '.') OR NOT contains(entries.host, '.')
            )
        ), periods AS (
            SELECT job_site, job_host, bound AS since,
                lead(bound) OVER (PARTITION BY job_site, job_host ORDER BY bound) AS until
            FROM (SELECT DISTINCT job_site, job_host, unnest([valid_from, valid_to]) AS bound FROM matches)
        )
        SELECT periods.*, cpu_model, cpu_model_raw, hs23,
            first_value(gpu_model IGNORE NULLS) OVER (best_first ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)
                AS host_gpu_model
        FROM periods JOIN matches ON periods.job_host = matches.job_host
            AND periods.job_site IS NOT DISTINCT FROM matches.job_site AND valid_from <= since AND until <= valid_to
        WINDOW best_first AS (
            PARTITION BY periods.job_site, periods.job_host, since
            ORDER BY cpu_model IS NULL, source <> 'configuration', source <> 'import', site IS NULL,
                valid_from DESC, cpu_model
        )
        QUALIFY row_number() OVER best_first = 1""")
    update = f"""
        UPDATE job_records
        SET inventory_cpu_model = found.cpu_model, inventory_cpu_model_raw = found.cpu_model_raw,
            inventory_hs23 = found.hs23, inventory_gpu_model = found.its_gpu_model
        FROM (
            SELECT stored_row, cpu_model, cpu_model_raw, hs23, if(gpus > 0, host_gpu_model, NULL) AS its_gpu_model
            FROM (
                SELECT rowid AS stored_row, site, host, coalesce(started_at, ended_at, submitted_at, now()) AS ran_at,
                    gpus, inventory_cpu_model_raw, inventory_hs23, inventory_gpu_model
                FROM job_records WHERE host IS NOT NULL AND ({scope})
            ) LEFT JOIN host_periods
                ON host = job_host AND site IS NOT DISTINCT FROM job_site AND since <= ran_at AND ran_at < until
            WHERE cpu_model_raw IS DISTINCT FROM inventory_cpu_model_raw OR hs23 IS DISTINCT FROM inventory_hs23
                OR its_gpu_model IS DISTINCT FROM inventory_gpu_model
        ) found
        WHERE job_records.rowid = stored_row"""
    # Estimates and prices go by the models. A merge works them out for its own rows afterwards.
    if first_value(draft.connection, update) and scope == "true":
        refill_books(draft)
