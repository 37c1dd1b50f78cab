"""Let a command that shows costs or energy go by the configuration as it is now."""

from pathlib import Path

import click

from gridharvest.cli.options.store import configuration_in_use
from gridharvest.cli.output.terminal import progress, remark
from gridharvest.harvester.configuration.location import configured_store


def apply_books(store: Path) -> None:
    """Bring edited rates, budgets and energy figures into `store`, if it is the configuration's or both were named."""
    configuration = configuration_in_use()
    if not configuration or not store.exists():
        return
    is_named = click.get_current_context().meta["configuration"] is not None
    if not is_named and configured_store(configuration).resolve() != store.resolve():
        return
    from gridharvest.harvester.configuration import applying

    with progress("Applying the rates and energy figures"):
        changed = applying.apply_books(configuration, store)
    if changed:
        remark(f"{store} now has the rates, budgets and energy figures of {configuration}.")
