"""sacct's text in the layouts that people save, and the output of Slurm's other tools."""

import re

import pytest

from gridharvest.adapters import lines
from gridharvest.common.errors import InputError
from tests.adapters.slurm.samples import PARSABLE, resaved, sacct
from tests.support.shared import shared
from tests.support.store import Store, assert_has, utc

pytestmark = pytest.mark.long

HEADER, BODY = PARSABLE.split("\n", 1)
FIELDS = HEADER.replace("|", ",")
ALIGNED = """\
JobID           JobName      State    Elapsed TimelimitR     MaxRSS        NodeList
------------ ---------- ---------- ---------- ---------- ---------- ---------------
12345678     assemble_+ OUT_OF_ME+   01:00:00         90            wn[01-03,07,11+
12345678.ba+      batch OUT_OF_ME+   01:00:00                    2G            wn01
9              müsli 2 CANCELLED+   00:00:00         90              None assigned
12345678_10+        fit  COMPLETED   01:00:00         90                       wn01
10                  fit  COMPLETED 10-00:00:+         90                       wn01
11   fit  COMPLETED 01:00:00 90 wn01
"""


def aligned(dump, widths):
    rows = [line.split("|") for line in dump.splitlines()]
    rows.insert(1, ["-" * width for width in widths])
    return sacct(*("".join(f"{cell:>{width}} " for cell, width in zip(row, widths, strict=True)) for row in rows))


DEFAULT_WIDTHS = aligned(PARSABLE, [12, 10, 9, 10, 8, 19, 19, 19, 10, 10, 15, 10, 10])
REVERSED = sacct(*("|".join(reversed(line.split("|"))) for line in PARSABLE.splitlines()))
FORMS = {
    "aligned": (DEFAULT_WIDTHS, None),
    "aligned, with tabs below": ("".join(DEFAULT_WIDTHS.splitlines(True)[:2]) + BODY.replace("|", "\t"), None),
    "-n": (DEFAULT_WIDTHS.split("\n", 2)[2], FIELDS),
    "-n, with widths": (aligned(PARSABLE, [20] * 13).split("\n", 2)[2], FIELDS.replace(",", "%20,") + "%-20"),
    "-nP": (BODY, f"--format={FIELDS.lower()}"),
    "-np": (BODY.replace("\n", "|\n"), FIELDS),
    "a header only later": (sacct(*BODY.splitlines()[:2], *REVERSED.splitlines()[::3]), FIELDS),
    "commas": (PARSABLE.replace("|", ","), None),
    "another header": (sacct(*PARSABLE.splitlines()[:3], *REVERSED.splitlines()[::3]), None),
    "another layout": (sacct(*DEFAULT_WIDTHS.splitlines()[:4], *REVERSED.replace("|", ";").splitlines()[::3]), None),
}


@pytest.mark.parametrize(("content", "fields"), FORMS.values(), ids=FORMS)
def test_it_reads_as_the_dump_itself(store, tmp_path_factory, content, fields):
    assert store.load_text(content, fields=fields).rejected == 0
    (plain := Store(tmp_path_factory.mktemp("plain"))).load_text(PARSABLE)
    assert store.jobs() == plain.jobs()


def test_a_value_that_alignment_cut_is_never_stored(store):
    store.load_text(ALIGNED)
    job = store.job("12345678")
    assert_has(job, state="out_of_memory", job_name=None, hosts=None, max_rss_bytes=2**31, time_limit_s=5400)
    assert "JobName: cut short" in job["extra"]
    assert_has(store.job("9"), state="cancelled", job_name="müsli 2", wall_s=None)
    assert [row["reason"] for row in store.rows("FROM rejects ORDER BY position")] == [
        "JobID: cut short; run sacct again with -P",
        "Elapsed: cut short; run sacct again with -P",
        "expected 7 fields, found 1",
    ]


def test_a_later_header_holds_across_batches_but_not_in_the_next_file(store, monkeypatch):
    monkeypatch.setattr(lines, "CHUNK_CHARS", 2**19)
    first = "JobID|State|NNodes|NCPUS\n{}|COMPLETED|1|32\n".format
    rows = "".join(f"{n}|COMPLETED|32|1|{'x' * 200}\n" for n in range(2, 12_000))
    (store.folder / "a.txt").write_text(first(0) + "JobID|State|NCPUS|NNodes|JobName\n" + rows)
    (store.folder / "b.txt").write_text(first(1))
    store.load(store.folder / "a.txt", store.folder / "b.txt")
    assert store.value("SELECT count(*) FROM jobs WHERE cores = 32 AND nodes = 1") == 12_000


def test_commas_within_lists_are_read_only_where_they_leave_no_doubt(store):
    summary = store.load_text(
        sacct(
            "JobID,JobName,AllocTRES,State,NodeList,Partition",
            "1,relax,cpu=8,gres/gpu=2,node=2,COMPLETED,wn[1,3],main",
            "2,relax,cpu=8,node=2,COMPLETED,wn1,gpu1,main",
        )
    )
    assert_has(store.job(), job_name="relax", cores=8, gpus=2, hosts=["wn1", "wn3"], queue="main")
    assert "delimiter" in summary.problems[0]


@pytest.mark.parametrize(
    ("time", "zone", "instant"),
    [
        ("2025-05-16 01:00:00 PDT", None, "2025-05-16 08:00"),
        ("2025-10-26T02:30:00CET", "Asia/Tokyo", "2025-10-26 01:30"),
        ("2025-01-16 01:00:00 CST", "Asia/Shanghai", "2025-01-15 17:00"),
    ],
)
def test_a_zone_s_abbreviation_is_read(store, time, zone, instant):
    store.load_text(sacct("JobID|State|Start", f"1|COMPLETED|{time}"), timezone=zone)
    assert store.job()["started_at"] == utc(instant)


def test_a_suspension_counts_in_settling_the_repeated_hour(store):
    row = "1|COMPLETED|2025-10-26T01:30:00|2025-10-26T02:30:00|00:50:00|01:10:00"
    store.load_text(sacct("JobID|State|Start|End|Elapsed|Suspended", row), timezone="Europe/Berlin")
    assert_has(store.job(), ended_at=utc("2025-10-26 01:30"), wall_s=3000)


def started(time):
    return sacct("JobID|State|Start", f"1|COMPLETED|{time}")


REFUSED = {
    "no header": (BODY, "--fields"),
    "aligned, no header": (DEFAULT_WIDTHS.split("\n", 2)[2], "--fields"),
    "a header only later": (BODY + PARSABLE, "--fields"),
    "a spreadsheet with two headers": (resaved(PARSABLE + REVERSED, quoting=1), "line 5: a second header"),
    "colons": (PARSABLE.replace("|", ":"), "without --delimiter"),
    "a zone of two meanings": (started("2025-01-16 01:00:00 CST"), "--timezone"),
    "weekday": (started("05/16/25 (Fri) 08:00:00"), "SLURM_TIME_FORMAT"),
    "relative": (started("Ystday 08:00"), "SLURM_TIME_FORMAT"),
    "afternoon": (started("2025-05-16 08:00 PM"), "SLURM_TIME_FORMAT"),
    "yaml": ("%YAML 1.1\n---\njobs:\n- account: geo\n  allocation_nodes: 1\n", "--json"),
    "squeue": ("  JOBID PARTITION  NAME  USER ST  TIME  NODES NODELIST(REASON)\n", "squeue.*`sacct "),
    "squeue with bars": ("JOBID|STATE|TIME_LEFT\n1|RUNNING|1:00\n", "squeue.*`sacct "),
    "squeue --json": ('{"meta": {"slurm": {}}, "jobs": [{"account": "", "accrue_time": 5}]}', "squeue.*`sacct "),
    "scontrol": ("JobId=7 ArrayJobId=5 ArrayTaskId=2 JobName=a\n   UserId=ana(1001)\n", "scontrol.*`sacct "),
    "seff": ("Job ID: 7\nCluster: east\nUser/Group: ana/staff\n", "seff.*`sacct "),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_read_names_the_remedy(store, content, message):
    with pytest.raises(InputError, match=message):
        store.load_text(content)


def test_a_field_list_that_does_not_fit_is_refused(store):
    with pytest.raises(InputError, match="no line fits the 13 names of --fields"):
        store.load_text(BODY, fields=FIELDS.replace("State,ExitCode", "ExitCode,State"))


@pytest.mark.parametrize(
    "name",
    [
        "sreport-account.txt",
        "sreport-utilization.txt",
        "sreport-reservation.txt",
        *(f"queue-at-1653/{name}" for name in ("squeue.txt", "squeue-start.txt", "squeue.json.gz", "sprio.txt")),
        *(f"queue-at-1653/{name}" for name in ("sshare.txt", "sinfo.json", "scontrol-job.txt.gz")),
    ],
)
def test_real_output_of_other_tools_names_sacct(store, name):
    with pytest.raises(InputError, match=f"{re.search('s[a-z]+', name.split('/')[-1])[0]}, which is not read.*`sacct "):
        store.load(shared(f"servers/slurm/captures/centre/{name}"))


def test_a_real_trace_with_an_aligned_header_over_tabs(store):
    summary = store.load(shared("data/traces/tacc-lonestar6-a100.log.xz"))
    assert (summary.added, summary.rejected) == (24_777, 0)
    assert_has(store.job("478729"), nodes=2, time_limit_s=2880 * 60, wall_s=2 * 86400 + 1, cores=None)
