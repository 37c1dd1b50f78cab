import json

from tests.support.samples import Sample

T0 = 1_700_000_000
_DEFAULTS = {
    **{"job": 7, "version": "10.108", "processors": 1, "start": T0 + 20, "asked": "0", "hosts": '1 "a"'},
    **{"status": 64, "name": "fold", "command": "./fold", "cpu": "80.5 1.5", "wait_status": 0, "index": 0},
    **{"reason": 0, "extensions": '1 1110 "default"', "host_usage": "0", "request": "rusage[mem=512.00]"},
    **{"run_time": 100, "begin": 0, "asked_for": "", "dependency": "", "memory": 2048, "reservation": "", "sla": ""},
}
_HEAD = (
    '"JOB_FINISH" "{version}" 1700000120 {job} 1501 33554434 {processors} 1700000000 {begin} 0 {start} "ada" "long" '
    '"{asked_for}" "{dependency}" "" "login" "/home/ada" "" "" "" "1700000000.7" {asked} {hosts} {status} 2.5 '
    '"{name}" "{command}" {cpu} 1000 0 -1 0 0 436 4 0 2 4 -1 0 0 0 19 2 -1 "" "wind" {wait_status} 1 "" "" '
    '{index} {memory} 0 "" "" "{reservation}"'
)
_TAIL = (
    ' "{sla}" 0 "" {reason} "" -1 "" "" "" "" -1 "" "" 5136 "" 0 "" "" {extensions} {host_usage} 3600 0 1024 '
    '"{request}" "" -1 "" -1 0 "" 0 0 "" {run_time} "/home/ada" 0 "" 0.000000 0.00 0.00 0.00 0.00'
)


def line(tail=_TAIL, **changes):
    return (_HEAD + tail).format(**_DEFAULTS | changes) + "\n"


def job(**changes):
    """The job of `line()`, as bjobs shows it in UTC. None takes a field out."""
    fields = {
        **{"JOBID": "7", "JOBINDEX": "0", "STAT": "DONE", "USER": "ada", "QUEUE": "long", "PROJ_NAME": "wind"},
        **{"JOB_NAME": "fold", "COMMAND": "KEY=hush ./fold", "EXIT_CODE": "", "EXIT_REASON": "", "EXEC_HOST": "a"},
        **{"SUBMIT_TIME": "Nov 14 22:13:20 2023", "START_TIME": "Nov 14 22:13:40 2023"},
        **{"FINISH_TIME": "Nov 14 22:15:20 2023 L", "RUN_TIME": "100 second(s)", "CPU_USED": "82 second(s)"},
        **{"MAX_MEM": "2 Mbytes", "RUNTIMELIMIT": "60.0/a", "EFFECTIVE_RESREQ": "rusage[mem=512.00]"},
    } | changes
    return {name: value for name, value in fields.items() if value is not None}


def bjobs(*jobs):
    return json.dumps({"COMMAND": "bjobs", "JOBS": len(jobs), "RECORDS": jobs}, indent=2) + "\n"


JOBS = (job(), job(JOBID="8", STAT="EXIT", EXIT_CODE="1"))
LOG = line() + line(job=8, status=32, wait_status=256)
SAMPLES = [
    Sample("lsf", "lsf", LOG, 2, LOG + line(hosts='2 "a"'), 3),
    Sample("lsf-bjobs", "lsf", bjobs(*JOBS), 2, bjobs(*JOBS, job(JOBID="9", START_TIME="soon")), 3),
]
