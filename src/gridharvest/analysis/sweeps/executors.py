"""Where batches of runs are executed. Both yield each batch's results as it finishes."""

from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from functools import partial
from importlib.util import find_spec

from joblib import Parallel, delayed

from gridharvest.analysis.sweeps.runs import Inputs, Result, Run, run_batch
from gridharvest.common.errors import AnalysisError

_CONNECT_S, _FIRST_WORKER_S = 10, 600


def on_local_cores(inputs: Inputs, batches: Sequence[Sequence[Run]], workers: int) -> Iterator[list[Result]]:
    parallel = Parallel(n_jobs=min(workers, len(batches)), batch_size=1, return_as="generator_unordered")
    yield from parallel(delayed(run_batch)(inputs, batch) for batch in batches)


def on_dask(inputs: Inputs, batches: Sequence[Sequence[Run]], address: str) -> Iterator[list[Result]]:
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
