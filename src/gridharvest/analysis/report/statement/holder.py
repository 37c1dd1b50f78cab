"""Whose statement it is. Every section reads the store through this selection, and so sees nobody else's jobs."""

from dataclasses import dataclass, field
from functools import cached_property

import duckdb
import pandas as pd

from gridharvest.analysis.accounting.usage import Usage, usage
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.report.pseudonyms import Pseudonyms


@dataclass
class Holder:
    """The users or accounts that a statement is for, with the usage that several sections need."""

    connection: duckdb.DuckDBPyConnection
    selection: Selection
    pseudonyms: Pseudonyms | None
    _aliases: dict[str, str] = field(default_factory=dict)

    @cached_property
    def by_month(self) -> Usage:
        return self.usage_by("month")

    @cached_property
    def by_account(self) -> Usage:
        return self.usage_by("site", "account")

    def usage_by(self, *names: str) -> Usage:
        """Return the holder's usage, with no row for an account above those in which it ran."""
        return usage(self.connection, self.selection, by=names, flat=True)

    def disguised(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the frame with pseudonyms, if they were asked for. Accounts are numbered as they come."""
        if not self.pseudonyms:
            return frame
        frame = self.pseudonyms.applied(frame.rename(columns={"user": "user_name"}))
        if "account" in frame:
            frame["account"] = frame["account"].map(self._alias, "ignore")
        return frame.rename(columns={"user_name": "user"})

    def _alias(self, account: str) -> str:
        return self._aliases.setdefault(account, f"account-{len(self._aliases) + 1}")
