"""OpenNebula's XML documents, read piece by piece."""

import re
from collections.abc import Collection, Iterator
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from gridharvest.adapters.errors import InputError
from gridharvest.adapters.inputs import Input

MAX_DEPTH = 100
_ROOT = re.compile(r"\s*(?:<\?.*?\?>\s*|<!--.*?-->\s*){0,3}<(\w+)", re.DOTALL)


def root_of(source: Input) -> str | None:
    found = _ROOT.match(source.head)
    return found[1] if found else None


class _Text:
    """As much of a file as `iterparse` needs."""

    def __init__(self, source: Input) -> None:
        self._blocks = source.text_blocks()

    def read(self, size: int) -> str:
        return next(self._blocks, "")


def outermost(source: Input, tags: Collection[str]) -> Iterator[Element]:
    """The root, or else its children, with one of these tags. Each is emptied after its turn."""
    path: list[Element] = []
    try:
        for event, element in iterparse(_Text(source), ("start", "end")):  # type: ignore[arg-type]
            if event == "start":
                # The schema names a namespace, which the server leaves out.
                element.tag = element.tag.rpartition("}")[2]
                path.append(element)
                if len(path) > MAX_DEPTH:
                    raise InputError(f"{source.name}: XML nested too deeply")
                continue
            path.pop()
            if element.tag in tags and (not path or (len(path) == 1 and path[0].tag not in tags)):
                yield element
                element.clear()
    except ParseError as error:
        raise InputError(f"{source.name}: not well-formed XML: {error}") from None
    except DefusedXmlException:
        raise InputError(f"{source.name}: XML with entity definitions, which OpenNebula does not write") from None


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
