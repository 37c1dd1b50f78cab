"""Hosts from `scontrol show node`, with or without --oneliner."""

import re
from collections.abc import Iterator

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
        yield Host(
            text.split(maxsplit=1)[0],
            cpu_model_among(settings.get("AvailableFeatures") or settings.get("Features"), comment and comment[1]),
            numbers.get("CPUEfctv") or numbers.get("CPUTot") or None,
            # 1 is the default of a node whose memory was never configured.
            numbers["RealMemory"] * 2**20 if numbers.get("RealMemory", 0) > 1 else None,
        )


def cpu_model_among(features: str | None, comment: str | None) -> str | None:
    """Slurm knows no CPU model, but sites name it in a feature ('epyc7742') or in the node's comment."""
    for text in [*(features or "").split(","), comment or ""]:
        if _MODEL.match(canonical_cpu_name(text)):
            return text.strip()
    return None


INVENTORIES = [InventoryFormat("scontrol show node", recognises, read)]
