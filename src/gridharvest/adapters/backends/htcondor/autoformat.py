"""Read what `condor_history -af:h` prints: a heading of attribute names, then a line for each job.

Nothing is quoted, and a long value pushes the next columns aside. So where a text holds the separator, the cells are
told apart by what each attribute can hold.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

import msgspec

from gridharvest.adapters.backends.htcondor.ads import EVENT, LABELLED_LINE
from gridharvest.adapters.backends.htcondor.records import ATTRIBUTES, FREE_TEXTS, NUMBERS, job_records
from gridharvest.adapters.contract import Batch, ReadOptions, refuse_other_outputs
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import text_chunks
from gridharvest.adapters.parsing.json_documents import record_tables
from gridharvest.common.errors import InputError
from gridharvest.common.quoting import text_columns

# `-af:j` adds the column ID, which holds ClusterId.ProcId.
_NAMES = {name.lower(): name for name in (*ATTRIBUTES, "ID")}
_JOB_ATTRIBUTES = {"ClusterId", "GlobalJobId", "JobStatus", "QDate", "CompletionDate"}
_MAY_BE_HEADING = re.compile("|".join(name.lower() for name in _JOB_ATTRIBUTES))
_NUMBER_COLUMNS = {*NUMBERS, "ID", "RoutedToJobId", "RoutedFromJobId"}
_NUMBER = re.compile(r"\s*(?:-?\d[\d.]*(?:[eE][-+]?\d+)?|undefined|error)\s*")
_WORD = re.compile(r'(?:"(?:\\.|[^"\\]){0,1000}"(?!\S)|\S+)\s*')
# The last two are written by spreadsheets.
_SEPARATORS = (",\t", "\t", ", ", ",", ";")
_MOST_PIECES = 1000
_PREAMBLE_LINES = 50

_OTHER_OUTPUTS = {
    "the plain output of condor_history": r" *ID +OWNER +SUBMITTED +RUN_TIME +ST +COMPLETED",
    "the output of condor_q": r" *ID +OWNER +SUBMITTED|OWNER +BATCH_NAME +SUBMITTED|-- Schedd: ",
    "the output of `condor_history -af:h` with no ProcId": r"(?:\w+ +)*ClusterId(?: +\w+)+ *$",
    "the output of condor_status": r"Name +OpSys +Arch +State",
    "the output of condor_userprio": r"Last Priority Update: ",
    "HTCondor's XML": r"<classads>",
    "an HTCondor job's event log": EVENT,
    "HTCondor's labelled output (-af:l)": rf"(?=.*\b(?:{'|'.join(_JOB_ATTRIBUTES)}) = ){LABELLED_LINE}",
}


@dataclass(frozen=True)
class _Heading:
    """The columns of a table. `names` has None for an attribute not in use; a `separator` of None means spaces."""

    names: list[str | None]
    separator: str | None

    @cached_property
    def number_places(self) -> list[int]:
        return [place for place, name in enumerate(self.names) if name in _NUMBER_COLUMNS]

    def cells(self, line: str) -> Sequence[str | None] | None:
        """Return the line's cells, or None if it does not fit. A cell whose ends are in doubt is None."""
        pieces = line.split(self.separator)
        is_one_each = len(pieces) == len(self.names)
        if is_one_each and all(_NUMBER.fullmatch(pieces[place]) for place in self.number_places):
            return pieces
        parts = pieces if self.separator else _WORD.findall(line)
        borders = _borders(self.names, parts) if len(parts) <= _MOST_PIECES else None
        if borders is None:
            return pieces if is_one_each else None
        return [
            (self.separator or "").join(parts[min(starts) : min(ends)]) if len(starts) == len(ends) == 1 else None
            for starts, ends in pairwise(borders)
        ]


def recognises(source: Input) -> bool:
    """Return whether `source` has a heading of attributes. Raises `UnrecognisedInput` for HTCondor's other outputs."""
    if any(map(_heading, source.head.splitlines()[:_PREAMBLE_LINES])):
        return True
    refuse_other_outputs(source, _OTHER_OUTPUTS, "save the output of `condor_history -long` or `-json`")
    return False


def read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for table, origins in record_tables(inputs, _records):
        yield Batch("htcondor", _query(), {"records": table}, origins)


def _heading(line: str) -> _Heading | None:
    """Return the heading that `line` is, or None."""
    if not _MAY_BE_HEADING.search(line.lower()) or " = " in line:
        return None
    separator = next((mark for mark in _SEPARATORS if mark in line), None)
    words = [word.strip(' ,"').lower() for word in line.split(separator)]
    names = [_NAMES.get(word) for word in words]
    # Other tables have columns called ID or ClusterId too.
    has_id = "GlobalJobId" in names or line.startswith(" ID ") or ("ClusterId" in names and "ProcId" in names)
    if not has_id or "job_id" in words or _JOB_ATTRIBUTES.isdisjoint(names) or any(map(_NUMBER.fullmatch, words)):
        return None
    # A sentence or a command line may name attributes too.
    mostly_known = 2 * names.count(None) <= len(names)
    return _Heading(names, separator) if mostly_known or all(map(_is_name, words)) else None


def _is_name(word: str) -> bool:
    return word.isidentifier() and not word.startswith("condor_")


def _records(source: Input) -> Iterator[tuple[int, bytes]]:
    """Yield each job's line number and its ad as JSON. Each appended output brings its own heading."""
    lines = (line for chunk in text_chunks(source, lambda line: True) for line in chunk[:-1].split("\n"))
    heading = None
    for number, line in enumerate(lines, source.first_line):
        if found := _heading(line):
            heading = found
        elif heading and line.strip():
            yield number, msgspec.json.encode(_ad(heading, line))
    if heading is None:
        raise InputError(f"{source.name}: no heading with ClusterId and ProcId, as `condor_history -af:h` prints")


def _ad(heading: _Heading, line: str) -> dict[str, str]:
    """Return the attributes in `line`, with a `problem` or `flaw` if some cannot be told apart."""
    advice = "`condor_history -af:ht` or `-long` keeps the values apart"
    opening = line.split()[0][:20]
    if (cells := heading.cells(line)) is None:
        return {"opening": opening, "problem": f"the line does not fit the {len(heading.names)} headings; {advice}"}
    ad = {"opening": opening}
    doubtful = []
    for name, cell in zip(heading.names, cells, strict=True):
        if name and cell is None:
            doubtful.append(name)
        elif name and cell and (value := cell.strip()) not in ("", "undefined"):
            is_quoted = len(value) > 1 and value[0] == value[-1] == '"'
            ad[name] = value[1:-1].replace('\\"', '"') if is_quoted else value
    if doubtful:
        complaint = f"{', '.join(doubtful)}: cannot be told from the values around; {advice}"
        ad["flaw" if set(doubtful) <= set(FREE_TEXTS) else "problem"] = complaint
    if "ID" in ad:
        ad["ClusterId"], _, ad["ProcId"] = ad["ID"].partition(".")
    return ad


def _borders(names: list[str | None], parts: list[str]) -> list[set[int]] | None:
    """Return, for the start of each column and the end of the last, the indexes of `parts` at which it can be.

    Return None if the parts cannot be shared among the columns at all.
    """
    from_left = _reachable(names, parts)
    from_right = _reachable(names[::-1], parts[::-1])[::-1]
    borders = [
        left & {len(parts) - place for place in right} for left, right in zip(from_left, from_right, strict=True)
    ]
    return borders if all(borders) else None


def _reachable(names: list[str | None], parts: list[str]) -> list[set[int]]:
    """Return, for no columns, the first, the first two and so on, the numbers of parts that they can take up.

    An attribute that is not in use may hold anything, or nothing.
    """
    undefined = [part.strip() == "undefined" for part in parts]
    taken = [{0}]
    for name in names:
        starts = taken[-1]
        ends = set() if name else set(starts)
        is_free = name is None or name in FREE_TEXTS
        in_text = False
        for place, part in enumerate(parts):
            # 'undefined' is a whole value of any attribute.
            in_text = is_free and not undefined[place] and (in_text or place in starts)
            if in_text or (place in starts and (undefined[place] or _fits(name, part))):
                ends.add(place + 1)
        taken.append(ends)
    return taken


def _fits(name: str | None, word: str) -> bool:
    return bool(_NUMBER.fullmatch(word)) == (name in _NUMBER_COLUMNS)


@cache
def _query() -> str:
    ad = text_columns([*ATTRIBUTES, "opening", "problem", "flaw"])
    return job_records(f"SELECT position, unnest({ad}), NULL::VARCHAR AS ad_type FROM records")
