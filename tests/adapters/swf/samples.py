from tests.support.samples import Sample

HEADER = """\
; Installation: North Lab
; UnixStartTime: 1735689600
; TimeZone: 3600
; TimeZoneString: America/Chicago
; MaxNodes: 4
; MaxProcs: 32
; Note: group 7 is system staff
; Queue: 0 shell
; Queue: 1 long
"""
JOBS = """\
  1   0 20 300 4 280 2048 4 900 4096 1 1 1  5 1 -1 -1 -1
  2  45  5  60 1  -1   -1 1 600   -1 0 2 7 -1 0 -1 -1 -1
"""
SAMPLES = [
    Sample("swf", "swf", HEADER + JOBS, 2, HEADER + JOBS + "3 50 5 60\n", 12),
    Sample("swf-headerless", "swf", JOBS, 2, JOBS + "3 50 5 sixty 1 -1 -1 1 600 -1 0 2 7 -1 0 -1 -1 -1\n", 3),
]
