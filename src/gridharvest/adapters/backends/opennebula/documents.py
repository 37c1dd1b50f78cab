"""Values in OpenNebula's XML documents."""

import re
from xml.etree.ElementTree import Element

from gridharvest.adapters.inputs import Input

_ROOT = re.compile(r"\s*(?:<\?.*?\?>\s*|<!--.*?-->\s*){0,3}<(\w+)", re.DOTALL)


def root_of(source: Input) -> str | None:
    found = _ROOT.match(source.head)
    return found[1] if found else None


def text(element: Element | None, *paths: str) -> str | None:
    """The first of the paths that has a value."""
    if element is not None:
        for path in paths:
            if value := element.findtext(path, "").strip():
                return value
    return None


def number(element: Element | None, *paths: str) -> int | None:
    value = text(element, *paths) or ""
    return int(value) if re.fullmatch(r"[0-9]{1,18}", value) else None
