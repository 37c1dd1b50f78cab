"""Harvest synthetic jobs from a real DIRAC 8, and count the requests in the server's own logs.

sudo tests/servers/dirac/up.sh && uv run python benchmarks/harvest_dirac.py [JOBS]
"""

import re
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import duckdb
import yaml
from support.measuring import GRIDHARVEST, measure

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.adapters.dirac.server import FOLDER, seed, source

# The line that each service writes as it takes a call.
CALL = re.compile(r"(?:Incoming request .* |Executing action .*/)(get\w+)")
OF_ONE_JOB = ("getJobLoggingInfo", "getAtticJobParameters")


def harvest(protocol: str, group: str | list[str], label: str) -> None:
    log = FOLDER / "log" / f"{protocol}.log"
    offset = log.stat().st_size
    with TemporaryDirectory() as folder:
        configuration, store = Path(folder, "gridharvest.yaml"), Path(folder, "jobs.duckdb")
        configuration.write_text(yaml.safe_dump({"store": str(store), "sources": [source(protocol, group)]}))
        run = measure(GRIDHARVEST, "harvest", "--config", configuration)
        with duckdb.connect(store, read_only=True) as connection:
            ((jobs,),) = connection.sql("SELECT count(DISTINCT job_id) FROM jobs").fetchall()
    calls = Counter(CALL.findall(log.read_bytes()[offset:].decode()))
    if not calls:
        raise SystemExit(f"no calls found in {log}")
    single = sum(calls[method] for method in OF_ONE_JOB)
    print(
        f"{protocol}, {label}: {jobs:,} jobs in {run.seconds:.1f} s ({jobs / run.seconds:,.0f} jobs/s, "
        f"{run.cpu_seconds:.1f} client CPU s); {1000 * calls.total() / jobs:.1f} requests per thousand jobs, "
        f"{1000 * single / jobs:.1f} of them for rescheduled jobs"
    )


def main() -> None:
    if not (FOLDER / "ready.json").exists():
        raise SystemExit("start the server first: tests/servers/dirac/up.sh")
    jobs = int(sys.argv[1]) if sys.argv[1:] else 10_000
    group = f"bench-{uuid4().hex[:8]}"
    # The first six kinds of job hold five finished ones, and no rescheduled one.
    seed("add", group, 6)
    try:
        seed("copy", group, jobs // 5)
        for protocol in ("https", "dips"):
            harvest(protocol, group, "none rescheduled")
        # The seventh kind ran twice; with its six siblings it adds six finished jobs.
        extra = f"{group}-rescheduled"
        seed("add", extra, 7)
        try:
            seed("copy", extra, max(2, jobs // 100))
            for protocol in ("https", "dips"):
                harvest(protocol, [group, extra], "about 1% rescheduled")
        finally:
            seed("drop", extra)
    finally:
        seed("drop", group)


if __name__ == "__main__":
    main()
