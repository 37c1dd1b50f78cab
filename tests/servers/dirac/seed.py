"""Write synthetic jobs through DIRAC's JobDB and JobLoggingDB. Nothing is executed.

seed.py add GROUP COUNT    prints what really happened, as JSON: each job's attempts
seed.py production GROUP COUNT   adds like jobs, which take half as long again at the last site
seed.py rerun JOB          reschedules a finished job and runs it at another site; prints that attempt
seed.py start JOB ATTEMPT  starts a waiting job (attempt 1) or a finished one (2), and leaves it running
seed.py finish JOB ATTEMPT
seed.py copy GROUP TIMES   multiplies a group's jobs in SQL
seed.py drop GROUP

Each run of ten jobs has the ten KINDS. The HTTPS service must be up, because rescheduling calls it.
"""

# ruff: noqa: E402  (DIRAC must be configured before the rest of it is imported)
import json
import random
import sys
from datetime import UTC, datetime, timedelta

ACTION, *ARGUMENTS = sys.argv[1:]
del sys.argv[1:]

from DIRAC.Core.Base.Script import Script

Script.localCfg.disableCS()
Script.parseCommandLine()

from DIRAC import gLogger
from DIRAC.Core.Utilities.ReturnValues import returnValueOrRaise as ok
from DIRAC.WorkloadManagementSystem.DB.JobDB import JobDB
from DIRAC.WorkloadManagementSystem.DB.JobLoggingDB import JobLoggingDB

KINDS = ("plain", "wide", "old pilot", "failed", "short", "waiting", "rescheduled", "running", "stalled", "killed")
SITES = [
    ("LCG.Alpha.example", "alpha", "Intel(R) Xeon(R) Gold 6248 CPU @ 2.50GHz", 18.4),
    ("LCG.Beta.example", "beta", "AMD EPYC 7452 32-Core Processor", 24.1),
    ("CLOUD.Gamma.example", "gamma", "Intel(R) Xeon(R) Gold 6248 CPU @ 2.50GHz", 12.7),
]
NOW = datetime.now(UTC).replace(tzinfo=None, microsecond=0)
gLogger.setLevel("ERROR")
jobs, history, rng = JobDB(), JobLoggingDB(), random.Random(1)


def later(when, seconds):
    return when + timedelta(seconds=int(seconds))


def attributes(job, **values):
    ok(jobs.setJobAttributes(job, list(values), [str(value) for value in values.values()], force=True))


def move(job, status, minor, when, source="Seed"):
    attributes(job, Status=status, MinorStatus=minor, LastUpdateTime=when)
    ok(history.addLoggingRecord(job, status=status, minorStatus=minor, date=when, source=source))


def end(job, status, minor, when):
    move(job, status, minor, when)
    ok(jobs.setEndExecTime(job, str(when)))


def run(job, kind, site, start, wall):
    name, domain, model, power = site
    cores = 32 if kind == "wide" else 1
    cpu = round(wall * cores * rng.uniform(0.6, 0.97), 2)
    move(job, "Matched", "Job Received by Agent", later(start, -10), f"JobAgent@{name}")
    attributes(job, Site=name)
    move(job, "Running", "Application", start)
    ok(jobs.setStartExecTime(job, str(start)))
    values = {
        "HostName": f"wn{rng.randint(1, 40):03}.{domain}.example.org",
        "ModelName": model.replace(" ", "") if kind == "old pilot" else model,
        "CPUNormalizationFactor": power,
        "Memory(MB)": 183402,
        "GridCE": f"ce.{domain}.example.org",
        "CEQueue": "grid",
        "LocalJobID": 7000 + job,
        "Pilot_Reference": f"htcondorce://ce.{domain}.example.org/{4000 + job}.0",
    }
    if kind in ("running", "stalled"):
        attributes(job, HeartBeatTime=later(start, wall))
    else:
        values |= {"WallClockTime(s)": wall * cores, "TotalCPUTime(s)": cpu, "ScaledCPUTime(s)": wall * cores * power}
        values |= {"old pilot": {"MemoryUsed(kb)": 3072.0}, "short": {"MemoryUsed(MB)": "nan"}}.get(
            kind, {"MemoryUsed(MB)": 3.0}
        )
    ok(jobs.setJobParameters(job, [(key, str(value)) for key, value in values.items()]))
    # Uploading the output counts in the job's span, and not in its wall-clock parameter.
    stop = later(start, wall * 1.1)
    if kind == "stalled":
        move(job, "Stalled", "Application", later(stop, 7200))
        stop = later(stop, 10800)
        end(job, "Failed", "Job stalled: pilot not running", stop)
    elif kind in ("failed", "rescheduled"):
        end(job, "Failed", "Application Finished With Errors", stop)
    elif kind != "running":
        end(job, "Done", "Execution Complete", stop)
    return {"site": name, "start": start, "end": stop, "wall": wall, "cpu": cpu, "cores": cores, **values}


def run_again(job, site, when, wall, kind="plain"):
    ok(jobs.rescheduleJob(job))
    assert ok(jobs.getAtticJobParameters(job)), "the first attempt was not archived: is the service up?"
    attributes(job, RescheduleTime=when)
    move(job, "Received", "Job Rescheduled", when)
    return run(job, kind, site, later(when, 60), wall)


def add_job(index, group):
    kind = KINDS[index % 10]
    owner, role, job_type = ("bob", "demo_prod", "MCSimulation") if index % 2 else ("alice", "demo_user", "User")
    jdl = (
        f'[Executable = "run.sh"; JobName = "demo_{index}"; JobType = "{job_type}"; JobGroup = "{group}"; '
        f"CPUTime = 86400; NumberOfProcessors = {32 if kind == 'wide' else 1};]"
    )
    job = ok(jobs.insertNewJobIntoDB(jdl, owner, f"/O=Example Grid/CN={owner}", role, "Test"))
    submitted = later(NOW, -rng.uniform(1.5, 5) * 86400)
    start = later(submitted, rng.uniform(60, 3600))
    wall = rng.randint(2, 9) if kind == "short" else rng.randint(2400, 30000)
    attributes(job, SubmissionTime=submitted)
    move(job, "Received", "Job accepted", submitted)
    move(job, "Waiting", "Pilot Agent Submission", later(submitted, 5))
    attempts = []
    if kind == "killed":
        end(job, "Killed", "Marked for termination", start)
    elif kind != "waiting":
        attempts.append(run(job, kind, SITES[index % 3], start, wall))
    if kind == "rescheduled":
        attempts.append(run_again(job, SITES[(index + 1) % 3], later(attempts[0]["end"], 600), wall + 500))
    return {"id": str(job), "kind": kind, "attempts": attempts}


def add(group, count):
    return [add_job(index, group) for index in range(int(count))]


def production(group, count):
    jdl = f'[Executable = "run.sh"; JobName = "mc"; JobType = "MCSimulation"; JobGroup = "{group}"; CPUTime = 86400;]'
    for index in range(int(count)):
        job = ok(jobs.insertNewJobIntoDB(jdl, "bob", "/O=Example Grid/CN=bob", "demo_prod", "Test"))
        submitted = later(NOW, -rng.uniform(1.5, 1.6) * 86400)
        attributes(job, SubmissionTime=submitted)
        wall = round(14400 * (1, 1, 1.5)[index % 3] * rng.lognormvariate(0, 0.05))
        run(job, "plain", SITES[index % 3], later(submitted, rng.uniform(60, 1200)), wall)
    return int(count)


def rerun(job):
    return run_again(int(job), SITES[2], later(NOW, -300), 100)


def start(job, attempt):
    if attempt == "1":
        return run(int(job), "running", SITES[0], later(NOW, -600), 10)
    return run_again(int(job), SITES[1], later(NOW, -300), 10, "running")


def finish(job, attempt):
    end(int(job), "Done", "Execution Complete", later(NOW, -500) if attempt == "1" else NOW)


def ids_of(group):
    return [int(job) for job in ok(jobs.selectJobs({"JobGroup": group}))]


# In the order of their foreign keys.
TABLES = [
    *((jobs, name) for name in ("JobJDLs", "Jobs", "JobParameters", "AtticJobParameters")),
    (history, "LoggingInfo"),
]


def copy(group, times):
    ids = ids_of(group)
    stride = max(ids) - min(ids) + 1
    first_shift = ok(jobs._query("SELECT max(JobID) FROM JobJDLs"))[0][0] + 1 - min(ids)
    for database, table in TABLES:
        names = [row[0] for row in ok(database._query(f"DESCRIBE {table}"))]
        values = [f"JobID + {first_shift} + seq * {stride}" if name == "JobID" else f"`{name}`" for name in names]
        ok(
            database._update(
                f"INSERT INTO {table} SELECT {', '.join(values)} FROM {table}, seq_0_to_{int(times) - 2} "
                f"WHERE JobID IN ({', '.join(map(str, ids))})"
            )
        )


def drop(group):
    ids = ", ".join(map(str, ids_of(group)))
    for database, table in reversed(TABLES):
        ok(database._update(f"DELETE FROM {table} WHERE JobID IN ({ids})"))


ACTIONS = {action.__name__: action for action in (add, production, rerun, start, finish, copy, drop)}
print(json.dumps(ACTIONS[ACTION](*ARGUMENTS), default=str))
