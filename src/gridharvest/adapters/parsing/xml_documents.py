"""Walk the records of an XML document in bounded memory, with entities refused."""

from collections.abc import Iterator
from functools import lru_cache
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from gridharvest.adapters.errors import InputError
from gridharvest.adapters.inputs import Input


@lru_cache(maxsize=1024)
def local_name(name: str) -> str:
    """A tag's or attribute's name without its namespace, which differs between versions and writers."""
    return name.rpartition("}")[2]


def elements(source: Input, name: str) -> Iterator[Element]:
    """Each element is emptied when the next is asked for."""
    try:
        for _, element in iterparse(_Blocks(source.blocks())):
            if local_name(element.tag) == name:
                yield element
                element.clear()
    except (ParseError, DefusedXmlException, LookupError, ValueError) as error:
        raise InputError(f"{source.name}: not readable as XML: {error}") from None


class _Blocks:
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks

    def read(self, size: int = -1) -> bytes:
        return next(self._blocks, b"")
