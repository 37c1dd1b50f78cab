"""Import a synthetic HTCondor history, as a history file and as `condor_history -json` prints it.

uv run python benchmarks/import_htcondor.py [JOBS]
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from support.measuring import GRIDHARVEST, measure

# SQL for each attribute that varies. With the rest, an ad is as long as a small pool's: 115 lines, 3.5 kB.
ATTRIBUTES = {
    "ClusterId": "1000 + n // 50",
    "ProcId": "n % 50",
    "GlobalJobId": "to_json('submit.example.org#' || (1000 + n // 50) || '.' || n % 50 || '#' || queued)",
    "Owner": "to_json('user' || owner)",
    "AcctGroup": "to_json('group' || owner % 40)",
    "JobBatchName": "to_json('app' || draw(n // 50, 5, 200) || '_' || draw(n // 50, 6, 50))",
    "Cmd": "to_json('/home/user' || owner || '/run.sh')",
    "Arguments": "to_json('--seed ' || n || ' --input /data/run/' || draw(n, 7, 99999) || '.root')",
    "JobStatus": "if(draw(n, 8, 20) = 0, 3, 4)",
    "JobUniverse": "5",
    "QDate": "queued",
    "JobStartDate": "started",
    "JobCurrentStartDate": "started",
    "CompletionDate": "started + wall",
    "EnteredCurrentStatus": "started + wall",
    "RemoteWallClockTime": "wall::DOUBLE",
    "LastRemoteWallClockTime": "wall::DOUBLE",
    "RemoteUserCpu": "(wall * cores * (50 + draw(n, 9, 50)) // 100)::DOUBLE",
    "RemoteSysCpu": "(wall // 100)::DOUBLE",
    "ExitCode": "if(draw(n, 10, 15) = 0, 1, 0)",
    "ExitBySignal": "false",
    "JobRunCount": "1",
    "NumJobStarts": "1",
    "RequestCpus": "cores",
    "CpusProvisioned": "cores",
    "RequestMemory": "2000 * cores",
    "MemoryProvisioned": "2048 * cores",
    "ResidentSetSize_RAW": "1000 + draw(n, 11, 2000000)",
    "ResidentSetSize": "2500000",
    "BytesRecvd": "draw(n, 12, 99999999)::DOUBLE",
    "BytesSent": "draw(n, 13, 99999999)::DOUBLE",
    "LastRemoteHost": "to_json('slot1_' || draw(n, 14, 64) || '@node' || draw(n, 15, 900) || '.example.org')",
    "Requirements": "to_json(repeat('(TARGET.Memory >= RequestMemory) && ', 6))",
} | {f"SyntheticStatistic{number}": f"draw(n, {number}, 1000000)" for number in range(100, 182)}


def write_history(path: Path, jobs: int, *, as_json: bool) -> None:
    if as_json:
        members = ", ".join(f"""'  "{name}": ' || ({value})""" for name, value in ATTRIBUTES.items())
        ad = f"if(n = 0, '[', ',') || '\n{{\n' || concat_ws(',\n', {members}) || if(n = {jobs - 1}, '\n}}\n]', '\n}}')"
    else:
        lines = ", ".join(f"'{name} = ' || ({value})" for name, value in sorted(ATTRIBUTES.items()))
        ad = f"concat_ws('\n', {lines}, '*** Offset = 0 ClusterId = ' || (1000 + n // 50))"
    duckdb.execute(f"""
        CREATE OR REPLACE MACRO draw(job, salt, count) AS (hash(job * 211 + salt) % count)::BIGINT;
        COPY (
            SELECT {ad} FROM (
                SELECT range AS n, draw(n // 50, 1, 300) AS owner, 1735689600 + n // 50 * 60 AS queued,
                    queued + draw(n, 2, 7200) AS started, 1 + draw(n, 3, 100000) AS wall,
                    1 << draw(n // 50, 4, 4) AS cores
                FROM range({jobs})
            )
        ) TO '{path}' (FORMAT csv, HEADER false, QUOTE '', ESCAPE '')""")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="?", type=int, default=300_000)
    jobs = parser.parse_args().jobs
    for form, as_json in (("history file", False), ("JSON", True)):
        with TemporaryDirectory() as folder:
            history, store = Path(folder, "history"), Path(folder, "jobs.duckdb")
            write_history(history, jobs, as_json=as_json)
            run = measure(GRIDHARVEST, "import", history, "--store", store)
            with duckdb.connect(store, read_only=True) as connection:
                ((stored,),) = connection.sql("SELECT count(*) FROM jobs").fetchall()
            print(
                f"{form}: {stored:,} synthetic jobs ({history.stat().st_size / 1e6:,.0f} MB) in {run.seconds:.1f} s "
                f"({run.cpu_seconds:.1f} CPU s), {stored / run.seconds:,.0f} jobs/s, peak {run.peak_mb:,.0f} MB"
            )


if __name__ == "__main__":
    main()
