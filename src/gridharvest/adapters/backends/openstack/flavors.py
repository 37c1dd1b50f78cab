"""What a flavor's extra specs ask for."""

import re
from collections.abc import Mapping

_GPU_RESOURCE = re.compile(r"resources[\w-]*:(VGPU|PGPU|CUSTOM_\w*GPU\w*)")
_OTHER_DEVICE = re.compile(r"accel:device_profile|resources[\w-]*:CUSTOM_\w+")
# The operator names the aliases, so only a telling name shows that a device is a GPU.
_GPU_ALIAS = re.compile(
    r"gpu|nvidia|tesla|quadro|[rg]tx|radeon|instinct"
    r"|(?<![a-z])([abhkpv][12]00|[al]40|a10|a16|a30|[lt]4|mi\d{2,3})(?!\d)",
    re.IGNORECASE,
)


def gpus_of(specs: Mapping[str, object]) -> tuple[int | None, str | None]:
    """The count, or None if some device may or may not be a GPU, and the PCI alias if there is just one."""
    counts, aliases = [], set()
    for key, value in specs.items():
        if _GPU_RESOURCE.fullmatch(key):
            counts.append(str(value))
        elif _OTHER_DEVICE.fullmatch(key):
            return None, None
    for request in filter(None, str(specs.get("pci_passthrough:alias", "")).split(",")):
        alias, _, count = request.partition(":")
        if not _GPU_ALIAS.search(alias):
            return None, None
        aliases.add(alias.strip())
        counts.append(count)
    if not all(re.fullmatch(r"\s*[0-9]{1,6}\s*", count) for count in counts):
        return None, None
    return sum(map(int, counts)), aliases.pop() if len(aliases) == 1 else None


def traits_of(specs: Mapping[str, object]) -> str:
    """The traits that a host must have or lack, as `trait:NAME=required`."""
    return ",".join(sorted(f"{key}={value}" for key, value in specs.items() if re.match(r"trait[\w-]*:", key)))
