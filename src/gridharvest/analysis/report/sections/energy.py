"""The jobs' energy and CO2, and how much of it was measured."""

import pandas as pd

from gridharvest.analysis.accounting.amounts import Row
from gridharvest.analysis.presenting.readable import Columns, listed, number, percent, short, text
from gridharvest.analysis.report.html.blocks import Block, Finding, Section, Table, Text, Tiles
from gridharvest.analysis.report.sections.over_time import over_time
from gridharvest.analysis.report.subject import LONGEST_SITE, UNNAMED_SITE, Subject

_TITLE = "Energy and carbon"
_AMOUNTS: Columns = {
    "energy_kwh": ("At the nodes (kWh)", number),
    "measured_kwh": ("Measured", number),
    "apportioned_kwh": ("Apportioned", number),
    "estimated_kwh": ("Estimated", number),
    "facility_kwh": ("With the PUE (kWh)", number),
    "co2_kg": ("CO₂ (kg)", number),
}


def section(subject: Subject) -> Section:
    total = subject.books.total
    if total["energy_kwh"] is None:
        why = "No job records its energy. With `power` in the configuration, it is estimated from what the nodes draw."
        return Section.without_data("energy", _TITLE, why)
    periods = _with_measured(subject.periods)
    bases = {name.capitalize(): periods[f"{name}_kwh"] for name in ("measured", "apportioned", "estimated")}
    blocks: list[Block] = [
        Tiles(_tiles(total)),
        Text(" ".join(_what_is_counted(subject))),
        *over_time(subject, "Energy", bases, energy_caption(total)),
        *over_time(subject, "CO₂", {"CO₂": periods["co2_kg"]}, "kg"),
    ]
    if len(subject.sites) > 1:
        rows = subject.books.table.fillna({"site": UNNAMED_SITE})
        sites = rows.groupby("site", as_index=False)[[name for name in _AMOUNTS if name in rows]].sum(min_count=1)
        caption = "A dash is unknown."
        blocks.append(Table("Energy by site", _largest_first(sites), {"site": ("Site", text)} | _AMOUNTS, caption))
    accounts = subject.accounts.dropna(subset=["account", "energy_kwh"])
    if len(accounts):
        names: Columns = {"site": ("Site", text), "account": ("Account", text), "parent": ("Part of", text)}
        shown = {name: column for name, column in names.items() if name in accounts} | _AMOUNTS
        table = _largest_first(accounts)
        blocks.append(Table("Energy by account", table[list(shown)], shown))
    return Section("energy", _TITLE, blocks, [_finding(subject)])


def energy_caption(total: Row) -> str:
    """Return the caption of the `total` energy, which says if it was not measured."""
    estimated = (total["estimated_kwh"] or 0) / (total["energy_kwh"] or 1)
    return "kWh" + ("" if not estimated else ", estimated" if estimated > 1 - 1e-9 else ", partly estimated")


def _tiles(total: Row) -> dict[str, str]:
    figures = {energy_caption(total): "energy_kwh", "kWh with the PUE": "facility_kwh", "kg of CO₂": "co2_kg"}
    return {caption: number(total[name]) for caption, name in figures.items() if total[name] is not None}


def _with_measured(rows: pd.DataFrame) -> pd.DataFrame:
    rest = rows["energy_kwh"] - rows["apportioned_kwh"] - rows["estimated_kwh"]
    # What is left of a sum of rounded numbers is no measurement.
    return rows.assign(measured_kwh=rest.mask(rest < 1e-9 * rows["energy_kwh"], 0))


def _largest_first(rows: pd.DataFrame) -> pd.DataFrame:
    return _with_measured(rows).sort_values("energy_kwh", ascending=False, kind="stable")


def _what_is_counted(subject: Subject) -> list[str]:
    total = subject.books.total
    said = ["This is the energy of the jobs' nodes while they ran. Empty nodes, storage and networks are left out."]
    if total["apportioned_kwh"]:
        said.append("Where jobs shared a node, its measured energy is apportioned by their cores and GPUs.")
    if total["estimated_kwh"]:
        said.append("Where no energy was recorded, it is estimated from the power figures in the configuration.")
    said += _lacking(subject)
    if total["co2_kg"] is None:
        said.append("For CO₂, give `carbon` under `energy` in the configuration.")
    elif subject.selection.any(subject.connection, "co2_kg IS NOT NULL AND pue IS NULL"):
        said.append("Where the configuration gives no `pue`, CO₂ leaves out cooling.")
    return said


def _lacking(subject: Subject) -> list[str]:
    return [note for note in subject.books.notes if note.startswith(("Energy leaves", "CO2 leaves"))]


def _finding(subject: Subject) -> Finding:
    total = subject.books.total
    parts = [
        f"{percent(total[f'{basis}_kwh'] / total['energy_kwh'])} {basis}"
        for basis in ("apportioned", "estimated")
        if total[f"{basis}_kwh"]
    ]
    sentence = f"The jobs used {number(total['energy_kwh'])} kWh ({listed(parts) if parts else 'measured'})"
    if total["co2_kg"] is not None:
        sentence += f", which emitted {number(total['co2_kg'])} kg of CO₂"
    sites = listed([short(site or UNNAMED_SITE, LONGEST_SITE) for site in subject.sites])
    basis = f"{sites}, all that ran within the period." if any(subject.selection.period) else subject.basis()
    return Finding(" ".join([f"{sentence}.", *_lacking(subject)]), basis=basis)
