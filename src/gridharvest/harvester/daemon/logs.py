"""The daemon's log, on standard error: readable on a terminal, and one JSON object a line otherwise."""

import logging
import sys
from typing import Any

import structlog

log: Any = structlog.wrap_logger(
    logging.getLogger("gridharvest.daemon"), [structlog.stdlib.ProcessorFormatter.wrap_for_formatter]
)


def configure_logs(*, verbose: bool = False) -> None:
    """Send the daemon's log to standard error. `verbose` adds the debug level."""
    renderers: list[Any] = [structlog.processors.JSONRenderer(default=str)]
    if sys.stderr.isatty():
        # A server's words must not steer the terminal.
        renderers = [structlog.dev.ConsoleRenderer(repr_native_str=True)]
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[
                structlog.stdlib.add_log_level,
                structlog.processors.TimeStamper("iso"),
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                structlog.processors.format_exc_info,
                *renderers,
            ]
        )
    )
    # Not the root logger: HTTP libraries log whole addresses, which may hold secrets.
    for name, level in (("gridharvest", logging.DEBUG if verbose else logging.INFO), ("apscheduler", logging.ERROR)):
        logger = logging.getLogger(name)
        logger.handlers = [handler]
        logger.propagate = False
        logger.setLevel(level)
