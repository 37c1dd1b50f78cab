import json
import time

from tests.support.samples import Sample

T0 = 1_700_000_000
HEADER = "# Version: 8.1.9\n# \n# DO NOT MODIFY THIS FILE MANUALLY!\n# \n"
_FIELDS = {
    **{"qname": "all.q", "host": "a", "group": "staff", "owner": "ada", "name": "fold", "job": 7, "account": "sge"},
    **{"priority": 0, "submit": T0 - 30, "start": T0, "end": T0 + 100, "failed": 0, "exit": 0, "wall": 100},
    **{"utime": 12, "stime": 0.48, "maxrss": "2048.000000"},
    **{f"rusage{number}": 0 for number in range(14)},
    **{"project": "NONE", "department": "physics", "pe": "NONE", "slots": 1, "task": 0, "cpu": "12.480000"},
    **{"mem": 0.1, "io": 0.2, "category": "NONE", "iow": "0.000000", "pe_task": "NONE", "maxvmem": "4096.000000"},
    **{"arid": 0, "ar_submit": 0},
}


def line(count=45, **changes):
    return ":".join(map(str, [*(_FIELDS | changes).values(), *["NONE"] * 20][:count])) + "\n"


def json_record(usage="eusage", maxrss=3 * 2**20, **changes):
    """The job of `line()`, as Open Cluster Scheduler writes it."""
    times = {"submission_time": T0 - 30, "start_time": T0, "end_time": T0 + 100}
    return {
        **{"job_number": 7, "task_number": 0, "owner": "ada", "group": "staff", "account": "sge", "qname": "all.q"},
        **{"hostname": "a", "slots": 1, "job_name": "fold", "submit_cmd_line": "qsub -v KEY=hush fold.sh"},
        **{"pe_taskid": "NONE", "failed": 0, "exit_status": 0},
        **{name: seconds * 10**6 for name, seconds in times.items()},
        "usage": {
            "rusage": {"ru_wallclock": 100, "ru_maxrss": 2048, "ru_inblock": 0, "ru_oublock": 0},
            usage: {"cpu": 12.48, "maxvmem": 4096.0, "maxrss": maxrss},
        },
    } | changes


def json_lines(*records, indent=None):
    return "".join(json.dumps(record, indent=indent) + "\n" for record in records)


def clock(seconds):
    return time.asctime(time.gmtime(seconds))


def qacct(**changes):
    """The job of `line()`, as Son of Grid Engine prints it in UTC."""
    values = {
        **{"qname": "all.q", "hostname": "a", "group": "staff", "owner": "ada", "project": "NONE", "jobname": "fold"},
        **{"jobnumber": 7, "taskid": "undefined", "account": "sge", "qsub_time": clock(T0 - 30)},
        **{"start_time": clock(T0), "end_time": clock(T0 + 100), "granted_pe": "NONE", "slots": 1, "failed": 0},
        **{"exit_status": 0, "ru_wallclock": "100s", "ru_maxrss": "2.000KB", "ru_inblock": 0, "ru_oublock": 0},
        **{"cpu": "12.480s", "maxvmem": "4.000KB", "arid": "undefined", "category": "NONE"},
    } | changes
    return "=" * 62 + "\n" + "".join(f"{name:12} {value!s:20}\n" for name, value in values.items())


LOG = HEADER + line() + line(job=8, task=2)
QACCT = qacct() + qacct(jobnumber=8, taskid=2)
GOOD = (json_record(), json_record(job_number=8, task_number=2))
BROKEN = (*GOOD, json_record(job_number=9, start_time="soon"))
SAMPLES = [
    Sample("sge", "sge", LOG, 2, LOG + line(name="cut:sort"), 7),
    Sample("sge-json-lines", "sge", json_lines(*GOOD), 2, json_lines(*BROKEN), 3),
    Sample("sge-json", "sge", json_lines(*GOOD, indent=2), 2, json_lines(*BROKEN, indent=2), 3),
    Sample("sge-qacct", "sge", QACCT, 2, QACCT + qacct(start_time="soon"), QACCT.count("\n") + 2),
]
