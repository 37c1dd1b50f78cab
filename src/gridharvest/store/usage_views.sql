-- Views for the usual questions. Time is split over the site's days, and a job is counted on the last on which it ran.
-- Running jobs count up to when they were last seen. They have no score or efficiency yet, so those views leave them out.

CREATE OR REPLACE VIEW usage_daily AS
SELECT day, site, group_name, user_name, count(*) FILTER (is_last AND is_job) AS jobs,
    sum(share * core_hours) AS core_hours, sum(share * cpu_s) / 3600 AS cpu_hours, sum(share * gpu_hours) AS gpu_hours,
    sum(share * energy_kwh) AS energy_kwh, sum(share * billing_hours) AS billing_hours,
    sum(if(is_job, 0, share * usage_parts.core_hours)) AS reserved_core_hours,
    sum(if(energy_basis = 'apportioned', share, 0) * usage_parts.energy_kwh) AS apportioned_kwh,
    sum(if(energy_basis = 'estimated', share, 0) * usage_parts.energy_kwh) AS estimated_kwh
FROM usage_parts GROUP BY ALL;
COMMENT ON VIEW usage_daily IS 'Usage by day, site, group and user';

CREATE OR REPLACE VIEW hs23_monthly AS
WITH parts AS (SELECT *, share * core_hours AS hours FROM usage_parts WHERE is_job AND state NOT IN ('running', 'suspended'))
SELECT month, site, group_name, count(*) FILTER (is_last) AS jobs, sum(hours) AS core_hours,
    sum(hours * hs23) AS hs23_hours, sum(share * cpu_s * hs23) / 3600 AS hs23_cpu_hours,
    sum(if(hs23 IS NULL, 0, hours)) / nullif(sum(hours), 0) AS scored_share
FROM parts GROUP BY ALL;
COMMENT ON VIEW hs23_monthly IS 'HS23-hours by month, site and VO; scored_share is the part of the core-hours that has a score';

CREATE OR REPLACE VIEW workload_daily AS
SELECT day, site, workload, count(*) FILTER (is_last) AS jobs, count(*) FILTER (is_last AND state = 'completed') AS done,
    count(*) FILTER (is_last AND state IN ('failed', 'timeout', 'out_of_memory', 'node_fail')) AS failed,
    sum(if(is_last AND state = 'completed', work_units, NULL)) AS work_units, sum(share * core_hours) AS core_hours
FROM usage_parts WHERE is_job GROUP BY ALL;
COMMENT ON VIEW workload_daily IS 'Done and failed jobs of each production or workload, by day and site';

CREATE OR REPLACE VIEW failures_daily AS
SELECT day, site, host, state, coalesce(failure_reason, 'exit code ' || nullif(exit_code, 0), state) AS reason,
    count(*) FILTER (is_last) AS jobs, sum(share * core_hours) AS core_hours
FROM usage_parts WHERE is_job AND state IN ('failed', 'timeout', 'out_of_memory', 'node_fail') GROUP BY ALL;
COMMENT ON VIEW failures_daily IS 'Failed jobs and the time lost, by day, site, host and reason';

CREATE OR REPLACE VIEW efficiency_monthly AS
WITH parts AS (
    SELECT *, share * wall_s AS run_s FROM usage_parts
    WHERE is_job AND state NOT IN ('running', 'suspended') AND suspect IS NULL AND wall_s > 0
)
SELECT month, site, group_name, user_name, count(*) FILTER (is_last) AS jobs, sum(run_s * cores) / 3600 AS core_hours,
    sum(if(cores > 0, share * cpu_s, NULL)) / sum(if(cpu_s IS NULL, NULL, run_s * cores)) AS cpu_efficiency,
    sum(if(requested_memory_bytes > 0, max_rss_bytes * run_s, NULL))
        / nullif(sum(if(max_rss_bytes IS NULL, NULL, requested_memory_bytes * run_s)), 0) AS memory_efficiency,
    sum(if(time_limit_s > 0, run_s, NULL)) / nullif(sum(share * time_limit_s), 0) AS time_limit_efficiency
FROM parts GROUP BY ALL;
COMMENT ON VIEW efficiency_monthly IS 'Used over requested CPU, memory and time, by month, site, group and user; each from the jobs that report both';

CREATE OR REPLACE VIEW waits_daily AS
WITH waited AS (
    SELECT day, site, queue, count(*) AS jobs, count(queued_s) AS queued_jobs,
        avg(wait_s) AS mean_wait_s, quantile_cont(wait_s, [0.5, 0.95]) AS waits, max(wait_s) AS max_wait_s,
        avg(queued_s) AS mean_queued_s, quantile_cont(queued_s, [0.5, 0.95]) AS queued, max(queued_s) AS max_queued_s
    FROM usage_parts WHERE is_job AND is_first AND wait_s IS NOT NULL GROUP BY ALL
)
SELECT day, site, queue, jobs, mean_wait_s, waits[1] AS median_wait_s, waits[2] AS p95_wait_s, max_wait_s,
    queued_jobs, mean_queued_s, queued[1] AS median_queued_s, queued[2] AS p95_queued_s, max_queued_s
FROM waited;
COMMENT ON VIEW waits_daily IS 'Waits from submission (wait) and from eligibility (queued), by day of start, site and queue';
