"""Refuse the outputs of a back end's tools that cannot be read, and name what can."""

import re
from collections.abc import Mapping

from gridharvest.adapters.inputs import Input
from gridharvest.common.errors import UnrecognisedInput

# A heading comes early, and other formats' records may quote one.
_OPENING_CHARS = 4096


def refuse_other_outputs(source: Input, outputs: Mapping[str, str], instead: str) -> None:
    """`outputs` has, for each output's name, a pattern that one of its first lines begins with."""
    opening = source.head[:_OPENING_CHARS].replace("\r\n", "\n")
    for name, pattern in outputs.items():
        if re.search(f"^(?:{pattern})", opening, re.MULTILINE):
            raise UnrecognisedInput(f"{source.name}: this looks like {name}, which is not read; {instead}")
