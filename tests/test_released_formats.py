"""What a release wrote must open, whole, in every later one."""

import hashlib
from importlib.resources import files

import duckdb
import pytest
import yaml

import gridharvest
from tests.adapters.slurm.rule_samples import QOS, load_rules
from tests.adapters.swf.samples import JOBS

RELEASED_MIGRATIONS = {
    "001.sql": "87b69685a6849fa9",
    "002.sql": "40c45f02fa0d14d3",
    "003.sql": "b21b3b591c535500",
    "004.sql": "9f31d2ff08c9872b",
    "005.sql": "07e854bc250df5d4",
    "006.sql": "a3b82c61314875f5",
}
# Synthetic, with every key that `calibrate` writes in format 1.
SITE_FILE_1 = """\
format: 1
name: synthetic
synthetic: true
timezone: Europe/Paris
nodes:
  - name: amd-epyc-9354
    count: 4
    cores: 16
    memory_gib: 128
    speed: 1.8
    cpu_model: AMD EPYC 9354
    placement: whole
    power: {off_w: 4, idle_w: 64, busy_w: 160, assumed: true}
recorded_speeds: {AMD EPYC 9354: 1.8}
scheduler:
  policy: multifactor
  default_time_limit_s: 86400
  dispatch_delay_s: 5
  drain_s: 7200
  capacity: [{share: 0.9}, {since: '2026-06-29T12:00:00Z', share: 0.8}]
  priority: {queues: {main: -300}, size_s: 3600, length: 0.5, fair_share_s: 0}
  limits:
    - {user: prod1, min_cores: 1, max_cores: 3, jobs: 64, at_most_s: 9000, at_most_waiting: 40}
    - {queue: main, per: group, cores: 32}
    - {longer_than_s: 14400, jobs: 0, days: [mon, tue], hours: [8, 17]}
  holds: [{share: 0.05, mean_s: 600}]
work:
  by_hour: [1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1]
  by_weekday: [1.2, 1.2, 1.2, 1.2, 1.2, 0.5, 0.5]
  profiles:
    - {name: mc, jobs_per_day: 90, cores: {'1': 1.0}, wall_s: [1, 2, 3, 4, 5, 6, 7, 8], core_hours_per_day: 30,
       speed: 1.8, limit_factor: 3, memory_gib_per_core: 4, burst: 1.1, queue: main, cpu_efficiency: 0.9}
"""


def migration(name):
    return files("gridharvest.store").joinpath("migrations", name).read_bytes()


def test_no_released_migration_is_edited():
    names = [file.name for file in files("gridharvest.store").joinpath("migrations").iterdir()]
    assert {name: hashlib.sha256(migration(name)).hexdigest()[:16] for name in names} == RELEASED_MIGRATIONS


def test_a_store_of_format_1_keeps_its_jobs(store):
    with duckdb.connect(store.path) as old:
        old.execute(migration("001.sql").decode())
        old.execute("""
            INSERT INTO store_info VALUES (1, 'earlier views');
            INSERT INTO job_records (source, backend, job_id, attempt, kind, counted, state, wall_s, rule_workload)
            VALUES ('import', 'csv', 'old', 1, 'job', true, 'completed', 60, 'fold')""")
    store.load_text(JOBS)
    assert store.rows("SELECT wall_s, workload FROM jobs WHERE job_id = 'old'") == [{"wall_s": 60, "workload": "fold"}]


@pytest.mark.long
@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_store_makes_room_for_the_rules_and_keeps_its_owners_objects(store, version):
    with duckdb.connect(store.path) as old:
        for name in sorted(RELEASED_MIGRATIONS)[:version]:
            old.execute(migration(name).decode())
        old.execute(f"""
            INSERT INTO store_info VALUES ({version}, 'earlier views');
            INSERT INTO job_records (source, backend, job_id, attempt, kind, counted, state)
            VALUES ('import', 'csv', 'old', 1, 'job', true, 'completed');
            CREATE TABLE rule_records AS SELECT 1 AS mine;
            CREATE VIEW rule_qos AS SELECT 2 AS mine""")
    assert store.rows("FROM rule_qos") == []
    load_rules(store, QOS)
    assert (store.job()["job_id"], store.value("SELECT count(*) FROM rule_qos")) == ("old", 3)
    assert (store.value("FROM rule_records_own"), store.value("FROM rule_qos_own")) == (1, 2)


@pytest.mark.long
@pytest.mark.parametrize("version", [1, 3])
def test_an_earlier_store_has_its_shared_energy_apportioned_and_keeps_its_owners_rates(store, version):
    with duckdb.connect(store.path) as old:
        for name in sorted(RELEASED_MIGRATIONS)[:version]:
            old.execute(migration(name).decode())
        old.execute(f"""
            INSERT INTO store_info VALUES ({version}, 'earlier views');
            INSERT INTO job_records (
                source, backend, job_id, attempt, kind, counted, state, started_at, ended_at, hosts, cores, energy_j
            )
            SELECT 'import', 'slurm', range, 1, 'job', true, 'completed', '2026-03-01 10:00Z', '2026-03-01 11:00Z',
                ['c1'], 8, 1440000
            FROM range(4);
            CREATE TABLE rates AS SELECT 1 AS mine""")
    shares = "SELECT DISTINCT energy_kwh, energy_basis, energy_j FROM jobs WHERE backend = 'slurm'"
    expected = [{"energy_kwh": 0.1, "energy_basis": "apportioned", "energy_j": 1440000}]
    assert store.rows(shares) == expected
    store.load_text(JOBS)
    assert (store.rows(shares), store.value("FROM rates_own")) == (expected, 1)


def test_a_site_file_of_format_1_keeps_every_value(tmp_path):
    (tmp_path / "site.yaml").write_text(SITE_FILE_1)
    site = gridharvest.read_site_file(tmp_path / "site.yaml")
    assert site.model_dump(mode="json", exclude_unset=True) == yaml.safe_load(SITE_FILE_1)


def test_a_row_with_no_id_gets_the_id_that_it_always_got(store):
    store.load_text("wall_s,cores\n5,1\n5,1\n")
    assert [job["job_id"] for job in store.jobs()] == ["7bcd8bc4b65fa526-1", "7bcd8bc4b65fa526-2"]
