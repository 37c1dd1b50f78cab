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


LOG = HEADER + line() + line(job=8, task=2)
SAMPLES = [Sample("sge", "sge", LOG, 2, LOG + line(name="cut:sort"), 7)]
