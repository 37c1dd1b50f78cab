"""Fetch a scheduler's rules with its own tools."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from gridharvest.adapters.fetching.commands import CommandSource
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.rules import Listing
from gridharvest.common.errors import InputError

Reader = Callable[[Sequence[Input], str, str | None], list[Listing]]


class RuleCommands(CommandSource):
    """The base of sources that ask a scheduler's tools for its rules, even if their jobs come from a log file."""

    rules: bool | None = None
    """Whether each harvest also fetches the scheduling rules. By default it does if `ssh` or `tools` is set, or the
    scheduler's tools are on the PATH."""

    def wants_rules(self, tool: str) -> bool:
        """Return whether to fetch rules, which takes `tool`."""
        return self.has_tool(tool) if self.rules is None else self.rules

    def listings_of(self, read: Reader, *commands: Sequence[str]) -> list[Listing | InputError]:
        """Return what `read` finds in the output of all `commands` together, or the error of the first that fails."""
        try:
            with ExitStack() as stack:
                outputs = [stack.enter_context(self.run(*command)) for command in commands]
                return list(read(outputs, self.timezone or "UTC", None))
        except InputError as error:
            return [error]
