"""Which fields a `sacct -P` file has, and the shape of each.

sacct escapes nothing, so a delimiter or line break in a name shifts all that follows. The shapes of
the other fields show where such a name ends.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

# The list that XDMoD's instructions give; older releases have no qos.
_XDMOD = (
    "jobid,jobidraw,cluster,partition,qos,account,group,gid,user,uid,submit,eligible,start,end,elapsed,"
    "exitcode,state,nnodes,ncpus,reqcpus,reqmem,reqtres,alloctres,timelimit,nodelist,jobname"
)
_HEADERLESS = (_XDMOD, _XDMOD.replace("qos,", ""))

_FREE_TEXT = re.compile(r"jobname|workdir|submitline|(admin|system)?comment|constraints|extra|std(in|out|err)")
_ONE_LINE_TEXT = ("workdir", "constraints", "stdin", "stdout", "stderr")
_TIME = r"(?:\d[-+:T \dZ]+|Unknown|None)?"
STEP_ID = r"\d+(?:[_+]\d+)?\.[\w+]+"
JOB_ID = r"\d+(?:[_+]\d+|_\[[-,:%.\d]*\]?)?"
_SHAPES = {
    r"jobid(raw)?": f"(?:{JOB_ID}|{STEP_ID})",
    r"submit|eligible|start|end": _TIME,
    r"state": r"[A-Z_]+\+?(?: by \d+)?",
    r"(derived)?exitcode": r"(?:\d+:\d+)?",
    r"elapsed|(total|user|system)cpu|cputime|suspended": r"(?:[-\d]+:[:.\d]+|INVALID)?",
    r"timelimit(raw)?": r"(?:[-:\d]+|UNLIMITED|Partition_Limit|INVALID)?",
    r"(n|alloc|req)(cpus|nodes)|ntasks|[ug]id|priority|(elapsed|cputime)raw": r"(?:[\d.]+[KM]?)?",
    r"reqmem|max(rss|vmsize)": r"(?:[\d.]+[KMGTP?]?[cn]?)?",
}
_TELLING = {"state", "elapsed", "elapsedraw", "submit", "start", "end", "jobname", "totalcpu", "maxrss"}
_HEADER = re.compile(r"[A-Za-z]+([^\w\s]{1,4}|\t)[A-Za-z]")


@dataclass(frozen=True)
class Layout:
    """`header_line` counts from 1; it is 0, and `header` empty, for a file with no header."""

    fields: tuple[str, ...]
    delimiter: str = "|"
    header: str = ""
    header_line: int = 0

    @property
    def id_field(self) -> str:
        return "jobid" if "jobid" in self.fields else "jobidraw"

    def pattern(self, captured: Collection[str] = ()) -> str:
        """A regular expression for one whole record, with a group for each `captured` field."""
        parts = (
            f"({self._shape(field)})" if field in captured and field not in self.fields[:place] else self._shape(field)
            for place, field in enumerate(self.fields)
        )
        return "^" + re.escape(self.delimiter).join(parts) + "$"

    def step_pattern(self) -> str:
        """Matches a step's line. A name ahead of the id may hold delimiters; the whole line then decides."""
        place = self.fields.index(self.id_field)
        shapes = [STEP_ID if field == self.id_field else self._shape(field) for field in self.fields]
        delimiter = re.escape(self.delimiter)
        if any(map(_FREE_TEXT.fullmatch, self.fields[:place])):
            return f"^{delimiter.join(shapes)}$"
        return f"^{delimiter.join(shapes[: place + 1])}({delimiter}|$)"

    def _shape(self, field: str) -> str:
        if _FREE_TEXT.fullmatch(field):
            return ".*?" if field in _ONE_LINE_TEXT else "(?s:.*?)"
        plain = rf"[^{re.escape(self.delimiter[len(self.delimiter) // 2])}\n]*"
        return next((shape for names, shape in _SHAPES.items() if re.fullmatch(names, field)), plain)

    def starts_job(self, line: str) -> bool:
        values = line.split(self.delimiter)
        return len(values) == len(self.fields) and values[self.fields.index(self.id_field)].replace("_", "").isdecimal()


@lru_cache(maxsize=1)
def find_layout(head: str) -> Layout | None:
    """Looks past the first lines, where a site's message of the day may stand."""
    lines = head.splitlines()[:200]
    for number, line in enumerate(lines, 1):
        if found := _HEADER.match(line):
            fields = tuple(name.strip().lower() for name in line.split(found[1]))
            well_named = all(name.isalpha() for name in fields[:-1]) and "_" not in fields[-1]
            if well_named and {"jobid", "jobidraw"} & set(fields) and _TELLING & set(fields):
                return Layout(fields, found[1], line, number)
    for names in _HEADERLESS:
        layout = Layout(tuple(names.split(",")))
        if any(re.match(layout.pattern(), line) for line in lines):
            return layout
    return None
