import os
import threading
from pathlib import Path

import click

from gridharvest.cli.options.store import config_option, configuration_path, other_store_option


@click.command("daemon")
@config_option
@other_store_option
@click.option("--verbose", is_flag=True, help="Also log harvests that found nothing new.")
def command(store: Path | None, verbose: bool) -> None:
    """Harvest every source on its schedule, for ever. SIGTERM stops it; SIGHUP reloads the configuration."""
    from gridharvest.harvester.daemon.service import daemon

    daemon(configuration_path(), store, verbose=verbose)
    # All is saved. Python would wait for the thread pools of a source that is still busy, or hangs.
    if threading.active_count() > 1:
        os._exit(0)
