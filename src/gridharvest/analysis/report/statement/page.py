"""Put a statement together."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, time
from pathlib import Path

import duckdb

from gridharvest.analysis.jobs.plain_values import ASSUMED_UTC
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.jobs.synthetic import SYNTHETIC_NOTE
from gridharvest.analysis.presenting.readable import day, listed, minute, number, short
from gridharvest.analysis.report.html.blocks import Section
from gridharvest.analysis.report.html.shell import write_page
from gridharvest.analysis.report.pseudonyms import Pseudonyms
from gridharvest.analysis.report.statement import books, jobs
from gridharvest.analysis.report.statement.holder import Holder
from gridharvest.common.access import store_of
from gridharvest.common.errors import AnalysisError

_SECTIONS: dict[str, Callable[[Holder], Section | None]] = {
    "usage": books.usage_section,
    "allocation": books.allocation_section,
    "waste": jobs.waste_section,
    "waits": jobs.waits_section,
    "energy": books.energy_section,
}


def is_personal(selection: Selection) -> bool:
    """Tell whether the selection names users or groups. A lone `*` is everyone."""
    return any(names and "*" not in names for names in map(selection.names, ("user", "group")))


def write_statement(
    connection: duckdb.DuckDBPyConnection,
    selection: Selection,
    out: Path,
    pseudonymize: bool,
    progress: Callable[[str], None],
) -> tuple[int, list[str]]:
    """Write the statement of the selected users or groups, and return its number of jobs and its findings.

    Raises `AnalysisError` if they have no work in the period, or if a number stands for someone at several sites.
    """
    holder = Holder(connection, selection, None)
    if not holder.by_month.rows:
        raise AnalysisError("nothing that passes these filters ran" + " in that period" * any(selection.period))
    _require_one_holder(holder)
    if pseudonymize:
        holder.pseudonyms = Pseudonyms(connection)
    sections = []
    for state, make in _SECTIONS.items():
        progress(state)
        if section := make(holder):
            sections.append(section)
    subtitle = _subtitle(holder)
    if holder.pseudonyms:
        subtitle, sections = holder.pseudonyms.with_places_disguised([subtitle, sections])  # type: ignore[assignment]
    write_page(
        out,
        _title(holder),
        sections,
        subtitle=subtitle,
        banners=_banners(holder),
        figures=_figures(holder),
        # A page without names stays as open as someone has made it.
        store=None if pseudonymize and out.exists() else store_of(connection),
    )
    return holder.by_month.total["jobs"], [str(finding) for section in sections for finding in section.findings]


def _require_one_holder(holder: Holder) -> None:
    """Each site numbers its own users and groups, so that the same number elsewhere is somebody else."""
    selection = holder.selection
    numbers = [name for name in selection.names("user") or selection.names("group") if name.isdigit()]
    sites = sorted({row["site"] or "''" for row in holder.by_account.rows})
    if numbers and len(sites) > 1 and not selection.site:
        raise AnalysisError(f"{numbers[0]} may be somebody else at each site; choose with --site: {', '.join(sites)}")


def _title(holder: Holder) -> str:
    if holder.pseudonyms:
        return "Statement"
    whose = []
    for subject, noun in (("user", ""), ("group", "account ")):
        if (names := holder.selection.names(subject)) and "*" not in names:
            whose.append(noun + listed([short(name or "(none)") for name in names]))
    return f"Statement for {' in '.join(whose)}"


def _subtitle(holder: Holder) -> str:
    def spelled(bound: datetime) -> str:
        clock = day(bound) if bound.time() == time() else minute(bound)
        return clock if bound.tzinfo is ASSUMED_UTC else f"{clock} {bound:%Z}"

    since, until = holder.selection.period
    bounds = [f"{word} {spelled(bound)}" for word, bound in (("from", since), ("before", until)) if bound]
    period = f"What ran {' and '.join(bounds)}" if bounds else "All recorded work"
    sites = sorted({short(row["site"]) for row in holder.by_account.rows if row["site"]})
    where = f" at {listed(sites)}" if sites else ""
    return f"{period}{where}. Made {minute(datetime.now(UTC))} UTC."


def _banners(holder: Holder) -> list[str]:
    selection = holder.selection
    banners = []
    if SYNTHETIC_NOTE in holder.by_month.notes:
        banners.append(SYNTHETIC_NOTE)
    if narrowed_by := replace(selection, user=None, group=None).partial_by:
        banners.append(f"These are only some of the jobs: they were also chosen by {narrowed_by}.")
    if holder.pseudonyms:
        banners.append("Users and accounts are shown by pseudonyms.")
    return banners


def _figures(holder: Holder) -> dict[str, str]:
    total = holder.by_month.total
    columns = books.amounts(holder.by_month) | {"energy_kwh": ("Energy (kWh)", number), "co2_kg": ("CO2 (kg)", number)}
    return {heading: spell(total[name]) for name, (heading, spell) in columns.items() if total[name] is not None}
