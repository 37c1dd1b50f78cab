import gzip
import json

import pytest

from gridharvest.adapters.backends.sge.inventories import INVENTORIES
from gridharvest.adapters.contract import Host
from gridharvest.adapters.inputs import Input
from tests.adapters.sge.samples import HEADER, T0, json_lines, json_record, line
from tests.support.shared import shared
from tests.support.sources import harvest
from tests.support.store import Store, assert_has, utc

pytestmark = pytest.mark.long

PARALLEL = {"pe": "mpi", "slots": 4}
TASK = line(host="b", start=T0 + 5, end=T0 + 90, submit=0, cpu=50, maxrss=9000, pe_task="1.b", **PARALLEL)


def test_milliseconds(store):
    store.load_text(line(submit=1700000000000, start=1700000000250, end=1700000100250))
    assert_has(store.job(), started_at=utc("2023-11-14 22:13:20.25"), cpu_s=12.48, wall_s=100, wait_s=0.25)


def test_field_counts_comments_and_shifted_lines(store):
    log = HEADER + line(43, job=1) + line(name="a:b") + line(45, job=2) + "# note\n" + line(60, job=3) + line(42)
    assert store.load_text(log).added == 3
    assert store.rows("SELECT position, reason FROM rejects") == [
        {"position": 6, "reason": 'job_number: cannot read "b"'},
        {"position": 10, "reason": "expected 43 or more fields, found 42"},
    ]


def test_lines_on_two_hosts_are_one_job_and_another_task_is_another(store):
    summary = store.load_text(line(task=1) + line(task=2) + line(task=1, host="b", start=T0 - 10, end=T0 + 50))
    assert (summary.jobs, sum(summary.skipped.values())) == (2, 1)
    assert_has(store.job("7.1"), nodes=2, wall_s=110, cpu_s=24.96, wait_s=20, ended_at=utc("2023-11-14 22:15:00"))
    assert_has(store.job("7.2"), nodes=1, wall_s=100)


def test_parallel_tasks_count_with_their_job_and_a_repeated_line_once(store):
    store.load_text(TASK + TASK + line(job=8) + line(**PARALLEL))
    assert_has(store.job("7"), hosts=["a", "b"], cores=4, wall_s=100, cpu_s=62.48, max_rss_bytes=None)


def test_a_rerun_on_another_host_stays_an_attempt_of_its_own(store):
    again = {"host": "c", "start": T0 + 200, "end": T0 + 300}
    store.load_text(TASK + line(failed=25, **PARALLEL) + line(**again, **PARALLEL))
    assert [(job["attempt"], job["hosts"]) for job in store.jobs()] == [(1, ["a", "b"]), (2, ["c"])]


def univa(maxrss=0, **changes):
    return line(45, **changes).strip() + f":NONE:NONE:{maxrss}:0:login:/home:qsub -v KEY=hush fold.sh:100.0\n"


def test_one_process_is_the_peak_only_of_a_job_of_one_slot(store):
    task = {"host": "b", "pe_task": "1.b", **PARALLEL}
    log = [line(job=1), line(job=2, **PARALLEL), univa(9 * 2**20, job=3, **PARALLEL)]
    log += [univa(2**23, job=4, **task), univa(2**22, job=4, **PARALLEL)]
    store.load_text("".join(log))
    assert [job["max_rss_bytes"] for job in store.jobs()] == [2**21, None, 9 * 2**20, 2**23 + 2**22]
    assert json.loads(store.job("2")["extra"])["largest_process_rss_bytes"] == 2**21


def test_spellings_of_a_gpu_request(store):
    requests = {"gpu=2": 2, "gpu_card=1,gpu_mem=4000M": 1, "gpu=2(GPU0)": 2, "gpu=TRUE": None, "gpu_mem=4000M": None}
    store.load_text("".join(line(job=n, category=f"-l {request}") for n, request in enumerate(requests, 1)))
    assert [(job["gpus"], job["extra"]) for job in store.jobs()] == [(count, None) for count in requests.values()]


def test_an_array_and_a_reservation(store):
    store.load_text(line(job=1) + line(job=2, task=3, arid=12))
    assert [(job["array_id"], job["reservation"]) for job in store.jobs()] == [(None, None), ("2", "12")]


def test_an_unreadable_optional_cell_costs_only_itself(store):
    cases = [{"cpu": "n/a"}, {"maxrss": "?"}, {"exit": "x"}, {"failed": ""}, {"category": "-l h_rt=long,gpu=some"}]
    assert store.load_text("".join(line(job=n, **case) for n, case in enumerate(cases, 1))).added == 5
    jobs = store.jobs()
    assert all(job["wall_s"] == 100 and "cannot read" in json.loads(job["extra"])["unreadable"] for job in jobs)
    assert [job["state"] for job in jobs] == ["completed", "completed", "unknown", "unknown", "completed"]
    assert (jobs[0]["cpu_s"], jobs[1]["max_rss_bytes"], jobs[4]["time_limit_s"]) == (None, None, None)


def test_jobs_that_share_a_number_are_not_folded(store):
    other = {"host": "c", "start": T0 + 1, "owner": "bo"}
    (store.folder / "north").write_text(TASK + line(**PARALLEL) + line(job=8) + line(**other, **PARALLEL))
    south = {"host": "d", "submit": T0 + 1, "start": T0 + 2, "end": T0 + 90}
    (store.folder / "south").write_text(line(job=8, **south) + line(**south, **PARALLEL))
    assert store.load(store.folder / "south", store.folder / "north").added == 5
    assert store.rows("SELECT hosts, cpu_s FROM jobs WHERE nodes > 1") == [{"hosts": ["a", "b"], "cpu_s": 62.48}]


def test_json_lines_give_what_the_colons_give(store, tmp_path_factory):
    category = "-scope global -hard -l h_rt=100,h_vmem=1G,gpu=2 -scope global -soft -l h_rss=9G"
    killed = {"failed": 100, "exit_status": 137, "category": category, "deleted_by": "execd@a"}
    records = [json_record(maxrss=0), json_record("usage", 0, job_number=8, task_number=2, arid=5, **killed)]
    store.load_text(json_lines(*records))
    colons = Store(tmp_path_factory.mktemp("colons"))
    colons.load_text(line() + line(job=8, task=2, arid=5, failed=100, exit=137, category=category))
    assert store.jobs() == colons.jobs()
    assert_has(store.job("8.2"), state="timeout", cpu_s=12.48, gpus=2, requested_memory_bytes=2**30)


def test_a_deletion_and_microseconds_in_json(store):
    start = T0 * 10**6 + 250_001
    store.load_text(json_lines(json_record(failed=100, exit_status=143, deleted_by="ada@login", start_time=start)))
    assert_has(store.job(), state="cancelled", started_at=utc("2023-11-14 22:13:20.250001"), max_rss_bytes=3 * 2**20)


@pytest.mark.parametrize("form", ["json", "univa"])
def test_tasks_wait_between_harvests_and_no_command_line_is_stored(store, form):
    parallel = {"granted_pe": "mpi", "slots": 4}
    task = json_record(hostname="b", pe_taskid="1.b", **parallel)
    first, second = {
        "json": (json_lines(task, json_record(slots="x")) + json_lines(task)[:-9], json_lines(json_record(**parallel))),
        "univa": (
            univa(3 * 2**20, host="b", pe_task="1.b", **PARALLEL) + univa(slots="x") + univa(name="a:b").strip(),
            univa(3 * 2**20, **PARALLEL),
        ),
    }[form]
    log = store.folder / "accounting.jsonl"
    source = {"name": "sge", "type": "sge", "path": str(log)}
    log.write_text(first + "\n")
    assert harvest(store, source).rejected == 2
    tables = [row["name"] for row in store.rows("SHOW TABLES")]
    stored = str([store.rows(f"FROM {table}") for table in tables])
    assert "1.b" in stored
    assert "hush" not in stored
    log.write_text(first + "\n" + second)
    assert harvest(store, source).added == 1
    assert_has(store.job(), hosts=["a", "b"], cpu_s=24.96, max_rss_bytes=6 * 2**20)


def test_requests_in_the_category(store):
    requests = {
        "-l h_vmem=INFINITY": None,
        "-l h_vmem=2g": 2 * 10**9,
        "-l h_rt=60,h_vmem=2G": 2 * 2**30,
        "-q x -l m_mem_free=1.500G -binding linear:1": 3 * 2**29,
        "-q x -soft -l h_vmem=2G": None,
    }
    store.load_text("".join(line(job=number, category=text) for number, text in enumerate(requests, 1)))
    assert [job["requested_memory_bytes"] for job in store.jobs()] == list(requests.values())


def test_a_kill_is_put_down_to_the_limit_that_was_reached(store):
    categories = ["-l h_rt=0:1:40", "-l h_rt=900,h_vmem=4K", "-l h_rt=900,h_vmem=1G"]
    store.load_text("".join(line(job=n, failed=100, exit=137, category=text) for n, text in enumerate(categories, 1)))
    assert [job["state"] for job in store.jobs()] == ["timeout", "out_of_memory", "cancelled"]


def test_rotation_between_harvests_loses_and_doubles_nothing(store):
    log = store.folder / "accounting"
    source = {"name": "sge", "type": "sge", "path": str(log)}
    log.write_text(HEADER + line(job=1) + TASK)
    assert harvest(store, source).added == 1
    log.with_name("accounting.0.gz").write_bytes(gzip.compress(log.read_bytes() + line(job=2).encode()))
    log.unlink()
    log.write_text(HEADER + line(**PARALLEL))
    outcome = harvest(store, source)
    assert (outcome.added, outcome.updated, outcome.gaps) == (2, 0, [])
    assert_has(store.job("7"), hosts=["a", "b"], cpu_s=62.48)
    assert harvest(store, source).added == 0


@pytest.fixture(scope="module")
def captured(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("captured"))
    summary = store.load(shared("servers/gridengine/captures/accounting"))
    assert (summary.added, summary.rejected, summary.skipped) == (10, 0, {})
    return store


@pytest.mark.parametrize(
    ("job_id", "expected"),
    [
        ("1", {"state": "completed", "time_limit_s": 300, "requested_memory_bytes": 1000 * 2**20, "cores": 2}),
        ("2", {"state": "failed", "exit_code": 3, "max_rss_bytes": 4668 * 1024, "wall_s": 1}),
        ("3", {"state": "timeout", "time_limit_s": 3}),
        ("4.2", {"state": "completed", "attempt": 1}),
        ("7", {"state": "failed", "started_at": None, "ended_at": None, "exit_code": None, "cpu_s": None}),
        ("8", {"state": "cancelled"}),
    ],
)
def test_traps_in_the_capture(captured, job_id, expected):
    assert_has(captured.job(job_id), **expected)


def test_a_requeue_with_a_later_submission_is_a_second_attempt(captured):
    attempts = captured.rows("SELECT job_id, attempt, state FROM jobs WHERE job_id IN ('5', '6') ORDER BY ALL")
    assert [tuple(row.values()) for row in attempts] == [("5", 1, "requeued"), ("5", 2, "completed")]


@pytest.mark.parametrize(("name", "jobs"), [("wynton-accounting.log", 1000), ("uge-milliseconds.log", 2)])
def test_real_logs_are_fully_accounted_for(store, name, jobs):
    summary = store.load(shared(f"data/sge/{name}"))
    assert (summary.added, summary.rejected, summary.skipped) == (jobs, 0, {})
    assert store.value("SELECT min(year(started_at)) > 2010 AND max(year(ended_at)) < 2023 FROM jobs")


def test_qhost_gives_the_hosts_but_not_the_global_entry():
    source = Input("qhost", shared("servers/gridengine/captures/qhost.xml"))
    (qhost,) = INVENTORIES
    assert qhost.recognises(source)
    assert list(qhost.read(source)) == [Host("node1", cores=2, memory_bytes=int(23.5 * 2**30))]
