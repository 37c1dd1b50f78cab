"""Read slurm.conf, with the files that it includes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gridharvest.adapters.backends.slurm.rules import controller
from gridharvest.adapters.backends.slurm.rules.entries import Entry
from gridharvest.adapters.contract import refuse_other_outputs
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.rules import Listing
from gridharvest.common.errors import InputError

_SIGNS = re.compile(r"^\s*(?:ClusterName|SlurmctldHost|ControlMachine|NodeName|PartitionName)\s*=", re.I | re.MULTILINE)
_OTHERS = {
    "gres.conf": r"(?i:NodeName=.*\s(?:Name|AutoDetect)=)",
    "the output of scontrol show assoc_mgr": "Current Association Manager state",
}
_PAIR = re.compile(r'\s*(\w+)\s*=(?:\s*"([^"]*)"|(?:\s+(?![\w]+\s*=))?(\S*))')
_INCLUDE = re.compile(r'include\s+"?([^"\s]+)"?', re.IGNORECASE)
_COMMENT = re.compile(r"(?<!\\)#.*")
_DEEPEST_INCLUDE = 10


def recognises(source: Input) -> bool:
    refuse_other_outputs(source, _OTHERS, "the commands in docs/sources/slurm.md give all that is needed")
    return bool(_SIGNS.search(source.head))


def read(sources: Sequence[Input], zone: str, cluster: str | None) -> list[Listing]:
    """Return the listings of each file. A configuration has no times and only one cluster."""
    return [replace(listing, from_configuration=True) for source in sources for listing in _listings(source)]


def _listings(source: Input) -> Iterator[Listing]:
    settings = Entry(source.name, 1)
    entries: dict[str, list[Entry]] = {"nodename": [], "partitionname": [], "nodeset": []}
    defaults: dict[str, dict[str, tuple[str, str]]] = {kind: {} for kind in entries}
    for line in _lines(source, depth=0):
        kind = next(iter(line.values))
        if kind not in entries:
            settings.values |= line.values
        elif line.name(kind).upper() == "DEFAULT":
            defaults[kind] |= line.values
        else:
            entries[kind].append(replace(line, values=defaults[kind] | line.values))

    if any(name in settings for name in ("ClusterName", "SlurmctldHost", "ControlMachine")):
        yield controller.scheduler_listing(settings)
        yield controller.licences_of_settings(settings)
    for node in entries["nodename"]:
        node.set("CPUTot", str(_usable_cpus(node)))
        node.values.setdefault("realmemory", ("1", ""))
    nodes = controller.node_listing(source.name, entries["nodename"]) if entries["nodename"] else None
    if nodes:
        yield nodes
    if entries["partitionname"]:
        sets = {entry.name("NodeSet"): _members(entry, nodes) for entry in entries["nodeset"]}
        for partition in entries["partitionname"]:
            if sets.keys() & set(partition.words("Nodes")):
                words = (sets.get(word, word) for word in partition.words("Nodes"))
                partition.set("Nodes", ",".join(filter(None, words)))
        yield controller.partition_listing(source.name, entries["partitionname"])


def _usable_cpus(node: Entry) -> int:
    threads = node.count("ThreadsPerCore", 1)
    sockets = node.count("Sockets", node.count("Boards", 1) * node.count("SocketsPerBoard", 1))
    cpus = node.count("CPUs", node.count("Procs", sockets * node.count("CoresPerSocket", 1) * threads))
    return max(cpus - node.count("CoreSpecCount", 0) * threads, 1)


def _members(node_set: Entry, nodes: Listing | None) -> str:
    """Return the host list of a `NodeSet`, which names nodes or a feature."""
    feature = node_set.text("Feature")
    featured = [host.host for host in (nodes.hosts if nodes else ()) if feature in (host.features or ())]
    return ",".join([*node_set.hosts("Nodes"), *featured])


def _lines(source: Input, depth: int) -> Iterator[Entry]:
    """Yield the pairs of each line, with continued lines joined. No message quotes a line, which may hold a secret."""
    text = ""
    first = 0
    for number, line in enumerate([*"".join(source.text_blocks()).splitlines(), ""], 1):
        first = first if text else number
        text += _COMMENT.sub("", line).rstrip()
        if text.endswith("\\"):
            text = text[:-1]
            continue
        if include := _INCLUDE.fullmatch(text.strip()):
            yield from _lines(_included(source, include[1], first, depth), depth + 1)
        elif text.strip():
            if not _PAIR.match(text):
                raise InputError(f"{source.name}, line {first}: expected Name=value")
            entry = Entry(source.name, first)
            for name, quoted, plain in _PAIR.findall(text):
                entry.set(name, quoted or plain)
            yield entry
        text = ""


def _included(source: Input, name: str, line: int, depth: int) -> Input:
    """Return the file that an Include names. A copy beside the including file comes first."""
    folder = Path(source.name).parent
    places = [folder / Path(name).name, Path(name)] if Path(name).is_absolute() else [folder / name]
    path = next((place for place in places if place.is_file()), None)
    if path is None:
        raise InputError(f"{source.name}, line {line}: it includes {name}, which is missing; put it at {places[0]}")
    if depth >= _DEEPEST_INCLUDE:
        raise InputError(f"{source.name}, line {line}: the files include each other")
    return Input(str(path), path)
