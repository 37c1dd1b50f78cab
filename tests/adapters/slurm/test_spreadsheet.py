"""A sacct dump that has been through a spreadsheet."""

import csv
import re

import pytest

from gridharvest.adapters import lines
from gridharvest.common.errors import InputError
from tests.adapters.slurm.samples import resaved
from tests.support.store import Store, assert_has, utc

pytestmark = pytest.mark.long

DUMP = """\
JobID|JobName|User|State|Submit|Start|End|Elapsed|AllocTRES|MaxRSS|NodeList
11|fold, again|José|COMPLETED|2026-03-14T10:00:00|2026-03-14T10:05:00|2026-03-14T11:05:00|01:00:00|cpu=4,node=2||wn[1,3]
11.batch|batch||COMPLETED|2026-03-14T10:05:00|2026-03-14T10:05:00|2026-03-14T11:05:00|01:00:00|cpu=2,node=1|2G|wn1
12|sim|bob|CANCELLED by 0|2026-03-02T13:00:00|None|2026-03-02T15:00:00|00:00:00|||None assigned
13|sim|bob|RUNNING|2026-03-02T13:00:00|2026-03-02T13:00:00|Unknown|02:00:00|cpu=1||wn2
"""


def with_dates(spelling, text=DUMP):
    return re.sub(r"(\d{4})-(\d\d)-(\d\d)T", spelling, text)


FORMS = {
    "commas": resaved(DUMP),
    "all quoted": resaved(DUMP, quoting=csv.QUOTE_ALL, delimiter="|"),
    "spaces": DUMP.replace("|", " | "),
    "title and dots": "Jobs of March\n\n" + with_dates(r"\3.\2.\1 ", resaved(DUMP, delimiter=";")),
    "day first": with_dates(r"\3/\2/\1 "),
    "month first": with_dates(r"\2/\3/\1 ", resaved(DUMP)),
    "empty rows": DUMP.replace("\n", "\n||||||||||\n"),
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_it_reads_as_the_dump_itself(store, tmp_path_factory, content):
    summary = store.load_text(content)
    assert (summary.formats, summary.added, summary.rejected) == (["slurm"], 2, 0)
    assert_has(store.job("11"), started_at=utc("2026-03-14 10:05"), hosts=["wn1", "wn3"], max_rss_bytes=2**31)
    (plain := Store(tmp_path_factory.mktemp("plain"))).load_text(DUMP)
    assert store.jobs() == plain.jobs()


def test_a_long_one_is_not_cut_between_a_job_and_its_steps(store, monkeypatch):
    header, job, step = resaved(DUMP).splitlines(keepends=True)[:3]
    rows = (f"{n}{row[2:]}" for n in range(6000) for row in (job, step, step.replace("batch", "interactive", 1)))
    monkeypatch.setattr(lines, "CHUNK_CHARS", 2**20)
    monkeypatch.setattr("gridharvest.adapters.tables.reading.CHUNK_CHARS", 1)
    assert store.load_text(header + "".join(rows)).rejected == 0
    assert store.value("SELECT count(*) FROM jobs WHERE max_rss_bytes = 2 ** 32") == 6000


def test_an_unreadable_time_of_eligibility_costs_only_itself(store):
    store.load_text("JobID|State|Submit|Eligible|Elapsed\n1|COMPLETED|14.03.2026 10:00|soon|01:00:00\n")
    assert_has(store.job(), wall_s=3600, eligible_at=None)
    assert "Eligible" in store.job()["extra"]


def test_a_spreadsheet_s_day_numbers_are_not_taken_for_seconds(store):
    with pytest.raises(InputError, match=r"line 2: '46095\.4' looks like a spreadsheet's day number"):
        store.load_text("JobID|State|Submit|Elapsed\n1|COMPLETED|46095.4|01:00:00\n")


@pytest.mark.parametrize(
    ("header", "columns"),
    [("Job ID,Submit,Wall (s),Cores", {}), ('"JobID","Submit","ElapsedRaw","NCPUS"', {"ElapsedRaw": "wall_s"})],
)
def test_a_table_for_the_jobs_view_stays_one(store, header, columns):
    store.load_text(f"{header}\n1,2026-03-14,60,4\n", columns=columns)
    assert_has(store.job(), backend="csv", wall_s=60)


def test_one_padded_state_is_still_a_state(store):
    store.load_text(DUMP.replace("José|COMPLETED", "José| COMPLETED "))
    assert store.job("11")["state"] == "completed"
