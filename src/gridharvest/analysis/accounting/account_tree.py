"""Which account lies under which, at each site."""

from collections import defaultdict
from collections.abc import Collection
from fnmatch import fnmatchcase

import duckdb

Account = tuple[str | None, str | None]
"""A site and a name."""


class AccountTree:
    """Every site's accounts, each under the parent that it had last. An account that was deleted keeps its place."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        rows = connection.execute("""
            SELECT site, account, arg_max_null(parent, (valid_to IS NULL, coalesce(valid_from, '-infinity'), source))
            FROM rule_shares WHERE user_name IS NULL AND account IS NOT NULL GROUP BY ALL ORDER BY ALL""").fetchall()
        self._parents: dict[Account, str | None] = {(site, account): parent for site, account, parent in rows}

    def line(self, site: str | None, account: str | None) -> list[str | None]:
        """Return the account, its parent, and so on to the top. One that the tree lacks stands alone."""
        line = [account]
        while (parent := self._parents.get((site, line[-1]))) and parent not in line:
            line.append(parent)
        return line

    def within(self, names: Collection[str]) -> set[Account]:
        """Return the site and name of each account that has one of the names, or lies under one. `*` is any text."""
        patterns = [name for name in names if "*" in name]

        def is_named(account: str | None) -> bool:
            return account in names or any(fnmatchcase(account or "", pattern) for pattern in patterns)

        below: dict[Account, list[Account]] = defaultdict(list)
        for (site, account), parent in self._parents.items():
            if parent:
                below[site, parent].append((site, account))
        found = {(site, account) for site, account in (*self._parents, *below) if is_named(account)}
        unvisited = list(found)
        while unvisited:
            children = [child for child in below.get(unvisited.pop(), ()) if child not in found]
            found.update(children)
            unvisited += children
        return found
