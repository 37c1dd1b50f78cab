from pathlib import Path
from typing import Any

import click

from gridharvest.cli.options.common import Instant, json_option
from gridharvest.cli.options.store import store_option
from gridharvest.cli.output.terminal import print_json, remark


@click.command("import-rules", short_help="Read a scheduler's saved rules.")
@click.argument("files", nargs=-1, required=True, type=click.Path())
@click.option("--site", required=True, help="The site that has these rules, as its jobs name it.")
@click.option("--timezone", help="The zone of times that state none.  [default: the site's, else UTC]")
@click.option("--cluster", help="The cluster to read, where a table lists several.")
@click.option("--valid-from", type=Instant(), help="When these rules replaced the earlier ones.")
@store_option
@json_option
def command(files: tuple[str, ...], store: Path, as_json: bool, **options: Any) -> None:
    """Read a site's scheduling rules, from which calibrate writes its site file.

    FILES are a scheduler's configuration or the saved output of its own tools, such as scontrol show, sacctmgr -P
    show, condor_config_val -dump, qconf or qmgr, or a folder of these. docs/rules.md has the commands.
    """
    from gridharvest.harvester.importing.rules import import_rules

    imported = import_rules(files, store, **options)
    if as_json:
        print_json(imported)
    else:
        counts = ", ".join(f"{kind} {count:,}" for kind, count in imported.rules.items())
        click.echo(f"Read the rules of {imported.site} into {store}: {counts or 'none are set'}.")
    if imported.unmodelled:
        remark(f"Not modelled, in whole or in part: {', '.join(imported.unmodelled)}. See the view rule_unmodelled.")
    for note in imported.notes:
        remark(f"Note: {note}.")
