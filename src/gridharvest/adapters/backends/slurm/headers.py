"""Find a dump's layout: from its header, from the field list that the user gives, or among XDMoD's lists."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from gridharvest.adapters.backends.slurm import aligned
from gridharvest.adapters.backends.slurm.cells import USED_FIELDS
from gridharvest.adapters.backends.slurm.layout import JOB_ID, Layout
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.arrays import from_lines
from gridharvest.common.errors import InputError

# The lists that XDMoD's instructions have given, the newest first. Between the second and the last there was one
# with reqgres,reqtres. It reads as the third, since a GRES list is known wherever it stands.
_XDMOD = [
    Layout(
        tuple(
            f"jobid,jobidraw,cluster,partition,{qos}account,group,gid,user,uid,submit,eligible,start,end,elapsed,"
            f"exitcode,state,nnodes,ncpus,reqcpus,reqmem,{resources}timelimit,nodelist,jobname".split(",")
        )
    )
    for qos, resources in (
        ("qos,", "reqtres,alloctres,"),
        ("", "reqgres,reqtres,alloctres,"),
        ("", "reqtres,alloctres,"),
        ("", ""),
    )
]
# A header names the id and holds no digit.
HEADER_LINE = r"(?i)^\D*\bjobid(raw)?\b\D*$"
_USED = [name.lower() for name in USED_FIELDS]
_DISTINCTIVE = {
    "state",
    "elapsed",
    "elapsedraw",
    "submit",
    "start",
    "end",
    "jobname",
    "totalcpu",
    "maxrss",
    "submitline",
}
_HEADER = re.compile(r"[A-Za-z]+([^\w\s]{1,4}|\t)[A-Za-z]")
_STATE_CELL = r"(COMPLETED|FAILED|CANCELLED|TIMEOUT|OUT_OF_ME|NODE_FAIL|RUNNING|PENDING)"
# A first line with a job's id and state, between bars or in aligned columns.
_HEADERLESS = re.compile(rf"\s*(([\w-]+\|)?{JOB_ID}\|(.*\|)?{_STATE_CELL}|{JOB_ID}  .* {_STATE_CELL}\S* +\d+[-:]\d)")
_DELIMITERS = ("|", "^|^", "\t", ";", ",")
# A site's message of the day may come first.
_FIRST_LINES = 200


def begins_with_a_job(head: str) -> bool:
    """Return whether the text starts with a job's line, as the output of `sacct -n` does."""
    return bool(_HEADERLESS.match(head))


@lru_cache(maxsize=1)
def find_layout(head: str) -> Layout | None:
    """Return the layout of a dump that has a header or one of XDMoD's field lists, and None for any other."""
    lines = head.splitlines()[:_FIRST_LINES]
    if begins_with_a_job(head):
        # A header further down belongs to a dump that was appended.
        return _best_fit(_XDMOD, lines)
    for number, (line, below) in enumerate(zip(lines, [*lines[1:], ""], strict=False), 1):
        if layout := header_layout(line, aligned.widths_of_rule(below)):
            return replace(layout, header_line=number)
    return _best_fit(_XDMOD, lines)


@lru_cache(maxsize=256)
def header_layout(line: str, widths: tuple[int, ...]) -> Layout | None:
    """Return the layout that `line` names, or None if it is no header. `widths` are those of any dashes below it."""
    if widths and len(names := line.lower().split()) == len(widths):
        # A name that fills its column may have been cut.
        fields = tuple(
            _completed(name) if len(name) >= width else name for name, width in zip(names, widths, strict=True)
        )
        layout = Layout(fields, aligned.DELIMITER, widths)
    elif found := _HEADER.match(line):
        layout = Layout(tuple(name.strip().lower() for name in line.split(found[1])), found[1])
    else:
        return None
    well_named = all(name.isalpha() for name in layout.fields[:-1]) and "_" not in layout.fields[-1]
    return layout if well_named and layout.has("jobid", "jobidraw") and layout.has(*_DISTINCTIVE) else None


def listed_layout(source: Input, field_list: str) -> Layout:
    """Return the layout of a dump made with `sacct -n`. `field_list` is what sacct's --format was given.

    Raises `InputError` if no line fits it.
    """
    items = [item.strip().lower().partition("%") for item in field_list.strip(" ,").rpartition("=")[2].split(",")]
    fields = tuple(_completed(name) for name, _, _ in items)
    if not Layout(fields).has("jobid", "jobidraw"):
        raise InputError(f"{source.name}: --fields needs JobID or JobIDRaw among its names")
    given_widths = (re.sub(r"\D", "", width) for _, _, width in items)
    widths = tuple(int(given or aligned.default_width(name)) for name, given in zip(fields, given_widths, strict=True))
    # `sacct -p` ends each line with the delimiter.
    candidates = [Layout(names, mark) for mark in _DELIMITERS for names in ((*fields, ""), fields)]
    lines = source.head.splitlines()[:_FIRST_LINES]
    if layout := _best_fit([*candidates, Layout(fields, aligned.DELIMITER, widths)], lines):
        return layout
    raise InputError(
        f"{source.name}: no line fits the {len(fields)} names of --fields; give the list that sacct was given, "
        "in the same order, or run sacct again with -P and without -n"
    )


def _completed(name: str) -> str:
    """Return the field in use that begins with `name`, if there is just one, and otherwise `name` itself."""
    longer = [field for field in _USED if field.startswith(name)]
    return longer[0] if len(longer) == 1 else name


def _best_fit(layouts: Iterable[Layout], lines: Sequence[str]) -> Layout | None:
    """Return the first of the layouts that the most lines fit, or None if no line fits any."""

    def fitting(layout: Layout) -> int:
        texts = aligned.with_tabs(from_lines(lines), layout.widths).to_pylist() if layout.widths else lines
        pattern = re.compile(layout.pattern())
        return sum(bool(pattern.match(text)) for text in texts)

    counts = {layout: fitting(layout) for layout in layouts}
    best = max(counts, key=counts.__getitem__)
    return best if counts[best] else None
