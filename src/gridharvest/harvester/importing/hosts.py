"""Import host inventories into the store."""

import os
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from gridharvest.adapters.contract import Host
from gridharvest.harvester.user_files.instants import given_instant
from gridharvest.harvester.user_files.inventories import read_inventory
from gridharvest.store.derived.hardware import add_hosts
from gridharvest.store.location import DEFAULT_STORE, StorePath
from gridharvest.store.publication import publishing


def import_hosts(
    paths: Iterable[str | os.PathLike[str]],
    store: StorePath = DEFAULT_STORE,
    *,
    site: str | None = None,
    hosts: str | None = None,
    valid_from: datetime | str | None = None,
) -> list[Host]:
    """Add inventory files to the store, and give their CPU models to the jobs that ran on those hosts.

    `hosts` names the machines that plain `lscpu` output describes; the default is the file's name.
    Without `valid_from` an entry corrects the earlier one; with it, the hardware changed on that date.
    """
    since = given_instant(valid_from, "valid_from") if valid_from else None
    found = [
        replace(host, site=host.site or site, valid_from=host.valid_from or since)
        for path in paths
        for host in read_inventory(Path(path), hosts)
    ]
    with publishing(Path(store)) as draft:
        add_hosts(draft, "import", found)
    return found
