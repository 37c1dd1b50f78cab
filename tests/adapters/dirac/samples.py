import json

from tests.support.samples import Sample

CSV = """\
JobID,HostName,ModelName,CPUNormalizationFactor,TotalCPUTime(s),WallClockTime(s),MemoryUsed(kb)
1,wn1,Intel(R)Xeon(R)Gold6130CPU@2.10GHz,20.5,900.5,1000.25,48.0
2,wn2,AMD EPYC 7302 16-Core Processor,31.0,600,700,Could not be estimated
"""
JOBS = {
    "1": {"environment": {"CPUModel": "AMD EPYC 7302 16-Core Processor"}, "jobparams": {"TotalCPUTime(s)": "5.5"}},
    "2": {"Status": "Done", "TotalCPUTime(s)": 7, "SubmissionTime": {"__dCls": "dt", "obj": "2026-01-01 10:00:00"}},
}
SAMPLES = [
    Sample("dirac-csv", "dirac", CSV, 2, CSV + "3,wn2,x,31.0,600,soon,1\n", 4),
    Sample("dirac-json", "dirac", json.dumps(JOBS), 2, json.dumps(JOBS | {"3": []}), 3),
]
