from pathlib import Path
from typing import Any

import click

from gridharvest.cli.options.common import Instant, json_option
from gridharvest.cli.options.store import store_option
from gridharvest.cli.output.terminal import print_json


@click.command("import-hosts", short_help="Read a list of hosts and their CPU models.")
@click.argument("files", nargs=-1, required=True, type=click.Path(dir_okay=False))
@click.option("--site", help="The site of these hosts.  [default: any site]")
@click.option("--hosts", help="The hosts that plain lscpu output describes, such as 'wn[01-40]'.")
@click.option("--valid-from", type=Instant(), help="When this hardware took over these host names.")
@store_option
@json_option
def command(files: tuple[str, ...], store: Path, as_json: bool, **options: Any) -> None:
    """Read a host inventory, which gives jobs their CPU model.

    FILES are CSV tables (host, cpu_model, ...) or the output of lscpu, scontrol show node or condor_status.
    """
    from gridharvest.harvester.importing.hosts import import_hosts

    hosts = import_hosts(files, store, **options)
    counts = {"hosts": len(hosts), "with_cpu_model": sum(host.cpu_model is not None for host in hosts)}
    if as_json:
        print_json(counts)
    else:
        click.echo(f"Read {counts['hosts']:,} hosts into {store}, {counts['with_cpu_model']:,} with a CPU model.")
