"""Write a site as a SimGrid platform, which Batsim reads too."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal
from xml.sax.saxutils import quoteattr

from gridharvest.analysis.exports.nodes import (
    FLOPS_AT_SPEED_1,
    IN_PROPERTIES,
    node_properties,
    plain_name,
    present_nodes,
)
from gridharvest.common.atomic_files import replacing
from gridharvest.simulator.model.node_names import NodeNames, NodeRange, expanded
from gridharvest.simulator.model.power import Power, SavingState
from gridharvest.simulator.model.site import NodeType, Site

SITE_KEPT = ("node names", "speeds", "power", "partitions", *IN_PROPERTIES)

BatsimUnit = Literal["node", "core"]


def write_platform(site: Site, path: Path, *, batsim_unit: BatsimUnit | None = None) -> None:
    """Write the platform file. Power state 0 is normal and 1, where the site has one, is saving.

    Batsim needs a master host, and loads one core of each machine that it hands out. So there each `batsim_unit`
    becomes a host with one core, which draws the unit's full power when busy.
    """
    synthetic = " The site is synthetic." if site.synthetic else ""
    names = NodeNames(site.nodes)
    partitions = {partition.name: names.ranges(partition.nodes) for partition in site.partitions}
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write(
            '<?xml version="1.0"?>\n<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">\n'
            f"<!-- Speed 1 is {FLOPS_AT_SPEED_1:g} flop/s (assumed). The network is not modelled.{synthetic} -->\n"
            f'<platform version="4.1">\n  <zone id="{plain_name(site.name)}" routing="Vivaldi">\n'
        )
        if batsim_unit:
            master_power = _as_xml({"wattage_per_state": "0:0:0", "wattage_off": "0"})
            file.write(_host("master_host", 1, [1.0], master_power))
        for number, kind in enumerate(present_nodes(site)):
            file.writelines(_hosts(f"{number}-{plain_name(kind.name)}", kind, partitions, batsim_unit))
        file.write("  </zone>\n</platform>\n")


def _hosts(
    prefix: str, kind: NodeType, partitions: dict[str, list[NodeRange]], unit: BatsimUnit | None
) -> Iterator[str]:
    """Yield a host for each node of the type, or for each of its cores. A node with no name is PREFIX-NUMBER."""
    hosts_per_node = kind.cores if unit == "core" else 1
    speeds = [kind.speed]
    if kind.power and kind.power.saving:
        speeds.append(kind.speed * kind.power.saving.speed)
    of_type = _as_xml(_power_properties(kind.power, hosts_per_node) | node_properties(kind))
    names = expanded(kind.names) if kind.names else []
    for index, its_partitions in enumerate(_partitions_by_node(kind, partitions)):
        node = names[index] if index < len(names) else f"{prefix}-{index}"
        properties = of_type + _as_xml({"partitions": ",".join(its_partitions)} if its_partitions else {})
        if unit == "core":
            properties += _as_xml({"node": node})
            yield from (_host(f"{node}-{core}", 1, speeds, properties) for core in range(kind.cores))
        else:
            yield _host(node, 1 if unit else kind.cores, speeds, properties)


def _partitions_by_node(kind: NodeType, partitions: dict[str, list[NodeRange]]) -> list[list[str]]:
    by_node: list[list[str]] = [[] for _ in range(kind.count)]
    for name, ranges in partitions.items():
        members = {index for each in ranges if each.node_type == kind.name for index in range(each.first, each.end)}
        for index in members:
            by_node[index].append(name)
    return by_node


def _power_properties(power: Power | None, hosts_per_node: int) -> dict[str, str]:
    """Return what SimGrid's energy plug-in reads, for a host that draws its share of a node's power."""
    if not power:
        return {}
    states: list[Power | SavingState] = [power, power.saving] if power.saving else [power]
    # Idle, barely loaded and fully loaded: ours is linear from idle on.
    levels = [(state.idle_w, state.idle_w, state.busy_w) for state in states]
    by_state = [":".join(f"{watts / hosts_per_node:g}" for watts in level) for level in levels]
    return {"wattage_per_state": ", ".join(by_state), "wattage_off": f"{power.off_w / hosts_per_node:g}"}


def _as_xml(properties: dict[str, str]) -> str:
    return "".join(f"<prop id={quoteattr(key)} value={quoteattr(value)}/>" for key, value in properties.items())


def _host(name: str, cores: int, speeds: list[float], properties: str) -> str:
    flops = ",".join(f"{speed * FLOPS_AT_SPEED_1:.0f}f" for speed in speeds)
    return f'    <host id={quoteattr(name)} core="{cores}" speed="{flops}" coordinates="0 0 0">{properties}</host>\n'
