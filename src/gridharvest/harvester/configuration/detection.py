"""Find the batch systems of the machine that `init` runs on."""

import re
from dataclasses import dataclass
from typing import Any

from gridharvest.adapters.fetching.this_host import PROBE_TIMEOUT
from gridharvest.adapters.masking import masked
from gridharvest.common.errors import InputError
from gridharvest.harvester.configuration.model import source_types


@dataclass(frozen=True)
class Found:
    """A batch system that is installed here. `message` is what it answered, or why it did not."""

    settings: dict[str, Any]
    works: bool
    message: str


def batch_systems() -> list[Found]:
    """Return the settings of a source for each batch system that shows on this machine, each tried once."""
    found: list[Found] = []
    for kind, source in source_types().items():
        for proposed in source.on_this_host():
            name = re.sub(r"[^\w.@+-]+", "-", proposed.get("name", "")).strip(".@+-") or kind
            if any(name == other.settings["name"] for other in found):
                name = f"{name}-{kind}"
            settings = {"name": name, "type": kind} | proposed | {"name": name}
            try:
                answer = source.model_validate(settings | {"timeout": PROBE_TIMEOUT}).check()
                found.append(Found(settings, True, masked(answer)))
            except (InputError, OSError) as error:
                found.append(Found(settings, False, masked(str(error))))
    return found
