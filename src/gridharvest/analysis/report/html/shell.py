"""Write sections as one HTML file that needs no network."""

import re
from collections.abc import Sequence
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from gridharvest.analysis.presenting.documents import as_json
from gridharvest.analysis.report.html.blocks import Block, Chart, Choice, Explorer, Section
from gridharvest.analysis.report.html.charts import PALETTE
from gridharvest.common.atomic_files import replacing


def write_page(
    out: Path,
    title: str,
    sections: Sequence[Section],
    *,
    subtitle: str = "",
    banners: Sequence[str] = (),
    figures: dict[str, str] | None = None,
    store: Path | None = None,
) -> None:
    """Write the sections as one HTML file that works offline, replacing `out` in one step.

    `banners` are warnings and `figures` are tiles, both above the findings. A page that can name users is made no
    more open than their `store`.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"json": _json, "code": _with_code, "kind": lambda block: type(block).__name__}
    findings = [(section, finding) for section in sections for finding in section.findings]
    page = environment.get_template("page.html").render(
        title=title,
        subtitle=subtitle,
        banners=banners,
        figures=figures or {},
        sections=sections,
        findings=sorted(findings, key=lambda pair: not pair[1].urgent),
        palette=PALETTE,
        version=version("gridharvest"),
        plotly=_plotly() if any(_has_plots(section.blocks) for section in sections) else None,
    )
    with replacing(out, store) as draft:
        draft.write_text(page, encoding="utf-8")


def _has_plots(blocks: Sequence[Block]) -> bool:
    return any(
        any(map(_has_plots, block.options.values()))
        if isinstance(block, Choice)
        else isinstance(block, Chart | Explorer)
        for block in blocks
    )


def _plotly() -> Markup:
    """Return the charting library, which is megabytes long."""
    return Markup(files("plotly").joinpath("package_data/plotly.min.js").read_text(encoding="utf-8"))


def _json(value: Any) -> Markup:
    """Return JSON that is safe inside a script element, which a `<` could end."""
    return Markup(as_json(value).decode().replace("<", "\\u003c"))


def _with_code(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))
