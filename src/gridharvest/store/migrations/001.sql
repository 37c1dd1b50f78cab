-- No table has an index: one would double the file's size, and merges join by hash anyway.

CREATE TABLE store_info (format_version INTEGER NOT NULL, views_digest VARCHAR NOT NULL);
COMMENT ON TABLE store_info IS 'The version of this file''s layout';

CREATE TABLE job_records (
    source VARCHAR NOT NULL,
    backend VARCHAR NOT NULL,
    site VARCHAR,
    job_id VARCHAR NOT NULL,
    attempt INTEGER NOT NULL,
    kind VARCHAR NOT NULL,
    parent_job_id VARCHAR,
    counted BOOLEAN NOT NULL,
    state VARCHAR NOT NULL,
    native_state VARCHAR,
    exit_code INTEGER,
    failure_reason VARCHAR,
    user_name VARCHAR,
    group_name VARCHAR,
    queue VARCHAR,
    job_name VARCHAR,
    workload VARCHAR,
    submitted_at TIMESTAMPTZ,
    started_at TIMESTAMPTZ,
    ended_at TIMESTAMPTZ,
    wait_s DOUBLE,
    wall_s DOUBLE,
    cpu_s DOUBLE,
    time_limit_s DOUBLE,
    cores INTEGER,
    nodes INTEGER,
    gpus INTEGER,
    host VARCHAR,
    hosts VARCHAR[],
    cpu_model VARCHAR,
    cpu_model_raw VARCHAR,
    db12 DOUBLE,
    hs23 DOUBLE,
    max_rss_bytes BIGINT,
    requested_memory_bytes BIGINT,
    net_rx_bytes BIGINT,
    net_tx_bytes BIGINT,
    disk_read_bytes BIGINT,
    disk_write_bytes BIGINT,
    energy_j DOUBLE,
    work_units DOUBLE,
    suspect VARCHAR,
    extra JSON,
    -- Derived from other tables and records; the view lays them over the reported values.
    inventory_cpu_model VARCHAR,
    inventory_cpu_model_raw VARCHAR,
    inventory_hs23 DOUBLE,
    rule_workload VARCHAR,
    layer_parent VARCHAR,
    layer_role VARCHAR,
    probe JSON,
    absorbed BOOLEAN
);
COMMENT ON TABLE job_records IS 'Storage behind the jobs view; query the view';

CREATE TABLE rejects (
    source VARCHAR NOT NULL,
    backend VARCHAR NOT NULL,
    site VARCHAR,
    file VARCHAR NOT NULL,
    position BIGINT,
    text VARCHAR,
    reason VARCHAR NOT NULL,
    rejected_at TIMESTAMPTZ NOT NULL,
    job_id VARCHAR,
    read_options JSON
);
COMMENT ON TABLE rejects IS 'Each record that could not be read';
COMMENT ON COLUMN rejects.file IS 'File, command or address that the record came from';
COMMENT ON COLUMN rejects.position IS 'Line number, or record number where the format has no lines';
COMMENT ON COLUMN rejects.read_options IS 'The site, time zone and column mapping that it was read with';

CREATE TABLE site_facts (
    site VARCHAR,
    timezone VARCHAR,
    cores INTEGER,
    nodes INTEGER,
    valid_from TIMESTAMPTZ,
    valid_to TIMESTAMPTZ,
    staff_groups VARCHAR[] NOT NULL,
    interactive_queues VARCHAR[] NOT NULL,
    configured BOOLEAN NOT NULL
);
COMMENT ON TABLE site_facts IS 'Storage behind the sites view; query the view';

CREATE TABLE hosts (
    site VARCHAR,
    host VARCHAR NOT NULL,
    cpu_model VARCHAR,
    cpu_model_raw VARCHAR,
    cores INTEGER,
    memory_bytes BIGINT,
    hs23 DOUBLE,
    valid_from TIMESTAMPTZ,
    valid_to TIMESTAMPTZ,
    source VARCHAR NOT NULL
);
COMMENT ON TABLE hosts IS 'Hardware inventory. A NULL bound is open';

CREATE TABLE workload_rules (
    place INTEGER NOT NULL,
    name VARCHAR NOT NULL,
    job_name VARCHAR,
    workload VARCHAR,
    user_name VARCHAR,
    group_name VARCHAR,
    queue VARCHAR,
    site VARCHAR
);
COMMENT ON TABLE workload_rules IS 'The configuration''s rules for workload labels';

CREATE TABLE cursors (source VARCHAR NOT NULL, cursor JSON NOT NULL);
COMMENT ON TABLE cursors IS 'How far each source has been harvested';

CREATE TABLE gaps (source VARCHAR NOT NULL, noticed_at TIMESTAMPTZ NOT NULL, description VARCHAR NOT NULL);
COMMENT ON TABLE gaps IS 'Periods whose records were gone before they could be harvested';

CREATE TABLE forgotten_users (
    salt VARCHAR NOT NULL,
    digest VARCHAR NOT NULL,
    length INTEGER NOT NULL,
    site VARCHAR,
    pseudonym VARCHAR
);
COMMENT ON TABLE forgotten_users IS 'Digests of the names that are kept out of the store. No pseudonym means removed';
