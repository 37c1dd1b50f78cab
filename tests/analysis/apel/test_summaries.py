import json
import re
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from gridharvest import AnalysisError
from gridharvest.analysis.apel.summaries import apel
from tests.support.job_tables import load_jobs
from tests.support.shared import shared
from tests.support.store import utc

pytestmark = pytest.mark.long

JOB = {
    "site": "NORTH",
    "group_name": "atlas",
    "user_name": "ana",
    "host": "n1",
    "nodes": 1,
    "cores": 8,
    "wall_s": 3600,
    "cpu_s": 25200,
    "hs23": 10,
    "ended_at": "2024-01-01T12:00:00Z",
}


def load(store, *changes):
    load_jobs(store, [JOB | change for change in changes])


def records_of(text):
    header, _, body = text.partition("\n")
    records = [dict(re.findall(r"(?m)^(\w+): (.*)$", record)) for record in body.split("%%")[:-1]]
    return header, records


def publish(store, months="2024-01", **options):
    """The result, and the records of all its messages."""
    with store.connect() as connection:
        result = apel(connection, months=months, out=store.folder / "out", **options)
    return result, [record for file in result.files for record in records_of(file.read_text())[1]]


def test_a_message_worked_out_on_paper(store):
    load(store, {}, {"user_name": "bo", "wall_s": 7200, "cpu_s": 50000, "hs23": 12.5, "ended_at": "2024-01-09T00:00Z"})
    result, _ = publish(store, submit_host="ce.example.org")
    assert result.files[0].read_text() == (
        "APEL-normalised-summary-message: v0.4\n"
        "Site: NORTH\nMonth: 1\nYear: 2024\nVO: atlas\nSubmitHost: ce.example.org\nInfrastructure: grid\n"
        "NodeCount: 1\nProcessors: 8\nEarliestEndTime: 1704110400\nLatestEndTime: 1704758400\n"
        "WallDuration: 10800\nCpuDuration: 75200\n"
        "NormalisedWallDuration: {HEPscore23: 126000}\nNormalisedCpuDuration: {HEPscore23: 877000}\n"
        "NumberOfJobs: 2\n%%\n"
    )
    (row,) = result.table.to_dict("records")
    assert (row["core_hours"], row["hs23_hours"]) == (24, 8 * 10 + 16 * 12.5)
    assert result.notes == []


def test_a_job_belongs_wholly_to_the_utc_month_of_its_end(store):
    ends = ["2024-01-31T23:59:59.7Z", "2024-02-01T00:30:00+01:00", "2024-02-01T00:00:00Z", "2024-03-01T00:00:00Z"]
    load(store, *({"ended_at": end} for end in ends))
    _, records = publish(store, ["2024-01", "2024-2"])
    assert [(each["Month"], each["NumberOfJobs"], each["WallDuration"]) for each in records] == [
        ("1", "2", "7200"),
        ("2", "1", "3600"),
    ]
    assert int(records[0]["LatestEndTime"]) == utc("2024-01-31T23:59:59").timestamp()


def test_the_default_is_last_month_and_this_one(store):
    first = datetime.now(UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    load(store, *({"ended_at": (first - timedelta(days=days)).isoformat()} for days in (0, 1, 40)))
    result, _ = publish(store, None)
    assert list(result.table["month"]) == [f"{first - timedelta(days=1):%Y-%m}", f"{first:%Y-%m}"]


@pytest.mark.parametrize(
    ("lack", "what"),
    [("hs23", "HS23 score"), ("cpu_s", "CPU time"), ("cores", "number of cores"), ("site", "site")],
)
def test_a_job_that_lacks_something_is_never_published_as_zero_or_dropped_unasked(store, lack, what):
    load(store, {}, {lack: None, "host": "n2", "nodes": None})
    with pytest.raises(AnalysisError, match=f"No {what} for 1 job.* n2"):
        publish(store)
    assert not (store.folder / "out").exists()
    result, (record,) = publish(store, skip_incomplete=True)
    assert record["NumberOfJobs"] == "1"
    assert re.match(f"Left out 1 job.* with no {what}", result.notes[0])


def test_what_is_assumed_fills_only_the_gaps_and_is_said(store):
    load(store, {}, {"hs23": None}, {"cpu_s": None})
    result, (record,) = publish(store, hs23=20, zero_cpu=True)
    assert record["NormalisedWallDuration"] == f"{{HEPscore23: {3600 * 40}}}"
    assert record["NormalisedCpuDuration"] == f"{{HEPscore23: {25200 * 30}}}"
    assert result.notes == [
        "The score is assumed for 1 job.",
        "The CPU time is too low, since it is unknown for 1 job.",
    ]


def test_work_is_counted_once_and_what_is_left_out_is_said(store):
    load(
        store,
        {"counted": True},
        {"counted": False, "kind": "pilot"},
        {"kind": "vm", "host": "cloud"},
        {"wall_s": None, "cpu_s": None, "hs23": None, "state": "cancelled"},
        {"ended_at": None},
    )
    result, (record,) = publish(store)
    assert record["NumberOfJobs"] == "1"
    reasons = [re.search("never started|virtual|no month", note)[0] for note in result.notes]
    assert reasons == ["never started", "virtual", "no month"]


def test_no_record_replaces_another_in_apel(store):
    """Its key is blind to letter case, and has no room for an unknown number of nodes."""
    load(
        store, {}, {"group_name": "ATLAS", "site": "north"}, {"group_name": "atlas_prd"}, {"nodes": None}, {"cores": 1}
    )
    _, records = publish(store, vos={"atlas_*": "atlas"}, site_names={"NORTH": "North"})
    assert [(each["VO"], each["NodeCount"], each["Processors"], each["NumberOfJobs"]) for each in records] == [
        ("atlas", "0", "8", "1"),
        ("atlas", "1", "1", "1"),
        ("atlas", "1", "8", "3"),
    ]


def test_users_are_named_only_if_asked(store):
    load(store, {}, {"user_name": "bo"}, {"user_name": "cyrus", "group_name": "Cyrus"})
    with pytest.raises(AnalysisError, match=r"names of users.*cyrus"):
        publish(store)
    result, _ = publish(store, vos={"Cyrus": "cms"})
    assert not re.search(r"(?i)\b(ana|bo|cyrus)\b", result.files[0].read_text())
    result, records = publish(store, users=True)
    assert sorted(each["GlobalUserName"] for each in records) == ["ana", "bo", "cyrus"]
    assert result.files[0].stat().st_mode & 0o007 == 0


def test_messages_hold_a_thousand_records_and_replace_those_of_the_same_month(store):
    load(store, {"ended_at": "2023-12-31T00:00Z"}, *({"user_name": f"u{number}"} for number in range(1001)))
    result, _ = publish(store, ["2023-12", "2024-01"], users=True)
    assert [len(records_of(file.read_text())[1]) for file in result.files] == [1, 1000, 1]
    publish(store)
    names = sorted(file.name for file in (store.folder / "out").iterdir())
    assert names == ["summaries-2023-12-001.apel", "summaries-2024-01-001.apel"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"months": "2024-13"}, "such as 2026-07"),
        ({"months": "2999-01"}, "has not begun"),
        ({"months": "2023-01"}, "from 2024-01 to 2024-01"),
        ({"since": "2024-01-01"}, "give --month"),
        ({"hs23": 0}, "above 0"),
        ({"vos": {"atals": "atlas"}}, "no group 'atals'"),
        ({"vos": {"atlas": "a\nSite: SOUTH"}}, "cannot read the VO"),
        ({"site_names": {"NORTH": "100%%"}}, "cannot read the Site"),
    ],
)
def test_refusals(store, options, message):
    load(store, {})
    with pytest.raises(AnalysisError, match=message):
        publish(store, **options)


def test_the_command(store):
    load(store, {"ended_at": "2024-01-20T00:00Z"}, {"group_name": "local", "ended_at": "2024-01-21T00:00Z"})
    options = ["--month", "2024-01", "--site-name", "UKI-NORTH", "--vo", "ops", "--vo", "atl*=atlas"]
    shown = store.cli("apel", *options)
    assert shown.stdout.splitlines()[2].split() == ["2024-01", "UKI-NORTH", "atlas", "1", "8.0", "80.0", "70.0"]
    assert "begin on 2024-01-20" in shown.stderr
    document = json.loads(store.cli("apel", *options, "--out", "out", "--json").stdout)
    assert [row["vo"] for row in document["table"]] == ["atlas", "ops"]
    assert document["files"] == ["out/summaries-2024-01-001.apel"]


def test_the_jobs_of_a_real_ce_give_its_own_summary(store):
    store.load(shared("servers/arc/captures/apel-car.xml"))
    _, theirs = records_of(shared("servers/arc/captures/apel-summary.txt").read_text())
    month = f"{theirs[0]['Year']}-{theirs[0]['Month']}"
    result, ours = publish(store, month, hs23=1, users=True)
    same = ["Site", "Month", "Year", "GlobalUserName", "NodeCount", "Processors", "EarliestEndTime"]
    same += ["WallDuration", "CpuDuration"]
    assert [[each[key] for key in same] for each in ours] == [[each[key] for key in same] for each in theirs]
    # ARC also counts the job that was cancelled while it waited.
    assert sum(int(each["NumberOfJobs"]) for each in theirs) - sum(int(each["NumberOfJobs"]) for each in ours) == 1
    assert "Left out 1 job that never started." in result.notes


def test_a_real_message_is_written_again_from_jobs_that_add_up_to_it(store):
    header, theirs = records_of(shared("data/apel/osg-summaries-2016-08.apel").read_text())
    jobs = []
    for record in theirs:
        wall_s, cpu_s, cores = (int(record[key]) for key in ("WallDuration", "CpuDuration", "Processors"))
        # A job of years would be refused as impossible.
        parts = 1 + wall_s // 10_000_000
        names = {"site": record["Site"], "group_name": record["VO"], "user_name": record["GlobalUserName"]}
        amounts = {"cores": cores, "wall_s": wall_s / parts, "cpu_s": cpu_s / parts}
        score = int(record["NormalisedWallDuration"]) / wall_s if wall_s else None
        jobs += [names | amounts | {"hs23": score or None, "ended_at": "2016-08-31T00:00Z"}] * parts
    load(store, *jobs)
    result, ours = publish(store, "2016-08", users=True, benchmark="hepspec")

    def totals(records):
        sums = Counter()
        for record in records:
            for field in ("WallDuration", "CpuDuration", "NormalisedWallDuration"):
                sums[record["Site"], record["VO"], record["Processors"], field] += int(record[field])
        return sums

    assert records_of(result.files[0].read_text())[0] == header
    assert set(ours[0]) == set(theirs[0])
    assert totals(ours) == totals(theirs)
