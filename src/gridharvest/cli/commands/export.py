from pathlib import Path
from typing import Any

import click

from gridharvest.cli.options.common import FILE, json_option
from gridharvest.cli.options.selection import selection_options
from gridharvest.cli.options.store import store_option
from gridharvest.cli.output.terminal import print_json, remark

_SITE_ONLY = ("simgrid", "cgsim")
_FORMATS = ("parquet", "swf", *_SITE_ONLY, "batsim", "batsim5", "accasim")


@click.command("export", short_help="Write jobs or a site file for another tool.")
@click.argument("site_file", type=FILE, required=False)
@click.option("--format", type=click.Choice(_FORMATS, case_sensitive=False), required=True, help="What to write.")
@click.option(
    "--out", type=click.Path(path_type=Path), required=True, help="A file for simgrid and swf, else a folder."
)
@json_option
@store_option
@selection_options
def command(site_file: Path | None, format: str, out: Path, as_json: bool, store: Path, selection: Any) -> None:
    """Write jobs as Parquet or SWF, or a site file for another simulator."""
    from contextlib import nullcontext

    from gridharvest.analysis.exports.export import export
    from gridharvest.simulator.site_files import read_site_file
    from gridharvest.store.reading import connect

    site = read_site_file(site_file) if site_file else None
    notes: list[str] = []
    with nullcontext() if format in _SITE_ONLY else connect(store) as connection:
        files = export(connection, format, out, selection, site=site, note=notes.append)
    for note in notes:
        remark(note)
    if as_json:
        print_json({"files": files, "notes": notes})
    else:
        click.echo(f"Wrote {len(files):,} files in {out}" if len(files) > 3 else f"Wrote {', '.join(map(str, files))}")
