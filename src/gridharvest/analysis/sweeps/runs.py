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
import numpy as np
from joblib import Parallel, delayed

from gridharvest.analysis.demand_response.comparison import Comparison, compare, ignoring_declarations
from gridharvest.analysis.demand_response.declarations import declare
from gridharvest.analysis.demand_response.effects import Effects
from gridharvest.analysis.demand_response.indexes import flattened
from gridharvest.analysis.simulation.changes import Settings
from gridharvest.analysis.simulation.inputs import generated_jobs
from gridharvest.analysis.simulation.notes import notes_on
from gridharvest.analysis.simulation.replay import Replay
from gridharvest.analysis.sweeps.settings import Setup
from gridharvest.common.atomic_files import replacing
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.jobs import Jobs
from gridharvest.simulator.model.parts import MAX_SECONDS
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.outcome import Outcome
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
    energy_by: Sequence[tuple[float, float]] = ()
    """Without demand response: instants from the run's end on, and its energy by then. It is linear between them."""


class Runner:
    """Simulates runs one after another. Neighbours share what is the same for them, such as their baseline."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        # Each of these three is kept with the key of what it depends on.
        self._span_end: tuple[Any, float] | None = None
        self._baseline: tuple[Any, Outcome] | None = None
        self._cut_alone: tuple[Any, Effects] | None = None

    def result_of(self, run: Run) -> Result:
        given, recorded = self._inputs
        setup = given.changed(run.settings).reseeded(run.seed_step)
        notes: list[str] = []
        if setup.generate:
            recorded, notes = generated_jobs(setup.generate, [setup.site], given.scenario)
        assert recorded
        replay = setup.growth.applied_to(recorded)
        if not setup.scenario:
            outcome = _plain_run(replay, setup.site)
            figures = asdict(replay.summary_of(outcome))
            return Result(run.key, figures, notes + notes_on(replay, outcome), _energy_by(outcome))
        jobs, unmatched = declare(replay.jobs_for([setup.site]), replay.job_id, setup.scenario)
        response = self._compared(setup, replay, jobs)
        figures = asdict(replay.summary_of(response.outcome)) | flattened(response.figures)
        return Result(run.key, figures, notes + unmatched + response.cautions + notes_on(replay, response.outcome))

    def _compared(self, setup: Setup, replay: Replay, jobs: Jobs) -> Comparison:
        site, scenario, generate, growth = setup
        assert scenario
        initial = replay.initial_for([site])
        work = (generate, growth if growth.load != 1 else None, site.work)
        # A user's policy may act on declarations even where there is no window.
        if not (self._baseline and self._baseline[0] == (work, site) and built_in(site.scheduler.policy)):
            self._baseline = self._cut_alone = None
            self._baseline = (work, site), run_jobs(jobs, site, scenario=DemandResponse(), initial=initial)
        baseline = self._baseline[1]
        if not (self._span_end and self._span_end[0] == work):
            self._span_end = work, self._end_of_span(replay, site, baseline)
        cut = ignoring_declarations(scenario)
        known = self._cut_alone[1] if self._cut_alone and self._cut_alone[0] == cut else None
        response = compare(
            jobs, [site], scenario, baseline=baseline, initial=initial, until_s=self._span_end[1], cut_alone=known
        )
        self._cut_alone = cut, response.cut_alone
        return response

    def _end_of_span(self, replay: Replay, site: Site, baseline: Outcome) -> float:
        """Return when these jobs end on the site as it was given, with no cut. No varied setting changes that."""
        given = self._inputs.setup.site
        # The user's own policy may be one that this sweep replaces, and then it is not to be run.
        policy = given.scheduler.policy if built_in(given.scheduler.policy) else "easy"
        usual = baseline if site == given and policy == site.scheduler.policy else _plain_run(replay, given, policy)
        return max(usual.last_end_s, float(replay.jobs.submit_s.max()))


def _plain_run(replay: Replay, site: Site, policy: str | None = None) -> Outcome:
    return run_jobs(replay.jobs_for([site]), site, policy, initial=replay.initial_for([site]))


def _energy_by(outcome: Outcome) -> list[tuple[float, float]]:
    """Return the energy by the run's end, by each later instant at which nodes come or go, and by a far one."""
    end_s = outcome.last_end_s
    instants = np.unique(np.append(outcome.service_spans(), [end_s, np.inf]).clip(end_s, end_s + MAX_SECONDS))
    return [(time, joules) for time in instants.tolist() if (joules := outcome.energy_j(time)) is not None]


def run_batch(inputs: Inputs, runs: Sequence[Run]) -> list[Result]:
    """Simulate the runs and return their results. Workers call this, so it depends on nothing but its arguments."""
    return list(map(Runner(inputs).result_of, runs))


def on_local_cores(inputs: Inputs, batches: Sequence[Sequence[Run]], workers: int) -> Iterator[list[Result]]:
    """Yield each batch's results as it finishes on one of so many local processes."""
    if workers == 1:
        runner = Runner(inputs)
        yield from (list(map(runner.result_of, batch)) for batch in batches)
        return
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
