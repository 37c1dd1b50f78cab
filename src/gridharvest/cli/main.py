"""The `gridharvest` command: finds the subcommands and turns errors into messages and exit codes."""

from difflib import get_close_matches
from importlib import import_module
from keyword import iskeyword
from typing import Any

import click

from gridharvest.cli import commands
from gridharvest.common.errors import AnalysisError, HarvesterError, InputError, SimulationError

TASKS = {
    "Collect job records": (
        *("demo", "init", "check", "harvest", "daemon", "status"),
        *("import", "import-hosts", "import-rules", "probe"),
    ),
    "See who used what": ("report", "usage", "waste", "sql", "metrics", "apel", "export"),
    "Measure hardware and workloads": ("perf", "profile", "plan", "characterize"),
    "Simulate and forecast": ("calibrate", "validate", "simulate", "fewest-nodes", "sweep", "forecast"),
    "Look after the store": (
        *("backup", "reharvest", "retry-rejects", "mend"),
        *("remove-user", "remove-source", "save-view", "drop-view"),
    ),
}
"""The commands as `--help` lists them. Each is the module of `commands` that has its name."""
_NAMES = [name for names in TASKS.values() for name in names]


def _command(name: str) -> click.Command:
    module = name.replace("-", "_") + ("_" if iskeyword(name) else "")
    command: click.Command = import_module(f"{commands.__name__}.{module}").command
    return command


class _Commands(click.Group):
    """Loads only the command that is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_NAMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _command(cmd_name) if cmd_name in _NAMES else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in _NAMES and not ctx.resilient_parsing and (alike := get_close_matches(args[0], _NAMES, 1)):
            ctx.fail(f"No such command {args[0]!r}. Did you mean {alike[0]!r}?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _NAMES))
        for task, names in TASKS.items():
            with formatter.section(task):
                formatter.write_dl([(name.ljust(width), _command(name).get_short_help_str(200)) for name in names])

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
    """Harvest job records into DuckDB, measure how fast the hardware really is, and simulate the site.

    On a cluster's login node, begin with `init --harvest`, `report` and `calibrate`. Anywhere else, try `demo`.
    """
