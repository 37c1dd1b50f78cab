"""Each source's counts and state. They are kept in memory, so they can be told while the disk does not work."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import timedelta

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from gridharvest.harvester.harvesting.publisher import Publisher
from gridharvest.harvester.harvesting.source_state import Event
from gridharvest.harvester.harvesting.status import lag_s, state_of

_COUNTERS = {
    "harvests": "Harvests that reached the store in full",
    "failures": "Harvests that failed",
    "jobs_added": "Jobs added to the store",
    "jobs_updated": "Stored jobs that a newer record changed",
    "rejects": "Records that could not be read",
    "gaps": "Periods whose records were gone before they could be harvested",
}


class Monitor(Collector):
    """`lag_limits` names the sources to watch. Each must have its lane already."""

    def __init__(self, publisher: Publisher) -> None:
        self.lag_limits: Mapping[str, timedelta] = {}
        self.refresh_failures = 0
        self._publisher = publisher
        self._counts: Counter[tuple[str, str]] = Counter()

    def count(self, event: Event) -> None:
        outcome = event.outcome
        amounts = event.complete, bool(outcome.error), outcome.added, outcome.updated, outcome.rejected
        for counter, amount in zip(_COUNTERS, (*amounts, len(outcome.gaps)), strict=True):
            self._counts[counter, outcome.source] += amount

    def states(self) -> dict[str, str]:
        return {name: state_of(self._publisher.states[name].entry, limit) for name, limit in self.lag_limits.items()}

    def collect(self) -> Iterator[Metric]:
        states = self.states()
        for name, meaning in _COUNTERS.items():
            counter = CounterMetricFamily(f"gridharvest_{name}", meaning, labels=["source"])
            for source in states:
                counter.add_metric([source], self._counts[name, source])
            yield counter
        up = GaugeMetricFamily("gridharvest_source_up", "1 if its state is ok", labels=["source"])
        lag = GaugeMetricFamily("gridharvest_lag_seconds", "Age of its last full harvest", labels=["source"])
        for source, state in states.items():
            up.add_metric([source], state == "ok")
            if (seconds := lag_s(self._publisher.states[source].entry)) is not None:
                lag.add_metric([source], seconds)
        yield from (up, lag)
        yield CounterMetricFamily("gridharvest_publications", "Store replacements", self._publisher.publications)
        yield CounterMetricFamily("gridharvest_refresh_failures", "Failed reports, site files", self.refresh_failures)
        if self._publisher.store.exists():
            yield GaugeMetricFamily("gridharvest_store_bytes", "The store's size", self._publisher.store.stat().st_size)
