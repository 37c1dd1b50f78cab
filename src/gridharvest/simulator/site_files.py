"""Read and write site files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from gridharvest.common.errors import SimulationError
from gridharvest.common.yaml_files.reading import load_model
from gridharvest.simulator.model.parts import Part
from gridharvest.simulator.model.power import Power
from gridharvest.simulator.model.site import Site

_HEADING = """\
# A gridharvest site file. Edit it, then run: gridharvest simulate FILE
# Values are measured (read from the records), fitted (estimated from them) or assumed (please check).
"""


def read_site_file(path: Path | str) -> Site:
    """Raises `SimulationError` naming the line and key of each mistake."""
    site = load_model(Path(path), Site, SimulationError)
    site.scheduler.distrust_policy()
    return site


def write_site_file(site: Site, path: Path | str) -> None:
    """Write the values that were set, each with its basis as a comment.

    Limits and workloads can name users, so only its owner may read a new file.
    """
    lines = _lines(site, always=("format", "scheduler", "policy"))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if not Path(path).exists():
        Path(path).touch(0o600)
    Path(path).write_text(_HEADING + "".join(f"{line}\n" for line in lines), encoding="utf-8")


def _lines(part: Part, always: tuple[str, ...]) -> Iterator[str]:
    for key, plain in part.model_dump(mode="json").items():
        value = getattr(part, key)
        if value is None or (key not in part.model_fields_set and key not in always):
            continue
        comment = f"  # {' '.join(part.basis[key].split())}" if key in part.basis else ""
        if isinstance(value, Power) and not value.basis:
            nested, plain = [], value.model_dump(mode="json", exclude_defaults=True)
        elif isinstance(value, Part):
            nested = [f"  {line}" for line in _lines(value, always)]
        elif isinstance(value, list) and value and isinstance(value[0], Part):
            nested = [f"  {line}" for item in value for line in _item_lines(item, always)]
        elif isinstance(value, dict):
            nested = [f"  {_inline({name: item})[1:-1]}" for name, item in plain.items()]
        else:
            nested = []
        yield f"{key}:{comment}" if nested else f"{key}: {_inline(plain)}{comment}"
        yield from nested


def _item_lines(item: Part, always: tuple[str, ...]) -> list[str]:
    if not item.basis:
        return [f"- {_inline(item.model_dump(mode='json', exclude_defaults=True))}"]
    return [("  " if place else "- ") + line for place, line in enumerate(_lines(item, always))]


def _inline(value: Any) -> str:
    # Dumped inside a list, so that a lone scalar gets no document markers.
    text = yaml.safe_dump([_tidy(value)], default_flow_style=True, sort_keys=False, width=2**30, allow_unicode=True)
    return text.strip()[1:-1]


def _tidy(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _tidy(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_tidy(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) > 1 else value
