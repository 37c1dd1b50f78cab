-- One view for each kind of rule in adapters/rules.py.

CREATE OR REPLACE VIEW rule_schedulers AS
SELECT site,
    facts ->> 'backend' AS backend,
    facts ->> 'cluster' AS cluster,
    (facts ->> 'is_assumed')::BOOLEAN AS is_assumed,
    (facts -> 'topics')::VARCHAR[] AS topics,
    facts ->> 'order' AS job_order,
    facts ->> 'backfill' AS backfill,
    (facts ->> 'default_time_limit_s')::DOUBLE AS default_time_limit_s,
    (facts ->> 'main_pass_delay_s')::DOUBLE AS main_pass_delay_s,
    (facts ->> 'main_pass_gap_s')::DOUBLE AS main_pass_gap_s,
    (facts ->> 'backfill_interval_s')::DOUBLE AS backfill_interval_s,
    (facts ->> 'backfill_window_s')::DOUBLE AS backfill_window_s,
    (facts ->> 'backfill_resolution_s')::DOUBLE AS backfill_resolution_s,
    (facts ->> 'backfill_depth')::BIGINT AS backfill_depth,
    (facts -> 'weights')::MAP(VARCHAR, DOUBLE) AS weights,
    (facts ->> 'max_age_s')::DOUBLE AS max_age_s,
    (facts ->> 'favor_small')::BOOLEAN AS favor_small,
    facts ->> 'fair_share_formula' AS fair_share_formula,
    (facts ->> 'half_life_s')::DOUBLE AS half_life_s,
    (facts ->> 'priority_period_s')::DOUBLE AS priority_period_s,
    (facts ->> 'shares_by_user')::BOOLEAN AS shares_by_user,
    (facts ->> 'keep_node_counts')::BOOLEAN AS keep_node_counts,
    facts ->> 'preempt_by' AS preempt_by,
    facts ->> 'preempt_mode' AS preempt_mode,
    (facts ->> 'requeue_delay_s')::DOUBLE AS requeue_delay_s,
    (facts ->> 'meters_own_gpus')::BOOLEAN AS meters_own_gpus,
    (facts ->> 'whole_nodes')::BOOLEAN AS whole_nodes,
    (facts ->> 'counts_memory')::BOOLEAN AS counts_memory,
    (facts ->> 'enforces_limits')::BOOLEAN AS enforces_limits,
    valid_from, valid_to, source, topic
FROM rule_records WHERE kind = 'scheduler';
COMMENT ON VIEW rule_schedulers IS 'How each site orders and starts waiting jobs';

CREATE OR REPLACE VIEW rule_nodes AS
SELECT site,
    facts ->> 'host' AS host,
    (facts ->> 'cores')::BIGINT AS cores,
    (facts ->> 'memory_bytes')::BIGINT AS memory_bytes,
    (facts ->> 'gpus')::BIGINT AS gpus,
    facts ->> 'gpu_model' AS gpu_model,
    (facts -> 'features')::VARCHAR[] AS features,
    (facts ->> 'weight')::BIGINT AS weight,
    valid_from, valid_to, source, topic
FROM rule_records WHERE kind = 'node';
COMMENT ON VIEW rule_nodes IS 'The nodes that each scheduler lists';

CREATE OR REPLACE VIEW rule_partitions AS
SELECT site,
    facts ->> 'queue' AS queue,
    (facts -> 'hosts')::VARCHAR[] AS hosts,
    if(json_contains(facts -> 'unstated', '"is_default"'), NULL, facts ->> 'is_default')::BOOLEAN AS is_default,
    (facts ->> 'tier')::BIGINT AS tier,
    (facts ->> 'priority')::DOUBLE AS priority,
    facts ->> 'preempt_mode' AS preempt_mode,
    facts ->> 'qos' AS qos,
    if(json_contains(facts -> 'unstated', '"whole_nodes"'), NULL, facts ->> 'whole_nodes')::BOOLEAN AS whole_nodes,
    (facts ->> 'max_time_s')::DOUBLE AS max_time_s,
    (facts -> 'billing')::MAP(VARCHAR, DOUBLE) AS billing,
    valid_from, valid_to, source, topic
FROM rule_records WHERE kind = 'partition';
COMMENT ON VIEW rule_partitions IS 'Queues and their nodes. NULL hosts are all nodes';

CREATE OR REPLACE VIEW rule_qos AS
SELECT site,
    facts ->> 'qos' AS qos,
    (facts ->> 'priority')::DOUBLE AS priority,
    (facts -> 'preempts')::VARCHAR[] AS preempts,
    facts ->> 'preempt_mode' AS preempt_mode,
    (facts ->> 'usage_factor')::DOUBLE AS usage_factor,
    valid_from, valid_to, source, topic
FROM rule_records WHERE kind = 'qos';
COMMENT ON VIEW rule_qos IS 'Qualities of service';

CREATE OR REPLACE VIEW rule_shares AS
SELECT site,
    facts ->> 'account' AS account,
    facts ->> 'parent' AS parent,
    facts ->> 'user' AS user_name,
    (facts ->> 'shares')::DOUBLE AS shares,
    (facts ->> 'priority_factor')::DOUBLE AS priority_factor,
    valid_from, valid_to, source, topic
FROM rule_records WHERE kind = 'share';
COMMENT ON VIEW rule_shares IS 'The account tree: the shares of each account, and of each user in it';

CREATE OR REPLACE VIEW rule_limits AS
SELECT site,
    facts ->> 'queue' AS queue,
    facts ->> 'qos' AS qos,
    facts ->> 'account' AS account,
    facts ->> 'user' AS user_name,
    facts ->> 'per' AS per,
    facts ->> 'resource' AS resource,
    facts ->> 'gpu_model' AS gpu_model,
    (facts ->> 'most')::BIGINT AS most,
    valid_from, valid_to, source, topic
FROM rule_records WHERE kind = 'limit';
COMMENT ON VIEW rule_limits IS 'The most that running jobs may hold. A limit applies to the jobs that match all of its queue, qos, account and user_name';

CREATE OR REPLACE VIEW rule_exemptions AS
SELECT site,
    facts ->> 'queue' AS queue,
    facts ->> 'qos' AS qos,
    facts ->> 'account' AS account,
    facts ->> 'user' AS user_name,
    facts ->> 'per' AS per,
    facts ->> 'resource' AS resource,
    (facts ->> 'most')::BIGINT AS most,
    valid_from, valid_to, source, topic
FROM rule_records WHERE kind = 'exemption';
COMMENT ON VIEW rule_exemptions IS 'A user, account or queue that a limit for each one does not bind';

CREATE OR REPLACE VIEW rule_licences AS
SELECT site,
    facts ->> 'licence' AS licence,
    (facts ->> 'total')::BIGINT AS total,
    valid_from, valid_to, source, topic
FROM rule_records WHERE kind = 'licence';
COMMENT ON VIEW rule_licences IS 'What is counted for a whole site';

CREATE OR REPLACE VIEW rule_reservations AS
SELECT site,
    facts ->> 'reservation' AS reservation,
    (facts ->> 'starts_at')::TIMESTAMPTZ AS starts_at,
    (facts ->> 'ends_at')::TIMESTAMPTZ AS ends_at,
    (facts -> 'hosts')::VARCHAR[] AS hosts,
    valid_from, valid_to, source, topic
FROM rule_records WHERE kind = 'reservation';
COMMENT ON VIEW rule_reservations IS 'Reservations. One that was deleted early has a valid_to before its end';

CREATE OR REPLACE VIEW rule_holders AS
SELECT site,
    facts ->> 'reservation' AS reservation,
    (facts ->> 'starts_at')::TIMESTAMPTZ AS starts_at,
    (facts ->> 'ends_at')::TIMESTAMPTZ AS ends_at,
    facts ->> 'account' AS account,
    facts ->> 'user' AS user_name,
    (facts ->> 'cores')::BIGINT AS cores,
    (facts ->> 'gpus')::BIGINT AS gpus,
    valid_from, valid_to, source, topic
FROM rule_records WHERE kind = 'holder';
COMMENT ON VIEW rule_holders IS 'The accounts and users that share the charge for each reservation''s idle time';

CREATE OR REPLACE VIEW rule_outages AS
SELECT site,
    facts ->> 'host' AS host,
    (facts ->> 'starts_at')::TIMESTAMPTZ AS starts_at,
    (facts ->> 'ends_at')::TIMESTAMPTZ AS ends_at,
    facts ->> 'state' AS state,
    valid_from, valid_to, source, topic
FROM rule_records WHERE kind = 'outage';
COMMENT ON VIEW rule_outages IS 'Spans in which a node took no jobs';

CREATE OR REPLACE VIEW rule_unmodelled AS
SELECT site,
    facts ->> 'setting' AS setting,
    facts ->> 'value' AS value,
    facts ->> 'queue' AS queue,
    facts ->> 'qos' AS qos,
    facts ->> 'account' AS account,
    facts ->> 'user' AS user_name,
    facts ->> 'reservation' AS reservation,
    valid_from, valid_to, source, topic
FROM rule_records WHERE kind = 'unmodelled';
COMMENT ON VIEW rule_unmodelled IS 'Settings that affect scheduling and that the simulator leaves out';
