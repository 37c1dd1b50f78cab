"""Walk the records of an XML document in bounded memory, with entities refused."""

from collections.abc import Iterator
from functools import lru_cache
from types import SimpleNamespace
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from gridharvest.adapters.inputs import Input
from gridharvest.common.errors import InputError

MAX_DEPTH = 100


@lru_cache(maxsize=1024)
def local_name(name: str) -> str:
    """Return a tag's or attribute's name without its namespace, which differs between versions and writers."""
    return name.rpartition("}")[2]


def elements(source: Input, *tags: str, as_text: bool = False) -> Iterator[Element]:
    """Yield the outermost elements that have one of `tags`, with the namespace taken off every tag.

    Each element is emptied when the next is asked for. `as_text` ignores the encoding that the document declares, and
    forgives a stray byte.
    """
    blocks = source.text_blocks() if as_text else source.blocks()
    depth = inside = 0
    try:
        for event, element in iterparse(SimpleNamespace(read=lambda size: next(blocks, b"")), ("start", "end")):
            if event == "start":
                element.tag = local_name(element.tag)
                depth += 1
                inside += element.tag in tags
                if depth > MAX_DEPTH:
                    raise InputError(f"{source.name}: XML nested too deeply")
                continue
            depth -= 1
            inside -= element.tag in tags
            if element.tag in tags and not inside:
                yield element
                element.clear()
    except DefusedXmlException:
        raise InputError(f"{source.name}: not readable as XML: entity definitions are refused") from None
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"{source.name}: not readable as XML: {error}") from None
