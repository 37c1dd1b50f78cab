"""Which fields a sacct dump has, and the shape of each.

sacct escapes nothing, so a delimiter or line break in a name shifts all that follows. The shapes of
the other fields show where such a name ends.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

STEP_ID = r"\d+(?:[_+]\d+)?\.[\w+]+"
JOB_ID = r"\d+(?:[_+]\d+|_\[[-,:%.\d]*\]?)?"

# These three match the names of fields that hold free text.
_ONE_LINE_TEXT = re.compile(r"workdir|constraints|std(in|out|err)")
_LONG_TEXT = re.compile(r"submitline|(admin|system)?comment|extra")
_FREE_TEXT = re.compile(f"jobname|{_LONG_TEXT.pattern}|{_ONE_LINE_TEXT.pattern}")
# For a pattern of field names, the pattern of their values.
_SHAPES = {
    r"jobid(raw)?": f"(?:{JOB_ID}|{STEP_ID})",
    r"submit|eligible|start|end": r"(?:\d[-+:T \dZ]+[A-Z]*|Unknown|None)?",
    r"state": r"[A-Z_]+(?: by \d+)?\+?",
    r"(derived)?exitcode": r"(?:\d+:\d+)?",
    r"elapsed|(total|user|system)cpu|cputime|suspended": r"(?:[-\d]+:[:.\d]+|INVALID)?",
    r"timelimit(raw)?": r"(?:[-:\d]+|UNLIMITED|Partition_Limit|Partition\+|INVALID)?",
    r"(n|alloc|req)(cpus|nodes)|ntasks|[ug]id|priority|(elapsed|cputime)raw": r"(?:[\d.]+[KM]?)?",
    r"reqmem|(max|ave)(rss|vmsize)": r"(?:[\d.]+[KMGTP?]?[cn]?)?",
}
# The shape of one item, for the fields that are lists with commas.
_LIST_ITEMS = {
    r"(req|alloc)tres|tresusage\w+": r"[-\w/:.]+=[\w.:-]*",
    r"(req|alloc)gres": r"[-\w/:.]+(?:\([^)]*\))?",
    r"nodelist": r"None assigned|(?:[-\w.]|\[[-\d,]*\])+",
    r"partition|flags": r"[-\w.]+",
}
_JOB_CELL = re.compile(r"\d+(_\d+)?")
_STEP_CELL = re.compile(STEP_ID)


@dataclass(frozen=True)
class Layout:
    """The fields of a dump, in lower case, and the delimiter between them.

    Aligned output has `widths`, and is read with tabs between its cells. `header_line` counts from 1; it is 0 where
    there is no header.
    """

    fields: tuple[str, ...]
    delimiter: str = "|"
    widths: tuple[int, ...] = ()
    header_line: int = 0

    @property
    def id_field(self) -> str:
        return "jobid" if "jobid" in self.fields else "jobidraw"

    @property
    def ends_in_long_text(self) -> bool:
        """Whether a record's last field may run on over further lines."""
        return bool(_LONG_TEXT.fullmatch(self.fields[-1]))

    def has(self, *names: str) -> bool:
        """Return whether the dump has any of these fields, in any letter case."""
        return any(name.lower() in self.fields for name in names)

    def pattern(self, captured: Collection[str] = (), *, short_lists: bool = False) -> str:
        """Return a regular expression for one whole record, with a group for each `captured` field.

        Spare commas go to the first list that can take them. With `short_lists` they go anywhere else if they can.
        """
        shapes = (self._shape(field, short_lists=short_lists) for field in self.fields)
        parts = (
            f"({shape})" if field in captured and field not in self.fields[:place] else shape
            for place, (field, shape) in enumerate(zip(self.fields, shapes, strict=True))
        )
        return "^" + re.escape(self.delimiter).join(parts) + "$"

    def opening_pattern(self, id_shape: str = f"(?:{JOB_ID}|{STEP_ID})") -> str:
        """Return a regular expression for the start of a record, up to an id that has `id_shape`."""
        shapes = [*map(self._shape, self.fields[: self.fields.index(self.id_field)]), id_shape]
        delimiter = re.escape(self.delimiter)
        return f"^{delimiter.join(shapes)}({delimiter}|$)"

    def step_pattern(self) -> str:
        """Return a regular expression for a step's line.

        It covers the whole line if free text, which may hold delimiters, comes before the id.
        """
        if not any(map(_FREE_TEXT.fullmatch, self.fields[: self.fields.index(self.id_field)])):
            return self.opening_pattern(STEP_ID)
        shapes = [STEP_ID if field == self.id_field else self._shape(field) for field in self.fields]
        return f"^{re.escape(self.delimiter).join(shapes)}$"

    def starts_job(self, line: str) -> bool:
        """Return whether `line` is a job's own, so that a long dump may be cut before it."""
        values = line.split(self.delimiter)
        if len(values) == len(self.fields) and _JOB_CELL.fullmatch(values[self.fields.index(self.id_field)]):
            return True
        # The line may be aligned, or stand under a later header with other fields.
        words = re.findall(r"[\w.+:-]+", line[:80])[:3]
        return len(words) > 2 and any(map(_JOB_CELL.fullmatch, words[:2])) and not any(map(_STEP_CELL.fullmatch, words))

    def _shape(self, field: str, *, short_lists: bool = False) -> str:
        """Return a regular expression for the values of `field`."""
        mark = re.escape(self.delimiter[len(self.delimiter) // 2])
        if field == "submitline":
            # It takes all that it can, so that no part of a command is stored as another field.
            return rf"(?:[^\s{mark}]+(?: (?s:.*))?)?"
        if _FREE_TEXT.fullmatch(field):
            if short_lists:
                return "[^=]*"
            return ".*?" if _ONE_LINE_TEXT.fullmatch(field) else "(?s:.*?)"
        if self.delimiter == "," and (item := _listed_for(field, _LIST_ITEMS)):
            return f"(?:(?:{item})(?:,(?:{item}))*{'?' if short_lists else ''})?"
        return _listed_for(field, _SHAPES) or rf"[^{mark}\n]*"


def _listed_for(field: str, shapes: dict[str, str]) -> str | None:
    return next((shape for names, shape in shapes.items() if re.fullmatch(names, field)), None)
