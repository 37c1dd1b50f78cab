"""Write a site as a SimGrid platform, which Batsim reads too."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from gridharvest.common.atomic_files import replacing
from gridharvest.simulator.model.power import Power, SavingState
from gridharvest.simulator.model.site import NodeType, Site

# Speeds are relative, and these simulators want flop/s. Run times depend only on ratios, so any value serves.
FLOPS_AT_SPEED_1 = 1e10


def plain_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]+", "-", name).strip("-") or "unnamed"


def present_nodes(site: Site) -> list[NodeType]:
    """These formats describe one moment, so nodes that have been retired are left out."""
    nodes = [kind for kind in site.nodes if kind.count]
    return [kind for kind in nodes if kind.until is None] or nodes


def write_platform(site: Site, path: Path, *, batsim_unit: Literal["node", "core"] | None = None) -> None:
    """Power state 0 is normal and 1, where the site has one, is saving.

    Batsim needs a master host, and loads one core of each machine that it hands out. So there each `batsim_unit`
    becomes a host with one core, which draws the unit's full power when busy.
    """
    synthetic = " The site is synthetic." if site.synthetic else ""
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write(
            '<?xml version="1.0"?>\n<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">\n'
            f"<!-- Speed 1 is {FLOPS_AT_SPEED_1:g} flop/s (assumed). The network is not modelled.{synthetic} -->\n"
            f'<platform version="4.1">\n  <zone id="{plain_name(site.name)}" routing="Vivaldi">\n'
        )
        if batsim_unit:
            file.write(_host("master_host", 1, [1.0], {"wattage_per_state": "0:0:0", "wattage_off": "0"}))
        for number, kind in enumerate(present_nodes(site)):
            parts = kind.cores if batsim_unit == "core" else 1
            file.writelines(_hosts(f"{number}-{plain_name(kind.name)}", kind, parts, 1 if batsim_unit else kind.cores))
        file.write("  </zone>\n</platform>\n")


def _hosts(prefix: str, kind: NodeType, parts: int, cores: int) -> Iterator[str]:
    """Each node as `parts` hosts of `cores` cores."""
    speeds, properties = [kind.speed], {}
    if power := kind.power:
        states: list[Power | SavingState] = [power, power.saving] if power.saving else [power]
        speeds += [kind.speed * power.saving.speed] if power.saving else []
        # Idle, barely loaded and fully loaded: ours is linear from idle on.
        groups = (":".join(f"{w / parts:g}" for w in (state.idle_w, state.idle_w, state.busy_w)) for state in states)
        properties = {"wattage_per_state": ", ".join(groups), "wattage_off": f"{power.off_w / parts:g}"}
    for index in range(kind.count * parts):
        yield _host(f"{prefix}-{index}", cores, speeds, properties)


def _host(name: str, cores: int, speeds: list[float], properties: dict[str, str]) -> str:
    flops = ",".join(f"{speed * FLOPS_AT_SPEED_1:.0f}f" for speed in speeds)
    inner = "".join(f'<prop id="{key}" value="{value}"/>' for key, value in properties.items())
    return f'    <host id="{name}" core="{cores}" speed="{flops}" coordinates="0 0 0">{inner}</host>\n'
