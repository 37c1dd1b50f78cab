from datetime import UTC, datetime

import pytest

import gridharvest
from gridharvest.adapters.contract import Host
from gridharvest.common.errors import InputError
from gridharvest.store.derived.hardware import observe_hosts
from gridharvest.store.publication import publishing
from tests.adapters.table.samples import workbook
from tests.support.sources import configure

pytestmark = pytest.mark.long

JOBS = """\
job_id,site,host,started_at,cpu_model
1,north,wn01.north.example,2024-01-01,
2,north,WN02,2026-01-01,
3,south,wn01,2026-01-01,
4,north,wn02,2026-01-01,Reported
"""


def models(store):
    return [job["cpu_model"] for job in store.jobs()]


def import_hosts(store, text, name="hosts.txt", **options):
    (store.folder / name).write_text(text)
    return gridharvest.import_hosts([store.folder / name], store.path, **options)


@pytest.mark.parametrize("jobs_first", [True, False])
def test_a_table_with_validity_dates_fills_only_what_is_unknown(store, jobs_first):
    table = 'Site;Host;CPU model;Valid from\nnorth;wn[01-02];E5-2660v3;\nnorth;wn[01,02];"epyc 7452";30.06.2025\n'
    steps = [lambda: store.load_text(JOBS), lambda: import_hosts(store, table)]
    for step in steps if jobs_first else reversed(steps):
        step()
    assert models(store) == ["Intel Xeon E5-2660 v3", "AMD EPYC 7452", None, "Reported"]


def test_lscpu_output_alone_or_gathered_and_its_correction(store):
    store.load_text(JOBS)
    import_hosts(store, "CPU(s):   64\nOn-line CPU(s) list: 0-63\n  Model name:  Old\n", "wn01.lscpu", site="south")
    assert models(store) == [None, None, "Old", "Reported"]
    import_hosts(store, "wn[01-02]: CPU(s): 8\nwn[01-02]: Model name: New\n", site="south")
    assert models(store) == [None, None, "New", "Reported"]
    assert store.value("SELECT list(cores) FROM hosts") == [8, 8]


def test_observed_hardware_changes_from_the_day_it_is_seen(store):
    store.load_text(JOBS)
    for year, model in ((2023, "Old"), (2024, None), (2025, "New"), (2026, "New")):
        with publishing(store.path) as draft:
            observe_hosts(draft, "slurm", [Host("wn01", model), Host("wn02", model)], datetime(year, 6, 1, tzinfo=UTC))
    assert models(store) == ["Old", "New", "New", "Reported"]
    assert store.value("SELECT count(*) FROM hosts") == 4


def test_the_configurations_rules_win_and_can_be_taken_back(store):
    store.load_text(JOBS)
    import_hosts(store, "host,cpu_model\nwn01,Imported\n")
    gridharvest.harvest(configure(store, hosts=[{"hosts": "wn[01-02]", "site": "north", "cpu_model": "Ruled"}]))
    assert models(store) == ["Ruled", "Ruled", "Imported", "Reported"]
    gridharvest.harvest(configure(store))
    assert models(store) == ["Imported", None, "Imported", "Reported"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("host,cpu_model\nwn[1-,X\n", "line 2: not a host list"),
        ("host,cpu_model\nwn[1-99999999],X\n", "line 2: .*more than 250,000"),
        ("host,cpu_model,cores\nwn1,X,many\n", 'line 2: cores: cannot read "many"'),
        ("host,colour\nwn1,red\n", "line 2: needs a host, and"),
        ("host,gpus\nwn1,0.5\n", "line 2: gpus is 0.5"),
        ("Dear all\n", "no hosts"),
    ],
)
def test_mistakes_name_the_line(store, text, message):
    with pytest.raises(InputError, match=message):
        import_hosts(store, text)


def test_gpus_and_features_from_a_workbook_and_the_configuration(store):
    rows = [
        ["Host", "GPUs", "GPU model", "Features"],
        ["g1", 4, "a100", "ib, nvme"],
        ["c1", 0],
        ["c2", None, None, "ib"],
    ]
    (store.folder / "hosts.xlsx").write_bytes(workbook(Notes=[["Read me"]], Hosts=rows))
    gridharvest.import_hosts([store.folder / "hosts.xlsx"], store.path)
    gridharvest.harvest(configure(store, hosts=[{"hosts": "g2", "gpus": 8, "gpu_model": "h100", "features": ["ib"]}]))
    assert [
        tuple(row.values()) for row in store.rows("SELECT host, gpus, gpu_model, features FROM hosts ORDER BY 1")
    ] == [
        ("c1", 0, None, None),
        ("c2", None, None, ["ib"]),
        ("g1", 4, "a100", ["ib", "nvme"]),
        ("g2", 8, "h100", ["ib"]),
    ]


def test_a_host_gives_its_gpu_model_to_the_jobs_that_had_gpus_even_if_first_seen_without(store):
    store.load_text("job_id,host,started_at,gpus\n1,g1,2024-01-01,2\n2,g1,2024-01-01,0\n")
    for year, gpus in ((2025, {}), (2026, {"gpus": 4, "gpu_model": "a100"})):
        with publishing(store.path) as draft:
            observe_hosts(draft, "slurm", [Host("g1", cores=8, **gpus)], datetime(year, 1, 1, tzinfo=UTC))
    assert [job["gpu_model"] for job in store.jobs()] == ["a100", None]
