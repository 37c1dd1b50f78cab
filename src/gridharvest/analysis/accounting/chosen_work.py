"""Which work a selection asks the books about."""

from dataclasses import replace

import duckdb

from gridharvest.analysis.accounting.account_tree import AccountTree
from gridharvest.analysis.accounting.site_clocks import SiteClocks
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.common.quoting import literal

_DAY_S = 86400


def require_known_names(connection: duckdb.DuckDBPyConnection, selection: Selection, tree: AccountTree) -> None:
    """Raise `AnalysisError` for a name that no job, rule or budget has. Choosing no job is no error."""
    holders = connection.execute("SELECT account FROM rule_holders UNION SELECT account FROM budgets").fetchall()
    groups = {
        field: [name for name in selection.names(field) if (name,) not in holders and not tree.within([name])] or None
        for field in ("group", "not_group")
    }
    replace(selection, **groups).require_names(connection)  # type: ignore[arg-type]
    if selection.not_staff:
        replace(selection.whole_sites, not_staff=True).require_jobs(connection)


def chosen_spans(selection: Selection, tree: AccountTree, clocks: SiteClocks, *, by_day: bool) -> str:
    """Return a query for the selected work, as `add_up` takes it. A group stands for its sub-accounts too.

    With `by_day`, there is a row for each day of each piece of work, with its `day` and `month`.
    """
    conditions = [replace(selection, since=None, until=None, group=None, not_group=None).condition]
    if groups := selection.names("group"):
        conditions.append(in_accounts(groups, tree))
    if groups := selection.names("not_group"):
        conditions.append(f"{in_accounts(groups, tree)} IS NOT TRUE")
    since, until = selection.period
    # Tests of the stored columns spare DuckDB the jobs that are far from the period on any site's clock.
    if since:
        conditions.append(f"(ended_at >= to_timestamp({since.timestamp() - _DAY_S}) OR ended_at IS NULL)")
    if until:
        limit = f"to_timestamp({until.timestamp() + _DAY_S})"
        conditions.append(f"(started_at < {limit} OR started_at IS NULL OR started_at > ended_at)")
    since_s, until_s = clocks.seconds(since), clocks.seconds(until)
    if by_day:
        conditions += [f"end_s >= {since_s}"] * bool(since) + [f"start_s < {until_s}"] * bool(until)
        since_s, until_s = f"greatest({since_s}, day_start_s)", f"least({until_s}, day_end_s)"
    return f"""
        SELECT *, group_name AS account, user_name AS "user", {since_s} AS since_s, {until_s} AS until_s
        FROM {"usage_parts" if by_day else "usage_spans"} WHERE {" AND ".join(conditions)}"""


def in_accounts(names: tuple[str, ...], tree: AccountTree) -> str:
    """Return an SQL condition for the work of these accounts and of all below them."""
    named = Selection(group=names).condition
    below = ", ".join(f"({literal(site)}, {literal(account)})" for site, account in tree.within(names))
    return f"({named} OR list_contains([{below}], (site, group_name)))" if below else named
