import sqlite3
from contextlib import closing
from datetime import datetime
from zoneinfo import ZoneInfo

from tests.support.samples import Sample

T0 = 1_750_000_000
_ROW = {
    **{"LocalJobID": "900", "EndpointID": 1, "QueueID": 1, "UserID": 1, "VOID": 1, "StatusID": 2, "ExitCode": 0},
    **{"SubmitTime": T0, "EndTime": T0 + 200, "NodeCount": 1, "CPUCount": 2, "UsedMemory": 2048, "UsedWalltime": 120},
    **{"UsedCPUUserTime": 200, "UsedCPUKernelTime": 5, "StageInVolume": 0, "StageOutVolume": 0},
}
SCHEMA = f"""
CREATE TABLE AAR (RecordID INTEGER PRIMARY KEY, JobID TEXT UNIQUE, {" INTEGER, ".join(_ROW)} INTEGER);
CREATE TABLE JobEvents (RecordID INTEGER, EventKey TEXT, EventTime TEXT);
CREATE TABLE JobExtraInfo (RecordID INTEGER, InfoKey TEXT, InfoValue TEXT);
CREATE TABLE Endpoints (ID INTEGER PRIMARY KEY, URL TEXT);
CREATE TABLE Queues (ID INTEGER PRIMARY KEY, Name TEXT);
CREATE TABLE Users (ID INTEGER PRIMARY KEY, Name TEXT);
CREATE TABLE WLCGVOs (ID INTEGER PRIMARY KEY, Name TEXT);
CREATE TABLE Status (ID INTEGER PRIMARY KEY, Name TEXT);
CREATE INDEX events ON JobEvents (RecordID);
CREATE INDEX information ON JobExtraInfo (RecordID);
INSERT INTO Queues VALUES (1, 'grid');
INSERT INTO Users VALUES (1, '/O=Test/CN=ada');
INSERT INTO WLCGVOs VALUES (1, 'wind');
INSERT INTO Status VALUES (1, 'in-progress');
INSERT INTO Status VALUES (2, 'completed');
INSERT INTO Status VALUES (3, 'failed');
"""


def job(number, zone="UTC", events=None, information=None, **changes):
    """SQL that adds a job. `events` are instants, written in the CE's `zone`."""
    row = _ROW | changes
    end = row["EndTime"]
    if events is None:
        events = {"ACCEPTED": row["SubmitTime"], "LRMSSTART": end - 140, "LRMSEND": end - 20, "FINISHED": end}
    clocks = {key: f"{datetime.fromtimestamp(at, ZoneInfo(zone)):%Y-%m-%d %H:%M:%S}" for key, at in events.items()}
    rows = [f"AAR VALUES {(number, f'job{number}', *row.values())}"]
    rows += [f"JobEvents VALUES {(number, *pair)}" for pair in clocks.items()]
    rows += [f"JobExtraInfo VALUES {(number, *pair)}" for pair in (information or {}).items()]
    return "".join(f"INSERT INTO {row};\n" for row in rows)


def database(script):
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(script)
        return db.serialize()


DUMP = SCHEMA + job(1) + job(2, StatusID=3, ExitCode=3)
BROKEN = DUMP + job(3, UsedWalltime="long")
SAMPLES = [
    Sample("arc-dump", "arc", DUMP, 2, BROKEN, 3),
    Sample("arc-database", "arc", database(DUMP), 2, database(BROKEN), 3),
]
