import csv
import json

import pytest

from gridharvest.analysis.demand_response.indexes import flattened
from gridharvest.analysis.simulation.simulate import simulate
from gridharvest.common.errors import InputError, SimulationError
from gridharvest.harvester.user_files.demand_response import read_demand_response
from gridharvest.simulator.site_files import read_site_file
from tests.support.demand_response import compared, window

JOBS = """job_id,submitted_at,wall_s,cpu_s,cores,user_name,workload,extra
1,2026-07-01T13:00:00Z,3600,3600,1,ann,md,"{""QOS"": ""Green""}"
2,2026-07-01T13:00:00Z,3600,1800,1,=bob,io,"{""comment"": ""it's flexible""}"
3,2026-07-01T13:00:00Z,3600,,1,cy,io,
4,2026-07-01T13:00:00Z,3600,,1,cy,,
"""
SITE = """format: 1
name: example
nodes:
  - name: standard
    count: 100
    cores: 1
    speed: 1.0
    power: {off_w: 5, idle_w: 100, busy_w: 300, saving: {speed: 0.5, idle_w: 60, busy_w: 150}}
scheduler:
  policy: easy
"""
WINDOWS = "windows:\n  - {start: 2026-07-01T13:00:00Z, end: 2026-07-01T17:00:00Z, method: saving, share: 0.25}\n"


@pytest.fixture
def centre(store):
    store.load_text(JOBS, "jobs.csv")
    (store.folder / "site.yaml").write_text(SITE)
    return store


def run(store, text):
    (path := store.folder / "cut.yaml").write_text(f"{text}\n{WINDOWS}")
    with store.connect() as connection:
        site = read_site_file(store.folder / "site.yaml")
        return simulate(connection, site, demand_response=read_demand_response(path))


def test_the_command_compares_with_the_run_without_fallback(centre):
    (centre.folder / "cut.yaml").write_text("accept: {users: [ann, =bob]}\ntariff: 0.5\n" + WINDOWS)
    files = ["--jobs-out", "j.csv", "--power-out", "p.csv", "--users-out", "u.csv"]
    result = json.loads(centre.cli("simulate", "site.yaml", "--demand-response", "cut.yaml", *files, "--json").stdout)
    assert result["baseline_energy_j"] == 100 * 100 * 7200 + 4 * 200 * 3600
    assert result["energy_j"] == (75 * 100 + 25 * 60) * 7200 + 2 * 200 * 3600 + 90 * (7200 + 5400)
    keys = ("jobs", "mean_wait_increase_s", "mean_run_increase_s")
    assert [[result[group][key] for key in keys] for group in ("declared", "undeclared")] == [[2, 0, 2700], [2, 0, 0]]
    jobs, power, users = (list(csv.DictReader((centre.folder / name).read_text().splitlines())) for name in files[1::2])
    assert [job["run_increase_s"] for job in jobs] == ["3600.0", "1800.0", "0.0", "0.0"]
    assert [(row["time"][11:16], row["power_w"]) for row in power] == [
        ("13:00", "9580.0"),
        ("14:00", "9180.0"),
        ("14:30", "9090.0"),
    ]
    assert [user["user_name"] for user in users] == ["'=bob", "ann", "cy"]
    assert "break_even_discount" in centre.cli("simulate", "site.yaml", "--demand-response", "cut.yaml").stdout


@pytest.mark.parametrize(
    ("accept", "run_increase_s"),
    [
        ("{share: 1}", [3600, 1800, 1800, 3600]),
        ("{workloads: [io]}", [0, 1800, 1800, 0]),
        ("{jobs: [4], users: [ann]}", [3600, 0, 0, 3600]),
        ("{extra: {qos: green}}", [3600, 0, 0, 0]),
        ('{extra: {comment: "*\'s flex*"}}', [0, 1800, 0, 0]),
        ("{file: ids.csv}", [3600, 0, 1800, 0]),
        ("answers.csv", [0, 0, 0, 3600]),
    ],
)
def test_ways_to_declare(centre, accept, run_increase_s):
    (centre.folder / "ids.csv").write_text("job_id\n1\n3\n")
    (centre.folder / "answers.csv").write_bytes(b"\xef\xbb\xbfJob_ID;Accept\r\n1;No\r\n\r\n4;YES\r\n")
    assert run(centre, f"accept: {accept}").jobs["run_increase_s"].tolist() == run_increase_s


def test_a_share_is_exact_and_a_greater_one_takes_the_same_jobs(centre):
    few, more = (run(centre, f"accept: {{share: {share}, seed: 3}}").jobs["declared"] for share in (0.25, 0.5))
    assert (few.sum(), more.sum(), (few & more).sum()) == (1, 2, 1)


def test_names_that_match_nothing_and_assumed_figures_are_noted(centre):
    (centre.folder / "site.yaml").write_text("name: bare\nnodes: [{name: old, count: 4, cores: 1}]")
    result = run(centre, "accept: {users: [ann, anne]}")
    notes = " ".join(result.notes)
    assert all(words in notes for words in ("match no job: anne", "assumed power figures for old", "70% of the speed"))
    assert result.document()["power_assumed"]


def test_series_are_read_from_files(centre):
    (centre.folder / "price.csv").write_text("Time;Price\n2026-07-01 14:00;0,50\n2026-07-01 13:00;0,10\n")
    figures = run(centre, f"accept: {{users: [ann]}}\ntariff: price.csv\ncarbon: {[0] * 14 + [400] * 10}").document()
    # 1,000 W of idle draw are saved in both hours; ann's job draws 110 W less in the first and 90 W more in the second.
    assert figures["money_saved"] == pytest.approx(1.11 * 0.1 + 0.91 * 0.5)
    assert figures["co2_saved_kg"] == pytest.approx(0.91 * 0.4)


def test_rebound_discount_and_credits():
    scenario = {"tariff": 1, "reward_per_kwh": 2, "price_per_core_hour": 10}
    rows = (0, 3600, 1), (0, 3600, 1), (0, 3600, 1), (14_400, 7200, 1)
    users = {"user": list("abcb"), "declared": [True, True, False, True]}
    result = compared(3, [window(0, 3600, "stop")], *rows, scenario=scenario, **users)
    figures, kwh = result.figures, 3.6e6
    assert figures["in_windows"]["energy_saved_j"] / kwh == pytest.approx(0.885)
    assert (figures["energy_saved_j"] / kwh, figures["rebound_j"] / kwh) == pytest.approx((0.285, 0.6))
    assert (figures["in_windows"]["peak_saved_w"], figures["peak_saved_w"]) == (885, 0)
    money = 0.285 + 2 * 0.885
    assert (figures["money_saved"], figures["break_even_discount"]) == pytest.approx((money, money / 40))
    assert result.users["flat_credit"].tolist() == pytest.approx([money / 4, money * 3 / 4, 0])
    assert result.users["delay_credit"].tolist() == pytest.approx([money / 2, money / 2, 0])


@pytest.mark.parametrize(
    ("text", "rows", "message"),
    [
        ("windows: [{hours: [13, 17], method: stop}]", "", "line 1: windows.0.: say how much falls back"),
        ("windows: [{start: 2026-07-01, method: stop, share: 1}]", "", "needs start and end"),
        ("accept: {share: 50}", "", "accept.share: Input should be less than or equal to 1"),
        ("tariff: [1, 2]", "", "tariff: List should have at least 24 items"),
        ("accept: rows.csv", "job_id,accept\n1,maybe\n", "line 2: accept is 'maybe'"),
        ("tariff: rows.csv", "time,eur\n2026-07-01,1\n", "needs the columns time and price_per_kwh"),
        ("tariff: rows.csv", "time,price\n2026-07-01,1\n2026-07-02,\n", "line 3: each row needs time and price"),
        ("carbon: rows.csv", "time,value\n2026-07-01,1\n2026-07-01,2\n", "line 3: this time already has"),
    ],
)
def test_mistakes_are_named(tmp_path, text, rows, message):
    (tmp_path / "rows.csv").write_text(rows)
    (path := tmp_path / "cut.yaml").write_text(text)
    with pytest.raises((SimulationError, InputError), match=message):
        read_demand_response(path)


def test_a_run_in_which_no_job_fits_saves_nothing():
    result = compared(1, [window(0, 100, "stop")], (0, 10, 2), scenario={"tariff": [1] * 24})
    assert (result.figures["energy_saved_j"], result.figures["undeclared"]["jobs"], len(result.users)) == (0, 0, 0)


def test_power_read_in_small_parts_adds_up_to_the_same(monkeypatch):
    jobs = [(10 * number, 100 + 7 * number, 1) for number in range(30)]
    whole = compared(4, [window(100, 900, "saving")], *jobs)
    expected = flattened(whole.figures)
    monkeypatch.setattr("gridharvest.analysis.demand_response.power._STEPS_AT_A_TIME", 7)
    parted = compared(4, [window(100, 900, "saving")], *jobs)
    assert len(list(parted.power_in_parts())) > 3
    assert flattened(parted.figures) == pytest.approx(expected)
