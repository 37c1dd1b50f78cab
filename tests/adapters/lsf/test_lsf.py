import json

import pytest

from tests.adapters.lsf.samples import LOG, T0, line
from tests.support.shared import shared
from tests.support.sources import harvest
from tests.support.store import assert_has, utc

pytestmark = pytest.mark.long


def load_cases(store, cases):
    summary = store.load_text("".join(line(job=100 + number, **case) for number, case in enumerate(cases)))
    assert summary.problems == []
    return store.jobs()


def test_each_field_and_no_scaling_by_the_host_factor(store):
    store.load_text(line(index=3, name="fold[1-9]", run_time=90, request="rusage[mem=512.00:ngpus_physical=2.00]"))
    job = store.job("7[3]")
    assert_has(job, state="completed", exit_code=0, user_name="ada", group_name="wind", queue="long", workload="fold")
    assert_has(job, submitted_at=utc("2023-11-14 22:13:20"), wait_s=20, wall_s=90, cpu_s=82, time_limit_s=3600)
    assert_has(job, max_rss_bytes=2**21, requested_memory_bytes=2**29, gpus=2, disk_read_bytes=1024)
    assert json.loads(job["extra"]) == {"host_factor": 2.5}


def test_hosts_repeat_per_slot(store):
    jobs = load_cases(store, [{"hosts": '4 "a" "a" "a" "b"'}, {"hosts": '1 "16*a"'}])
    assert [(job["cores"], job["nodes"], job["hosts"]) for job in jobs] == [(4, 2, ["a", "b"]), (16, 1, ["a"])]


def test_a_job_of_many_slots(store):
    store.load_text(line(hosts="20000 " + " ".join(f'"n{slot // 40}"' for slot in range(20_000))))
    assert_has(store.job(), cores=20_000, nodes=500, host="n0")


def test_counted_lists_and_doubled_quotes_move_nothing(store):
    cases = [
        {"asked": '2 "x" "y"'},
        {"command": 'echo ""hi"" "" 1 2 ""', "name": '""quoted""'},
        {"command": '""a b"" ""'},
        {"extensions": "0"},
        {"extensions": "0", "host_usage": "2 a 1 0 5 1 0 b 1 0 5 1 0"},
        {"host_usage": '2 "a" 1 0 5 1 0 "b" 1 0 5 1 0'},
    ]
    jobs = load_cases(store, [case | {"run_time": 90} for case in cases])
    for job in jobs:
        assert_has(job, hosts=["a"], cpu_s=82, group_name="wind", time_limit_s=3600, wall_s=90)
    assert jobs[1]["job_name"] == '"quoted"'


def test_neither_version_nor_tail_rejects_a_line(store):
    for job in load_cases(store, [{"version": "5.1", "tail": ""}, {"version": "11.2", "tail": ' "" new "things" 1'}]):
        assert_has(job, wall_s=100, cpu_s=82, max_rss_bytes=2**21, time_limit_s=None)


def test_states(store):
    cases = [
        ({"wait_status": 127 << 8}, ("failed", 127, "exit code 127")),
        ({"wait_status": 11}, ("failed", None, "signal 11")),
        ({"wait_status": 140 << 8, "reason": 5}, ("timeout", 140, "TERM_RUNLIMIT")),
        ({"wait_status": 9, "reason": 16}, ("out_of_memory", None, "TERM_MEMLIMIT")),
        ({"wait_status": 2, "reason": 10}, ("requeued", None, "TERM_REQUEUE_OWNER")),
        ({"start": 0, "hosts": "0", "reason": 14, "cpu": "-1 -1"}, ("cancelled", None, "TERM_OWNER")),
        ({"start": 0, "hosts": "0", "asked": '1 "x"'}, ("cancelled", None, None)),
    ]
    jobs = load_cases(store, [case | {"status": 32} for case, _ in cases])
    assert [(job["state"], job["exit_code"], job["failure_reason"]) for job in jobs] == [end for _, end in cases]
    assert_has(jobs[-1], started_at=None, wall_s=None, cpu_s=None, hosts=None, cores=1)


def test_the_reasons_of_newer_releases(store):
    expected = {
        26: ("node_fail", "TERM_REMOVE_HUNG_JOB"),
        27: ("cancelled", "TERM_ORPHAN_SYSTEM"),
        28: ("failed", "TERM_PRE_EXEC_FAIL"),
        31: ("requeued", "TERM_RC_RECLAIM"),
        34: ("preempted", "TERM_RC"),
    }
    jobs = load_cases(store, [{"status": 32, "reason": code, "start": 0 if code == 28 else T0} for code in expected])
    assert [(job["state"], job["failure_reason"]) for job in jobs] == list(expected.values())


def test_dependencies_arrays_and_what_a_job_asked_for(store):
    dependency = 'done(5) && (exit(6[2], > 1) || numdone(4, == 3)) && ended(""9 lives"") && done(3[*]) && done(2nd)'
    asked = {"asked_for": "select[avx2] span[hosts=1]", "reservation": "ada#1", "sla": "gold"}
    gpus = "select[mem=1] rusage[ngpus_excl_p=2:swap_mem=9:mem=4]"
    cases = [{"dependency": dependency, "begin": T0 + 5}, {"begin": T0 + 5, "index": 2, "name": "f[1-9]%3"} | asked]
    waiting, task, with_gpus = load_cases(store, [*cases, {"request": gpus}])
    assert_has(waiting, depends_on=["5", "6[2]", "4", "3"], eligible_at=None, array_id=None, qos=None)
    assert_has(task, queued_s=15, array_id="101", array_limit=3, constraints="avx2", reservation="ada#1", qos="gold")
    assert_has(with_gpus, gpus=2, requested_memory_bytes=2**22)


def test_one_process_is_the_peak_only_of_a_job_of_one_slot(store):
    jobs = load_cases(store, [{"memory": 0}, {"memory": 0, "hosts": '1 "4*a"'}])
    assert [job["max_rss_bytes"] for job in jobs] == [1000 * 1024, None]


def test_an_unreadable_optional_cell_costs_only_itself_and_a_reject_has_no_command(store):
    cases = [{"cpu": "x 1"}, {"cpu": "1 x"}, {"memory": "x"}, {"wait_status": "x"}]
    jobs = load_cases(store, cases)
    assert all(job["wall_s"] == 100 and '"x"' in json.loads(job["extra"])["unreadable"] for job in jobs)
    assert [job["cpu_s"] for job in jobs] == [None, None, 82, 82]
    store.load_text(LOG + line(hosts='2 "a"', command="KEY=hush ./fold"), name="other")
    assert "hush" not in str(store.value("SELECT list(text || reason) FROM rejects"))


def test_other_events_are_counted_and_broken_lines_rejected(store):
    broken = ["words\n", line()[:40] + "\n", line(hosts='4000000000 "a"'), line(index="x"), line()[:190] + "\n"]
    summary = store.load_text(LOG + '"JOB_RESIZE" "10.1" 1700000100 7\n' + "".join(broken))
    assert (summary.jobs, summary.rejected, sum(summary.skipped.values())) == (2, 5, 1)


def test_numbered_rotation(store):
    log = store.folder / "lsb.acct"
    source = {"name": "lsf", "type": "lsf", "path": str(log)}
    log.write_text(LOG)
    assert harvest(store, source).added == 2
    log.write_text(LOG + line(job=9))
    log.rename(log.with_name("lsb.acct.1"))
    log.write_text(line(job=10))
    assert harvest(store, source).added == 2


def test_real_logs_are_fully_accounted_for(store):
    summary = store.load(shared("data/lsf"))
    assert (summary.jobs, summary.added, summary.rejected) == (6, 5, 1)
    assert " 387 " in store.value("SELECT text FROM rejects")
    assert_has(store.job("404717"), cores=128, wall_s=40368, time_limit_s=43200, cpu_s=5794523.29)
    assert_has(store.job("384"), state="failed", exit_code=127, wall_s=4)
