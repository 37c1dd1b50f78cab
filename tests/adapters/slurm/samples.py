import csv
import io
import json

from tests.support.samples import Sample

PARSABLE = """\
JobID|JobName|User|State|ExitCode|Submit|Start|End|Elapsed|NCPUS|NodeList|MaxRSS|TotalCPU
1|fold_1|ana|COMPLETED|0:0|2025-03-01T10:00:00|2025-03-01T10:01:00|2025-03-01T11:01:00|01:00:00|2|n1||01:50:00
1.batch|batch||COMPLETED|0:0|2025-03-01T10:01:00|2025-03-01T10:01:00|2025-03-01T11:01:00|01:00:00|2|n1|2G|01:50:00
2|fold_2|ana|FAILED|3:0|2025-03-01T10:00:00|2025-03-01T10:02:00|2025-03-01T10:03:00|00:01:00|4|n[1-2]||00:10.500
"""
XDMOD = (
    "7|7|alpha|main|normal|physics|staff|100|ana|1001|2025-03-01T10:00:00|2025-03-01T10:00:00|2025-03-01T10:01:00|"
    "2025-03-01T11:01:00|01:00:00|0:0|COMPLETED|1|2|2|2Gn|cpu=2,mem=2G|cpu=2,mem=2G|02:00:00|n1|cut|sort\n"
)
JOBCOMP = (
    "JobId=7 UserId=ana(1001) GroupId=staff(100) Name=two words JobState=COMPLETED Partition=main TimeLimit=UNLIMITED "
    "StartTime=2025-03-01T10:01:00 EndTime=2025-03-01T11:01:00 NodeList=n[1-2] NodeCnt=2 ProcCnt=4 WorkDir=/home/ana \n"
)


def sacct(*rows):
    return "\n".join(rows) + "\n"


def number(value):
    return {"set": value is not None, "infinite": False, "number": value or 0}


def json_job(job_id, **changes):
    """A job as Slurm 23.11 and later write it."""
    resources = [{"type": "cpu", "name": "", "count": 8}, {"type": "mem", "name": "", "count": 1024}]
    return {
        "job_id": job_id,
        "allocation_nodes": 1,
        "name": "fold",
        "user": "ana",
        "nodes": "n1",
        "array": {"job_id": 0, "task_id": number(None), "task": ""},
        "het": {"job_id": 0, "job_offset": number(None)},
        "state": {"current": ["COMPLETED"]},
        "exit_code": {"status": ["SUCCESS"], "return_code": number(0), "signal": {"id": number(None)}},
        "time": {
            "submission": 1740823200,
            "start": 1740823260,
            "end": 1740826860,
            "elapsed": 3600,
            "limit": number(90),
        },
        "tres": {"allocated": resources, "requested": resources},
        "steps": [],
    } | changes


def as_json(*jobs, errors=()):
    return json.dumps({"jobs": jobs, "meta": {"slurm": {"release": "24.05.1"}}, "errors": errors}, indent=1) + "\n"


def resaved(dump, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(line.split("|") for line in dump.splitlines())
    return text.getvalue()


QUOTED = resaved(PARSABLE, quoting=csv.QUOTE_ALL)
SAMPLES = [
    Sample("sacct-resaved", "slurm", QUOTED, 2, QUOTED + '"3","fold_3"\n', 5),
    Sample("sacct-parsable", "slurm", PARSABLE, 2, PARSABLE + "3|fold_3|ana|COMPL\n", 5),
    Sample("sacct-xdmod", "slurm", XDMOD, 1, XDMOD + XDMOD.replace("|01:00:00|", "|soon|"), 2),
    Sample("slurm-jobcomp", "slurm", JOBCOMP, 1, JOBCOMP + JOBCOMP[:70] + "\n", 2),
    Sample("sacct-json", "slurm", as_json(json_job(1), json_job(2)), 2, as_json(json_job(1), {}, json_job(2)), 2),
]
