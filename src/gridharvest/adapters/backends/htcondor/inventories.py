"""Hosts from `condor_status -long` or `-json`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from gridharvest.adapters.backends.htcondor.ads import read_ads
from gridharvest.adapters.contract import Host, InventoryFormat
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.json_documents import DOCUMENT_START, decode_document

# HTCondor itself publishes no CPU model name. Sites and pilots add one.
_CPU_MODELS = ("CPUModel", "CPUModelName")
_GPU_MODELS = ("GPUs_DeviceName", "CUDADeviceName")
# The processor flags that HTCondor publishes, each as `has_<flag>`.
_FLAGS = ("avx", "avx2", "avx512_vnni", "avx512dq", "avx512f", "sse4_1", "sse4_2", "ssse3")
_FEATURES = tuple(f"has_{flag}" for flag in _FLAGS)
# Every slot repeats its machine's totals; its own Cpus and Memory are only a share, or what is still free.
ATTRIBUTES = ("Machine", "TotalCpus", "TotalMemory", "TotalGPUs", *_CPU_MODELS, *_GPU_MODELS, *_FEATURES)
_TOTAL = re.compile(r'^\s*"?TotalCpus"?\s*[=:]', re.MULTILINE)


def recognises(source: Input) -> bool:
    return bool(_TOTAL.search(source.head))


def read(source: Input) -> Iterator[Host]:
    """Yield one host for each machine, from the ads of all its slots."""
    machines: dict[str, dict[str, Any]] = {}
    for slot in _slots(source):
        # Only the slots that hold a GPU name its model.
        if isinstance(name := slot.get("machine"), str):
            known = {key: slot[key] for key in map(str.lower, ATTRIBUTES) if slot.get(key) not in (None, "")}
            machines.setdefault(name, {}).update(known)
    for name, machine in machines.items():
        gpus = machine.get("totalgpus")
        yield Host(
            name,
            cpu_model=_first_text(machine, _CPU_MODELS),
            cores=_count(machine.get("totalcpus"), 1),
            memory_bytes=_count(machine.get("totalmemory"), 2**20),
            gpus=0 if gpus == 0 else _count(gpus, 1),
            gpu_model=_first_text(machine, _GPU_MODELS),
            features=tuple(feature for feature in _FEATURES if machine.get(feature) is True) or None,
        )


def _first_text(machine: dict[str, Any], names: Sequence[str]) -> str | None:
    values = (machine.get(name.lower()) for name in names)
    return next((value for value in values if isinstance(value, str)), None)


def _count(value: Any, unit: int) -> int | None:
    return int(value * unit) if isinstance(value, int | float) and 0 < value < 2**31 else None


def _slots(source: Input) -> Iterator[dict[str, Any]]:
    """Yield the attributes of each slot, under names in lower case."""
    if DOCUMENT_START.search(source.head):
        for slot in decode_document(source, list[dict[str, Any]]):
            yield {name.lower(): value for name, value in slot.items() if not str(value).startswith("/Expr(")}
        return
    for ads in read_ads([source], ATTRIBUTES):
        for slot in ads.table().select(ATTRIBUTES).to_pylist():
            yield {name.lower(): _literal(text.strip()) for name, text in slot.items() if text}


def _literal(text: str) -> str | float | None:
    """Return a ClassAd string, number or `true` as a Python value, and None for anything else."""
    if text.lower() == "true":
        return True
    if text.startswith('"'):
        return text[1:-1]
    with suppress(ValueError):
        return float(text)
    return None


INVENTORIES = [InventoryFormat("condor_status -long", recognises, read)]
