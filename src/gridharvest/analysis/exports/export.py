"""One entry point for every export format."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb

from gridharvest.analysis.exports.accasim import write_accasim
from gridharvest.analysis.exports.batsim import write_batsim
from gridharvest.analysis.exports.cgsim import write_cgsim
from gridharvest.analysis.exports.parquet import write_parquet
from gridharvest.analysis.exports.simgrid import write_platform
from gridharvest.analysis.exports.swf import write_swf
from gridharvest.analysis.jobs.selection import Selectable, Selection, selected
from gridharvest.analysis.simulation.inputs import SiteOrFile, as_site
from gridharvest.common.access import store_of
from gridharvest.common.atomic_files import filling, replacing
from gridharvest.common.errors import AnalysisError


def export(
    connection: duckdb.DuckDBPyConnection | None,
    format: str,
    out: str | os.PathLike[str],
    selection: Selectable = Selection(),
    *,
    site: SiteOrFile | None = None,
    **filters: Any,
) -> list[Path]:
    """Write `out`, a file for `simgrid` and `swf` and else a folder, and return the files in it.

    `simgrid` and `cgsim` need only the `site`; `swf` and `parquet` only the `connection`; the others need both.
    """
    selection = selected(selection, filters)
    site = None if site is None else as_site(site)
    if connection is not None and format not in ("simgrid", "cgsim"):
        selection.require_jobs(connection)
    path, store = Path(out), store_of(connection)
    if connection and site and selection.whole_sites == Selection():
        named = connection.execute("SELECT site FROM jobs WHERE site = ? LIMIT 1", [site.name]).fetchall()
        selection = replace(selection, site=site.name) if named else selection
    match format:
        case "simgrid" if site:
            write_platform(site, path)
        case "cgsim" if site:
            with filling(path, None) as folder:
                write_cgsim(site, folder)
        case "swf" if connection:
            with replacing(path, store) as draft:
                write_swf(connection, selection, draft)
        case "parquet" if connection:
            if path.is_dir() and any(path.iterdir()):
                raise AnalysisError(f"{path} is not empty; old files beside new ones would double jobs")
            with filling(path, store) as folder:
                write_parquet(connection, selection, folder)
        case "accasim" if connection and site:
            with filling(path, store) as folder:
                write_accasim(connection, selection, site, folder)
        case "batsim" | "batsim5" if connection and site:
            with filling(path, store) as folder:
                write_batsim(connection, selection, site, folder, 5 if format == "batsim5" else 4)
        case "simgrid" | "cgsim" | "accasim" | "batsim" | "batsim5" if not site:
            raise AnalysisError(f"{format} describes a site: name a site file, which `calibrate` writes")
        case _:
            raise AnalysisError(f"{format!r} is no export format, or needs a store")
    return sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
