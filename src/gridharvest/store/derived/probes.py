"""Join the probe's records to the harvested jobs that they measured."""

from gridharvest.store.database import has_rows
from gridharvest.store.derived.hardware import short_name
from gridharvest.store.derived.layers import CLOCK_SLACK, batch_id, same_period
from gridharvest.store.job_columns import PROBE_TOTALS
from gridharvest.store.publication import Draft
from gridharvest.store.schema import PROBE_KEY

# Commands that ran at the same time need their memory together.
_PEAKS = """
    SELECT job_row, max(held) AS peak_bytes, max(running) AS most_at_once FROM (
        SELECT job_row, sum(change * peak) OVER so_far AS held, sum(change) OVER so_far AS running
        FROM (
            SELECT job_row, unnest([started_at, ended_at]) AS instant, unnest([1, -1]) AS change,
                coalesce(max_rss_bytes, try_cast(extra ->> 'max_task_rss_bytes' AS BIGINT)) AS peak
            FROM measured
        ) WINDOW so_far AS (PARTITION BY job_row ORDER BY instant, change)
    ) GROUP BY job_row"""
# The probes may have missed nodes or tasks. A peak well below that of the job's largest task shows it too.
_SAW_WHOLE_JOB = """count(DISTINCT node) >= coalesce(max(job_nodes), 1)
    AND max(most_at_once) >= coalesce(max(try_cast(extra ->> 'tasks' AS BIGINT)), 1)
    AND max(peak_bytes) >= 0.9 * coalesce(max(task_bytes), 0)"""


def join_probes(draft: Draft, scope: str = "true") -> None:
    """Join probe records to the jobs that ran at the same time as the rows that meet the condition `scope`.

    A joined record leaves the `jobs` view, and its job gets the measurements in the column `probe`.
    """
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
                [{short_name("name")} FOR name IN hosts] AS nodes, job_records.nodes AS job_nodes,
                CASE WHEN contains(extra, 'max_task_rss_bytes')
                    THEN try_cast(extra ->> 'max_task_rss_bytes' AS BIGINT) END AS task_bytes
            FROM job_records WHERE backend <> 'probe' AND ({same_period(connection, scope)})
        ), probes AS (
            -- All of them, so that a long job keeps its earlier commands. Each layer's id may be the stored one.
            SELECT rowid AS probe_row, * REPLACE (json_merge_patch(extra, '{{"samples": null}}') AS extra),
                {PROBE_KEY} AS probe_key, {short_name("host")} AS node,
                unnest(list_append(json_extract_string(extra, '$.ids.*'), job_id)) AS layer_id
            FROM job_records WHERE backend = 'probe'
        )
        SELECT job_row, job_nodes, task_bytes, probes.* FROM probes JOIN jobs ON {batch_id("layer_id")} = id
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
                {totals}, 'max_rss_bytes', CASE WHEN {_SAW_WHOLE_JOB} THEN max(peak_bytes) END,
                'net_scope', min(extra ->> 'net_scope'), 'commands', list(probe_key ORDER BY probe_key),
                'workload', arg_max(extra ->> 'workload', (wall_s, probe_key)),
                'cpu_model', max(cpu_model), 'cpu_model_raw', arg_max(cpu_model_raw, cpu_model)
            ) AS found
            FROM measured JOIN ({_PEAKS}) USING (job_row) GROUP BY job_row
        )
        WHERE job_records.rowid = job_row AND probe IS DISTINCT FROM found""")
