-- How much of each site was allocated, down, reserved and idle. Instants are Unix seconds, and memory is in GiB.

CREATE OR REPLACE VIEW capacity_spans AS
WITH listed AS (
    -- A site's nodes come from the source that last changed them.
    SELECT site, arg_max(source, (stored_at, source)) AS source
    FROM rule_records SEMI JOIN rule_nodes USING (site, source) WHERE topic = 'nodes' GROUP BY site
), stated AS (
    SELECT site, max(cores) AS cores, valid_from,
        least(max(valid_to), lead(valid_from) OVER (PARTITION BY site ORDER BY valid_from NULLS FIRST)) AS valid_to
    FROM sites WHERE cores > 0 GROUP BY site, valid_from
), known AS (
    SELECT *, lower(split_part(host, '.', 1)) AS name FROM hosts
    WHERE cores > 0 AND (site IS NULL OR site NOT IN (SELECT site FROM listed))
), used AS (
    -- The jobs are read only if there is an inventory to hold them against.
    SELECT DISTINCT site, lower(split_part(host, '.', 1)) AS name
    FROM (SELECT DISTINCT site, host FROM job_records, (SELECT 1 FROM known LIMIT 1) WHERE host IS NOT NULL)
), inventory AS (
    -- A host that names no site belongs where it ran jobs.
    SELECT known.* REPLACE (coalesce(known.site, used.site) AS site)
    FROM known LEFT JOIN used ON known.name = used.name AND known.site IS NULL
    QUALIFY source = min(source) OVER (PARTITION BY coalesce(known.site, used.site), host)
), incomplete AS (
    -- An inventory that misses many of the hosts in use would make the site look overfull.
    SELECT used.site FROM used LEFT JOIN (SELECT DISTINCT site, name FROM inventory) found
        ON used.site IS NOT DISTINCT FROM found.site AND used.name = found.name
    GROUP BY used.site HAVING count(found.name) < 0.95 * count(*)
), sizes AS (
    SELECT 1 AS rank, 'the rules' AS basis, site, host, cores, memory_bytes, gpus, valid_from, valid_to
    FROM rule_nodes JOIN listed USING (site, source)
    UNION ALL BY NAME SELECT 2 AS rank, 'stated' AS basis, * FROM stated
    UNION ALL BY NAME
    SELECT 3 AS rank, 'the inventory' AS basis, site, host, cores, memory_bytes, gpus, valid_from, valid_to
    FROM inventory ANTI JOIN incomplete ON inventory.site IS NOT DISTINCT FROM incomplete.site
), amounts AS (
    SELECT *, unnest(['cores', 'memory', 'gpus']) AS resource, unnest([cores, memory_bytes / 2 ** 30, gpus]) AS amount
    FROM sizes
)
SELECT site, host, resource, amount, basis, coalesce(epoch(valid_from), '-inf') AS start_s,
    coalesce(epoch(valid_to), 'inf') AS end_s
FROM amounts WHERE amount > 0
QUALIFY rank = min(rank) OVER (PARTITION BY site, resource);
COMMENT ON VIEW capacity_spans IS 'Each site''s cores, memory and GPUs, from its rules, else its stated size, else its inventory';

CREATE OR REPLACE VIEW withheld_spans AS
WITH spans AS (
    SELECT site, host, epoch(starts_at) AS start_s, coalesce(epoch(ends_at), 'inf') AS end_s, 1 AS down, 0 AS reserved
    FROM rule_outages
    UNION ALL SELECT site, unnest(hosts), start_s, end_s, 0, 1 FROM reservation_spans
), changes AS (
    SELECT site, host, unnest([start_s, end_s]) AS at_s, unnest([down, -down]) AS down,
        unnest([reserved, -reserved]) AS reserved
    FROM spans WHERE end_s > start_s
)
SELECT site, host, at_s AS start_s, lead(at_s) OVER in_order AS end_s,
    CASE WHEN sum(sum(down)) OVER in_order > 0 THEN 'down' WHEN sum(sum(reserved)) OVER in_order > 0 THEN 'reserved' END AS state
FROM changes GROUP BY site, host, at_s
WINDOW in_order AS (PARTITION BY site, host ORDER BY at_s)
QUALIFY state IS NOT NULL;
COMMENT ON VIEW withheld_spans IS 'When each node was down or drained, or else reserved. No two spans of a node overlap';

CREATE OR REPLACE VIEW utilization_daily AS
WITH capacity AS MATERIALIZED (
    FROM capacity_spans
), used AS MATERIALIZED (
    SELECT site, day, reservation IS NOT NULL AS in_reservation, min(start_s) AS first_s, max(end_s) AS last_s,
        min(end_s) AS first_end_s, sum(share * wall_s) AS run_s,
        sum(share * core_hours) AS cores, sum(if(usage_parts.cores IS NULL, 0, share * wall_s)) AS cores_known_s,
        sum(share * held_s * requested_memory_bytes) / 3600 / 2 ** 30 AS memory,
        sum(if(requested_memory_bytes IS NULL, 0, share * wall_s)) AS memory_known_s, sum(share * gpu_hours) AS gpus
    FROM usage_parts WHERE is_job AND wall_s > 0 GROUP BY ALL
), recorded AS (
    -- With under 90% of the run time of a known size, a site would look idler than it was.
    SELECT site, min(first_s) AS first_s, max(last_s) AS last_s, min(first_end_s) AS first_end_s,
        {
            cores: sum(cores_known_s) >= 0.9 * sum(run_s), memory: sum(memory_known_s) >= 0.9 * sum(run_s),
            gpus: count(gpus) > 0
        } AS is_known
    FROM used GROUP BY site
), days AS MATERIALIZED (
    SELECT recorded.site, day, greatest(from_s, first_s) AS from_s, least(to_s, last_s) AS to_s,
        -- A log lacks the jobs that ended before it began.
        zone_days.to_s >= first_end_s AS is_complete, is_known
    FROM recorded LEFT JOIN site_zones ON recorded.site IS NOT DISTINCT FROM site_zones.site
    JOIN zone_days ON zone_days.timezone = coalesce(site_zones.timezone, 'UTC')
    WHERE zone_days.to_s > first_s AND zone_days.from_s < last_s
), spans AS (
    SELECT site, resource, 'capacity' AS state, start_s, end_s, sum(amount) AS amount FROM capacity GROUP BY ALL
    UNION ALL
    SELECT site, resource, state, greatest(node.start_s, withheld.start_s), least(node.end_s, withheld.end_s), sum(amount)
    FROM capacity node JOIN withheld_spans withheld USING (site, host)
    WHERE node.start_s < withheld.end_s AND withheld.start_s < node.end_s GROUP BY ALL
), offered AS (
    SELECT site, day, from_s, to_s, resource, is_complete, is_known,
        coalesce(sum(hours) FILTER (state = 'capacity'), 0) AS capacity_hours,
        coalesce(sum(hours) FILTER (state = 'down'), 0) AS down, coalesce(sum(hours) FILTER (state = 'reserved'), 0) AS reserved
    FROM (
        SELECT days.*, resource, state, amount * (least(end_s, to_s) - greatest(start_s, from_s)) / 3600 AS hours
        FROM days JOIN spans ON days.site IS NOT DISTINCT FROM spans.site AND start_s < to_s AND end_s > from_s
    ) GROUP BY ALL
), allocated AS (
    SELECT site, day, resource, sum(hours) AS hours, sum(if(in_reservation, hours, 0)) AS hours_in_reservations
    FROM (SELECT *, unnest(['cores', 'memory', 'gpus']) AS resource, unnest([cores, memory, gpus]) AS hours FROM used)
    GROUP BY ALL
), listed AS (
    SELECT site, bool_or(topic = 'outages') AS has_outages, bool_or(topic = 'reservations') AS has_reservations
    FROM rule_records GROUP BY site
), judged AS (
    SELECT offered.*, has_outages, has_reservations, coalesce(hours_in_reservations, 0) AS hours_in_reservations,
        CASE WHEN is_complete AND CASE offered.resource
            WHEN 'cores' THEN is_known.cores WHEN 'memory' THEN is_known.memory ELSE is_known.gpus
        END THEN coalesce(hours, 0) END AS allocated_hours,
        -- Jobs run on while a node drains, so what is down or reserved can only come out of what was not allocated.
        if(allocated_hours > capacity_hours, 0, capacity_hours - allocated_hours) AS free_hours
    FROM offered LEFT JOIN listed USING (site) LEFT JOIN allocated
        ON offered.site IS NOT DISTINCT FROM allocated.site AND offered.day = allocated.day
        AND offered.resource = allocated.resource
)
SELECT day, site, resource, capacity_hours, allocated_hours,
    CASE WHEN has_outages THEN least(down, free_hours) END AS down_hours,
    CASE WHEN has_reservations THEN least(greatest(reserved - hours_in_reservations, 0), free_hours - coalesce(down_hours, 0))
    END AS reserved_hours,
    free_hours - coalesce(down_hours, 0) - coalesce(reserved_hours, 0) AS idle_hours,
    allocated_hours / nullif(capacity_hours, 0) AS utilization, from_s AS start_s, to_s AS end_s
FROM judged;
COMMENT ON VIEW utilization_daily IS 'Hours of cores, GiB of memory and GPUs that were allocated, down, reserved and idle, by day and site';
