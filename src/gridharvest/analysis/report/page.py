"""Put the report together."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import duckdb
from threadpoolctl import threadpool_limits

from gridharvest.analysis.accounting.usage import usage as read_books
from gridharvest.analysis.characterization.sentences import sentences
from gridharvest.analysis.characterization.tallies import read_tallies
from gridharvest.analysis.jobs.selection import Selectable, Selection, selected
from gridharvest.analysis.jobs.synthetic import IS_SYNTHETIC
from gridharvest.analysis.presenting.readable import counted, listed, minute, number, percent, period
from gridharvest.analysis.report.html.blocks import Section
from gridharvest.analysis.report.html.shell import write_page
from gridharvest.analysis.report.pseudonyms import Pseudonyms
from gridharvest.analysis.report.sections import (
    accounts,
    capacity,
    coverage,
    energy,
    forecasts,
    jobs,
    life,
    nodes,
    simulator,
    sites,
    speeds,
    usage,
    workloads,
)
from gridharvest.analysis.report.statement.page import is_personal, write_statement
from gridharvest.analysis.report.subject import BOOKS_BY, Subject
from gridharvest.common.access import store_of
from gridharvest.common.atomic_files import refuse_a_store
from gridharvest.common.errors import AnalysisError

_FEWEST_JOBS = 100
_SECTIONS: dict[str, Callable[[Subject], Section | None]] = {
    "CPU speeds": speeds.section,
    "GPU speeds": speeds.gpu_section,
    "jobs": jobs.section,
    "nodes": nodes.section,
    "sites": sites.section,
    "workloads": workloads.section,
    "probes": life.section,
    "usage": usage.section,
    "accounts": accounts.section,
    "energy": energy.section,
    "capacity": capacity.section,
    "simulator": simulator.section,
    "forecasts": forecasts.section,
    "coverage": coverage.section,
}
_NEED_NO_FIT = ("workloads", "probes", "usage", "accounts", "energy", "capacity", "coverage")


@dataclass(frozen=True)
class Report:
    """What `report` wrote: the file, how many jobs it covers, and its findings as sentences."""

    out: Path
    jobs: int
    findings: list[str]


def report(
    connection: duckdb.DuckDBPyConnection,
    selection: Selectable = Selection(),
    *,
    out: str | os.PathLike[str],
    pseudonymize: bool = False,
    validate: bool | None = None,
    full: bool = False,
    progress: Callable[[str], None] = lambda state: None,
    **filters: Any,
) -> Report:
    """Write one HTML page on the selected jobs, which works offline.

    Where users or groups are named, it is their statement, which shows nobody else, unless the `full` report is
    asked for. `pseudonymize` replaces users' names and drops job names. `validate` checks the simulator on the
    largest sites or on none; by default on as many as is quick. Raises `AnalysisError` if no job is selected.
    """
    selection = selected(selection, filters)
    out = Path(out)
    refuse_a_store(out)
    if is_personal(selection) and not full:
        if validate:
            raise AnalysisError("a statement has no check of the simulator; --full gives the report that has")
        return Report(out, *write_statement(connection, selection, out, pseudonymize, progress))
    selection.require_jobs(connection)
    pseudonyms = Pseudonyms(connection) if pseudonymize else None
    disguised = pseudonyms.applied if pseudonyms else lambda frame: frame
    # Fitting speeds keeps one core busy, so the other makes the sections that need no fit.
    # Threads of the linear algebra library would only spin while they wait for a core.
    with threadpool_limits(1, "blas"), connection.cursor() as second, ThreadPoolExecutor(1) as background:
        # The latest reads of the queues are the first connection's own, and both must add up the same running jobs.
        second.register("live_records", connection.sql("FROM live_records").to_arrow_table())
        tallying = background.submit(read_tallies, second, selection)
        booking = background.submit(read_books, second, selection, by=BOOKS_BY)
        subject = Subject(connection, selection, disguised, pseudonymize, validate, tallying, booking)
        in_background = replace(subject, connection=second)
        started = {state: background.submit(_SECTIONS[state], in_background) for state in _NEED_NO_FIT}
        sections = []
        try:
            for state, make in _SECTIONS.items():
                progress(state)
                if section := started[state].result() if state in started else make(subject):
                    sections.append(section)
        finally:
            background.shutdown(cancel_futures=True)
    # With no hardware to compare, how the site is used is the main story.
    if all(section.empty for section in sections if section.id in ("speed", "gpu-speed", "sites")):
        sections.sort(key=lambda section: section.id not in ("usage", "accounts", "energy", "capacity"))
    found = subject.usage
    dates = f"{period(found.start, found.end)} (UTC). " if found.start else ""
    if found.start and found.by_site["start"].isna().any():
        dates += "Some sites' records have no dates. "
    title = f"Jobs at {len(found.sites):,} sites" if len(found.sites) > 1 else found.sites[0] or "Job report"
    banners = _banners(subject)
    if pseudonyms:
        hide = pseudonyms.with_places_disguised
        title = hide(title)
        banners = hide(banners)
        sections = hide(sections)
    write_page(
        out,
        title,
        sections,
        subtitle=f"{dates}Report made {minute(datetime.now(UTC))} UTC.",
        banners=banners,
        figures=_figures(subject),
        # A page without names stays as open as someone has made it.
        store=None if pseudonymize and out.exists() else store_of(connection),
    )
    return Report(out, found.jobs, [str(finding) for section in sections for finding in section.findings])


def _banners(subject: Subject) -> list[str]:
    made_up = subject.connection.execute(f"""
        SELECT coalesce(site, 'the unnamed site') AS name, count(*) FROM {subject.selection.jobs}
        WHERE {IS_SYNTHETIC} GROUP BY name ORDER BY name""").fetchall()
    banners = []
    if sum(count for _, count in made_up) == subject.usage.jobs:
        banners.append("Synthetic data: every site, host, user and job on this page is made up.")
    elif made_up:
        names = listed([name for name, _ in made_up])
        count = sum(count for _, count in made_up)
        banners.append(f"Partly synthetic data: the figures include {counted(count, 'made-up job')} at {names}.")
    if subject.selection.partial_by:
        banners.append(f"These jobs were chosen by {subject.selection.partial_by}: they are not the whole load.")
    if any(subject.selection.period):
        banners.append(
            "Hours, energy and cost count the time that ran within the period, on each site's clock. "
            "The other figures describe the jobs that were submitted in it."
        )
    if subject.usage.jobs < _FEWEST_JOBS:
        banners.append(f"Shares and percentiles of only {counted(subject.usage.jobs, 'job')} say little about a site.")
    if subject.pseudonymize:
        banners.append("Users are shown by pseudonyms, also within the names of workloads, hosts and sites.")
    return banners


def _figures(subject: Subject) -> dict[str, str]:
    found = subject.usage
    total = subject.books.total
    assumed = " (size assumed)" if "assumed" in (found.capacity_basis or "") else ""
    of_cores = " of cores" if total["gpu_hours"] else ""
    known = "" if found.judged_jobs == found.jobs else f", of {found.judged_jobs:,} with a known outcome"
    figures = {
        "Jobs": (found.jobs, number),
        "Core-hours": (total["core_hours"], number),
        "GPU-hours": (total["gpu_hours"] or None, number),
        energy.energy_caption(total): (total["energy_kwh"], number),
        "Users": (found.users, number),
        "Workloads": (found.applications, number),
        f"Utilization{of_cores}{assumed}": (found.utilization if "utilization" in sentences(found) else None, percent),
        "Utilization of GPUs": (None if found.gpus_assumed else found.utilization_of_gpus, percent),
        f"Failed{known}": (found.failure_rate, percent),
    }
    return {caption: spell(value) for caption, (value, spell) in figures.items() if value is not None}
