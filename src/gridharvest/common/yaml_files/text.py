"""A YAML file's text. This imports nothing heavy, since every command looks up the configured store."""

import re
from pathlib import Path

import webencodings

# Text pasted from a web page may have no-break spaces in its indentation and after its keys.
_PASTED_SPACES = re.compile(r"(?m)(?:^|(?<=[-:]))[ \xa0]+")


def yaml_text(path: Path) -> str:
    text = webencodings.decode(path.read_bytes(), "utf-8")[0]
    return _PASTED_SPACES.sub(lambda spaces: " " * len(spaces[0]), text)
