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
# Values are declared (by the site's rules), measured (from the records), fitted (to them) or assumed (please check).
"""
_ALWAYS_WRITTEN = ("format", "scheduler", "policy")


def read_site_file(path: Path | str) -> Site:
    """Return the site that the file describes. Raises `SimulationError` with the line and key of each mistake."""
    try:
        site = load_model(Path(path), Site, SimulationError)
    except SimulationError as error:
        if str(error).endswith("but got '['"):
            raise SimulationError(f'{error}; inside [ ] or {{ }}, put quotes around a node list: "c[1-4],f1"') from None
        raise
    site.scheduler.distrust_policy()
    return site


def write_site_file(site: Site, path: Path | str) -> None:
    """Write the values that were set, each with its basis as a comment.

    Caps, accounts and workloads can name users, so only its owner may read a new file.
    """
    text = _HEADING + "".join(f"{line}\n" for line in _lines(site))
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        path.touch(0o600)
    path.write_text(text, encoding="utf-8")


def _lines(part: Part) -> Iterator[str]:
    # A list or section that was changed in place does not count as set.
    """Yield the part's lines of YAML, with no indentation of its own."""
    changed = part.model_dump(exclude_defaults=True)
    wanted = {*_ALWAYS_WRITTEN, *part.model_fields_set, *changed}
    for key, plain in part.model_dump(mode="json").items():
        value = getattr(part, key)
        if value is None or key not in wanted:
            continue
        comment = f"  # {' '.join(part.basis[key].split())}" if key in part.basis else ""
        if isinstance(value, Power) and not value.basis:
            nested = []
            plain = value.model_dump(mode="json", exclude_defaults=True)
        elif isinstance(value, Part):
            nested = [f"  {line}" for line in _lines(value)]
        elif isinstance(value, list) and value and isinstance(value[0], Part):
            nested = [f"  {line}" for item in value for line in _item_lines(item)]
        elif isinstance(value, dict):
            nested = [f"  {_inline({name: item})[1:-1]}" for name, item in plain.items()]
        else:
            nested = []
        yield f"{key}:{comment}" if nested else f"{key}: {_inline(plain)}{comment}"
        yield from nested


def _item_lines(item: Part) -> list[str]:
    """Return the lines of a list's item. It takes only one, unless its keys have comments."""
    if not item.basis:
        return [f"- {_inline(item.model_dump(mode='json', exclude_defaults=True))}"]
    return [("  " if place else "- ") + line for place, line in enumerate(_lines(item))]


def _inline(value: Any) -> str:
    # Dumped inside a list, so that a lone scalar gets no document markers.
    text = yaml.safe_dump([_tidy(value)], default_flow_style=True, sort_keys=False, width=2**30, allow_unicode=True)
    return text.strip()[1:-1]


def _tidy(value: Any) -> Any:
    """Return the value with whole numbers as integers, so that 3600.0 is written 3600."""
    if isinstance(value, dict):
        return {key: _tidy(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_tidy(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) > 1 else value
