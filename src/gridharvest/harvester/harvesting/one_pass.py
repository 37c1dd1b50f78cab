"""Harvest every source once. Sources run side by side, and one that fails stops no other."""

import os
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from gridharvest.adapters.source import Cursor, Source
from gridharvest.harvester.configuration.location import DEFAULT_CONFIGURATION
from gridharvest.harvester.configuration.model import load_configuration
from gridharvest.harvester.harvesting.checking import describe_failure
from gridharvest.harvester.harvesting.steps import StagedStep, staged_steps
from gridharvest.harvester.store.cursors import read_cursors, save_cursor, save_gap
from gridharvest.harvester.store.derived.hardware import observe_hosts
from gridharvest.harvester.store.merging import merge
from gridharvest.harvester.store.publication import publishing, work_folder
from gridharvest.harvester.store.reading import StorePath

_PUBLISH_EVERY_JOBS = 2_000_000
_MOST_AT_ONCE = 8


@dataclass
class Outcome:
    """What one pass did for one source. `error` is None if it succeeded."""

    source: str
    jobs: int = 0
    added: int = 0
    updated: int = 0
    rejected: int = 0
    gaps: list[str] = field(default_factory=list)
    error: str | None = None


def harvest(
    configuration: str | os.PathLike[str] = DEFAULT_CONFIGURATION,
    store: StorePath | None = None,
    *,
    sources: Collection[str] = (),
    progress: Callable[[str, int], None] = lambda source, jobs_read: None,
) -> list[Outcome]:
    """Fetch what is new from the named `sources`, or from all."""
    settings = load_configuration(configuration)
    chosen = settings.chosen_sources(sources)
    path = Path(store or settings.store)
    with publishing(path) as draft:
        settings.apply_to(draft)
        cursors = read_cursors(draft.connection)
    with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
        return list(pool.map(lambda source: _harvest(source, cursors.get(source.name, {}), path, progress), chosen))


def _harvest(source: Source, cursor: Cursor, store: Path, progress: Callable[[str, int], None]) -> Outcome:
    outcome, now = Outcome(source.name), datetime.now(UTC)
    steps: list[StagedStep] = []
    try:
        with work_folder(store) as folder:
            published_jobs = 0
            try:
                for step in staged_steps(source, cursor, now, folder):
                    steps.append(step)
                    for tally in (tally for batch in step.batches for tally in batch.tallies):
                        outcome.jobs += tally.jobs
                        outcome.rejected += tally.rejected
                    progress(source.name, outcome.jobs)
                    if outcome.jobs - published_jobs >= _PUBLISH_EVERY_JOBS:
                        _publish(steps, store, outcome)
                        steps, published_jobs = [], outcome.jobs
            finally:
                _publish(steps, store, outcome)
        if hosts := [replace(host, site=host.site or source.read_options.site) for host in source.inventory()]:
            with publishing(store) as draft:
                observe_hosts(draft, source.name, hosts, now)
    except Exception as error:
        outcome.error = describe_failure(error)
    return outcome


def _publish(steps: Sequence[StagedStep], store: Path, outcome: Outcome) -> None:
    if not steps:
        return
    batches = [batch for step in steps for batch in step.batches]
    gaps = [step.gap for step in steps if step.gap]
    with publishing(store) as draft:
        merged = merge(draft, batches)
        save_cursor(draft, outcome.source, steps[-1].cursor)
        for gap in gaps:
            save_gap(draft, outcome.source, gap)
    outcome.added += merged.added
    outcome.updated += merged.updated
    outcome.gaps += gaps
    for batch in batches:
        batch.path.unlink()
