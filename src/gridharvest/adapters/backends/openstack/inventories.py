"""Nova's hypervisors as hosts."""

import re
from collections.abc import Iterable, Iterator

import msgspec

from gridharvest.adapters.contract import Host, InventoryFormat
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.json_documents import decode_document


class _Cpu(msgspec.Struct):
    model: str | None = None
    features: tuple[str, ...] | None = None


class Hypervisor(msgspec.Struct):
    """An entry of /os-hypervisors/detail. From microversion 2.88 on, it has only the name."""

    hypervisor_hostname: str
    # Text before microversion 2.28.
    cpu_info: _Cpu | str | None = None
    vcpus: int | None = None
    memory_mb: int | None = None


class _Listing(msgspec.Struct):
    hypervisors: list[Hypervisor]


def as_hosts(hypervisors: Iterable[Hypervisor]) -> Iterator[Host]:
    for hypervisor in hypervisors:
        cpu = hypervisor.cpu_info
        if isinstance(cpu, str):
            cpu = _described_in(cpu)
        memory = hypervisor.memory_mb * 2**20 if hypervisor.memory_mb else None
        model, features = (cpu.model, cpu.features or None) if cpu else (None, None)
        yield Host(hypervisor.hypervisor_hostname, model, hypervisor.vcpus or None, memory, features=features)


def _described_in(text: str) -> _Cpu | None:
    try:
        return msgspec.json.decode(text, type=_Cpu)
    except msgspec.DecodeError:
        return None


def lists_hypervisors(source: Input) -> bool:
    return bool(re.match(r'\s*\{\s*"hypervisors"\s*:', source.head))


INVENTORIES = [
    InventoryFormat(
        "OpenStack's /os-hypervisors/detail",
        lists_hypervisors,
        lambda source: as_hosts(decode_document(source, _Listing).hypervisors),
    )
]
