"""Hosts from `condor_status -long` or `-json`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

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
SIGNS = re.compile(r'^[ \t]*"?TotalCpus"?\s*[=:]', re.MULTILINE)


class Expression(NamedTuple):
    """A value that is no literal."""

    text: str


def recognises(source: Input) -> bool:
    return bool(SIGNS.search(source.head))


def read(source: Input) -> Iterator[Host]:
    return hosts_of(slot_ads(source, ATTRIBUTES))


def hosts_of(slots: Iterable[dict[str, Any]]) -> Iterator[Host]:
    """Yield one host for each machine, from the ads of all its slots."""
    machines: dict[str, dict[str, Any]] = {}
    for slot in slots:
        # Only the slots that hold a GPU name its model.
        if isinstance(name := slot.get("machine"), str):
            known = {key: value for key, value in slot.items() if value != "" and not isinstance(value, Expression)}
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


def slot_ads(source: Input, attributes: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Yield those of the `attributes` that each slot has, under names in lower case."""
    if DOCUMENT_START.search(source.head):
        wanted = set(map(str.lower, attributes))
        for slot in decode_document(source, list[dict[str, Any]]):
            stated = {name.lower(): value for name, value in slot.items() if value is not None}
            yield {name: _from_json(value) for name, value in stated.items() if name in wanted}
        return
    for ads in read_ads([source], attributes):
        for slot in ads.table().select(attributes).to_pylist():
            yield {name.lower(): _from_text(text.strip()) for name, text in slot.items() if text}


def _from_json(value: Any) -> Any:
    found = re.fullmatch(r"/Expr\((.*)\)/", value, re.DOTALL) if isinstance(value, str) else None
    return Expression(found[1]) if found else value


def _from_text(text: str) -> str | float | Expression:
    if text.lower() == "true":
        return True
    if text.startswith('"'):
        return text[1:-1]
    with suppress(ValueError):
        return float(text)
    return Expression(text)


INVENTORIES = [InventoryFormat("condor_status -long", recognises, read)]
