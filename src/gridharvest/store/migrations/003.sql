-- A rule's fields are JSON, and views give them types, so that other back ends' rules need no further migration.
CREATE TABLE rule_records (
    source VARCHAR NOT NULL,
    site VARCHAR NOT NULL,
    topic VARCHAR NOT NULL,
    kind VARCHAR NOT NULL,
    facts JSON NOT NULL,
    valid_from TIMESTAMPTZ,
    valid_to TIMESTAMPTZ,
    stored_at TIMESTAMPTZ NOT NULL
);
COMMENT ON TABLE rule_records IS 'Storage behind the views of scheduling rules; query the views. A NULL bound is open';
