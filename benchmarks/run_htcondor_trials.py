"""Run one synthetic workload on private HTCondor pools with different rules, for htcondor_trials.py to score.

The runs go side by side and take a quarter of an hour. As root, after tests/servers/htcondor/up.sh:

uv run python -m benchmarks.run_htcondor_trials SEED
"""

import argparse
import gzip
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.support.private_htcondor import Pool, private_pool
from gridharvest.adapters.backends.htcondor.records import ATTRIBUTES
from gridharvest.adapters.backends.htcondor.sources import RULE_COMMANDS

POOLS = Path(__file__).with_name("pools")
SUBMITTING_S = 600
# Jobs last a minute in place of hours, so HTCondor's own periods are shortened too.
SETTINGS = {
    "NEGOTIATOR_INTERVAL": 3,
    "NEGOTIATOR_CYCLE_DELAY": 1,
    "NEGOTIATOR_MIN_INTERVAL": 1,
    "SCHEDD_INTERVAL": 5,
    "SCHEDD_MIN_INTERVAL": 1,
    "UPDATE_INTERVAL": 5,
    "CLAIM_WORKLIFE": 20,
    "PRIORITY_HALFLIFE": 600,
    "GROUP_NAMES": "physics, biology, astronomy",
    "GROUP_QUOTA_physics": 14,
    "GROUP_QUOTA_biology": 8,
    "GROUP_QUOTA_DYNAMIC_astronomy": 1.0,
    "GROUP_ACCEPT_SURPLUS_astronomy": True,
}
# Each run's nodes, and the settings that it changes.
RUNS = {
    "base": (4, {}),
    "repeat": (4, {}),
    "moved-quota": (4, {"GROUP_QUOTA_physics": 11, "GROUP_QUOTA_biology": 11}),
    "more-slots": (5, {}),
}
# The cores that each user's jobs would keep busy.
DEMAND = {
    "physics.ann": 8,
    "physics.bob": 5,
    "biology.cat": 6,
    "biology.dan": 3,
    "astronomy.eve": 8,
    "astronomy.fay": 5,
}
PRIORITY_FACTORS = {"physics.bob": 4000}
# The rest of the configuration is a thousand lines on other matters.
KEPT_SETTINGS = re.compile(r"# Configuration|(GROUP|PRIORITY|PREEMPTION|CLAIM|DEFAULT_PRIO)_|NEGOTIATOR_\w*INTERVAL")


class Submission(NamedTuple):
    at_s: float
    submitter: str
    cores: int
    run_times_s: list[int]


def workload(seed: int) -> list[Submission]:
    """Return synthetic clusters of jobs in order of submission."""
    chance = random.Random(seed)
    submissions = []
    for submitter, demand in DEMAND.items():
        core_s = demand * SUBMITTING_S
        while core_s > 0:
            cores = chance.choice([1, 1, 1, 2, 4])
            run_times_s = [chance.randint(20, 80) for _ in range(chance.randint(1, 8 // cores))]
            submissions.append(Submission(chance.uniform(0, SUBMITTING_S), submitter, cores, run_times_s))
            core_s -= cores * sum(run_times_s)
    return sorted(submissions)


def record(folder: Path, nodes: int, changes: dict[str, object], seed: int) -> None:
    """Run the workload on a new pool, and save its history and rules in `folder`."""
    with private_pool(nodes, SETTINGS | changes) as pool:
        for submitter, factor in PRIORITY_FACTORS.items():
            pool.run("condor_userprio", "-setfactor", f"{submitter}@example.org", str(factor))
        began = time.monotonic()
        for submission in workload(seed):
            time.sleep(max(began + submission.at_s - time.monotonic(), 0))
            _submit(pool, submission)
        while pool.run("condor_q", "-allusers", "-af", "ClusterId").strip():
            time.sleep(5)
        (folder / "rules").mkdir(parents=True, exist_ok=True)
        history = pool.run("condor_history", "-long", "-attributes", ",".join(ATTRIBUTES))
        (folder / "history.ads.gz").write_bytes(gzip.compress(history.encode(), mtime=0))
        for name, command in RULE_COMMANDS.items():
            lines = pool.run(*command).splitlines(keepends=True)
            kept = filter(KEPT_SETTINGS.match, lines) if name == "settings" else lines
            (folder / "rules" / f"{name}.txt").write_text("".join(kept))


def _submit(pool: Pool, submission: Submission) -> None:
    group, user = submission.submitter.split(".")
    description = f"""
        executable = /bin/sleep
        transfer_executable = false
        request_cpus = {submission.cores}
        request_memory = {1024 * submission.cores}
        request_disk = 1024
        accounting_group = {group}
        +Owner = "{user}"
        accounting_group_user = {user}
        queue arguments in ({", ".join(map(str, submission.run_times_s))})
    """
    pool.run("condor_submit", "-", text=description)


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a seeded workload on private HTCondor pools.")
    parser.add_argument("seed", type=int)
    seed = parser.parse_args().seed
    with ThreadPoolExecutor(len(RUNS)) as threads:
        runs = [threads.submit(record, POOLS / f"seed-{seed}" / run, *RUNS[run], seed) for run in RUNS]
    for run in runs:
        run.result()


if __name__ == "__main__":
    main()
