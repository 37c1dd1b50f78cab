from tests.support.samples import Sample

T0 = 1_700_000_000
_DEFAULTS = {
    **{"job": 7, "version": "10.108", "processors": 1, "start": T0 + 20, "asked": "0", "hosts": '1 "a"'},
    **{"status": 64, "name": "fold", "command": "./fold", "cpu": "80.5 1.5", "wait_status": 0, "index": 0},
    **{"reason": 0, "extensions": '1 1110 "default"', "host_usage": "0", "request": "rusage[mem=512.00]"},
    "run_time": 100,
}
_HEAD = (
    '"JOB_FINISH" "{version}" 1700000120 {job} 1501 33554434 {processors} 1700000000 0 0 {start} "ada" "long" "" "" '
    '"" "login" "/home/ada" "" "" "" "1700000000.7" {asked} {hosts} {status} 2.5 "{name}" "{command}" {cpu} 1000 0 -1 '
    '0 0 436 4 0 2 4 -1 0 0 0 19 2 -1 "" "wind" {wait_status} 1 "" "" {index} 2048 0 "" "" ""'
)
_TAIL = (
    ' "" 0 "" {reason} "" -1 "" "" "" "" -1 "" "" 5136 "" 0 "" "" {extensions} {host_usage} 3600 0 1024 '
    '"{request}" "" -1 "" -1 0 "" 0 0 "" {run_time} "/home/ada" 0 "" 0.000000 0.00 0.00 0.00 0.00'
)


def line(tail=_TAIL, **changes):
    return (_HEAD + tail).format(**_DEFAULTS | changes) + "\n"


LOG = line() + line(job=8, status=32, wait_status=256)
SAMPLES = [Sample("lsf", "lsf", LOG, 2, LOG + line(hosts='2 "a"'), 3)]
