-- Derived from the tables below and from the jobs on the same nodes; the view lays them over the reported energy.
ALTER TABLE job_records ADD COLUMN apportioned_energy_j DOUBLE;
ALTER TABLE job_records ADD COLUMN estimated_energy_j DOUBLE;
ALTER TABLE job_records ADD COLUMN pue DOUBLE;
ALTER TABLE job_records ADD COLUMN co2_kg DOUBLE;
ALTER TABLE job_records ADD COLUMN cost DOUBLE;
ALTER TABLE job_records ADD COLUMN cost_steps JSON;
ALTER TABLE job_records ADD COLUMN core_price DOUBLE;
ALTER TABLE job_records ADD COLUMN gpu_price DOUBLE;
ALTER TABLE job_records ADD COLUMN gb_price DOUBLE;

CREATE TABLE rates (
    place INTEGER NOT NULL,
    site VARCHAR,
    queue VARCHAR,
    qos VARCHAR,
    account VARCHAR,
    gpu_model VARCHAR,
    valid_from TIMESTAMPTZ,
    valid_to TIMESTAMPTZ,
    per_core_hour DOUBLE,
    per_node_hour DOUBLE,
    per_gpu_hour DOUBLE,
    per_gb_hour DOUBLE,
    per_billing_hour DOUBLE,
    per_kwh DOUBLE,
    factor DOUBLE,
    currency VARCHAR
);
COMMENT ON TABLE rates IS 'The configuration''s prices. NULL matches any job, and a NULL bound is open';

CREATE TABLE budgets (
    account VARCHAR NOT NULL,
    site VARCHAR,
    valid_from TIMESTAMPTZ,
    valid_to TIMESTAMPTZ,
    unit VARCHAR NOT NULL,
    amount DOUBLE NOT NULL,
    currency VARCHAR
);
COMMENT ON TABLE budgets IS 'What the configuration allocates to each account. A NULL site is all sites';
COMMENT ON COLUMN budgets.unit IS 'One of: cost, core_hours, gpu_hours, billing_hours';

CREATE TABLE power_figures (
    place INTEGER NOT NULL,
    site VARCHAR,
    queue VARCHAR,
    cpu_model VARCHAR,
    gpu_model VARCHAR,
    cores INTEGER,
    idle_w DOUBLE,
    busy_w DOUBLE,
    gpu_w DOUBLE
);
COMMENT ON TABLE power_figures IS 'What the configuration says that a node draws, and that each busy GPU adds';

CREATE TABLE energy_factors (
    place INTEGER NOT NULL,
    site VARCHAR,
    valid_from TIMESTAMPTZ,
    valid_to TIMESTAMPTZ,
    pue DOUBLE,
    co2_g_per_kwh DOUBLE,
    has_series BOOLEAN,
    readings VARCHAR
);
COMMENT ON TABLE energy_factors IS 'The configuration''s PUE and carbon figures. Query carbon_steps for those in force';

CREATE TABLE carbon_series (place INTEGER NOT NULL, from_s DOUBLE NOT NULL, to_s DOUBLE NOT NULL, co2_g_per_kwh DOUBLE);
COMMENT ON TABLE carbon_series IS 'The carbon series of the row of energy_factors with the same place, in Unix time';

CREATE TABLE carbon_steps (
    site VARCHAR NOT NULL,
    from_s DOUBLE NOT NULL,
    to_s DOUBLE NOT NULL,
    pue DOUBLE,
    co2_g_per_kwh DOUBLE,
    kg_per_kwh DOUBLE NOT NULL,
    integral DOUBLE NOT NULL,
    pue_integral DOUBLE NOT NULL,
    unknown_s DOUBLE NOT NULL
);
COMMENT ON TABLE carbon_steps IS 'The PUE and carbon intensity in force at each site, in Unix time. No site is ''''';
COMMENT ON COLUMN carbon_steps.kg_per_kwh IS 'CO2 for a kWh used at the nodes, with the PUE; 0 where unknown';
COMMENT ON COLUMN carbon_steps.integral IS 'kg_per_kwh times seconds, summed over the earlier steps';
COMMENT ON COLUMN carbon_steps.pue_integral IS 'The same for the PUE, which counts as 1 where unknown';
COMMENT ON COLUMN carbon_steps.unknown_s IS 'Seconds of the earlier steps that have no carbon intensity';
