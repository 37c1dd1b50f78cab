-- What usage is added up from: each piece of work as a span of time, and its part on each of its site's days.
-- Instants are Unix seconds. Only the calendar converts between zones, which is too slow to do for every job.

-- Whatever is added to this view is counted by every view of usage and by `usage`.
CREATE OR REPLACE VIEW job_spans AS
WITH finished AS (
    SELECT *, epoch_us(started_at) / 1e6 AS started_s,
        coalesce(
            epoch_us(ended_at) / 1e6,
            coalesce(epoch_us(started_at) / 1e6, epoch_us(submitted_at) / 1e6 + coalesce(wait_s, 0)) + coalesce(wall_s, 0)
        ) AS end_s
    FROM jobs WHERE counted
)
SELECT * EXCLUDE (started_s),
    -- A start after the end, or a year earlier than the run time needs, is an error in the record.
    if(end_s - started_s BETWEEN 0 AND wall_s + 366 * 86400, started_s, end_s - coalesce(wall_s, 0)) AS start_s,
    -- A suspended job gives up its cores, and holds everything else.
    wall_s + if(end_s - started_s > wall_s, coalesce(try_cast(extra ->> 'suspended_s' AS DOUBLE), 0), 0) AS held_s
FROM finished
UNION ALL BY NAME
SELECT * EXCLUDE (place, site_basis, reason, priority, expected_start_at, seen_at, is_in_queue),
    epoch_us(greatest(seen_at, started_at)) / 1e6 AS end_s,
    coalesce(epoch_us(started_at) / 1e6, end_s - coalesce(wall_s, 0)) AS start_s,
    wall_s + coalesce(try_cast(extra ->> 'suspended_s' AS DOUBLE), 0) AS held_s
FROM unfinished_jobs WHERE counted AND state IN ('running', 'suspended');
COMMENT ON VIEW job_spans IS 'The counted jobs, finished or running, each with the span over which its usage is spread';

CREATE OR REPLACE VIEW site_zones AS
WITH read_in AS (
    SELECT site, origin, timezone FROM origins WHERE site IS NOT NULL AND timezone <> 'UTC'
    UNION ALL
    SELECT DISTINCT job.site, origin, timezone
    FROM job_records job JOIN origins USING (origin) WHERE origins.site IS NULL AND timezone <> 'UTC'
)
SELECT site, arg_min(timezone, (origin, timezone)) AS timezone
FROM (SELECT site, -1 AS origin, timezone FROM sites WHERE timezone IS NOT NULL UNION ALL FROM read_in)
GROUP BY site;
COMMENT ON VIEW site_zones IS 'Each site''s stated zone, else the first that its records were read in. Other sites are in UTC';

CREATE OR REPLACE VIEW zone_days AS
WITH zones AS (
    SELECT timezone, (row_number() OVER (ORDER BY timezone <> 'UTC', timezone) - 1) * 1000000 AS zone_key
    FROM (SELECT timezone FROM site_zones UNION SELECT 'UTC')
), days AS (
    SELECT unnest(range(
        floor(min(start_s) / 86400)::BIGINT - 3,
        least(floor(greatest(max(end_s), epoch(now())) / 86400), 100000)::BIGINT + 4
    )) AS day_number
    FROM job_spans
), midnights AS (
    SELECT timezone, zone_key, day_number, DATE '1970-01-01' + day_number::INTEGER AS day,
        epoch(timezone(timezone, day::TIMESTAMP)) AS midnight_s,
        -- Where the clocks go back to midnight, the day begins at the first of the two.
        midnight_s - if(timezone(timezone, to_timestamp(midnight_s - 1))::DATE = day, 3600, 0) AS from_s
    FROM zones, days
)
SELECT timezone, day, date_trunc('month', day)::DATE AS month, from_s,
    lead(from_s) OVER (PARTITION BY timezone ORDER BY day) AS to_s,
    zone_key, zone_key + day_number AS day_key, day_number * 86400 - from_s AS offset_s
FROM midnights QUALIFY to_s IS NOT NULL;
COMMENT ON VIEW zone_days IS 'When each day begins and ends in each site''s zone';

CREATE OR REPLACE VIEW reservation_spans AS
WITH versions AS (
    SELECT *, dense_rank() OVER (PARTITION BY site, reservation, starts_at ORDER BY valid_from NULLS FIRST) AS version
    FROM (
        SELECT site, reservation, starts_at, ends_at, hosts, valid_from, valid_to, source FROM rule_reservations
        UNION ALL BY NAME SELECT * EXCLUDE (topic) FROM rule_holders
    )
    -- Two sources may list the same reservation.
    QUALIFY source = max(source) OVER (PARTITION BY site, reservation, starts_at)
)
SELECT site, reservation, hosts, account, user_name, cores, gpus, source,
    epoch(greatest(starts_at, if(version > 1, valid_from, NULL))) AS start_s,
    -- A reservation that is changed while it lasts is listed again with a later start.
    epoch(least(ends_at, valid_to, min(starts_at) OVER (
        PARTITION BY site, reservation ORDER BY starts_at RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING EXCLUDE GROUP
    ))) AS end_s
FROM versions QUALIFY end_s > start_s;
COMMENT ON VIEW reservation_spans IS 'When each reservation was in force: a row with its hosts, and one for each holder';

-- This follows Slurm's hourly rollup, in which a job takes the whole reservation for as long as it runs there.
CREATE OR REPLACE VIEW idle_reservations AS
WITH held AS MATERIALIZED (
    FROM reservation_spans WHERE cores IS NOT NULL
), recorded AS (
    SELECT site, min(start_s) AS first_s, max(end_s) AS last_s, count(gpus) > 0 AS has_gpus,
        count(billing) > 0 AS has_billing
    FROM job_spans, (SELECT 1 FROM held LIMIT 1) GROUP BY site
), memberships AS (
    SELECT site, account, user_name FROM rule_shares WHERE user_name IS NOT NULL AND valid_to IS NULL
), charged AS (
    -- A user stands for each of their accounts.
    SELECT DISTINCT held.site, reservation, cores, held.user_name,
        coalesce(gpus, if(has_gpus, 0, NULL)) AS gpus, if(has_billing, 0, NULL)::DOUBLE AS billing_hours,
        coalesce(memberships.account, held.account) AS group_name,
        greatest(start_s, floor(first_s / 3600) * 3600) AS start_s,
        -- It is not known to have been idle after the last job or harvest.
        least(end_s, greatest(last_s, epoch(try_cast(cursor ->> 'until' AS TIMESTAMPTZ)))) AS end_s
    FROM held JOIN recorded USING (site) LEFT JOIN cursors USING (source) LEFT JOIN memberships
        ON held.site = memberships.site AND held.user_name = memberships.user_name
        AND coalesce(held.account = memberships.account, true)
    WHERE held.account IS NULL OR held.user_name IS NULL OR memberships.account IS NOT NULL
        OR held.site NOT IN (SELECT site FROM memberships)
), hours AS MATERIALIZED (
    SELECT * REPLACE (greatest(start_s, hour * 3600) AS start_s, least(end_s, hour * 3600 + 3600) AS end_s)
    FROM (SELECT *, unnest(range(floor(start_s / 3600)::BIGINT, ceil(end_s / 3600)::BIGINT)) AS hour FROM charged
        WHERE end_s > start_s)
), openings AS (
    SELECT site, reservation, start_s, unnest(hosts) AS host FROM reservation_spans
), inside AS (
    -- sacct names no reservation for a job that started in its first second.
    SELECT site, coalesce(job.reservation, openings.reservation) AS reservation, start_s, end_s
    FROM (FROM job_spans WHERE reservation IS NOT NULL OR start_s IN (SELECT start_s FROM openings)) job
    LEFT JOIN (SELECT site, start_s, host, min(reservation) AS reservation FROM openings GROUP BY ALL) openings
        USING (site, start_s, host)
), used AS (
    SELECT site, reservation, span.start_s, sum(least(job.end_s, span.end_s) - greatest(job.start_s, span.start_s)) AS used_s
    FROM (
        SELECT site, reservation, start_s, end_s,
            unnest(range(floor(start_s / 3600)::BIGINT, ceil(end_s / 3600)::BIGINT)) AS hour
        FROM inside
    ) job JOIN (SELECT DISTINCT site, reservation, hour, start_s, end_s FROM hours) span USING (site, reservation, hour)
    WHERE job.end_s > span.start_s AND job.start_s < span.end_s GROUP BY ALL
), idle AS (
    SELECT *, end_s - start_s - coalesce(used_s, 0) AS idle_s,
        count(*) OVER (PARTITION BY site, reservation, start_s) AS holders
    FROM hours LEFT JOIN used USING (site, reservation, start_s) WHERE idle_s > 0
), general_rates AS (
    -- As for jobs, the entry that gives more keys wins, then the one that begins later, then the one written later.
    SELECT *, ((site IS NOT NULL)::INTEGER + (account IS NOT NULL)::INTEGER, coalesce(valid_from, '-infinity'), place)
        AS precedence
    FROM rates WHERE coalesce(queue, qos, gpu_model) IS NULL
)
SELECT idle.site, reservation, group_name, user_name, start_s, end_s, billing_hours,
    floor(cores * idle_s / holders) / 3600 AS core_hours, floor(gpus * idle_s / holders) / 3600 AS gpu_hours,
    coalesce(arg_max(factor, precedence), 1) * (
        core_hours * arg_max(per_core_hour, precedence) + coalesce(gpu_hours * arg_max(per_gpu_hour, precedence), 0)
    ) AS cost
FROM idle LEFT JOIN general_rates rate
    ON (rate.site IS NULL OR lower(rate.site) = lower(idle.site))
    AND (rate.account IS NULL OR lower(rate.account) = lower(group_name))
    AND start_s >= coalesce(epoch(valid_from), '-inf') AND start_s < coalesce(epoch(valid_to), 'inf')
GROUP BY idle.site, reservation, group_name, user_name, start_s, end_s, billing_hours, core_hours, gpu_hours;
COMMENT ON VIEW idle_reservations IS 'The idle time of each reservation that is charged to each of its holders, by the hour';

CREATE OR REPLACE VIEW usage_spans AS
SELECT *, true AS is_job, wall_s * cores / 3600 AS core_hours, held_s * gpus / 3600 AS gpu_hours,
    held_s * billing / 3600 AS billing_hours
FROM job_spans
UNION ALL BY NAME
SELECT *, false AS is_job FROM idle_reservations;
COMMENT ON VIEW usage_spans IS 'All that is charged: the counted jobs, and the idle time of reservations';

CREATE OR REPLACE VIEW usage_parts AS
WITH days AS MATERIALIZED (
    FROM zone_days
), offsets AS (
    SELECT timezone, any_value(zone_key) AS zone_key, min(offset_s) AS least_offset_s, max(offset_s) AS most_offset_s
    FROM days GROUP BY timezone
), candidates AS (
    -- The days that a span may touch, whichever of its zone's offsets is in force.
    SELECT span.*, coalesce(zone_key, 0) + unnest(coalesce(range(
        floor((start_s + coalesce(least_offset_s, 0)) / 86400)::BIGINT,
        floor((end_s + coalesce(most_offset_s, 0)) / 86400)::BIGINT + 1
    ), [NULL])) AS day_key
    FROM usage_spans span LEFT JOIN (site_zones JOIN offsets USING (timezone)) zone
        ON span.site IS NOT DISTINCT FROM zone.site
)
SELECT candidates.* EXCLUDE (day_key), day, month, from_s AS day_start_s, to_s AS day_end_s,
    if(end_s > start_s, (least(end_s, to_s) - greatest(start_s, from_s)) / (end_s - start_s), 1) AS share,
    (start_s < from_s) IS NOT TRUE AS is_first, (end_s > to_s) IS NOT TRUE AS is_last
FROM candidates LEFT JOIN days USING (day_key)
WHERE start_s IS NULL OR start_s < to_s AND (end_s > from_s OR start_s = from_s) AND to_s > from_s;
COMMENT ON VIEW usage_parts IS 'Each of usage_spans once for each day on which it ran. Multiply its amounts by share';
