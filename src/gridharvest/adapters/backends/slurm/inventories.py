"""Hosts from `scontrol show node`, with or without --oneliner."""

import re
from collections.abc import Iterable, Iterator

from gridharvest.adapters.backends.slurm.resources import node_gpus
from gridharvest.adapters.contract import Host, InventoryFormat
from gridharvest.adapters.cpu_names import canonical_cpu_name
from gridharvest.adapters.inputs import Input

_NODE_START = re.compile(r"^NodeName=(?=\S)", re.MULTILINE)
_SETTING = re.compile(r"\s(\w+)=(\S*)")
_COMMENT = re.compile(r"\sComment=(.*?)(?= \w+=|\r?$)", re.MULTILINE)
_MODEL = re.compile(r"(Intel|AMD) .*\d{3}|AMD EPYC \d")


def recognises(source: Input) -> bool:
    return bool(_NODE_START.search(source.head)) and "CPUTot=" in source.head


def read(source: Input) -> Iterator[Host]:
    for text in _NODE_START.split("".join(source.text_blocks()))[1:]:
        # The first of a name wins: free text, such as the reason for draining, comes last.
        settings = dict(reversed(_SETTING.findall(text)))
        numbers = {name: int(value) for name, value in settings.items() if value.isdecimal()}
        comment = _COMMENT.search(text)
        yield node_host(
            text.split(maxsplit=1)[0],
            numbers.get("CPUEfctv") or numbers.get("CPUTot"),
            numbers.get("RealMemory"),
            (settings.get("AvailableFeatures") or settings.get("Features") or "").split(","),
            settings.get("Gres"),
            comment and comment[1],
        )


def node_host(
    name: str, cpus: int | None, memory_mib: int | None, features: Iterable[str], gres: str | None, comment: str | None
) -> Host:
    """Return the host for what scontrol or slurmrestd says of a node."""
    features = tuple(sorted(set(features) - {"", "(null)"}))
    gpus, gpu_model = node_gpus(gres)
    return Host(
        name,
        _cpu_model_among([*features, comment or ""]),
        cpus or None,
        # 1 is the default of a node whose memory was never configured.
        memory_mib * 2**20 if memory_mib and memory_mib > 1 else None,
        gpus=gpus,
        gpu_model=gpu_model,
        features=features or None,
    )


def _cpu_model_among(texts: Iterable[str]) -> str | None:
    """Return the first text that names a CPU model. Slurm knows none, but sites put it in a feature or a comment."""
    for text in texts:
        if _MODEL.match(canonical_cpu_name(text)):
            return text.strip()
    return None


INVENTORIES = [InventoryFormat("scontrol show node", recognises, read)]
