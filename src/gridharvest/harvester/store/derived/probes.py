"""Join the probe's records to the harvested jobs that they measured."""

from gridharvest.harvester.store.database import has_rows
from gridharvest.harvester.store.derived.hardware import short_name
from gridharvest.harvester.store.derived.layers import CLOCK_SLACK, batch_id, nearby
from gridharvest.harvester.store.publication import Draft
from gridharvest.harvester.store.schema import PROBE_TOTALS


def join_probes(draft: Draft, scope: str = "true") -> None:
    """A joined record leaves the `jobs` view, and its job gets the measurements in `probe`."""
    connection = draft.connection
    if scope == "true":
        connection.execute(
            "UPDATE job_records SET probe = NULL, absorbed = NULL WHERE probe IS NOT NULL OR absorbed IS NOT NULL"
        )
    if not has_rows(connection, "job_records WHERE backend = 'probe'"):
        return
    totals = ", ".join(f"'{name}', sum({name})" for name in PROBE_TOTALS)
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE measured AS
        WITH jobs AS (
            SELECT rowid AS job_row, backend, site, {batch_id("job_id")} AS id, started_at, ended_at,
                [{short_name("name")} FOR name IN hosts] AS nodes
            FROM job_records WHERE backend <> 'probe' AND ({nearby(connection, scope)})
        ), probes AS (
            -- All of them, so that a long job keeps its earlier commands. Each layer's id may be the stored one.
            SELECT rowid AS probe_row, *, {short_name("host")} AS node,
                unnest(list_append(json_extract_string(extra, '$.ids.*'), job_id)) AS layer_id
            FROM job_records WHERE backend = 'probe'
        )
        SELECT job_row, probes.* FROM probes JOIN jobs ON {batch_id("layer_id")} = id
        WHERE coalesce(list_contains(jobs.nodes, node), jobs.site = probes.site, true)
            AND (probes.started_at >= jobs.started_at - {CLOCK_SLACK}) IS NOT FALSE
            AND (probes.started_at <= jobs.ended_at + {CLOCK_SLACK}) IS NOT FALSE
        QUALIFY row_number() OVER (
            PARTITION BY probe_row, jobs.backend
            ORDER BY (probes.started_at BETWEEN jobs.started_at AND jobs.ended_at) IS NOT TRUE, jobs.started_at DESC
        ) = 1;

        UPDATE job_records SET absorbed = true WHERE rowid IN (SELECT probe_row FROM measured) AND absorbed IS NULL;

        UPDATE job_records SET probe = found
        FROM (
            SELECT job_row, json_object(
                {totals}, 'max_rss_bytes', max(max_rss_bytes), 'net_scope', min(extra ->> 'net_scope'),
                'cpu_model', max(cpu_model), 'cpu_model_raw', arg_max(cpu_model_raw, cpu_model)
            ) AS found
            FROM measured GROUP BY job_row
        )
        WHERE job_records.rowid = job_row AND probe IS DISTINCT FROM found""")
