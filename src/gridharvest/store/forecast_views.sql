-- The daemon's forecasts, beside what became of each job.

CREATE OR REPLACE VIEW forecasts AS
WITH sightings AS (
    -- Some back ends give a job that was cancelled in the queue a start.
    SELECT source, site, cluster, job_id, submitted_at, 'cancelled' AS outcome_unless_started,
        if(state = 'cancelled' AND coalesce(wall_s, 0) = 0, NULL, started_at) AS started_at, ended_at AS seen_at
    FROM job_records
    WHERE ended_at >= (SELECT min(forecast_at) - INTERVAL 1 MINUTE FROM forecast_records) AND backend <> 'probe'
        AND (started_at IS NOT NULL OR coalesce(wall_s, 0) = 0)
    UNION ALL
    SELECT source, site, cluster, job_id, submitted_at, if(is_in_queue, state, 'unknown'), started_at, seen_at
    FROM unfinished_jobs WHERE started_at IS NOT NULL OR state IN ('waiting', 'held')
), fates AS (
    SELECT DISTINCT ON (forecast.source, forecast.cluster, job_id, forecast_at)
        forecast.source, forecast.cluster, job_id, forecast_at, started_at,
        if(started_at IS NULL, outcome_unless_started, 'started') AS outcome,
        coalesce(started_at, seen_at) AS waited_until
    FROM forecast_records forecast JOIN sightings later USING (job_id)
    WHERE (forecast.source = later.source OR forecast.site = later.site)
        AND (forecast.cluster <> later.cluster) IS NOT TRUE
        -- It is neither an earlier run nor a later job with the same id. Reading a queue may take a minute.
        AND coalesce(started_at, seen_at) >= forecast_at - INTERVAL 1 MINUTE
        AND (later.submitted_at > forecast_at + INTERVAL 1 MINUTE) IS NOT TRUE
    ORDER BY started_at NULLS LAST, seen_at DESC
)
SELECT forecast.*, coalesce(outcome, 'unknown') AS outcome, started_at, waited_until
FROM forecast_records forecast LEFT JOIN fates
    ON (forecast.source, forecast.job_id, forecast.forecast_at) = (fates.source, fates.job_id, fates.forecast_at)
    AND forecast.cluster IS NOT DISTINCT FROM fates.cluster;
COMMENT ON VIEW forecasts IS 'The starts that the daemon forecast for a sample of waiting jobs, and what happened';
