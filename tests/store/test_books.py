"""Each job's cost, estimated energy and CO2. Every expected figure is worked out by hand."""

import json

import pytest
from pytest import approx

import gridharvest
from gridharvest.common.errors import HarvesterError, InputError
from gridharvest.harvester.configuration.applying import apply_books
from gridharvest.harvester.configuration.model import load_configuration
from tests.support.books import MIDNIGHT, column, configure, job, load
from tests.support.store import utc

pytestmark = pytest.mark.long

RATES = """
currency: EUR
rates:
  - {qos: scavenger, factor: 0.25}
  - {gpu_model: A100, per_gpu_hour: 2}
  - {per_core_hour: 0.1}
  - {queue: fat, per_core_hour: 0, per_gb_hour: 0.01, per_node_hour: 1}
  - {account: industry, per_core_hour: 0, per_billing_hour: 0.5}
"""
NODE = "power: [{cores: 32, idle_w: 100, busy_w: 420}, {gpu_model: a100, gpu_w: 300}]"


def test_with_no_figures_nothing_is_made_up(store):
    load(store, job(1))
    assert column(store, "[energy_kwh, pue, co2_kg, cost]") == [[None] * 4]


@pytest.mark.parametrize("configured_first", [True, False])
def test_each_price_comes_from_the_entry_that_says_most_about_the_job(store, configured_first):
    if configured_first:
        configure(store, RATES)
    load(
        store,
        job(1, 0, 2),
        job(2, 0, 2, qos="scavenger"),
        job(3, tres="gres/gpu=2,gres/gpu:a100=2"),
        job(4, queue="fat", tres="mem=100G,node=1"),
        job(5, account="industry", tres="billing=20"),
        job(6, account="industry"),
        job(7, tres="gres/gpu=1,gres/gpu:h100=1"),
        job(8, 0, 0, account="industry"),
    )
    configure(store, RATES)
    assert column(store, "cost") == approx([1.6, 0.4, 0.8 + 4, 1 + 1, 10, None, None, 0])
    assert column(store, "[core_price, gpu_price]")[1:3] == [[0.025, None], [0.1, 2]]


def test_a_run_is_charged_at_the_rates_of_each_of_its_parts_on_the_sites_clock(store):
    load(store, job(1, -4, 2, cores=10), job(2, 0, 1, cores=10), job(3, -9, -8), site="north", timezone="UTC")
    configure(
        store,
        """
        sites: {north: {timezone: Europe/Berlin}}
        rates:
          - {per_core_hour: 2, valid_from: 2026-03-01}
          - {per_core_hour: 1, valid_from: 2026-02-28 22:00}
        """,
    )
    assert column(store, "cost") == approx([2 * 10 + 3 * 20, 20, None])
    steps, unchanged, _ = column(store, "cost_steps")
    hours = [[(start - MIDNIGHT.timestamp()) / 3600, cost] for start, _, cost in json.loads(steps)]
    assert (hours, unchanged) == ([approx([-3, 20]), approx([-1, 60])], None)


def test_a_suspended_job_pays_for_all_but_its_cores(store):
    configure(store, "rates: [{per_core_hour: 1, per_billing_hour: 100}]")
    store.load_text(
        "JobID|State|Start|End|ElapsedRaw|Suspended|AllocTRES\n"
        "1|COMPLETED|2026-03-01T00:00:00|2026-03-01T03:00:00|3600|02:00:00|billing=2,cpu=2\n"
    )
    assert column(store, "cost") == approx([2 + 100 * 2 * 3])
    assert store.value("SELECT sum(billing_hours) FROM usage_daily") == approx(2 * 3)


def test_a_job_with_no_dates_is_priced_only_by_figures_that_never_changed(store):
    store.load_text("job_id,wall_s,cores,energy_j\n1,3600,4,3600000\n", "jobs.csv")
    configure(store, "rates: [{per_core_hour: 1}]\nenergy: [{carbon: 100}]")
    assert column(store, "[cost, co2_kg]") == [approx([4, 0.1])]
    dated = "valid_from: 2026-01-01"
    configure(store, f"rates: [{{per_core_hour: 1, {dated}}}]\nenergy: [{{carbon: 100}}, {{carbon: 50, {dated}}}]")
    assert column(store, "[cost, co2_kg]") == [[None, None]]


def test_taking_the_figures_out_takes_out_what_followed_from_them(store):
    load(store, job(1))
    configure(store, f"{RATES}{NODE}\nenergy: [{{pue: 1.5, carbon: 100}}]")
    assert None not in column(store, "[energy_kwh, pue, co2_kg, cost]")[0]
    configure(store, "rates:")
    assert column(store, "[energy_kwh, pue, co2_kg, cost, core_price]") == [[None] * 5]


def test_energy_is_estimated_only_where_it_was_not_measured(store):
    configure(store, NODE)
    load(
        store,
        job(1, cores=8, nodes="c1"),
        job(2, cores=8, nodes="c2", cpu="02:00:00"),
        job(3, cores=8, nodes="c3", kwh=0.05),
        job(4, cores=8, nodes="g1", tres="gres/gpu=2,gres/gpu:a100=2"),
        job(5, cores=8, nodes="g2", tres="gres/gpu=2,gres/gpu:h100=2"),
    )
    assert column(store, "energy_kwh") == approx([0.105, 0.025 + 0.02, 0.05, 0.105 + 0.6, None])
    assert column(store, "energy_basis") == ["estimated", "estimated", "measured", "estimated", None]


def test_an_estimate_follows_an_inventory_that_comes_later(store):
    configure(store, "power: [{cpu_model: AMD EPYC 7452 32-Core Processor, cores: 64, idle_w: 100, busy_w: 400}]")
    load(store, job(1, cores=64))
    assert column(store, "energy_kwh") == [None]
    (hosts := store.folder / "hosts.csv").write_text("host,cpu_model\nc1,AMD EPYC 7452\n")
    gridharvest.import_hosts([hosts], store.path)
    assert column(store, "energy_kwh") == approx([0.4])


def test_power_is_looked_up_in_a_specpower_table_for_nodes_of_the_inventorys_size(store):
    (store.folder / "spec.csv").write_text(
        "HW_CPUName,HW_CPUsEnabled,HW_HardwareThreads,ActiveIdle,100_AvgPower\n"
        'AMD EPYC 7452,"64 cores, 2 chips",128,100,400\n'
    )
    configure(store, "hosts: [{hosts: c1, cpu_model: AMD EPYC 7452, cores: 128}]\npower: [{specpower: spec.csv}]")
    load(store, job(1, cores=64), job(2, nodes="other"))
    assert column(store, "energy_kwh") == approx([0.2, None])


def test_power_is_read_from_a_site_file(store):
    (store.folder / "site.yaml").write_text(
        "name: north\nnodes: [{name: cpu, count: 2, cores: 16, power: {idle_w: 60, busy_w: 200}}]\n"
    )
    configure(store, "power: [{site_file: site.yaml}]")
    load(store, job(1, cores=8))
    assert column(store, "energy_kwh") == approx([0.1])


def test_an_export_does_not_turn_estimates_into_measurements(store, tmp_path_factory):
    configure(store, NODE)
    load(store, job(1), job(2, nodes="c2", kwh=0.4), job(3, nodes="c2", kwh=0.4))
    other = type(store)(tmp_path_factory.mktemp("other"))
    with store.connect() as connection:
        connection.execute(f"COPY jobs TO '{other.folder / 'jobs.csv'}'")
    other.load(other.folder / "jobs.csv")
    assert column(other, "energy_j") == [None, 1_440_000, 1_440_000]


@pytest.mark.parametrize(
    "table",
    [
        "time,co2_g_per_kwh\n2026-03-01 00:00,100\n2026-03-01 01:00,300\n2026-03-01 02:00,500\n",
        "\ufeffGrid mix\r\nDATETIME;Carbon Intensity\r\n01.03.2026 02:00;500,0\r\n01.03.2026 00:00;100,0\r\n"
        "01.03.2026 01:00;300,0\r\n",
    ],
)
def test_co2_follows_the_series_and_the_pue_through_the_run(store, table):
    (store.folder / "grid.csv").write_bytes(table.encode())
    runs = [(0, 1), (0.5, 2.5), (2, 3), (2.5, 3.5), (-1, 1)]
    load(store, *(job(number, *run, nodes=f"c{number}", kwh=2) for number, run in enumerate(runs)))
    series = "{carbon: grid.csv, pue: 1.5}, {pue: 2, valid_from: 2026-03-01 02:00}"
    configure(store, f"energy: [{series}]")
    across = (0.5 * 100 * 1.5 + 300 * 1.5 + 0.5 * 500 * 2) / 1000
    assert column(store, "co2_kg") == approx([0.3, across, 2, None, None])
    assert column(store, "pue") == approx([1.5, 1.625, 2, 2, 1.5])
    configure(store, f"energy: [{{carbon: 200}}, {series}]")
    assert column(store, "co2_kg")[3:] == approx([2 * (0.5 + 0.2), 1.5 * (0.2 + 0.1)])


def test_a_sites_own_figure_wins_and_electricity_is_paid_with_the_pue(store):
    configure(store, "energy: [{site: north, carbon: 20}, {carbon: 400, pue: 1.25}]\nrates: [{per_kwh: 0.2}]")
    load(store, job(1, kwh=1), site="north")
    load(store, job(2, kwh=1), name="other.txt", site="south")
    assert column(store, "[co2_kg, cost]") == [approx([0.025, 0.25]), approx([0.5, 0.25])]


def test_import_brings_the_configurations_figures_and_an_unchanged_file_changes_nothing(store):
    (path := store.folder / "gridharvest.yaml").write_text(
        f"{RATES}budgets: [{{account: physics, cost: 100, gpu_hours: 5, valid_to: 2027-01-01}}]"
    )
    load(store, job(1), configuration=path)
    assert column(store, "cost") == approx([0.8])
    assert store.rows("SELECT unit, amount, currency, valid_to FROM budgets ORDER BY unit") == [
        {"unit": unit, "amount": amount, "currency": "EUR", "valid_to": utc("2027-01-01")}
        for unit, amount in (("cost", 100), ("gpu_hours", 5))
    ]
    before = store.path.stat().st_ino
    load_configuration(path).publish_to(store.path)
    assert (apply_books(path), store.path.stat().st_ino) == (False, before)
    path.write_text("rates: [{per_core_hour: 1}]")
    assert (apply_books(path), column(store, "cost")) == (True, [8])
    path.write_text("sites:")
    assert (apply_books(path), column(store, "cost")) == (False, [8])
    path.write_text("rates:")
    assert (apply_books(path), apply_books(path), column(store, "cost")) == (True, False, [None])


def test_dates_are_read_in_the_zone_that_the_first_import_gave(store):
    (path := store.folder / "gridharvest.yaml").write_text("rates: [{per_core_hour: 1, valid_from: 2026-03-01}]")
    load(store, job(1), site="north", timezone="Asia/Tokyo", configuration=path)
    assert column(store, "cost") == [8]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rates: [{queue: gpu}]", "give a price"),
        ("rates: [{per_core_hour: -1}]", r"rates\[0\].per_core_hour"),
        ("rates: [{per_cpu_hour: 1}]", "unknown key; did you mean per_"),
        ("rates: [{factor: 1, valid_from: 2026-02-01, valid_to: 2026-01-01}]", "valid_to must be after"),
        ("budgets: [{account: a}]", "give at least one of"),
        ("budgets: [{account: a, cost: 1}, {account: a, cost: 1}]", "a has two budgets of cost"),
        ("energy: [{pue: 0.8}]", r"energy\[0\].pue"),
        ("energy: [{carbon: 0.38}]", "looks like kilograms.*380"),
        ("energy: [{carbon: 380 g}]", "there is no file .*380 g"),
        ("power: [{idle_w: 100, busy_w: 400}]", "give all three"),
        ("power: [{cores: 8, idle_w: 400, busy_w: 100}]", "cannot be below idle_w"),
        ("power: [{cpu_model: AMD EPYC 7452}]", "give watts"),
    ],
)
def test_a_mistake_is_named_with_its_line(store, text, message):
    with pytest.raises(HarvesterError, match=f"gridharvest.yaml, line 2: .*{message}"):
        configure(store, f"currency: EUR\n{text}")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("2026-03-01,100\n2026-03-02,much\n", "line 3"),
        ("2026-03-01,0.1\n2026-03-02,0.3\n", "kilograms"),
        ("2026-03-01,100\n2026-03-02,-999\n", "-999 at 2026-03-02"),
        ("2026-03-01,100\n", "two rows"),
    ],
)
def test_check_finds_a_mistake_in_the_carbon_series(store, rows, message):
    (store.folder / "grid.csv").write_text(f"time,co2_g_per_kwh\n{rows}")
    (path := store.folder / "gridharvest.yaml").write_text("energy: [{carbon: grid.csv}]")
    with pytest.raises(InputError, match=f"grid.csv.*{message}"):
        gridharvest.check(path)
