"""Site, demand-response and configuration files as people type them."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import click
import pytest

from gridharvest.cli.commands.sweep import command as sweep_command
from gridharvest.common.errors import HarvesterError, SimulationError
from gridharvest.harvester.configuration.location import configured_store
from gridharvest.harvester.configuration.model import load_configuration
from gridharvest.harvester.user_files.demand_response import read_demand_response
from gridharvest.simulator.site_files import read_site_file, write_site_file

SITE = "name: a\nnodes:\n  - name: n\n    cores: 1\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (path := tmp_path / "file.yaml").write_bytes(text.encode(encoding))
        return path

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_keys_and_keywords_may_be_in_any_case_and_names_keep_theirs(saved, encoding):
    text = """\
Name: Zoë
TimeZone: europe/paris
NODES: [{Name: Old, Count: 2, Cores: 4, Placement: Whole, Power: {Idle-W: 1, Busy W: 2}}]
Scheduler:
  Priority: {Queues: {Long: 5, long: 6}}
  Limits: [{Per: USER, Jobs: 1, Days: [Mon, Tuesday]}]
"""
    site = read_site_file(saved(text.replace("\n", "\r\n"), encoding))
    assert (site.name, site.timezone) == ("Zoë", "Europe/Paris")
    assert (site.nodes[0].name, site.nodes[0].placement, site.nodes[0].power.busy_w) == ("Old", "whole", 2)
    assert site.scheduler.priority.queues == {"Long": 5, "long": 6}
    assert (site.scheduler.limits[0].per, site.scheduler.limits[0].days) == ("user", ["mon", "tue"])


def test_names_stay_as_typed(saved):
    names = ["0123", "no", "off", "1e3", "1.10", "123_4", "12:30", "2026-07-01", "0x1F"]
    scenario = read_demand_response(saved(f"accept:\n  users: [{', '.join(names)}]\n  extra: {{flex: yes}}"))
    assert (scenario.accept.users, scenario.accept.extra) == (names, {"flex": "yes"})


def test_numbers_are_decimal_and_clock_times_are_hours(saved):
    scenario = read_demand_response(
        saved("""\
tariff: 0,25
carbon: "3e2"
notice_s: 2:00:00
stretch_limits: Off
windows:
  - {Method: Stop, hours: [08:00, 13:30], months: [08, 010], cap_w: 1e3}
""")
    )
    assert (scenario.tariff, scenario.carbon, scenario.notice_s, scenario.stretch_limits) == (0.25, 300, 7200, False)
    (window,) = scenario.windows
    assert (window.method, window.hours, window.months, window.cap_w) == ("stop", (8, 13.5), [8, 10], 1000)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *((day, "2026-07-13") for day in ("20260713", "2026/07/13", "13.07.2026", "13/07/2026", "7/13/2026")),
        ("01.02.2026 8:30", "2026-02-01T08:30"),
        ("Jul 13, 2026 1:30 PM", "2026-07-13T13:30"),
        ("13 July 2026 13:30 +02:00", "2026-07-13T11:30Z"),
        ("2026-07-13 13:30 UTC", "2026-07-13T13:30Z"),
        ("1767225600", "2026-01-01T00:00Z"),
    ],
)
def test_dates_in_other_spellings(saved, typed, meant):
    site = read_site_file(saved(f"{SITE}    count: 1\n    since: {typed}\n"))
    assert site.nodes[0].since == datetime.fromisoformat(meant)
    assert read_demand_response(saved(f"tariff:\n  {typed}: 2\n")).tariff == {datetime.fromisoformat(meant): 2}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("count: 1.000", "decimal mark or a thousands mark"),
        ("speed: 1,250", "decimal mark or a thousands mark"),
        ("count: yes", "count: write a whole number"),
        ("Count: 1:30", "count: write a whole number"),
        ("count:", "count: has no value"),
        ("since: 01/02/2026", "day or the month first"),
        ("since: 2026", "is not a date"),
        ("since: 13:00", "is not a date"),
        ("Cores: 2", "the key Cores appears twice"),
        ("queues: {long: 1}", "write a list"),
        ("power: {idle_w: 1,5, busy_w: 2}", "a comma ends the value"),
        ("cpu_model: !env MODEL", "tags are not read"),
        ("cpu_model: Zoë", "save the file as UTF-8"),
    ],
)
def test_what_is_open_or_wrong_is_named_with_its_line(saved, line, message):
    with pytest.raises(SimulationError, match=f"line 5: .*{message}"):
        read_site_file(saved(f"{SITE}    {line}\n", "cp1252"))


def test_merged_keys_yield_to_a_mapping_s_own_and_survive_writing(saved):
    path = saved("name: 007\nnodes:\n  - &old {name: no, count: 1, cores: 2}\n  - {Count: 5, <<: *old, name: 1e3}\n")
    write_site_file(read_site_file(path), path)
    site = read_site_file(path)
    assert site.name == "007"
    assert [(node.name, node.count, node.cores) for node in site.nodes] == [("no", 1, 2), ("1e3", 5, 2)]


def test_a_configuration_as_typed(saved):
    path = saved("""\
Store: 010
Sources:
  - {Name: NO, Type: Slurm, Since: 13.07.2026, Every: 10 Minutes, Environment: {Umask: 022}}
Daemon: {Listen: no}
""")
    settings = load_configuration(path)
    (source,) = settings.sources
    assert settings.store == configured_store(path) == path.parent / "010"
    assert (source.name, source.environment, settings.daemon.listen) == ("NO", {"Umask": "022"}, None)
    assert (source.since, source.every) == (datetime(2026, 7, 13, tzinfo=UTC), timedelta(minutes=10))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("daemon: {every: 5}", "write a duration as 30s"),
        ("daemon: {every: 1:30}", "write a duration as 30s"),
        ("sources: [{name: north, type: slurm}]\nsites: {North: {timezone: Asia/Tokyo}}", "write site: North"),
    ],
)
def test_a_configuration_with_two_meanings_is_refused(saved, text, message):
    with pytest.raises(HarvesterError, match=message):
        load_configuration(saved(text))


def test_no_break_spaces_from_a_web_page_are_spaces(saved):
    text = SITE + "    count: 2\n"
    assert read_site_file(saved(text.replace(" ", "\xa0"))) == read_site_file(saved(text))


def test_every_command_finds_the_same_store_after_a_no_break_space(saved):
    path = saved("store:\xa0north.duckdb\n")
    assert load_configuration(path).store == configured_store(path) == path.parent / "north.duckdb"


@pytest.mark.parametrize(
    "text", ["<<: {store: north.duckdb}", "store: north.duckdb\nsites: {a: {cores: 1, cores: !mistake 2}}"]
)
def test_the_store_is_found_through_a_merge_and_beside_mistakes(saved, text):
    path = saved(text)
    assert configured_store(path) == path.parent / "north.duckdb"


def test_finding_the_store_loads_no_pydantic(saved):
    program = f"""
import pathlib, sys
from gridharvest.harvester.configuration.location import configured_store
configured_store(pathlib.Path({str(saved("store: a.duckdb"))!r}))
sys.exit("pydantic" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("accept.users=[0123, 1e3],[true]", [["0123", "1e3"], ["true"]]),
        ("nodes.old.count=010,20", [10, 20]),
        ("nodes.count=5", [5]),
        ("windows.0.cap_w=1e3,null", [1000.0, None]),
        ("scheduler.priority.queues.long=5", [5]),
        ("stretch_limits=True,false", [True, False]),
        ("tariff=0.25", [0.25]),
        ("load=0.8,1", [0.8, 1]),
        ("policy=easy,sjf", ["easy", "sjf"]),
    ],
)
def test_varied_values_have_the_type_of_their_key(typed, values):
    context = sweep_command.make_context("sweep", ["site.yaml", "--vary", typed])
    assert repr(context.params["vary"]) == repr({typed.partition("=")[0]: values})


@pytest.mark.parametrize("typed", ["policy", "policy=[", "load=&a [*a]", "load=1]: [2"])
def test_what_is_no_list_of_values_is_refused(typed):
    with pytest.raises(click.BadParameter, match="is not a setting and its values"):
        sweep_command.make_context("sweep", ["site.yaml", "--vary", typed])
