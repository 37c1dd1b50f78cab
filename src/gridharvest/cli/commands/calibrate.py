import re
from pathlib import Path
from typing import Any

import click

from gridharvest.cli.options.common import FILE, json_option
from gridharvest.cli.options.selection import analysis_options
from gridharvest.cli.output.terminal import print_json, printable, progress, remark


def _print_schema(context: click.Context, _: click.Parameter, asked: bool) -> None:
    if asked:
        from gridharvest.simulator.model.site import Site

        print_json(Site.model_json_schema())
        context.exit()


def _new_file_for(site: str | None) -> Path:
    """Return the site's own file name. People edit site files, so one that exists is replaced only if it is named."""
    path = Path(re.sub(r"[^\w.-]+", "-", site or "site").lstrip(".-") + ".yaml")
    if path.exists():
        raise click.ClickException(f"{path} exists already; to replace it, give --out {path}")
    return path


@click.command("calibrate", short_help="Write a site file, and say what to trust it for.")
@click.option("--out", type=FILE, help="The site file to write.  [default: SITE.yaml, unless that exists]")
@click.option("--downtime-out", type=FILE, help="Also write the log's downtime calendar, for simulate --downtime.")
@click.option("--no-search", is_flag=True, help="Fit nothing to the waits: state only hardware and declared rules.")
@click.option("--specpower", type=FILE, help="A table of SPECpower results, for CPUs whose jobs record no energy.")
@click.option(
    "--schema",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_schema,
    help="Print the JSON Schema of site files and exit.",
)
@json_option
@analysis_options
def command(
    connection: Any,
    selection: Any,
    out: Path | None,
    downtime_out: Path | None,
    no_search: bool,
    specpower: Path | None,
    as_json: bool,
) -> None:
    """Write a site file from the site's own rules or, without them, fitted to the store's jobs."""
    from gridharvest.analysis.calibration.calibrate import calibrate, downtime_calendar
    from gridharvest.analysis.calibration.causes.shares import waiting_in_words
    from gridharvest.analysis.calibration.declared.site import has_declared_scheduler, not_modelled
    from gridharvest.analysis.calibration.fitting.remainder import fitted_settings
    from gridharvest.analysis.calibration.power.stand_ins import looked_up_in_words
    from gridharvest.common.access import store_of
    from gridharvest.common.atomic_files import replacing
    from gridharvest.harvester.user_files.downtime import write_downtime
    from gridharvest.harvester.user_files.specpower import read_specpower
    from gridharvest.simulator.site_files import write_site_file

    out = out or _new_file_for(selection.single_site(connection))
    results = read_specpower(specpower) if specpower else None
    with progress("Calibrating") as show:
        site = calibrate(connection, selection, search=not no_search, specpower=results, progress=show)
    with replacing(out, store_of(connection)) as draft:
        write_site_file(site, draft)
    if downtime_out:
        with replacing(downtime_out, store_of(connection)) as draft:
            write_downtime(downtime_calendar(connection, selection), draft)
    if selection.partial_by:
        remark("The nodes, rules and downtime come from all of the site's jobs; only `work` describes the chosen ones.")
    remark(
        f"Wrote {out}: {site.name}, {site.cores:,} cores in {len(site.nodes)} node type(s), "
        f"policy {site.scheduler.policy} with {len(site.caps)} limit(s)."
    )
    if results:
        remark(looked_up_in_words(site, results))
    if has_declared_scheduler(site):
        fitted = " and ".join(fitted_settings(site))
        rest = f"only {fitted} came from the waits" if fitted else "nothing was fitted to the waits"
        remark(f"The nodes and the scheduler are as the site's rules declare them; {rest}.")
    for setting in not_modelled(site):
        remark(f"Not modelled: {setting}")
    trust = site.trust.model_dump() if site.trust else {}
    if as_json:
        print_json({"site": site.name, "out": str(out), "not_modelled": not_modelled(site), "trust": trust or None})
    elif trust:
        if trust["unexplained"] is not None:
            click.echo(printable(waiting_in_words(trust)))
        click.echo(printable(trust["verdict"]))
