"""Each source's counts and state, and the site figures, served as /metrics and /health.

They are kept in memory, so they can be told while the disk does not work.
"""

import json
import socket
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from gridharvest.harvester.daemon.site_figures import SiteFigures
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
    """Collects the daemon's metrics. `lag_limits` names the sources to watch, which the publisher must know already."""

    def __init__(self, publisher: Publisher) -> None:
        self.lag_limits: Mapping[str, timedelta] = {}
        self.refresh_failures = 0
        self._publisher = publisher
        self._counts: Counter[tuple[str, str]] = Counter()

    def count(self, event: Event) -> None:
        """Add `event` to its source's counters."""
        outcome = event.outcome
        amounts = {
            "harvests": int(event.complete),
            "failures": 1 if outcome.error else 0,
            "jobs_added": outcome.added,
            "jobs_updated": outcome.updated,
            "rejects": outcome.rejected,
            "gaps": len(outcome.gaps),
        }
        for counter, amount in amounts.items():
            self._counts[counter, outcome.source] += amount

    def states(self) -> dict[str, str]:
        """Return each watched source's state, in the words of `status`."""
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


def serve(address: str, monitor: Monitor, figures: SiteFigures) -> ThreadingHTTPServer:
    """Start answering at `address` in a thread, and return the server. Raises OSError if the address is taken."""
    registry = CollectorRegistry()
    registry.register(monitor)
    registry.register(figures)
    ProcessCollector(registry=registry)
    host, _, port = address.rpartition(":")

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._answer(200, CONTENT_TYPE_LATEST, generate_latest(registry) + figures.text())
            elif path in ("/health", "/healthz"):
                states = monitor.states()
                ok = not {"failing", "late"} & set(states.values())
                self._answer(200 if ok else 503, "application/json", json.dumps({"ok": ok, "sources": states}).encode())
            else:
                self._answer(404, "text/plain", b"There are /metrics and /health.\n")

        def _answer(self, status: int, content_type: str, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *arguments: object) -> None:
            """A line for each scrape would drown the log."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def handle_error(self, request: object, client_address: object) -> None:
            """A scraper that hangs up is not our fault."""

    server = Server((host.strip("[]"), int(port)), Handler)
    Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
    return server
