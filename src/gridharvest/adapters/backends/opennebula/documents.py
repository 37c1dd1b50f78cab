"""Values in OpenNebula's XML documents."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from gridharvest.adapters.inputs import Input

_ROOT = re.compile(r"\s*(?:<\?.*?\?>\s*|<!--.*?-->\s*){0,3}<(\w+)", re.DOTALL)
# NVIDIA, AMD and Intel. Other display controllers are those of a server's management board.
_GPU_VENDORS = ("10de", "1002", "8086")
_DISPLAY_CLASS = "03"


def root_of(source: Input) -> str | None:
    """Return the tag of the document's root, or None if `source` is no XML."""
    found = _ROOT.match(source.head)
    return found[1] if found else None


def text(element: Element | None, *paths: str) -> str | None:
    """Return the text at the first of `paths` that has any, or None."""
    if element is not None:
        for path in paths:
            if value := element.findtext(path, "").strip():
                return value
    return None


def number(element: Element | None, *paths: str) -> int | None:
    """Return the whole number at the first of `paths` that has any text, or None."""
    return whole_number(text(element, *paths))


def whole_number(value: str | None) -> int | None:
    return int(value) if value and re.fullmatch(r"[0-9]{1,18}", value) else None


def gpus_among(devices: Sequence[Element]) -> tuple[int | None, str | None]:
    """Return how many of these PCI devices are GPUs, and their model if all have the same. None is unknown."""
    models = []
    for device in devices:
        kind = text(device, "CLASS")
        vendor = text(device, "VENDOR")
        if kind is None and text(device, "TYPE") != "NIC":
            return None, None
        if kind and kind.startswith(_DISPLAY_CLASS) and (vendor is None or vendor.lower() in _GPU_VENDORS):
            code = text(device, "DEVICE")
            models.append(text(device, "DEVICE_NAME") or (f"{vendor}:{code}" if vendor and code else None))
    return len(models), models[0] if len(set(models)) == 1 else None
