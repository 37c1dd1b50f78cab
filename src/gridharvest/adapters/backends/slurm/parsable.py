"""Normalize sacct's text, with delimiters or aligned: find each record's lines, and tell jobs from steps."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa

from gridharvest.adapters.backends.slurm import aligned
from gridharvest.adapters.backends.slurm.cells import zone_offsets
from gridharvest.adapters.backends.slurm.headers import begins_with_a_job, find_layout, listed_layout
from gridharvest.adapters.backends.slurm.layout import Layout
from gridharvest.adapters.backends.slurm.rejoining import rejoin
from gridharvest.adapters.backends.slurm.sections import Sections
from gridharvest.adapters.backends.slurm.text_jobs import lines_query
from gridharvest.adapters.contract import Batch, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import read_lines
from gridharvest.adapters.parsing.arrays import matches, to_arrow, to_numpy
from gridharvest.common.errors import InputError

_ZONE_NAME = re.compile(r":\d\d ?[A-Z]{3}")
_MARKS_WITHIN_FIELDS = tuple(":-=/.+")


def recognises(source: Input) -> bool:
    return bool(find_layout(source.head) or begins_with_a_job(source.head))


def read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for first, group in groupby(inputs, lambda source: _first_layout(source, options)):
        sources, sections = list(group), Sections(first)
        names_zones = any(_ZONE_NAME.search(source.head, 0, 4096) for source in sources)
        zones = zone_offsets(options.timezone) if names_zones else {}
        for lines in read_lines(sources, first.starts_job):
            for layout, section in sections.split(lines):
                tables = _jobs_and_steps(_records(section, layout), layout)
                yield Batch("slurm", lines_query(layout, zones), tables, lines.origins)


def _first_layout(source: Input, options: ReadOptions) -> Layout:
    layout = find_layout(source.head)
    if options.fields and not (layout and layout.header_line):
        return listed_layout(source, options.fields)
    if not layout:
        raise InputError(
            f"{source.name}: no sacct header with JobID. For the output of `sacct -n`, give sacct's own "
            "--format list as --fields; or run sacct again with -P and without -n"
        )
    if layout.delimiter in _MARKS_WITHIN_FIELDS:
        raise InputError(
            f"{source.name}: the delimiter {layout.delimiter!r} also occurs within fields; "
            "run sacct again without --delimiter"
        )
    return layout


def _records(lines: pa.Table, layout: Layout) -> pa.Table:
    """One row for each record, with the delimiter between its cells."""
    if layout.widths:
        lines = lines.set_column(1, "text", aligned.with_tabs(lines["text"].chunk(0), layout.widths))
    return rejoin(lines, layout)


def _jobs_and_steps(lines: pa.Table, layout: Layout) -> dict[str, pa.Table]:
    """Each step also gets `above`, the position of the nearest line above it that is no step."""
    is_step = matches(lines["text"].chunk(0), layout.step_pattern())
    above = np.maximum.accumulate(np.where(is_step, 0, to_numpy(lines["position"].chunk(0))))
    steps = lines.take(to_arrow(np.flatnonzero(is_step))).append_column("above", to_arrow(above[is_step]))
    return {"job_lines": lines.take(to_arrow(np.flatnonzero(~is_step))), "step_lines": steps}
