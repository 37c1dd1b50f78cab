"""What is left of each account's allocation."""

import duckdb

from gridharvest.analysis.accounting.account_tree import AccountTree
from gridharvest.analysis.accounting.amounts import AMOUNTS, COVERAGE, KNOWN_FOR, Row, add_up
from gridharvest.analysis.jobs.plain_values import as_names
from gridharvest.analysis.jobs.selection import Names, Selection, require_store
from gridharvest.common.quoting import literal

COLUMNS = ("account", "site", "valid_from", "valid_to", "unit", "amount", "used", "left", "unknown_share")


def allocations(connection: duckdb.DuckDBPyConnection, accounts: Names = None) -> list[Row]:
    """Return the configuration's budgets, of all accounts or of those named, each with the `COLUMNS`.

    `used` is what the account and its sub-accounts used in the budget's own period, in its `unit`. `unknown_share`
    is the part of their run time for which that is not known; if it is all of it, `used` and `left` are None.
    """
    require_store(connection)
    named = Selection(group=as_names(accounts, "accounts") or None if accounts is not None else None).condition
    stored = connection.execute(f"""
        SELECT account, site, valid_from, valid_to, unit, amount FROM (SELECT *, account AS group_name FROM budgets)
        WHERE {named} ORDER BY ALL""").fetchall()
    budgets = [dict(zip(COLUMNS, row, strict=False)) for row in stored]
    if not budgets:
        return []
    totals = {
        row["budget"]: row for row in add_up(connection, _spans(connection, budgets), ["budget"], AMOUNTS | COVERAGE)
    }
    return [budget | _balance(budget, totals.get(number)) for number, budget in enumerate(budgets)]


def _spans(connection: duckdb.DuckDBPyConnection, budgets: list[Row]) -> str:
    """Return a query for the work that is charged to each `budget`, so that one pass serves them all."""
    tree = AccountTree(connection)
    covered = []
    for number, budget in enumerate(budgets):
        bounds = [budget[name].timestamp() if budget[name] else "NULL" for name in ("valid_from", "valid_to")]
        below = [(site, account) for site, account in tree.within([budget["account"]]) if account != budget["account"]]
        covered += [
            f"({number}, {literal(site)}, {literal(account)}, {bounds[0]}::DOUBLE, {bounds[1]}::DOUBLE)"
            for site, account in [(budget["site"], budget["account"]), *below]
            if budget["site"] in (None, site)
        ]
    return f"""
        SELECT * FROM usage_spans
        JOIN (VALUES {", ".join(covered)}) covered(budget, budget_site, account, since_s, until_s)
            ON group_name = account
        WHERE budget_site IS NULL OR budget_site = site"""


def _balance(budget: Row, total: Row | None) -> Row:
    unit = budget["unit"]
    if total is None or not total["run_s"]:
        used, unknown_share = (total and total[unit]) or 0.0, 0.0
    elif unit in KNOWN_FOR:
        used, unknown_share = total[unit], max(1 - (total[f"{unit}_known_s"] or 0) / total["run_s"], 0.0)
    else:
        # Records name GPUs only where a job had some.
        used, unknown_share = total[unit] or 0.0, 0.0
    return {"used": used, "left": None if used is None else budget["amount"] - used, "unknown_share": unknown_share}
