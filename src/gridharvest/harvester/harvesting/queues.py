"""Read a source's queue, for a harvest or between two."""

from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from gridharvest.adapters.contract import Batch
from gridharvest.adapters.source import QueueSource
from gridharvest.harvester.harvesting.checking import describe_failure
from gridharvest.store.live_queues import write_queue_file
from gridharvest.store.queue_staging import StagedQueue, stage_queue


class QueueRead(NamedTuple):
    """What came of reading a queue. If it could not be had whole, there is only the `warning`."""

    batches: list[Batch] | None = None
    staged: StagedQueue | None = None
    warning: str | None = None


def read_live_queue(source: QueueSource, store: Path, folder: Path) -> QueueRead:
    """Fetch the queue, stage it in `folder` and show it to the store's readers. A failure leaves them the last one."""
    # Back ends count whole seconds, and a job that ends in this one has ended after the read began.
    now = datetime.now(UTC).replace(microsecond=0)
    try:
        batches = list(source.fetch_queue(now))
        staged = stage_queue(batches, source.read_options, now, folder)
    except Exception as error:
        return QueueRead(warning=f"the queue was not read: {describe_failure(error)}")
    if staged.unreadable and not staged.job_count:
        staged.delete_files()
        return QueueRead(warning=f"the queue was not read: {staged.unreadable}")
    try:
        write_queue_file(store, staged, folder)
    except Exception as error:
        return QueueRead(batches, staged, f"the queue was not saved beside the store: {describe_failure(error)}")
    return QueueRead(batches, staged, staged.unreadable and f"some queued jobs were left out: {staged.unreadable}")
