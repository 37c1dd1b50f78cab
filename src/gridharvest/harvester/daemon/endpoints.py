"""/metrics and /health over HTTP."""

import json
import socket
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest

from gridharvest.harvester.daemon.monitoring import Monitor


def serve(address: str, monitor: Monitor) -> ThreadingHTTPServer:
    """Raises OSError if the address is taken."""
    registry = CollectorRegistry()
    registry.register(monitor)
    ProcessCollector(registry=registry)
    host, _, port = address.rpartition(":")

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._answer(200, CONTENT_TYPE_LATEST, generate_latest(registry))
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
