"""`sacct -P` text. Numbered faults are those that other tools' users have reported."""

import gzip
import json

import pytest
from ClusterShell.NodeSet import NodeSet
from hypothesis import given
from hypothesis import strategies as st

from gridharvest.adapters import lines
from gridharvest.adapters.conform import prepare_connection
from gridharvest.common.errors import InputError
from gridharvest.store.database import open_database
from tests.adapters.slurm.samples import PARSABLE, XDMOD, sacct
from tests.support.shared import shared
from tests.support.store import Store, assert_has, utc

pytestmark = pytest.mark.long

GIB = 2**30


def test_fault_1_a_reused_id_is_another_job(store):
    store.load_text(
        sacct(
            "JobID|State|Submit|Start|End",
            "812|REQUEUED|2019-01-01T00:00:00|2019-01-01T00:00:00|2019-01-01T01:00:00",
            "812|COMPLETED|2025-01-01T00:00:00|2025-01-01T00:00:00|2025-01-01T01:00:00",
        )
    )
    assert [job["attempt"] for job in store.jobs()] == [1, 1]


REQUEUE = (
    "JobID|State|Submit|Start|End|MaxRSS",
    "90|REQUEUED|2025-01-01T00:00:00|2025-01-01T00:00:00|2025-01-01T01:00:00|",
    "90.batch|CANCELLED|2025-01-01T00:00:00|2025-01-01T00:00:00|2025-01-01T01:00:00|3G",
    "90|COMPLETED|2025-01-01T01:00:00|2025-01-01T02:00:00|2025-01-01T04:00:00|",
    "90.batch|COMPLETED|2025-01-01T02:00:00|2025-01-01T02:00:00|2025-01-01T04:00:00|1G",
)


@pytest.mark.parametrize("files", [[REQUEUE[1:]], [REQUEUE[3:], REQUEUE[1:3]]], ids=["together", "later run first"])
def test_fault_2_each_attempt_has_its_own_steps(store, files):
    for rows in files:
        store.load_text(sacct(REQUEUE[0], *rows))
    attempts = [(job["attempt"], job["state"], job["max_rss_bytes"]) for job in store.jobs()]
    assert attempts == [(1, "requeued", 3 * GIB), (2, "completed", GIB)]


def test_fault_3_arrays(store):
    store.load_text(
        sacct(
            "JobID|JobIDRaw|State|MaxRSS",
            "70_3|74|COMPLETED|",
            "70_3.batch|74.batch|COMPLETED|1G",
            "70_[5-7,9%2]|70|CANCELLED|",
            "71_[1-5:2]|71|CANCELLED|",
            "72_[1-9]|72|PENDING|",
        )
    )
    assert [job["job_id"] for job in store.jobs()] == ["70_3", "70_5", "70_6", "70_7", "70_9", "71_1", "71_3", "71_5"]
    assert_has(store.job("70_3"), max_rss_bytes=GIB, extra='{"raw_id":"74"}')


def test_fault_4_heterogeneous_components(store):
    store.load_text(sacct("JobID|State|MaxRSS", "55+0|COMPLETED|", "55+0.batch|COMPLETED|1G", "55+1|COMPLETED|"))
    assert [(job["job_id"], job["max_rss_bytes"]) for job in store.jobs()] == [("55+0", GIB), ("55+1", None)]


def test_faults_5_6_7_steps_give_memory_and_the_job_line_decides(store):
    summary = store.load_text(
        sacct(
            "State|JobID|User|MaxRSS|TotalCPU",
            "TIMEOUT|31|ana||10:00",
            "CANCELLED|31.batch||900K|04:00",
            "COMPLETED|31.extern||0|00:00:00",
            "COMPLETED|31.interactive||2G|06:00",
            "CANCELLED by 4021|32|ana||00:00:00",
        )
    )
    assert_has(store.job("31"), state="timeout", max_rss_bytes=2 * GIB + 900 * 1024, cpu_s=600)
    assert_has(store.job("32"), state="cancelled", native_state="CANCELLED by 4021", cpu_s=None)
    assert list(summary.skipped.values()) == [3]


def test_fault_8_delimiters_and_line_breaks_in_text(store):
    summary = store.load_text(
        sacct(
            "JobName|JobID|State|WorkDir|NCPUS|Comment|Elapsed",
            "cut|sort|1|COMPLETED|/a|b|2|one\n\ntwo|three|00:01:00",
            "ba|tch|1.batch|COMPLETED||2||00:01:00",
            "plain|2|FAILED|/a|4||00:02:00",
        )
    )
    assert (summary.jobs, summary.rejected) == (2, 0)
    assert_has(store.job("1"), job_name="cut|sort", cores=2, wall_s=60, extra='{"comment":"one\\n\\ntwo|three"}')


def test_fault_9_words_for_times(store):
    summary = store.load_text(
        sacct(
            "JobID|State|Submit|Start|End|Elapsed|Timelimit",
            "1|CANCELLED|2025-01-01T00:00:00|None|2025-01-01T00:05:00|00:00:00|UNLIMITED",
            "2|RUNNING|2025-01-01T00:00:00|2025-01-01T00:00:00|Unknown|00:09:00|Partition_Limit",
        )
    )
    assert_has(store.job(), job_id="1", started_at=None, wait_s=None, wall_s=None, time_limit_s=None)
    assert sum(summary.skipped.values()) == 1


@pytest.mark.parametrize(
    ("start", "end", "elapsed", "started_utc", "ended_utc"),
    [
        ("02:30", "04:00", "02:30:00", "00:30", "03:00"),
        ("02:30", "04:00", "01:30:00", "01:30", "03:00"),
        ("02:50", "02:10", "00:20:00", "00:50", "01:10"),
        ("02:10", "02:50", "01:40:00", "00:10", "01:50"),
        ("02:10", "02:50", "00:40:00", "00:10", "00:50"),
        ("01:55", "02:30", "00:35:00", "-", "00:30"),
        ("01:55", "02:30", "01:35:00", "-", "01:30"),
    ],
)
def test_fault_10_the_elapsed_time_settles_the_repeated_hour(store, start, end, elapsed, started_utc, ended_utc):
    row = f"1|COMPLETED|2025-10-26T01:00:00|2025-10-26T{start}:00|2025-10-26T{end}:00|{elapsed}"
    summary = store.load_text(sacct("JobID|State|Submit|Start|End|Elapsed", row), timezone="Europe/Berlin")
    started = utc("2025-10-25 23:55" if started_utc == "-" else f"2025-10-26 {started_utc}")
    assert_has(store.job(), started_at=started, ended_at=utc(f"2025-10-26 {ended_utc}"), suspect=None)
    assert "Europe/Berlin" in summary.notes[0]


def test_times_that_state_their_instant_ignore_the_zone(store):
    summary = store.load_text(
        sacct("JobID|State|Start|End", "1|COMPLETED|1735689600|2025-01-01T03:00:00+0100"), timezone="Asia/Tokyo"
    )
    assert_has(store.job(), started_at=utc("2025-01-01 00:00"), wall_s=7200)
    assert summary.notes == []


def test_fault_11_memory_requests(store):
    spellings = {"2Gc": 16, "2Gn": 4, "2G": 2, "0n": None, "0?": None, "512Mc": 4, "1.50T": 1536, "2147484672Mn": 8}
    rows = [f"{place}|COMPLETED|8|2|{spelling}" for place, spelling in enumerate(spellings)]
    store.load_text(sacct("JobID|State|NCPUS|NNodes|ReqMem", *rows))
    assert [job["requested_memory_bytes"] for job in store.jobs()] == [n and n * GIB for n in spellings.values()]


def test_fault_12_cpu_time_spellings(store):
    spellings = {"05:10.500": 310.5, "01:00:01": 3601, "2-00:00:01": 172_801, "400-01:00:00": 34_563_600}
    rows = [f"{place}|COMPLETED|2400|{spelling}" for place, spelling in enumerate(spellings)]
    store.load_text(sacct("JobID|State|CPUTimeRAW|TotalCPU", *rows))
    assert [job["cpu_s"] for job in store.jobs()] == list(spellings.values())


def test_fault_13_cpu_time_from_the_steps_tres(store):
    store.load_text(
        sacct("JobID|State|TotalCPU|TRESUsageInTot", "1|COMPLETED||", "1.0|COMPLETED||cpu=00:20:00,fs/disk=2K,mem=9K")
    )
    assert_has(store.job(), cpu_s=1200, disk_read_bytes=2048)


def test_faults_14_15_suspension_and_impossible_values(store):
    store.load_text(
        sacct(
            "JobID|State|Start|End|Elapsed|NCPUS|TotalCPU",
            "1|COMPLETED|2025-01-01T10:00:00|2025-01-01T13:00:00|01:00:00|2|01:00:00",
            "2|COMPLETED|2025-01-01T10:00:00|2025-01-01T09:00:00|00:00:00|2|00:01.000",
            "3|COMPLETED|2025-01-01T10:00:00|2025-01-01T10:25:00|00:25:00|2|1-16:00:00",
        )
    )
    assert_has(store.job("1"), wall_s=3600, ended_at=utc("2025-01-01 13:00"), suspect=None)
    assert_has(store.job("2"), suspect="ends before it starts")
    assert_has(store.job("3"), cpu_s=144_000, suspect="more CPU time than its cores allow")


def test_fault_16_a_message_is_not_data(store):
    summary = store.load_text("*** Maintenance on Monday | 9:00 ***\n\n" + PARSABLE)
    assert (summary.jobs, summary.rejected) == (2, 0)
    with pytest.raises(InputError, match="sacct"):
        store.load_text("sacct: error: Problem talking to the database: Connection refused\n", format="slurm")


def test_gpus_energy_and_rounded_counts(store):
    store.load_text(
        sacct(
            "JobID|State|AllocTRES|ConsumedEnergy|NNodes",
            "1|COMPLETED|cpu=4,gres/gpu:a100=2,gres/gpu=2,gres/gpumem=9G|1.50K|2K",
            "2|COMPLETED|cpu=4,gres/gpu:a100=1,gres/gpu:v100=2|0|1",
            "3|COMPLETED|cpu=4||1",
        )
    )
    assert [(job["gpus"], job["energy_j"], job["nodes"]) for job in store.jobs()] == [
        (2, 1500, 2048),
        (3, None, 1),
        (0, None, 1),
    ]


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: text.replace("\n", "|\n"),
        lambda text: text.replace("|", ";|;"),
        lambda text: text.replace("|", "\t"),
        lambda text: text + "  \n" + text,
        lambda text: sacct(text.splitlines()[0].upper(), *reversed(text.splitlines()[1:])),
        lambda text: sacct(*("|".join(reversed(line.split("|"))) for line in text.splitlines())),
        lambda text: text.encode("utf-16"),
    ],
    ids=["-p", "--delimiter", "tabs", "two dumps", "sorted", "field order", "utf-16"],
)
def test_other_spellings_of_a_dump_read_the_same(store, tmp_path_factory, respell):
    store.load_text(PARSABLE)
    other = Store(tmp_path_factory.mktemp("other"))
    assert other.load_text(respell(PARSABLE)).rejected == 0
    assert other.jobs() == store.jobs()


def test_the_headerless_list_keeps_pipes_in_its_last_field(store):
    store.load_text(XDMOD)
    assert_has(store.job(), job_name="cut|sort", group_name="physics", queue="main", site=None, time_limit_s=7200)


def test_a_dump_without_steps_does_not_erase_their_memory(store):
    store.load_text(PARSABLE)
    summary = store.load_text("".join(line for line in PARSABLE.splitlines(True) if ".batch" not in line))
    assert (summary.updated, store.job("1")["max_rss_bytes"]) == (0, 2 * GIB)


def test_unreadable_lines_name_their_field_and_bombs_are_refused(store):
    store.load_text(
        sacct(
            "JobID|State|NodeList|MaxRSS|Start",
            "1|COMPLETED|n1||",
            "1.0|COMPLETED|n1|lots|",
            "2|COMPLETED|n[1-999999999]||1735689600",
            "3_[1-999999999]|CANCELLED|||",
            "4.batch|COMPLETED|n1||",
            "5|COMPLETED|n1||yesterday",
        )
    )
    reasons = {row["position"]: row["reason"].split(":")[0] for row in store.rows("FROM rejects")}
    assert reasons == {5: "JobID", 6: "a step with no line for its job", 7: "Start"}
    assert_has(store.job("1"), max_rss_bytes=None, extra='{"unreadable":"MaxRSS: cannot read \\"lots\\""}')
    assert store.job("2")["hosts"] is None
    assert "NodeList" in store.job("2")["extra"]


def test_an_unreadable_optional_cell_costs_only_itself(store):
    summary = store.load_text(
        sacct(
            "JobID|State|Eligible|Elapsed|Timelimit|ReqMem|ExitCode|AllocTRES|TotalCPU|NCPUS",
            "1|FAILED|soon|01:00:00|long|much|bad|all||4",
            "1.batch|FAILED||01:00:00|||||10:00|4",
            "1.0|FAILED||01:00:00|||||ages|4",
            "2|FAILED||ages|||||10:00|4",
        )
    )
    assert (summary.jobs, summary.rejected) == (1, 1)
    assert_has(store.job(), wall_s=3600, cores=4, time_limit_s=None, eligible_at=None, gpus=None, cpu_s=None)
    named = {flaw.split(":")[0] for flaw in json.loads(store.job()["extra"])["unreadable"].split("; ")}
    assert named >= {"Eligible", "Timelimit", "ReqMem", "ExitCode", "AllocTRES", "TotalCPU"}


def test_steps_and_line_numbers_survive_the_cut_between_batches(store, monkeypatch):
    monkeypatch.setattr(lines, "CHUNK_CHARS", 2**19)
    rows = [f"{n}|COMPLETED|\r\n{n}.batch|COMPLETED|{n}K\r\n{n}.extern|COMPLETED|1K\r\n" for n in range(1, 40_001)]
    summary = store.load_text("JobID|State|MaxRSS\r\n" + "".join(rows) + "broken\r\n")
    assert store.value("SELECT count(*) FROM jobs WHERE max_rss_bytes = 1024 * (job_id::BIGINT + 1)") == 40_000
    assert (summary.rejected, store.value("SELECT position FROM rejects")) == (1, 120_002)


@given(
    st.sets(
        st.tuples(st.sampled_from(["n{1}", "c{1:03}-ib", "r{0}n{1:02}"]), st.integers(0, 2), st.integers(0, 12)),
        min_size=1,
    )
)
def test_host_lists_expand_as_clustershell_folds_them(names):
    hosts = {pattern.format(rack, node) for pattern, rack, node in names}
    with open_database() as connection:
        prepare_connection(connection)
        (expanded,) = connection.execute("SELECT expand_hosts(?)", [str(NodeSet.fromlist(hosts))]).fetchall()[0]
    assert sorted(expanded) == sorted(hosts)


def test_every_job_of_a_real_cluster_is_read(store):
    path = shared("data/slurm/pozidriv.log.gz")
    with gzip.open(path, "rt") as log:
        cores = sum(int(line.split("|")[18]) for line in log)
    summary = store.load(path)
    assert (summary.added, summary.rejected) == (11_704, 0)
    assert store.value("SELECT sum(cores) FROM jobs") == cores
    assert store.value("SELECT max(requested_memory_bytes) FROM jobs") < 2**44


def test_real_array_spellings(store):
    summary = store.load(shared("data/slurm/job-arrays.log"))
    assert (summary.jobs, summary.added, summary.rejected) == (23, 17, 0)
    assert len(store.job("4103947_100")["hosts"]) == 32


@pytest.mark.parametrize(
    ("field", "cell", "column", "value"), [("AllocGRES", "gpu:k80:2", "gpus", 2), ("User", "ana", "user_name", "ana")]
)
def test_spaces_at_a_lines_end_are_no_part_of_its_last_field(store, field, cell, column, value):
    store.load_text(f"JobID|State|Elapsed|{field}  \n1|COMPLETED|01:00:00|{cell}  \n")
    assert store.job()[column] == value
