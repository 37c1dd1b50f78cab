import inspect
import json
import shlex
from datetime import date, datetime

import click
import numpy as np
import pandas as pd
import pytest

import gridharvest
from gridharvest import AnalysisError, Selection
from gridharvest.cli.main import main
from tests.support.docs import code_blocks
from tests.support.job_tables import load_jobs
from tests.support.store import Store, utc

COMMANDS = ["perf", "profile", "plan", "characterize", "report", "calibrate", "validate", "simulate", "sweep", "export"]
COLUMNS = ["job_id", "site", "user_name", "group_name", "queue", "workload", "submitted_at"]
JOBS = [
    ("a", "north", "ann", "admins", "short", "14287024", "2026-07-01T00:00Z"),
    ("b", "north", "o'neil", "physics", "long", "mc-1", "2026-07-02T00:00Z"),
    ("c", "south", "ann", "admins", "long", "mc-2", "2026-07-03T00:00Z"),
    ("d", "north", None, None, None, None, "2026-07-04T00:00Z"),
    ("e", None, "robot", "2", "short", "fit[1]", "2026-07-05T00:00Z"),
]


@pytest.fixture(scope="module")
def five(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("five"))
    load_jobs(store, pd.DataFrame(JOBS, columns=COLUMNS).assign(wall_s=60, cores=1))
    (store.folder / "gridharvest.yaml").write_text("sources: []\nsites: {north: {staff_groups: [admins]}}\n")
    assert (result := store.cli("harvest")).returncode == 0, result.stderr
    return store


@pytest.fixture(scope="module")
def connection(five):
    with five.connect() as connection:
        yield connection


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"site": "north"}, "abd"),
        ({"site": ["north", "south"]}, "abcd"),
        ({"site": ""}, "e"),
        ({"not_site": "north"}, "ce"),
        ({"user": ["o'neil", "robot"]}, "be"),
        ({"not_user": "ann"}, "bde"),
        ({"not_user": []}, "abcde"),
        ({"not_user": "*"}, "d"),
        ({"group": 2}, "e"),
        ({"not_group": pd.Series(["admins", "physics"])}, "de"),
        ({"queue": "long", "user": "ann"}, "c"),
        ({"not_queue": ("long", "short")}, "d"),
        ({"workload": np.int64(14287024)}, "a"),
        ({"workload": "mc-*", "not_workload": "mc-2"}, "b"),
        ({"workload": "fit[1]"}, "e"),
        ({"workload": "*"}, "abcde"),
        ({"not_staff": True}, "bcde"),
        ({"since": "2026-07-02", "until": date(2026, 7, 4)}, "bc"),
        ({"since": "2026-07-04T01:00+02:00"}, "de"),
        ({"until": np.datetime64("2026-07-02")}, "a"),
        ({"since": pd.Timestamp("2026-07-05")}, "e"),
    ],
    ids=str,
)
def test_filters_choose_jobs(connection, filters, expected):
    selection = Selection(**filters)
    selection.require_jobs(connection)
    assert "".join(connection.sql(f"FROM {selection.jobs} ORDER BY job_id").df()["job_id"]) == expected


def test_one_site_and_its_period_read_back_plainly():
    selection = Selection("north", datetime(2026, 7, 1))  # noqa: DTZ001
    assert (selection.site, selection.since, selection.until) == ("north", utc("2026-07-01"), None)
    assert Selection(["north"], "2026-07-01") == selection


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"since": "last week"}, "since: 'last week' is not a date"),
        ({"until": 1993}, "until takes a date such as"),
        ({"until": pd.NaT}, "until takes a date such as"),
        ({"user": {"ann": 1}}, "user takes a name"),
        ({"workload": 1.5}, "workload takes a name"),
        ({"not_queue": ["long", None]}, "not_queue takes a name"),
        ({"site": ["\udcff"]}, "site takes UTF-8 text"),
        ({"site": []}, "an empty list for site"),
        ({"not_staff": "no"}, "not_staff takes True or False"),
        ({"users": "ann"}, "'users' is no option"),
        ({"site": ["north", "east"]}, "no site 'east'; its sites are north, south"),
        ({"not_user": "anne"}, "no user 'anne'; its users are ann, o'neil, robot"),
        ({"workload": "reco*"}, "no workload 'reco"),
        ({"site": "south", "user": "robot"}, "no job at south passes all of these filters"),
        ({"since": "2027-01-01"}, "no jobs in that period"),
        ({"site": "south", "not_staff": True}, "no selected site says which groups are its staff"),
    ],
    ids=str,
)
def test_mistakes_are_named(connection, filters, message):
    with pytest.raises(AnalysisError, match=message):
        gridharvest.characterize(connection, **filters)


def test_functions_take_sites_and_keywords_in_place_of_a_selection(five, connection):
    assert gridharvest.characterize(connection, ["north", "south"], not_user="ann").jobs == 2
    assert list(gridharvest.profile(connection, workload=14287024).table["workload"]) == ["14287024"]
    with pytest.raises(AnalysisError, match=r"gridharvest\.connect"):
        gridharvest.characterize(five.path)


def test_every_public_analysis_checks_its_filters(connection, tmp_path):
    site = gridharvest.calibrate(connection, "north", search=False)
    needed = {"site": site, "jobs": 1, "out": tmp_path / "out", "format": "swf", "vary": {"policy": ["easy"]}}
    needed |= {"node_type": site.nodes[0].name, "p95_wait": 60, "selection": "north", "at": "2026-07-06"}
    checked = 0
    for function in (getattr(gridharvest, name) for name in gridharvest.__all__):
        parameters = inspect.signature(function).parameters if inspect.isfunction(function) else {}
        # A job may be described for a user who has never run one.
        if "selection" in parameters and function is not gridharvest.forecast_submission:
            given = {name: needed[name] for name in needed if name in parameters}
            with pytest.raises(AnalysisError, match="no user 'nobody'"):
                function(connection, **given, user="nobody")
            checked += 1
    assert checked > len(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_each_filter_once(name):
    options = main.get_command(click.Context(main), name).params
    for subject in ("site", "user", "group", "queue", "workload"):
        for flag in (f"--{subject}", f"--not-{subject}"):
            assert [option.multiple for option in options if flag in option.opts] == [True]


def test_the_command_line_repeats_and_excludes(five):
    words = ["--site", "north", "--site", "south", "--not-queue", "long", "--not-staff"]
    assert json.loads(five.cli("characterize", "--json", *words).stdout)["jobs"] == 1
    refused = five.cli("characterize", "--not-group", "admin")
    assert refused.returncode != 0
    assert "no group 'admin'" in refused.stderr


def test_a_site_that_names_no_staff_is_pointed_out(connection):
    notes = gridharvest.characterize(connection, ["north", "south"], not_staff=True).notes
    assert "At south: no staff groups are stated, so staff's jobs are not left out." in notes


@pytest.mark.long
def test_the_manuals_examples_run(five, monkeypatch, capsys):
    monkeypatch.chdir(five.folder)
    for line in "".join(code_blocks("docs/selections.md", "sh")).splitlines():
        assert (result := five.cli(*shlex.split(line)[1:])).returncode == 0, result.stderr
    (example,) = code_blocks("docs/selections.md", "python")
    exec(example, {})
    assert "14287024" in capsys.readouterr().out
