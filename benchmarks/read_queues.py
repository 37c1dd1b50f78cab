"""Read a synthetic queue of each back end but Slurm, in which a fifth of the jobs run and none is an array.

uv run python benchmarks/read_queues.py [JOBS]
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from gridharvest import read_queue

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.adapters.dirac import jobs as dirac_jobs
from tests.adapters.htcondor import queue_samples as htcondor
from tests.adapters.htcondor.samples import long_form
from tests.adapters.lsf import queue_samples as lsf
from tests.adapters.lsf.samples import bjobs, job
from tests.adapters.pbs import queue_samples as pbs
from tests.adapters.pbs.samples import qstat
from tests.adapters.sge import queue_samples as sge


def htcondor_queue(running: range, waiting: range) -> str:
    return str(long_form(*map(htcondor.running, running), *map(htcondor.queued, waiting)))


def sge_queue(running: range, waiting: range) -> str:
    request = '<hard_request name="h_rt">3600</hard_request><hard_request name="h_vmem">2G</hard_request>'
    started = "".join(sge.entry(number, "r", sge.on(f"n{number % 1000}") + request) for number in running)
    return str(sge.qstat(started, "".join(sge.entry(number, more=request) for number in waiting)))


def dirac_queue(running: range, waiting: range) -> str:
    jobs = [dirac_jobs.job(number, Status="Running") for number in running]
    jobs += [dirac_jobs.job(number, Status="Waiting", StartExecTime=None) for number in waiting]
    return json.dumps(jobs, default=lambda moment: f"{moment:%F %T}")


def pbs_queue(running: range, waiting: range) -> str:
    jobs = {f"{number}.srv": pbs.running() for number in running}
    return str(qstat(jobs | {f"{number}.srv": pbs.waiting() for number in waiting}))


def lsf_queue(running: range, waiting: range) -> str:
    return str(bjobs(*(job(JOBID=str(number), STAT="RUN") for number in running), *map(lsf.pending, waiting)))


QUEUES: dict[str, Callable[[range, range], str]] = {
    "HTCondor": htcondor_queue,
    "Grid Engine": sge_queue,
    "DIRAC": dirac_queue,
    "PBS": pbs_queue,
    "LSF": lsf_queue,
}


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 100_000
    numbers = range(1, count + 1)
    with TemporaryDirectory() as folder:
        path = Path(folder, "queue")
        for name, printed in QUEUES.items():
            size = path.write_text(printed(numbers[: count // 5], numbers[count // 5 :]))
            before = time.process_time()
            jobs = read_queue(path)
            print(f"{name}: {len(jobs):,} jobs in {size / 1e6:.0f} MB, {time.process_time() - before:.1f} CPU s")


if __name__ == "__main__":
    main()
