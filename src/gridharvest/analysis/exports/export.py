"""One entry point for every export format."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb

from gridharvest.analysis.exports import accasim, batsim, cgsim, parquet, simgrid, swf
from gridharvest.analysis.exports.dropped import dropped_of_jobs, dropped_of_site
from gridharvest.analysis.jobs.selection import Selectable, Selection, selected
from gridharvest.analysis.simulation.inputs import SiteOrFile, as_site
from gridharvest.common.access import store_of
from gridharvest.common.atomic_files import filling, replacing
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.model.site import Site

_SITE_ONLY = ("simgrid", "cgsim")


def export(
    connection: duckdb.DuckDBPyConnection | None,
    format: str,
    out: str | os.PathLike[str],
    selection: Selectable = Selection(),
    *,
    site: SiteOrFile | None = None,
    note: Callable[[str], None] | None = None,
    **filters: Any,
) -> list[Path]:
    """Write `out`, a file for `simgrid` and `swf` and else a folder, and return the files in it.

    `simgrid` and `cgsim` need only the `site`; `swf` and `parquet` only the `connection`; the others need both.
    `note` is called with each sentence on what the files leave out.
    """
    selection = selected(selection, filters)
    site = None if site is None else as_site(site)
    if connection is not None and format not in _SITE_ONLY:
        selection.require_jobs(connection)
    path = Path(out)
    if connection and site and selection.whole_sites == Selection():
        named = connection.execute("SELECT site FROM jobs WHERE site = ? LIMIT 1", [site.name]).fetchall()
        selection = replace(selection, site=site.name) if named else selection
    notes = _write(connection, selection, site, format, path)
    if selection.partial_by and format not in _SITE_ONLY:
        notes.append(f"These jobs were chosen by {selection.partial_by}: they are not the site's whole load.")
    for sentence in notes:
        if note:
            note(sentence)
    return sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]


def _write(
    connection: duckdb.DuckDBPyConnection | None, selection: Selection, site: Site | None, format: str, path: Path
) -> list[str]:
    """Write the files, and return notes on what they drop."""
    store = store_of(connection)
    no_site = ["This format holds only jobs, so nothing of the site file is in it."] if site else []
    match format:
        case "simgrid" if site:
            simgrid.write_platform(site, path)
            return dropped_of_site(site, simgrid.SITE_KEPT)
        case "cgsim" if site:
            with filling(path, None) as folder:
                cgsim.write_cgsim(site, folder)
            return dropped_of_site(site, cgsim.SITE_KEPT)
        case "swf" if connection:
            with replacing(path, store) as draft:
                swf.write_swf(connection, selection, draft)
            return no_site + dropped_of_jobs(connection, selection, swf.JOBS_KEPT)
        case "parquet" if connection:
            if path.is_dir() and any(path.iterdir()):
                raise AnalysisError(f"{path} is not empty; old files beside new ones would double jobs")
            with filling(path, store) as folder:
                parquet.write_parquet(connection, selection, folder)
            return no_site
        case "accasim" if connection and site:
            with filling(path, store) as folder:
                accasim.write_accasim(connection, selection, site, folder)
            return dropped_of_site(site, accasim.SITE_KEPT) + dropped_of_jobs(connection, selection, accasim.JOBS_KEPT)
        case "batsim" | "batsim5" if connection and site:
            with filling(path, store) as folder:
                batsim.write_batsim(connection, selection, site, folder, 5 if format == "batsim5" else 4)
            of_site = dropped_of_site(site, batsim.site_kept(site))
            return of_site + dropped_of_jobs(connection, selection, batsim.JOBS_KEPT)
        case "simgrid" | "cgsim" | "accasim" | "batsim" | "batsim5" if not site:
            raise AnalysisError(f"{format} describes a site: name a site file, which `calibrate` writes")
        case _:
            raise AnalysisError(f"{format!r} is no export format, or needs a store")
