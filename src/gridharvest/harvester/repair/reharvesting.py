"""Harvest a period again, whatever the cursors say."""

import os
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from pathlib import Path

from gridharvest.common.errors import HarvesterError
from gridharvest.harvester.configuration.location import DEFAULT_CONFIGURATION
from gridharvest.harvester.configuration.model import load_configuration
from gridharvest.harvester.harvesting.checking import describe_failure
from gridharvest.harvester.harvesting.source_state import Load, Outcome
from gridharvest.harvester.user_files.instants import given_instant
from gridharvest.store.files.sidecars import work_folder
from gridharvest.store.location import StorePath
from gridharvest.store.merging import merge
from gridharvest.store.publication import publishing
from gridharvest.store.staging import Staged, stage

_BATCHES_AT_ONCE = 50


def reharvest(
    since: datetime | str,
    until: datetime | str | None = None,
    configuration: str | os.PathLike[str] = DEFAULT_CONFIGURATION,
    store: StorePath | None = None,
    *,
    sources: Collection[str] = (),
) -> list[Outcome]:
    """Add the period's missing jobs, correct the others, and return each source's outcome.

    Times with no zone are UTC. No cursor moves.
    """
    since = given_instant(since, "since")
    until = given_instant(until or datetime.now(UTC), "until")
    if since >= until:
        raise HarvesterError("the period is empty: --since must be before --until, and in the past")
    settings = load_configuration(configuration)
    path = Path(store or settings.store)
    outcomes = []
    for source in settings.chosen_sources(sources):
        outcome = Outcome(source.name)
        outcomes.append(outcome)
        try:
            with work_folder(path) as folder:
                _merge_in_parts(stage(source.fetch_again(since, until), source.read_options, folder), path, outcome)
        except Exception as error:
            outcome.error = describe_failure(error)
    return outcomes


def _parts(staged: Iterator[Staged]) -> Iterator[list[Staged]]:
    """Yield the batches in groups to publish. A table's stay together, since its rows are matched as a whole."""
    part: list[Staged] = []
    for batch in staged:
        if len(part) >= _BATCHES_AT_ONCE and not (batch.files and batch.files == part[-1].files):
            yield part
            part = []
        part.append(batch)
    if part:
        yield part


def _merge_in_parts(staged: Iterator[Staged], store: Path, outcome: Outcome) -> None:
    for part in _parts(staged):
        load = Load({}, part)
        with publishing(store) as draft:
            merged = merge(draft, load.batches)
        outcome.add(Outcome(outcome.source, load.jobs, merged.added, merged.updated, merged.rejected))
        load.delete_files()
