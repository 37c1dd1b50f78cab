"""What `init` can learn of a batch system from the machine that it runs on."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

# A batch system that does not answer must not keep `init` waiting for as long as a harvest may.
PROBE_TIMEOUT = "20s"
_ON_EVERY_PATH = (Path("/usr/bin"), Path("/bin"))


def tool_settings(tools: tuple[str, ...], variables: tuple[str, ...]) -> dict[str, Any]:
    """Return the `tools` and `environment` with which a service finds these tools and variables as this shell does."""
    settings: dict[str, Any] = {}
    folders = {Path(found).absolute().parent if (found := shutil.which(tool)) else None for tool in tools}
    if len(folders) == 1 and (folder := folders.pop()) and folder not in _ON_EVERY_PATH:
        settings["tools"] = str(folder)
    if environment := {name: os.environ[name] for name in variables if name in os.environ}:
        settings["environment"] = environment
    return settings


def setting_in(file: Path, name: str) -> str | None:
    """Return the value of `name` in a file of NAME=VALUE lines, or None if it has none or cannot be read."""
    with suppress(OSError):
        if found := re.search(rf"(?m)^\s*{name}\s*=\s*\"?([^\"\s#]+)", file.read_text(errors="replace")):
            return found[1]
    return None
