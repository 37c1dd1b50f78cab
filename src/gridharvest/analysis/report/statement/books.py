"""The sections on what was used and what it cost, on what is left, and on energy."""

from datetime import timedelta
from typing import Any

import pandas as pd

from gridharvest.analysis.accounting.allocations import allocations
from gridharvest.analysis.accounting.site_clocks import SiteClocks
from gridharvest.analysis.accounting.usage import Usage
from gridharvest.analysis.jobs.plain_values import on_the_clock_of
from gridharvest.analysis.presenting.readable import Columns, counted, day, listed, number, percent, short, text
from gridharvest.analysis.report.html.blocks import Bars, Block, Finding, Section, Table, Text
from gridharvest.analysis.report.statement.holder import Holder

_MONTHS_SHOWN = 14
_LITTLE_LEFT = 0.1
_HOURS = {"core_hours": "Core-hours", "gpu_hours": "GPU-hours", "billing_hours": "Billing hours"}


def money(amount: Any) -> str:
    return number(amount) if pd.isna(amount) else f"{amount:,.2f}"


def amounts(found: Usage) -> Columns:
    """Return the heading and spelling of each amount of usage that is known, but for hours of which there are none."""
    columns: Columns = {"jobs": ("Jobs", number), **{name: (heading, number) for name, heading in _HOURS.items()}}
    columns["cost"] = (f"Cost ({found.currency})" if found.currency else "Cost", money)
    known = {name: column for name, column in columns.items() if found.total[name] is not None}
    return {name: column for name, column in known.items() if found.total[name] or name not in _HOURS}


def usage_section(holder: Holder) -> Section:
    columns = amounts(holder.by_month)
    drawn = next(name for name in ("cost", "billing_hours", "core_hours", "jobs") if name in columns)
    blocks = _monthly(holder, "By month", columns, drawn)
    for name, subject, found in (("account", "group", holder.by_account), ("user", "user", holder.usage_by("user"))):
        table = found.table.sort_values(drawn, ascending=False)
        is_in_title = list(table[name]) == list(holder.selection.names(subject)) and len(table) == 1
        if table[name].notna().any() and not is_in_title:
            names = ["site", name] if "site" in table and table["site"].nunique() > 1 else [name]
            keys: Columns = {each: (each.capitalize(), text) for each in names}
            blocks.append(_table(f"By {name}", holder.disguised(table), keys | columns))
    blocks.append(Text(" ".join(note for note in holder.by_month.notes if not _is_on_energy(note)), quiet=True))
    return Section("usage", "Usage", blocks, [Finding(_usage_sentence(holder.by_month))])


def _monthly(holder: Holder, title: str, columns: Columns, drawn: str, caption: str = "") -> list[Block]:
    """Return a table of the `columns` in each month, the latest first, and bars for the one that is `drawn`."""
    table = holder.by_month.table.sort_values("month", ascending=False)
    table["month"] = ["No date" if pd.isna(month) else str(month)[:7] for month in table["month"]]
    blocks: list[Block] = [_table(title, table, {"month": ("Month", text), **columns}, caption)]
    if len(table) > 1:
        heading, spell = columns[drawn]
        blocks.append(Bars(heading, dict(table[["month", drawn]].head(_MONTHS_SHOWN).to_numpy()), spell))
    return blocks


def _is_on_energy(note: str) -> bool:
    return "energy" in note.lower()


def _at_least(found: Usage, amount: str) -> str:
    """Return the words that go before an amount of which some jobs' part is unknown, as the notes say."""
    return "at least " if any(note.startswith(f"{amount} leaves out") for note in found.notes) else ""


def _table(title: str, frame: pd.DataFrame, columns: Columns, caption: str = "") -> Table:
    return Table(title, frame[list(columns)], columns, caption, wide=False, unfolded_rows=12)


def _usage_sentence(found: Usage) -> str:
    total = found.total
    sentences = [f"{counted(total['jobs'], 'job')} ended."]
    if used := [f"{number(total[name])} {_hours(name)}" for name in ("core_hours", "gpu_hours") if total[name]]:
        sentences.append(f"The work took {listed(used)}.")
    if total["cost"] is not None:
        cost = f"{money(total['cost'])} {found.currency or ''}".strip()
        sentences.append(f"It cost {_at_least(found, 'Cost')}{cost}.")
    return " ".join(sentences)


def _hours(name: str) -> str:
    """Return a column such as `gpu_hours` as it is written after a number."""
    return name.replace("gpu", "GPU").replace("_", "-")


def allocation_section(holder: Holder) -> Section | None:
    """Return what is left of the budgets of the holder's own accounts. Those of accounts above them are others'."""
    ran_in = holder.by_account.rows
    accounts = [row["account"] for row in ran_in if row["account"]]
    if not holder.selection.user:
        accounts += holder.selection.names("group")
    sites = [row["site"] for row in ran_in]
    clocks = SiteClocks(holder.connection)
    budgets = []
    for budget in allocations(holder.connection, accounts) if accounts else []:
        zone = clocks.zone(budget["site"] or sites[0])
        if budget["site"] in (None, *sites) and _is_in_period(budget, holder, zone):
            budgets.append(_with_days(budget, zone))
    if not budgets:
        return None
    table = holder.disguised(pd.DataFrame(budgets)).astype({"used": float, "left": float})
    table["unit"] = table["unit"].map(_hours).replace("cost", holder.by_month.currency or "in cost")
    table["left_share"] = table["left"] / table["amount"].where(table["amount"] > 0)
    columns: Columns = {
        "account": ("Account", text),
        "site": ("Site", text),
        "first_day": ("From", text),
        "last_day": ("To", text),
        "unit": ("In", text),
        "amount": ("Granted", money),
        "used": ("Used", money),
        "left": ("Left", money),
        "left_share": ("Share left", percent),
    }
    caption = (
        "Used is by the whole account and its sub-accounts, in the allocation's own period, up to the last harvest."
    )
    if (table["unknown_share"] > 0).any():
        caption += " Some jobs have no such figure, so less may be left."
    findings = [_balance(row) for row in table.to_dict("records") if not pd.isna(row["left"])]
    return Section(
        "allocation", "Allocation", [Table("What is left", table[list(columns)], columns, caption)], findings
    )


def _is_in_period(budget: dict[str, Any], holder: Holder, zone: str) -> bool:
    since, until = holder.selection.period
    ended_before = since and budget["valid_to"] and budget["valid_to"].timestamp() <= on_the_clock_of(since, zone)
    began_after = until and budget["valid_from"] and budget["valid_from"].timestamp() >= on_the_clock_of(until, zone)
    return not (ended_before or began_after)


def _with_days(budget: dict[str, Any], zone: str) -> dict[str, Any]:
    """Return the budget with its `first_day` and `last_day` in the zone. Its `valid_to` is outside it."""
    start, end = budget["valid_from"], budget["valid_to"]
    return budget | {
        "first_day": start and day(pd.Timestamp(start).tz_convert(zone)),
        "last_day": end and day(pd.Timestamp(end - timedelta(seconds=1)).tz_convert(zone)),
    }


def _balance(row: dict[Any, Any]) -> Finding:
    until = "" if pd.isna(row["last_day"]) else f" up to {row['last_day']}"
    granted = f"its {money(row['amount'])} {row['unit']}{until}"
    account = f"Account {short(row['account'])}"
    if row["left"] < 0:
        return Finding(f"{account} is {money(-row['left'])} over {granted}.", urgent=True)
    most = "at most " if row["unknown_share"] > 0 else ""
    return Finding(f"{account} has {most}{money(row['left'])} left of {granted}.", row["left_share"] < _LITTLE_LEFT)


def energy_section(holder: Holder) -> Section:
    total = holder.by_month.total
    if total["energy_kwh"] is None:
        return Section.without_data("energy", "Energy", "The energy of these jobs was neither measured nor estimated.")
    columns: Columns = {"energy_kwh": ("Energy (kWh)", number)}
    shares = []
    for basis in ("apportioned", "estimated"):
        if total[f"{basis}_kwh"]:
            columns[f"{basis}_kwh"] = (f"Of it {basis}", number)
            shares.append(f"{percent(total[f'{basis}_kwh'] / total['energy_kwh'])} {basis}")
    columns["co2_kg"] = ("CO2 (kg)", number)
    caption = (
        "Energy is what the nodes drew. It is apportioned where jobs shared a node, and estimated where nothing "
        "measured it. CO2 also covers cooling, where the site gives its PUE."
    )
    basis = listed(shares) if shares else "measured"
    carbon = (
        ""
        if total["co2_kg"] is None
        else f", which emitted {_at_least(holder.by_month, 'CO2')}{number(total['co2_kg'])} kg of CO2"
    )
    finding = Finding(
        f"The jobs drew {_at_least(holder.by_month, 'Energy')}{number(total['energy_kwh'])} kWh ({basis}){carbon}."
    )
    blocks = _monthly(holder, "Energy and carbon", columns, "energy_kwh", caption)
    if notes := list(filter(_is_on_energy, holder.by_month.notes)):
        blocks.append(Text(" ".join(notes), quiet=True))
    return Section("energy", "Energy", blocks, [finding])
