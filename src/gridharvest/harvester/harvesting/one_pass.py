"""Harvest every source once. Sources run side by side, and one that fails stops no other."""

import os
from collections.abc import Callable, Collection
from contextlib import ExitStack
from pathlib import Path

from gridharvest.harvester.configuration.location import DEFAULT_CONFIGURATION
from gridharvest.harvester.configuration.model import load_configuration
from gridharvest.harvester.harvesting.checking import describe_failure
from gridharvest.harvester.harvesting.harvester import Harvester
from gridharvest.harvester.harvesting.journal import note_failure
from gridharvest.harvester.harvesting.publisher import Pace
from gridharvest.harvester.harvesting.source_state import Outcome
from gridharvest.store.files.sidecars import work_folder
from gridharvest.store.location import StorePath

_MOST_AT_ONCE = 8
# A long pass publishes on the way, so that it can be resumed.
_SHORTEST_BETWEEN_S = 15


def harvest(
    configuration: str | os.PathLike[str] = DEFAULT_CONFIGURATION,
    store: StorePath | None = None,
    *,
    sources: Collection[str] = (),
    progress: Callable[[str, int], None] = lambda source, jobs_read: None,
) -> list[Outcome]:
    """Fetch what is new from the named `sources`, or from all, and return each one's outcome.

    A source that fails has an `error` in its outcome. `progress` is called with a source's name and its jobs so far.
    """
    settings = load_configuration(configuration)
    waiting = settings.chosen_sources(sources)
    outcomes = {source.name: Outcome(source.name) for source in waiting}
    path = Path(store or settings.store).resolve()
    with ExitStack() as stack:
        try:
            settings.publish_to(path)
            folder = stack.enter_context(work_folder(path))
        except Exception as error:
            note_failure(path, outcomes, describe_failure(error))
            raise
        harvester = Harvester(path, folder, Pace(settings.daemon.bytes_per_day, _SHORTEST_BETWEEN_S))
        try:
            while waiting or harvester.running:
                while waiting and len(harvester.running) < _MOST_AT_ONCE:
                    harvester.start(waiting.pop(0))
                for event in harvester.advance(1):
                    outcomes[event.outcome.source].add(event.outcome)
                for name in harvester.running:
                    load = harvester.publisher.state(name).waiting
                    progress(name, outcomes[name].jobs + (load.jobs if load else 0))
        finally:
            for event in harvester.stop():
                outcomes[event.outcome.source].add(event.outcome)
    return list(outcomes.values())
