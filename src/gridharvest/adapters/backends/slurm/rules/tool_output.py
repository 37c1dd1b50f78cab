"""Read what `scontrol show` and `sacctmgr -P show` print. One file may hold the output of several commands."""

import csv
import re
from collections.abc import Sequence
from itertools import permutations

from gridharvest.adapters.backends.slurm.rules.entries import Entry
from gridharvest.adapters.backends.slurm.rules.topics import topic_listings
from gridharvest.adapters.contract import refuse_other_outputs
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.rules import Listing
from gridharvest.common.errors import InputError

_FIRST_KEYS = {
    "NodeName": "nodes",
    "PartitionName": "partitions",
    "ReservationName": "reservations",
    "LicenseName": "licences",
}
_NONE_OF = {"No reservations in the system": "reservations", "No licenses configured": "licences"}
_SETTINGS_HEADING = "Configuration data as of"
# The columns by which each table is known.
_TABLES = {
    "outages": {"nodename", "timestart", "timeend", "state"},
    "accounts": {"account", "user", "share"},
    "qos": {"name", "priority"},
}
_SIGNS = re.compile(
    rf"^\s*(?:{_SETTINGS_HEADING}|SLURM_VERSION +=|ReservationName=|LicenseName=|{'|'.join(_NONE_OF)})"
    r"|\sCPUTot=|\sTotalCPUs=",
    re.MULTILINE,
)
_ALIGNED = {"sacctmgr's aligned output": r" *(?:Name +Priority|Cluster +Account +User|Cluster +Node ?Name) .*\n-----"}
_SETTING = re.compile(r"(\w+)(?:\[\d+\])? +=(.*)")
# A single word is a row that was cut short.
_CUT_ROW = re.compile(r"[\w.-]+")
_SEPARATORS = "|;\t,"
_LONGEST_HEADER = 10_000
# One column of each of _TABLES, so that most rows need not be split to see that they are no header.
_COLUMN_OF_ANY_TABLE = re.compile("(?i)state|share|priority")
_PAIR = re.compile(r"(?:^|\s)(\w+)=(\S*)")
_COMMENT = re.compile(r"(?:^|\s)Comment=(.*?)(?= \w+=|$)")


def recognises(source: Input) -> bool:
    refuse_other_outputs(source, _ALIGNED, "it cuts long values, so run sacctmgr again with -P")
    return bool(_SIGNS.search(source.head)) or any(map(_header_in, source.head.splitlines()))


def read(sources: Sequence[Input], zone: str, cluster: str | None) -> list[Listing]:
    """Return the listings in all `sources`. Of tables with several clusters, only one cluster's rows are read."""
    found = [(source.name, topic, entries) for source in sources for topic, entries in _entries(source).items()]
    _share_columns([entries for _, topic, entries in found if topic == "accounts"])
    if cluster is None:
        cluster = next((entries[0].text("ClusterName") for _, topic, entries in found if topic == "scheduler"), None)
    return [each for origin, topic, entries in found for each in topic_listings(origin, topic, entries, zone, cluster)]


def _share_columns(tables: list[list[Entry]]) -> None:
    """Give each table of associations the columns that only another has. sacctmgr's default one lacks the parents."""

    def key(row: Entry) -> tuple[str | None, ...]:
        return tuple(map(row.text, ("Cluster", "Account", "User", "Partition")))

    for table, other in permutations(tables, 2):
        others = {key(row): row for row in other}
        if others.keys() == set(map(key, table)):
            for row in table:
                row.values = others[key(row)].values | row.values


def _columns(header: list[str]) -> list[str]:
    """Return a header's names in one spelling. Older releases write "Par Name" and "Time Start"."""
    names = ("".join(name.lower().split()) for name in header)
    return ["parentname" if name == "parname" else name for name in names]


def _table_of(columns: list[str]) -> str | None:
    """Return the topic of the table that has these columns, if any."""
    if "jobid" in columns:
        # squeue and sacct have a name and a priority too.
        return None
    return next((topic for topic, needed in _TABLES.items() if needed.issubset(columns)), None)


def _header_in(line: str) -> tuple[str, str, list[str]] | None:
    """Return the topic, separator and columns if the line is a table's header. A spreadsheet changes the separator."""
    if len(line) > _LONGEST_HEADER or not _COLUMN_OF_ANY_TABLE.search(line):
        return None
    for separator in _SEPARATORS:
        if separator in line:
            columns = _columns(_cells(line, separator))
            if topic := _table_of(columns):
                return topic, separator, columns
    return None


def _cells(line: str, separator: str) -> list[str]:
    # sacctmgr quotes nothing, so between its bars a quote is part of the text, unless the line begins with one.
    if separator == "|" and not line.startswith('"'):
        return line.split("|")
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator))


def _entries(source: Input) -> dict[str, list[Entry]]:
    """Return the file's entries by topic. Lines of no known shape, such as a shell's prompt, are passed over."""
    found: dict[str, list[Entry]] = {}
    topic = ""
    columns: list[str] = []
    separator = "|"
    for number, whole_line in enumerate("".join(source.text_blocks()).splitlines(), 1):
        line = whole_line.strip(" " if separator == "\t" and topic in _TABLES else None)
        if not line.strip(_SEPARATORS):
            continue
        first_key = line.partition("=")[0]
        # A reservation of some cores lists its nodes below it.
        is_reserved_node = topic == "reservations" and " CoreIDs=" in line
        if "=" not in line and (header := _header_in(line)):
            topic, separator, columns = header
            found.setdefault(topic, [])
        elif first_key in _FIRST_KEYS and (first_key == "ReservationName" or not is_reserved_node):
            topic = _FIRST_KEYS[first_key]
            found.setdefault(topic, []).append(Entry(source.name, number))
            _add_pairs(found[topic][-1], line, number)
        elif empty := next((topic for words, topic in _NONE_OF.items() if line.startswith(words)), None):
            found.setdefault(empty, [])
            topic = ""
        elif setting := _SETTING.fullmatch(line):
            topic = "scheduler"
            found.setdefault(topic, [Entry(source.name, number)])[0].set(setting[1], setting[2], number)
        elif topic in _TABLES and (separator in line or _CUT_ROW.fullmatch(line)):
            found[topic].append(_row(source.name, number, columns, _cells(line, separator)))
        elif topic in _FIRST_KEYS.values():
            _add_pairs(found[topic][-1], line, number)
    if not found:
        raise InputError(f"{source.name}: it states no rules; was the output cut short?")
    if cut := next((entry for entry in found.get("partitions", ()) if "TotalCPUs" not in entry), None):
        raise cut.missing("TotalCPUs")
    return found


def _add_pairs(entry: Entry, line: str, number: int) -> None:
    """Add the line's `Name=value` pairs. The first of a name wins, since free text such as a reason comes last."""
    comment = _COMMENT.search(line)
    for name, text in [*([("Comment", comment[1])] if comment else []), *_PAIR.findall(line)]:
        if name not in entry:
            entry.set(name, text, number)


def _row(origin: str, number: int, columns: list[str], cells: list[str]) -> Entry:
    if len(cells) > len(columns) and "reason" in columns:
        # A reason may hold the separator.
        reason = columns.index("reason")
        del cells[reason : reason + len(cells) - len(columns)]
    if len(cells) != len(columns):
        raise InputError(f"{origin}, line {number}: expected {len(columns)} fields, found {len(cells)}")
    row = Entry(origin, number)
    for name, text in zip(columns, cells, strict=True):
        row.set(name, text)
    return row
