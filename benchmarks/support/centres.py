"""Made-up centres for a real Slurm: their settings, their seeded jobs, and the changes that trials make to them."""

import random
import time
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

_ENDS = "SLURM_TIME_FORMAT=%s sacct --allusers --allocations --starttime=now-1days -o End"


class Submission(NamedTuple):
    at_s: float
    user: str
    options: str
    run_s: int


@dataclass(frozen=True)
class Stream:
    """One kind of job. Each takes one of the `users`, one of the `options` of sbatch, and a time within `run_s`."""

    every_s: float
    run_s: tuple[int, int]
    users: list[str]
    options: list[str]


@dataclass(frozen=True)
class Centre:
    name: str
    slurm: str
    """The release."""
    slurm_conf: str
    """Its nodes, partitions and scheduling. The lines that only make it run are left out."""
    sacctmgr: str
    """Commands of that tool, one to a line."""
    seed: int
    span_s: float
    """For how long jobs are submitted."""
    streams: list[Stream]

    @property
    def users(self) -> list[str]:
        return sorted({user for stream in self.streams for user in stream.users})

    def submissions(self) -> list[Submission]:
        """Return the jobs in order of time. They are the same in every run."""
        chance = random.Random(self.seed)
        jobs = []
        for stream in self.streams:
            at_s = chance.uniform(0, stream.every_s)
            while at_s < self.span_s:
                run_s = chance.randint(*stream.run_s)
                jobs.append(Submission(at_s, chance.choice(stream.users), chance.choice(stream.options), run_s))
                at_s += chance.gammavariate(2, stream.every_s / 2)
        return sorted(jobs)


def read_runs(file: Path) -> dict[str, Centre]:
    """Return the centre as each of its `runs` has it. A run maps pieces of the settings to what replaces them."""
    keys = tomllib.loads(file.read_text(encoding="utf-8"))
    keys["streams"] = [Stream(**stream) for stream in keys["streams"]]
    centres = {}
    for run, changes in keys.pop("runs").items():
        settings = {name: keys[name] for name in ("slurm_conf", "sacctmgr")}
        for old, new in changes.items():
            if not any(old in text for text in settings.values()):
                raise ValueError(f"{file}: the run {run} changes {old!r}, which the settings do not have")
            settings = {name: text.replace(old, new) for name, text in settings.items()}
        centres[run] = Centre(**(keys | settings))
    return centres


def play(centre: Centre, run: Callable[..., str], also: Iterable[tuple[float, Callable[[], object]]] = ()) -> None:
    """Submit each job at its time, and return when accounting has seen all of them end.

    `run` runs a shell script. `also` has further things to do, each with its time.
    """
    began = time.monotonic()
    jobs = centre.submissions()
    steps = [
        (job.at_s, partial(run, f"sbatch -o /dev/null {job.options} --wrap 'sleep {job.run_s}'", job.user))
        for job in jobs
    ]
    for at_s, step in sorted([*steps, *also], key=itemgetter(0)):
        time.sleep(max(0, began + at_s - time.monotonic()))
        step()
    while run("squeue --noheader") or sum(end.isdigit() for end in run(_ENDS).split()) < len(jobs):
        time.sleep(2)
