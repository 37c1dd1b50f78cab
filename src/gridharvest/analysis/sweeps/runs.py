"""A sweep's runs: executing them on local cores or on Dask, and the journal that lets an interrupted sweep go on."""

from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from joblib import Parallel, delayed

from gridharvest.analysis.demand_response.comparison import compare
from gridharvest.analysis.demand_response.declarations import declare
from gridharvest.analysis.demand_response.indexes import flattened
from gridharvest.analysis.simulation.changes import Settings
from gridharvest.analysis.simulation.inputs import generated_jobs
from gridharvest.analysis.simulation.notes import notes_on
from gridharvest.analysis.simulation.replay import Replay
from gridharvest.analysis.sweeps.settings import Setup
from gridharvest.common.atomic_files import replacing
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.policies import built_in
from gridharvest.simulator.running import run_jobs

_CONNECT_S = 10
_FIRST_WORKER_S = 600


class Inputs(NamedTuple):
    """What all runs of a sweep start from."""

    setup: Setup
    replay: Replay | None
    """None where the jobs are generated."""


class Run(NamedTuple):
    key: str
    """A digest of everything that the result depends on."""
    settings: Settings
    seed_step: int


class Result(NamedTuple):
    key: str
    figures: dict[str, Any]
    notes: list[str]


def run_batch(inputs: Inputs, runs: Sequence[Run]) -> list[Result]:
    """Simulate the runs and return their results. Workers call this, so it depends on nothing but its arguments.

    Neighbouring runs with the same site and jobs share their baseline.
    """
    results = []
    baseline = None
    previous = None
    for run in runs:
        site, scenario, generate, growth = inputs.setup.changed(run.settings).reseeded(run.seed_step)
        recorded, notes = generated_jobs(generate, [site], inputs.setup.scenario) if generate else (inputs.replay, [])
        assert recorded
        replay = growth.applied_to(recorded)
        jobs = replay.jobs_for([site])
        initial = replay.initial_for([site])
        if scenario:
            work = (site, generate, growth if growth.load != 1 else None)
            # A user's policy may act on declarations even where there is no window.
            if work != previous or not built_in(site.scheduler.policy):
                baseline = None
                previous = work
            jobs, unmatched = declare(jobs, replay.job_id, scenario.accept)
            response = compare(jobs, [site], scenario, baseline=baseline, initial=initial)
            outcome = response.outcome
            baseline = response.baseline
            figures = asdict(replay.summary_of(outcome, response.until_s)) | flattened(response.figures)
            notes = [*notes, *unmatched, *response.cautions]
        else:
            outcome = run_jobs(jobs, site, initial=initial)
            figures = asdict(replay.summary_of(outcome))
        results.append(Result(run.key, figures, notes + notes_on(replay, outcome)))
    return results


def on_local_cores(inputs: Inputs, batches: Sequence[Sequence[Run]], workers: int) -> Iterator[list[Result]]:
    """Yield each batch's results as it finishes on one of so many local processes."""
    parallel = Parallel(n_jobs=min(workers, len(batches)), batch_size=1, return_as="generator_unordered")
    yield from parallel(delayed(run_batch)(inputs, batch) for batch in batches)


def on_dask(inputs: Inputs, batches: Sequence[Sequence[Run]], address: str) -> Iterator[list[Result]]:
    """Yield each batch's results as it finishes on the Dask cluster at `address`."""
    if not find_spec("distributed"):
        raise AnalysisError("Dask is not installed; install gridharvest[dask] here and on the workers")
    import dask
    from distributed import Client, KilledWorker, as_completed

    try:
        with (
            dask.config.set({"distributed.admin.large-graph-warning-threshold": "2GB"}),
            Client(address, timeout=_CONNECT_S, set_as_default=False) as client,
        ):
            client.wait_for_workers(1, timeout=_FIRST_WORKER_S)
            # As a task, not scattered: the scheduler can then give it to others when a worker is lost.
            shared = client.submit(partial(Inputs, *inputs), key=f"inputs-{client.id}")
            futures = [client.submit(partial(run_batch, runs=batch), shared, pure=False) for batch in batches]
            for future in as_completed(futures, loop=client.loop):
                yield future.result()
    except (OSError, ValueError, KilledWorker, CancelledError) as error:
        raise AnalysisError(f"the Dask cluster at {address}: {error}") from error


def open_journal(path: Path, store: Path | None) -> dict[str, Result]:
    """Return the finished runs in the journal, by key.

    The file is made, or made again, no more open than the `store`, since notes can name users.
    """
    content = path.read_bytes() if path.exists() else b""
    with replacing(path, store) as draft:
        draft.write_bytes(content)
    results = {}
    for line in content.splitlines():
        # A line that an interruption cut short is a run to do again.
        with suppress(msgspec.DecodeError):
            result = msgspec.json.decode(line, type=Result)
            results[result.key] = result
    return results


def add_to_journal(path: Path, results: Sequence[Result]) -> None:
    with path.open("ab") as journal:
        journal.write(b"".join(b"\n" + msgspec.json.encode(result) for result in results))
