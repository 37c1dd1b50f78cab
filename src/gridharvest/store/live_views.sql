-- The jobs that have not ended. A source has the read of its last harvest in live_records, and perhaps a later one.

CREATE OR REPLACE VIEW live_queues AS
SELECT DISTINCT site, source, seen_at FROM live_records
QUALIFY seen_at = max(seen_at) OVER (PARTITION BY source);
COMMENT ON VIEW live_queues IS 'When each source last read the queue of each site, even if it was empty';

CREATE OR REPLACE VIEW unfinished_jobs AS
WITH sightings AS MATERIALIZED (
    SELECT source, site, site_basis, cluster, job_id, user_name, state, submitted_at, started_at, seen_at, place,
        -- Of two sources' sightings the later wins, but a job must not change its site with every read.
        (if(seen_at >= max(seen_at) OVER () - INTERVAL 2 MINUTE, site_basis || site, ''), seen_at, source) AS precedence
    FROM live_records
), others AS (
    FROM sightings
    UNION ALL BY NAME
    SELECT source, site, site_basis, cluster, job_id, user_name, state, submitted_at, started_at, ended_at
    FROM job_records WHERE backend <> 'probe'
        AND ended_at >= (SELECT coalesce(min(seen_at) - INTERVAL 24 HOUR, 'infinity') FROM live_records)
), outdated AS (
    SELECT live.source, live.seen_at, live.place
    FROM sightings live JOIN others other USING (job_id)
    -- It is the same job,
    WHERE (live.cluster <> other.cluster) IS NOT TRUE AND (
        live.source = other.source
        OR live.site = other.site AND live.user_name = other.user_name AND live.submitted_at <= other.ended_at
            AND other.submitted_at <= live.seen_at
        OR (live.submitted_at = other.submitted_at OR live.started_at = other.started_at)
            AND (live.site <> other.site AND live.site_basis > 0 AND other.site_basis > 0) IS NOT TRUE
            AND (live.user_name <> other.user_name AND live.site IS DISTINCT FROM other.site) IS NOT TRUE
    -- and it was seen later, or this run or wait is over. The record of an earlier run does not end a requeued job.
    ) AND CASE
        WHEN other.seen_at IS NOT NULL
        THEN if(other.source = live.source, other.seen_at > live.seen_at, other.precedence > live.precedence)
        WHEN live.started_at IS NOT NULL THEN other.ended_at > live.started_at OR other.started_at = live.started_at
        ELSE (other.submitted_at < live.submitted_at) IS NOT TRUE
            AND (other.ended_at >= live.seen_at OR other.state IN ('completed', 'cancelled'))
    END
)
SELECT live.*, seen_at = last_seen_at AS is_in_queue
FROM live_records live ANTI JOIN outdated USING (source, seen_at, place)
JOIN (SELECT source, max(seen_at) AS last_seen_at FROM live_records GROUP BY source) USING (source)
WHERE job_id IS NOT NULL;
COMMENT ON VIEW unfinished_jobs IS 'The live jobs, and those that have left the queue since the last harvest';
