"""A real Grid Engine cell, compared with qacct."""

import os
import re
from datetime import UTC, datetime

import pytest

from tests.adapters.sge.test_qacct import assert_same_jobs
from tests.support.batch_servers import output, require_running, until
from tests.support.running_server import SERVERS
from tests.support.sources import check, harvest
from tests.support.store import Store, assert_has

pytestmark = pytest.mark.server
CELL = SERVERS / "gridengine"
ACCOUNTING = CELL / "root/default/common/accounting"


def in_cell(*command, **options):
    settings = {"SGE_ROOT": str(CELL / "root"), "SGE_QMASTER_PORT": "16444", "TZ": "UTC0", "PATH": os.defpath}
    return output(CELL / "bin/in-cell", *command, env=settings, **options)


def submit(user, name, script, *options):
    qsub = ["qsub", "-terse", "-cwd", "-N", name, "-j", "y", "-o", "/dev/null", *options]
    return in_cell("runuser", "-u", user, "--", *qsub, input=script).partition(".")[0]


def listed(*options):
    return set(re.findall(r"^ *(\d+) ", in_cell("qstat", "-u", "*", *options), re.MULTILINE))


def accounted(numbers):
    lines = ACCOUNTING.read_text().splitlines() if ACCOUNTING.exists() else []
    return sum(line.split(":")[5] in numbers for line in lines if line.count(":") >= 44)


def qacct(number):
    records = re.split(r"=+\n", in_cell("qacct", "-j", number))[1:]
    return [dict(re.findall(r"^(\w+) +(.*?) *$", record, re.MULTILINE)) for record in records]


def instant(text):
    return None if text == "-/-" else datetime.strptime(text, "%c").replace(tzinfo=UTC)


def test_harvested_jobs_agree_with_qacct(store):
    require_running("gridengine", "spool/qmaster/qmaster.pid")
    busy = "timeout 2 sha256sum /dev/zero; true"
    states = {
        submit("alice", "busy", busy, "-pe", "smp", "2", "-l", "h_rt=300,h_vmem=500M", "-A", "wind"): ["completed"],
        submit("bob", "failing", "exit 3"): ["failed"],
        submit("alice", "overrunning", "sleep 600", "-l", "h_rt=0:0:3"): ["timeout"],
        submit("bob", "array", "true", "-t", "1-2"): ["completed", "completed"],
        submit("bob", "requeued", 'sleep 1; [ "$RESTARTED" = 0 ] && exit 99; exit 0'): ["requeued", "completed"],
    }
    started = CELL / "jobs" / f"started-{min(states)}"
    deleted = submit("alice", "deleted", f"touch {started}; sleep 600")
    held = submit("alice", "held", "true", "-h")
    misdirected = submit("bob", "misdirected", "true", "-i", "/nonexistent/input")
    states |= {deleted: ["cancelled"], misdirected: ["failed"]}
    until(lambda: started.exists() and accounted({misdirected}))
    in_cell("qdel", deleted, held, misdirected)
    until(lambda: not listed() & states.keys() and accounted(states) == sum(map(len, states.values())))

    source = {"name": "cell", "type": "sge", "path": str(ACCOUNTING)}
    assert check(store, source).ok
    outcome = harvest(store, source)
    assert (outcome.error, outcome.rejected) == (None, 0)
    stored = store.jobs()
    assert held not in {job["job_id"] for job in stored}
    for number, expected in states.items():
        jobs = [job for job in stored if job["job_id"].partition(".")[0] == number]
        assert [job["state"] for job in jobs] == expected
        for job, told in zip(jobs, sorted(qacct(number), key=lambda told: told["taskid"]), strict=True):
            compare(job, told)
    assert_has(store.job(next(iter(states))), time_limit_s=300, requested_memory_bytes=1000 * 2**20)

    again = harvest(store, source)
    assert (again.added, again.updated, again.error) == (0, 0, None)


def test_qacct_gives_the_jobs_of_the_accounting_file_parallel_tasks_included(store, tmp_path_factory):
    require_running("gridengine", "spool/qmaster/qmaster.pid")
    task = '/usr/lib/gridengine/qrsh -inherit -nostdin node1 "timeout 1 sha256sum /dev/zero; true"'
    tight = submit("alice", "tight", f"{task} & {task}; wait; {task}", "-pe", "tight", "2")
    until(lambda: tight not in listed() and accounted({tight}) == 4)
    store.load(ACCOUNTING)
    cpu_s = sum(float(told["cpu"].rstrip("s")) for told in qacct(tight))
    assert_has(store.job(tight), cores=2, cpu_s=pytest.approx(cpu_s, abs=0.004), max_rss_bytes=None)

    printed = Store(tmp_path_factory.mktemp("qacct"))
    printed.load_text(in_cell("env", "TZ=Asia/Kolkata", "qacct", "-j"), timezone="Asia/Kolkata")
    assert_same_jobs(printed, store)


def compare(job, told):
    assert_has(
        job,
        job_id=f"{told['jobnumber']}.{told['taskid']}".removesuffix(".undefined"),
        job_name=told["jobname"],
        user_name=told["owner"],
        group_name=told["group"] if told["account"] == "sge" else told["account"],
        queue=told["qname"],
        host=told["hostname"],
        cores=int(told["slots"]),
        native_state=f"failed {told['failed'].split()[0]}",
        submitted_at=instant(told["qsub_time"]),
        started_at=instant(told["start_time"]),
        ended_at=instant(told["end_time"]),
    )
    if job["started_at"]:
        assert_has(job, exit_code=int(told["exit_status"].split()[0]), wall_s=float(told["ru_wallclock"].rstrip("s")))
        assert job["cpu_s"] == pytest.approx(float(told["cpu"].rstrip("s")), abs=0.001)
    if job["started_at"] and job["cores"] == 1:
        # qacct takes the file's KiB for bytes.
        amount, unit = re.fullmatch(r"([\d.]+)(K?)B", told["ru_maxrss"]).groups()
        assert (job["max_rss_bytes"] or 0) / 1024 == pytest.approx(float(amount) * (1024 if unit else 1), abs=1)
