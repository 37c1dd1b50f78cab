from tests.support.samples import Sample

CSV = """\
pandaid,jeditaskid,computingsite,actualcorecount,wall_time,queue_time,cpuconsumptiontime,hs06sec,nevents,maxrss
11,900,NORTH_MCORE,8,1000,30,7200,96000,500.0,2048
12,900,SOUTH,1,2000,,1900,,0,
"""
SAMPLES = [Sample("panda", "panda", CSV, 2, CSV + "13,900,SOUTH,1\n", 4)]
