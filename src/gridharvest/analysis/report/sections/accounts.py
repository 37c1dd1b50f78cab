"""What each account used and has left, and the hours of cores and GPUs over time."""

import pandas as pd

from gridharvest.analysis.accounting.allocations import allocations
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.presenting.readable import Columns, minute, number, percent, short, text
from gridharvest.analysis.report.html.blocks import Block, Finding, Section, Table, Text
from gridharvest.analysis.report.sections.over_time import over_time
from gridharvest.analysis.report.subject import UNNAMED_SITE, Subject

_MOST_OVERDRAWN = 3
_UNITS = {"core_hours": "core-hours", "gpu_hours": "GPU-hours", "billing_hours": "billing hours"}
_ALLOCATIONS: Columns = {
    "account": ("Account", text),
    "site": ("Site", text),
    "valid_from": ("From (UTC)", minute),
    "valid_to": ("Until", minute),
    "unit": ("In", text),
    "amount": ("Allocated", number),
    "used": ("Used", number),
    "left": ("Left", number),
    "unknown_share": ("Run time not counted", percent),
}


def section(subject: Subject) -> Section:
    books = subject.books
    if not books.total["core_hours"] and not books.total["gpu_hours"]:
        return Section.without_data("accounts", "Accounts", "The records give no run times with cores or GPUs.")
    blocks: list[Block] = [Text(" ".join(books.notes), quiet=True)]
    blocks += over_time(subject, "Core-hours", {"Core-hours": subject.periods["core_hours"]}, "Hours")
    blocks += over_time(subject, "GPU-hours", {"GPU-hours": subject.periods["gpu_hours"]}, "Hours")
    accounts = subject.accounts
    if accounts["account"].notna().any():
        blocks.append(_by_account(subject, accounts))
    else:
        blocks.append(Text("The records name no account, project or VO.", quiet=True))
    if books.total["gpu_hours"]:
        blocks.append(_by_gpu_model(subject))
    budgets = _budgets(subject)
    if len(budgets):
        caption = "Each is counted over its own period, with its sub-accounts, whichever jobs this page shows."
        blocks.append(Table("Allocations", budgets, _ALLOCATIONS, caption))
    return Section("accounts", "Accounts", blocks, _overdrawn(budgets))


def _by_account(subject: Subject, accounts: pd.DataFrame) -> Table:
    currency = subject.books.currency
    columns: Columns = {
        **({"site": ("Site", text)} if "site" in accounts else {}),
        "account": ("Account", text),
        "parent": ("Part of", text),
        "jobs": ("Jobs", number),
        "core_hours": ("Core-hours", number),
        "gpu_hours": ("GPU-hours", number),
        "billing_hours": ("Billing hours", number),
        "energy_kwh": ("Energy (kWh)", number),
        "co2_kg": ("CO₂ (kg)", number),
        "cost": (f"Cost ({currency})" if currency else "Cost", number),
    }
    if not subject.books.total["gpu_hours"]:
        del columns["gpu_hours"]
    caption = "An account includes those that are part of it." if accounts["parent"].notna().any() else ""
    if subject.books.total["estimated_kwh"]:
        columns["estimated_kwh"] = ("Estimated (kWh)", number)
        caption += " The last column is the part of the energy that was not measured."
    return Table("Usage by account", accounts.fillna({"account": "No account"}), columns, caption.strip())


def _by_gpu_model(subject: Subject) -> Table:
    rows = subject.books.table.fillna({"site": UNNAMED_SITE, "gpu_model": "Not named"})
    keys = ["gpu_model"] if subject.adds_up else ["site", "gpu_model"]
    models = rows.groupby(keys, as_index=False)[["gpu_hours"]].sum().query("gpu_hours > 0")
    models = models.assign(share=models["gpu_hours"] / models["gpu_hours"].sum())
    columns: Columns = {
        **({} if subject.adds_up else {"site": ("Site", text)}),
        "gpu_model": ("GPU model", text),
        "gpu_hours": ("GPU-hours", number),
        "share": ("Of GPU time", percent),
    }
    return Table("GPU-hours by model", models.sort_values("gpu_hours", ascending=False), columns, wide=False)


def _budgets(subject: Subject) -> pd.DataFrame:
    """Return the allocations at the page's sites. A page on some of the jobs, or one to be shared, has none."""
    if subject.selection.partial_by or subject.pseudonymize:
        return pd.DataFrame()
    units = _UNITS | {"cost": subject.books.currency or "money"}
    used_here = set(subject.accounts["account"])
    all_sites = subject.selection.whole_sites == Selection()
    return pd.DataFrame(
        budget | {"unit": units[budget["unit"]], "unknown_share": budget["unknown_share"] or None}
        for budget in allocations(subject.connection)
        if all_sites or (budget["site"] in subject.sites if budget["site"] else budget["account"] in used_here)
    )


def _overdrawn(budgets: pd.DataFrame) -> list[Finding]:
    if budgets.empty:
        return []
    over = budgets[budgets["left"].astype(float) < 0]
    return [
        Finding(
            f"The account {short(budget.account)} has used {number(budget.used)} {budget.unit} "
            f"of the {number(budget.amount)} allocated to it.",
            basis="All of its jobs in the allocation's period.",
        )
        for budget in over.head(_MOST_OVERDRAWN).itertuples()
    ]
