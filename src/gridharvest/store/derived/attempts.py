"""Number a job's attempts, telling a requeue from a reused id."""

import duckdb

from gridharvest.adapters.record import TABLE_BACKENDS

# A requeued job is submitted again as its last run ends. Ids come round again much later.
_REQUEUE_DELAY_S = 86400
_CLOCK_SLACK_S = 5


def number_attempts(connection: duckdb.DuckDBPyConnection, last_row: int, *, id_hashes: str, earlier_rows: str) -> None:
    """Renumber the attempts of the jobs whose `hash(job_id)` is in the table `id_hashes`.

    Only the rows after `last_row`, and those whose `stored_row` is in the table `earlier_rows`, are read. A higher
    number that the back end gave stands.
    """
    connection.execute(f"""
        UPDATE job_records SET attempt = numbered.number
        FROM (
            WITH runs AS (
                SELECT stored_row, backend, site, cluster, job_id, row_number() OVER earlier AS place,
                    user_name IS NOT DISTINCT FROM lag(user_name) OVER earlier AND (
                        submitted_at = lag(submitted_at) OVER earlier
                        OR epoch(coalesce(submitted_at, started_at)) - epoch(lag(ended_at) OVER earlier)
                            <= CASE WHEN lag(state) OVER earlier IN ('requeued', 'preempted', 'node_fail')
                                THEN {_REQUEUE_DELAY_S} ELSE {_CLOCK_SLACK_S} END
                        OR submitted_at IS NULL AND lag(state) OVER earlier = 'requeued'
                    -- In a table, the tasks of an array may share an id and a submission.
                    ) AND (backend NOT IN {TABLE_BACKENDS} OR lag(state) OVER earlier <> 'completed'
                        AND (epoch(started_at) + {_CLOCK_SLACK_S} < epoch(lag(ended_at) OVER earlier)) IS NOT TRUE
                    ) AS continues
                FROM (
                    SELECT rowid AS stored_row, * FROM job_records
                    WHERE rowid IN (SELECT stored_row FROM {earlier_rows}) AND rowid <= {last_row}
                    UNION ALL SELECT rowid, * FROM job_records WHERE rowid > {last_row}
                ) WHERE hash(job_id) IN (FROM {id_hashes})
                WINDOW earlier AS (
                    PARTITION BY backend, site, cluster, job_id ORDER BY coalesce(started_at, ended_at), submitted_at
                )
            )
            SELECT stored_row, 1 + place - max(CASE WHEN continues THEN 1 ELSE place END) OVER (
                PARTITION BY backend, site, cluster, job_id ORDER BY place
            ) AS number
            FROM runs
        ) numbered
        WHERE job_records.rowid = stored_row AND attempt < numbered.number""")
