"""The --config and --store options. The store defaults to the configuration's."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from gridharvest.cli.options.common import FILE
from gridharvest.harvester.configuration.location import DEFAULT_CONFIGURATION, configured_store
from gridharvest.store.location import DEFAULT_STORE

Command = TypeVar("Command", bound=Callable[..., Any])


def _remember(context: click.Context, option: click.Parameter, path: Path | None) -> None:
    context.meta["configuration"] = path


def configuration_path() -> Path:
    """Return the file that the running command was given, or the default one, which may not exist."""
    given: Path | None = click.get_current_context().meta["configuration"]
    return given or DEFAULT_CONFIGURATION


def configuration_in_use() -> Path | None:
    """Return the file that the running command was given, else the default one if it exists, else None."""
    given = click.get_current_context().meta["configuration"]
    return configuration_path() if given or DEFAULT_CONFIGURATION.exists() else None


def _or_configured(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    if path or context.resilient_parsing:
        return path
    configuration = configuration_in_use()
    return configured_store(configuration) if configuration else DEFAULT_STORE


config_option = click.option(
    "--config",
    type=FILE,
    envvar="GRIDHARVEST_CONFIG",
    is_eager=True,
    expose_value=False,
    callback=_remember,
    help=f"The configuration.  [default: {DEFAULT_CONFIGURATION}]",
)

# For commands that load the whole configuration anyway: they get None unless a store is named.
other_store_option = click.option("--store", type=FILE, help="The DuckDB file.  [default: the configuration's]")


def store_option(command: Command) -> Command:
    """Add --config and --store. The command gets `store`, which defaults to the configuration's."""
    help_text = f"The DuckDB file.  [default: the configuration's, else {DEFAULT_STORE}]"
    return config_option(click.option("--store", type=FILE, callback=_or_configured, help=help_text)(command))
