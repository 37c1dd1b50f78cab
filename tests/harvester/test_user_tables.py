"""Calendars, tariffs, accept files and inventories as people save them."""

from datetime import UTC, datetime

import pytest

from gridharvest.common.errors import InputError
from gridharvest.harvester.user_files.demand_response import read_demand_response
from gridharvest.harvester.user_files.downtime import read_downtime
from gridharvest.harvester.user_files.inventories import read_inventory


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (path := tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return path

    return save


def scenario(key, table):
    (path := table.with_name("response.yaml")).write_text(f"{key}: {table.name}")
    return read_demand_response(path)


@pytest.mark.parametrize(
    "text",
    [
        "Planned stops\r\n\r\nSTART;End\r\n13.07.2026 02:00;14.07.2026 02:00\r\n;\r\n",
        "start,end\n202607130200,20260714T020000\n",
        "start,end\n2026-07-13 00:00 UTC,2026-07-14T05:30+05:30\n",
    ],
)
def test_a_calendar_in_other_spellings(saved, text):
    (span,) = read_downtime(saved(text), "Europe/Paris")
    assert (span.start, span.end) == (datetime(2026, 7, 13, tzinfo=UTC), datetime(2026, 7, 14, tzinfo=UTC))


def test_a_tariff_with_compact_dates_and_a_typeset_minus(saved):
    tariff = scenario("tariff", saved("time;price\n20260713;\N{MINUS SIGN}0,02\n")).tariff
    assert tariff == {datetime(2026, 7, 13, tzinfo=UTC): -0.02}


def test_hours_of_the_day_are_not_taken_for_unix_seconds(saved):
    with pytest.raises(InputError, match="time needs dates"):
        scenario("tariff", saved("time,price\n0,0.1\n13,0.2\n"))


@pytest.mark.parametrize(
    ("text", "jobs"),
    [
        ("job_id\n007\n2\n", ["007", "2"]),
        ("Job ID;Accepted?\n007;YES\n2;No\n3;\n", ["007"]),
        ("job_id,accept\n1,\n2,\n", []),
    ],
)
def test_only_jobs_that_say_so_accept(saved, text, jobs):
    assert scenario("accept", saved(text)).accept.jobs == jobs


@pytest.mark.parametrize(
    ("site", "encoding"), [("Zoë", "cp1252"), ("Zoë", "utf-8"), ("a\N{MINUS SIGN}1", "utf-8"), ("Zoë", "utf-16")]
)
@pytest.mark.parametrize("end", ["", "\n"])
def test_text_keeps_its_letters(saved, site, encoding, end):
    (host,) = read_inventory(saved(f"host,cores,site\nwn1,4,{site}{end}", encoding))
    assert (host.site, host.cores, host.memory_bytes) == (site, 4, None)


def test_one_cell_shows_that_points_mark_thousands(saved):
    hosts = read_inventory(saved("host,cores,memory_bytes\nwn1,1.024,8.000.000\n"))
    assert [(host.cores, host.memory_bytes) for host in hosts] == [(1024, 8_000_000)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("host;memory_gb\nwn1;1.024\n", "decimal point or a thousands point"),
        ("host,cores\nwn1,1.024\n", "write a whole number"),
        ("host,cores\nwn1,-4\n", "cores cannot be -4"),
        ("host,memory_gb\nwn1,inf\n", "memory_gb: cannot read"),
    ],
)
def test_an_inventory_s_doubtful_numbers_are_refused(saved, text, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        read_inventory(saved(text))


@pytest.mark.parametrize(
    "start", ["2026-07-13 8:00 PM", "2026/07/13 08:00:00 pm", "2026-07-13 18:00 GMT", "13.07.26 20:00"]
)
def test_what_follows_the_clock_counts(saved, start):
    (span,) = read_downtime(saved(f"start,end\n{start},2027-01-01\n"), "Europe/Paris")
    assert span.start == datetime(2026, 7, 13, 18, tzinfo=UTC)


@pytest.mark.parametrize("start", ["2026-07-13 08:00:00 CEST", "2026-07-13 08:00 UTC+2", "26-07-13"])
def test_a_time_is_never_read_in_part(saved, start):
    with pytest.raises(InputError, match=r"line 2: .* as 2026-07-01"):
        read_downtime(saved(f"start,end\n{start},2027-01-01\n"))


def test_refusals_under_another_heading_do_not_become_consent(saved):
    with pytest.raises(InputError, match="no column is called accept"):
        scenario("accept", saved("job_id,flexible\n1,no\n2,yes\n"))
