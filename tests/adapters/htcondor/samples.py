import json

from tests.support.samples import Sample

QUEUED = 1740823200
STARTED, ENDED = QUEUED + 60, QUEUED + 3660


class Expression(str):
    pass


def job(cluster, **changes):
    """An hour's job. None takes an attribute out."""
    attributes = {
        "ClusterId": cluster,
        "ProcId": 0,
        "Owner": "ana",
        "Cmd": "/home/ana/fold_7.sh",
        "JobStatus": 4,
        "QDate": QUEUED,
        "JobStartDate": STARTED,
        "JobCurrentStartDate": STARTED,
        "CompletionDate": ENDED,
        "EnteredCurrentStatus": ENDED,
        "RemoteWallClockTime": 3600.0,
        "RemoteUserCpu": 3000.0,
        "RemoteSysCpu": 100.0,
        "RequestCpus": 1,
        "ExitBySignal": False,
        "ExitCode": 0,
        "LastRemoteHost": "slot1_2@n1.example.org",
    } | changes
    return {name: value for name, value in attributes.items() if value is not None}


def long_form(*ads, closing="\n"):
    def written(value):
        return value if isinstance(value, Expression) else json.dumps(value).replace("\\\\", "\\")

    return "".join("".join(f"{name} = {written(value)}\n" for name, value in ad.items()) + closing for ad in ads)


def history(*ads):
    return long_form(*ads, closing='*** Offset = 0 ClusterId = 1 ProcId = 0 Owner = "ana" CompletionDate = -1\n')


def _for_json(ad):
    return {name: f"/Expr({value})/" if isinstance(value, Expression) else value for name, value in ad.items()}


def as_json(*ads):
    return json.dumps(list(map(_for_json, ads)), indent=2) + "\n"


def as_json_lines(*ads):
    return "".join(json.dumps(_for_json(ad)) + "\n" for ad in ads)


def as_table(*ads, separator=" "):
    """As `-af:h` prints them: each value is padded to the width of its heading."""
    names = list(dict.fromkeys(name for ad in ads for name in ad))

    def written(value):
        return json.dumps(value) if isinstance(value, bool) else str(value)

    rows = [[written(ad.get(name, "undefined")).ljust(len(name)) for name in names] for ad in ads]
    return "".join(separator.join(row) + "\n" for row in [names, *rows])


GOOD, BROKEN = (job(1), job(2)), (job(1), job(3, QDate="soon"), job(2))
SAMPLES = [
    Sample("htcondor-history", "htcondor", history(*GOOD), 2, history(*BROKEN), len(job(1)) + 2),
    Sample("htcondor-long", "htcondor", long_form(*GOOD), 2, long_form(*BROKEN), len(job(1)) + 2),
    Sample("htcondor-json", "htcondor", as_json(*GOOD), 2, as_json(*BROKEN), 2),
    Sample("htcondor-json-lines", "htcondor", as_json_lines(*GOOD), 2, as_json_lines(*BROKEN), 2),
    Sample("htcondor-table", "htcondor", as_table(*GOOD), 2, as_table(*BROKEN), 3),
]
