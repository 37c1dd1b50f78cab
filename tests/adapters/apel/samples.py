from tests.support.samples import Sample

T0 = 1_750_000_000
HEADER = "APEL-individual-job-message: v0.3\n"
_RECORD = {
    **{"Site": "NORTH", "SubmitHost": "ce.example.org:8443/long", "Queue": "long", "LocalJobId": 41},
    **{"LocalUserId": "p1", "GlobalUserName": "/O=Test/CN=ada", "FQAN": "/wind/Role=NULL", "VO": "None"},
    **{"WallDuration": 1000, "CpuDuration": 1800, "Processors": 2, "NodeCount": 0, "StartTime": T0},
    **{"EndTime": T0 + 1000, "MemoryReal": 2048, "ServiceLevelType": "HEPSPEC", "ServiceLevel": 10},
}


def record(**changes):
    return "".join(f"{key}: {value}\n" for key, value in (_RECORD | changes).items() if value is not None) + "%%\n"


def usage(job_id, wall="PT1000S", more='<u:CpuDuration u:usageType="all">PT900S</u:CpuDuration>'):
    return f"""
<u:UsageRecord>
  <u:JobIdentity><u:LocalJobId>{job_id}</u:LocalJobId></u:JobIdentity>
  <u:UserIdentity><u:LocalUserId>p1</u:LocalUserId><u:Group>wind</u:Group></u:UserIdentity>
  <u:Status>completed</u:Status><u:WallDuration>{wall}</u:WallDuration>{more}
  <u:StartTime>2025-06-15T12:00:00+02:00</u:StartTime><u:EndTime>2025-06-16T12:00:00Z</u:EndTime>
  <u:Site>NORTH</u:Site>
</u:UsageRecord>"""


def car(*records):
    namespace = "http://eu-emi.eu/namespaces/2012/11/computerecord"
    return f'<?xml version="1.0"?>\n<u:UsageRecords xmlns:u="{namespace}">{"".join(records)}\n</u:UsageRecords>\n'


MESSAGE = HEADER + record() + record(LocalJobId=42)
SAMPLES = [
    Sample("apel-message", "apel", MESSAGE, 2, MESSAGE + record(WallDuration="long"), MESSAGE.count("\n") + 1),
    Sample("apel-car", "apel", car(usage(1), usage(2)), 2, car(usage(1), usage(3, "P1X"), usage(2)), 2),
]
