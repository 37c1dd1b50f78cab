from pathlib import Path
from typing import Any

import click

from gridharvest.harvester.cli.options import FILE, analysis_options
from gridharvest.harvester.cli.output import remark


@click.command("calibrate")
@click.option("--out", type=FILE, required=True, help="The site file to write.")
@analysis_options
def command(connection: Any, selection: Any, out: Path) -> None:
    """Write a site file fitted to the store's jobs."""
    from gridharvest.analysis.calibration.calibrate import calibrate, write_site_file

    site = calibrate(connection, selection)
    write_site_file(site, out)
    remark(f"Wrote {out}: {site.name}, {site.cores:,} cores in {len(site.nodes)} node type(s).")
