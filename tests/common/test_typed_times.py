"""The same dates and durations through every entrance."""

import csv
import json
from datetime import datetime, timedelta

import click
import openpyxl
import pytest

import gridharvest
from gridharvest.adapters.tables.reading import Kind
from gridharvest.analysis.jobs.plain_values import as_instant
from gridharvest.analysis.planning.deadline import seconds_left
from gridharvest.cli.commands.sweep import command as sweep_command
from gridharvest.cli.options.common import Instant
from gridharvest.common.durations import seconds_in
from gridharvest.common.errors import AnalysisError, HarvesterError, InputError, SimulationError
from gridharvest.common.instants import parse_instant, utc_by_default
from gridharvest.harvester.configuration.model import load_configuration
from gridharvest.harvester.user_files.demand_response import read_demand_response
from gridharvest.harvester.user_files.tables import read_user_table
from gridharvest.simulator.site_files import read_site_file

DATES = {
    "2026-03-14": ["2026-03-14", "2026/3/14", "2026.03.14", "20260314", "14.03.2026", "14.3.26", "14/03/2026"],
    "2026-03-15": ["3/15/26", "15-03-2026", "3-15-2026", "15 Mar 2026", "15-MAR-26", "March 15, 2026", "Mar 15 2026"],
    "2026-02-01": ["01.02.2026"],
    "1998-03-14": ["3/14/98"],
    "2026-03-14T15:30": [
        "3/14/26 3:30 PM",
        "3/14/2026, 3:30:00 pm",
        "14.03.2026 15:30",
        "14.03.2026T15:30",
        "2026-03-14 3:30 PM",
        "2026-03-14T15:30:00Z",
        "2026-03-14 17:30 +02:00",
        "2026-03-14 10:30:00 -0500",
        "2026-03-14 15:30UTC",
        "2026/03/14 15:30 GMT",
        "14 March 2026 17:30 +0200",
        "3/14/26 10:30 AM -05:00",
        "Mar 14, 2026 3:30 PM UTC",
        "202603141530",
        "20260314T153000",
        "1773502200",
        "1773502200000",
        "1773502200000000000",
    ],
    "2026-03-14T15:30:05.5": ["14.03.2026 15:30:05.5", "1773502205.5"],
}
DURATIONS = {
    5400: ["5400s", "90 min", "90 Minutes", "1.5 h", "1,5h", "1h30m", "1 hr 30 mins", "1:30:00"],
    93605: ["26:00:05", "1-02:00:05", "1 day, 2:00:05", "1d 2h 5s"],
    93600: ["1-02:00"],
    302400: [".5w", "0.5 weeks"],
}


def saved(folder, text):
    path = folder / "file.yaml"
    path.write_text(text)
    return path


def source_with(folder, key, text):
    path = saved(folder, f"sources:\n  - name: a\n    type: slurm\n    {key}: {text}\n")
    return load_configuration(path).sources[0]


def in_option(text, folder):
    return Instant().convert(text, None, None)


def in_python(text, folder):
    return as_instant(text, "since")


def in_configuration(text, folder):
    return source_with(folder, "since", text).since


def in_site_file(text, folder):
    path = saved(folder, f"name: a\nnodes:\n  - name: n\n    cores: 1\n    count: 1\n    since: {text}\n")
    return read_site_file(path).nodes[0].since


def in_scenario(text, folder):
    (start,) = read_demand_response(saved(folder, f"tariff:\n  {text}: 2\n")).tariff
    return start


def in_sweep(text, folder):
    context = sweep_command.make_context("sweep", ["site.yaml", "--vary", f"nodes.n.since={json.dumps(text)}"])
    return datetime.fromisoformat(context.params["vary"]["nodes.n.since"][0])


def in_csv(text, folder, kind=Kind.TIME):
    with (folder / "table.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["name", "value"], ["a", text]])
    return read_user_table(folder / "table.csv", {"value": kind}, ["value"], "UTC")["value"][0]


def in_workbook(text, folder):
    workbook = openpyxl.Workbook()
    workbook.active.append(["name", "value"])
    workbook.active.append(["a", text])
    workbook.save(folder / "table.xlsx")
    return read_user_table(folder / "table.xlsx", {"value": Kind.TIME}, ["value"], "UTC")["value"][0]


every_entrance = pytest.mark.parametrize(
    "read", [in_option, in_python, in_configuration, in_site_file, in_scenario, in_sweep, in_csv, in_workbook]
)
REFUSALS = (click.BadParameter, AnalysisError, HarvesterError, InputError, SimulationError)


@every_entrance
def test_a_date_means_the_same_everywhere(read, tmp_path):
    meant = {text: utc_by_default(datetime.fromisoformat(iso)) for iso, texts in DATES.items() for text in texts}
    assert {text: utc_by_default(read(text, tmp_path)) for text in meant} == meant


@every_entrance
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2026", "day or the month first"),
        ("1/2/26 3:30 PM", "day or the month first"),
        ("26-07-13", "year first or last"),
        ("14.03.2026 15:30 CEST", "write"),
        ("31.02.2026", "write"),
        ("14.03.2026 13:30 PM", "write"),
    ],
)
def test_an_ambiguous_or_wrong_date_is_refused_everywhere(read, text, cause, tmp_path):
    with pytest.raises(REFUSALS, match=cause):
        read(text, tmp_path)


def test_the_harvesters_functions_take_dates_as_text(store):
    (hosts := store.folder / "hosts.csv").write_text("host,cores\nn1,8\n")
    (host,) = gridharvest.import_hosts([hosts], store.path, valid_from="14.03.2026 17:30 +02:00")
    assert host.valid_from == datetime.fromisoformat("2026-03-14T15:30Z")
    with pytest.raises(HarvesterError, match="the period is empty"):
        gridharvest.reharvest("15 Mar 2026", "14 Mar 2026")
    with pytest.raises(HarvesterError, match=r"until: .* day or the month first"):
        gridharvest.reharvest("2026-01-01", "01/02/2026")


def test_an_ambiguous_deadline_says_why_it_is_refused():
    with pytest.raises(AnalysisError, match="day or the month first"):
        seconds_left("01/02/2030")


def test_only_a_stated_zone_is_kept():
    assert parse_instant("3/14/26 3:30 PM").tzinfo is None
    assert parse_instant("3/14/26 3:30 PM +02:00").utcoffset() == timedelta(hours=2)


def test_a_duration_means_the_same_everywhere(tmp_path):
    for seconds, texts in DURATIONS.items():
        for text in texts:
            assert seconds_left(text) == seconds, text
            assert source_with(tmp_path, "timeout", text).timeout.total_seconds() == seconds, text
            assert in_csv(text, tmp_path, Kind.DURATION) == seconds, text


@pytest.mark.parametrize("text", ["", "5", "1:30", "1,500 s", "30m1h", "-5m", "2 months"])
def test_what_is_no_duration(text):
    assert seconds_in(text) is None
