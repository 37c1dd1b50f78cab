"""Run one source, and hand over each step once all its records are staged."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from gridharvest.adapters.contract import Batch
from gridharvest.adapters.source import Cursor, Fetched, Source
from gridharvest.store.staging import Staged, stage


@dataclass(frozen=True)
class StagedStep:
    batches: list[Staged]
    cursor: Cursor
    gap: str | None


def staged_steps(
    source: Source, cursor: Cursor, now: datetime, folder: Path, alive: Callable[[], None]
) -> Iterator[StagedStep]:
    """If the source fails, the steps that it completed are still yielded before the error is raised.

    `alive` is called for each batch that arrives.
    """
    fetched: deque[tuple[int, Fetched]] = deque()
    failures: list[Exception] = []
    staged: list[Staged] = []

    # One stream for all steps, so that the next is fetched while this one is parsed.
    def batches() -> Iterator[Batch]:
        try:
            count = 0
            for step in source.fetch(cursor, now):
                for batch in step.batches:
                    alive()
                    count += 1
                    yield batch
                if not step.continues:
                    fetched.append((count, step))
                    count = 0
        except Exception as error:
            failures.append(error)

    def complete_steps() -> Iterator[StagedStep]:
        while fetched and fetched[0][0] <= len(staged):
            count, step = fetched.popleft()
            yield StagedStep(staged[:count], step.cursor, step.gap)
            del staged[:count]

    for batch in stage(batches(), source.read_options, folder):
        staged.append(batch)
        yield from complete_steps()
    yield from complete_steps()
    if failures:
        raise failures[0]
