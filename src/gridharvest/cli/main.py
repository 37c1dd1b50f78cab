"""The `gridharvest` command: finds the subcommands and turns errors into messages and exit codes."""

import pkgutil
from importlib import import_module
from typing import Any

import click

from gridharvest.cli import commands
from gridharvest.common.errors import AnalysisError, HarvesterError, InputError, SimulationError


class _Commands(click.Group):
    """Each module of `commands` is the command of its name, less a trailing underscore."""

    def _modules(self) -> dict[str, str]:
        names = (module.name for module in pkgutil.iter_modules(commands.__path__))
        return {name.rstrip("_").replace("_", "-"): f"{commands.__name__}.{name}" for name in names}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._modules())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = self._modules().get(cmd_name)
        return import_module(module).command if module else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename and error.strerror else str(error)
            raise click.ClickException(message) from error
        except (InputError, AnalysisError, SimulationError, HarvesterError) as error:
            raise click.ClickException(str(error)) from error


@click.group("gridharvest", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="gridharvest")
def main() -> None:
    """Harvest job records into DuckDB, measure how fast the hardware really is, and simulate the site."""
