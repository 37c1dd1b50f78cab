"""DIRAC's configuration as a tree, from a .cfg file or from its configuration service."""

import base64
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from gridharvest.adapters.backends.dirac.replies import value_of
from gridharvest.adapters.inputs import Input
from gridharvest.common.errors import InputError

_LARGEST_BYTES = 256 * 2**20
_DEEPEST = 50


@dataclass
class Section:
    """The `sections` and `options` under one name. An option has its text, and the file and line that gave it."""

    sections: dict[str, "Section"] = field(default_factory=dict)
    options: dict[str, tuple[str, str]] = field(default_factory=dict)

    def __getitem__(self, path: str) -> "Section":
        """Return the section at a path such as Operations/Defaults, which is empty if there is none."""
        section = self
        for name in path.split("/"):
            section = section.sections.get(name) or Section()
        return section

    def __iter__(self) -> Iterator[tuple[str, "Section"]]:
        return iter(self.sections.items())

    def text(self, name: str) -> str:
        return self.options.get(name, ("",))[0]

    def is_on(self, name: str, default: bool = False) -> bool:
        return self.text(name).lower() in ("y", "yes", "true", "1") if self.text(name) else default

    def count(self, name: str) -> int | None:
        """Return a whole number, or None if the option is not set. Raises `InputError` for any other text."""
        text, place = self.options.get(name, ("", ""))
        if text and not (text.isdecimal() and len(text) <= 12):
            raise InputError(f"{place}: {name} is {text[:40]!r}, not a whole number")
        return int(text) if text else None

    def overlaid(self, other: "Section") -> "Section":
        """Return this section with all that `other` has, whose options win."""
        sections = {name: self[name].overlaid(section) for name, section in other}
        return Section(self.sections | sections, self.options | other.options)


def read_tree(source: Input) -> Section:
    """Return the top of a .cfg file. No message quotes a line, which may hold a password."""
    open_sections = [Section()]
    name = ""
    for number, whole_line in enumerate("".join(source.text_blocks()).splitlines(), 1):
        line = whole_line.strip()
        place = f"{source.name}, line {number}"
        key, is_option, text = line.partition("=")
        if line.startswith("#"):
            continue
        if is_option and not {"{", "}"} & set(key):
            options = open_sections[-1].options
            option = key.removesuffix("+").strip()
            earlier = [options[option][0]] if key.endswith("+") and option in options else []
            options[option] = (", ".join([*earlier, text.strip()]), place)
            name = ""
            continue
        if is_option:
            raise InputError(f"{place}: an option must have a line of its own")
        for character in line:
            if character == "{":
                open_sections.append(open_sections[-1].sections.setdefault(name.strip(), Section()))
            elif character == "}":
                open_sections.pop()
            name = "" if character in "{}" else name + character
            if not 0 < len(open_sections) <= _DEEPEST:
                raise InputError(f"{place}: the braces do not match")
    if len(open_sections) > 1:
        raise InputError(f"{source.name}: a section is not closed; was the file cut short?")
    return open_sections[0]


def unpacked(reply: object, origin: str) -> Input:
    """Return the .cfg text in a reply to getCompressedDataIfNewer."""
    value = value_of(reply, origin)
    data = value.get("data") if isinstance(value, dict) else None
    # HTTPS sends Base64. Over dips, version 8 sends the bytes, and version 9 wraps them in an object.
    data = data.get("obj") if isinstance(data, dict) else data
    if not isinstance(data, str | bytes):
        raise InputError(f"{origin}: the reply has no configuration; is this DIRAC's configuration service?")
    decompressor = zlib.decompressobj()
    try:
        text = decompressor.decompress(base64.b64decode(data) if isinstance(data, str) else data, _LARGEST_BYTES)
    except (zlib.error, ValueError):
        raise InputError(f"{origin}: the configuration is damaged") from None
    if not decompressor.eof:
        raise InputError(f"{origin}: the configuration is cut short, or over {_LARGEST_BYTES >> 20} MiB")
    return Input(origin, text)
