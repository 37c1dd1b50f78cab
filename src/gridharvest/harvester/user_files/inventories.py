"""Read what people supply about their hardware: host inventories and benchmark scores."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gridharvest.adapters.contract import Host
from gridharvest.adapters.cpu_names import canonical_cpu_name
from gridharvest.adapters.host_lists import expand_hosts
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.registry import discover
from gridharvest.adapters.tables.header import find_header
from gridharvest.adapters.tables.reading import Kind
from gridharvest.adapters.tables.workbooks import is_workbook
from gridharvest.analysis.presenting.documents import as_records
from gridharvest.common.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = {
    **dict.fromkeys(("host", "hosts", "hostname", "node", "cpu_model", "site", "gpu_model", "features"), Kind.TEXT),
    **dict.fromkeys(("cores", "memory_bytes", "memory_gb", "hs23", "gpus"), Kind.NUMBER),
    **dict.fromkeys(("valid_from", "valid_to"), Kind.TIME),
}
_MOST = {"cores": 1e7, "memory_gb": 1e9, "memory_bytes": 1e9 * 2**30, "hs23": 1e6, "gpus": 1e4}
_FACTS = ("cpu_model", "cores", "memory_bytes", "hs23", "gpus", "gpu_model", "features")
_HOST_COLUMNS = ("host", "hosts", "hostname", "node")
# pdsh and clush put the host, or a range of like hosts, before each line.
_LSCPU_LINE = re.compile(r"^(?:(\S+): )?[ \t]*(Model name|CPU\(s\)):[ \t]*(.*?)\s*$", re.MULTILINE)


def read_inventory(path: Path, hosts: str | None = None) -> list[Host]:
    """Return the hosts in a table, in `lscpu` output, or in what a back end's own tool prints.

    `hosts` names the machines that plain `lscpu` output describes; the default is the file's name.
    """
    source = Input(str(path), path)
    tool = next((format for format in discover("inventories") if format.recognises(source)), None)
    try:
        if tool:
            found = list(tool.read(source))
        elif _LSCPU_LINE.search(source.head):
            found = list(_from_lscpu(source, hosts or re.sub(r"(\.(lscpu|txt|out|gz))+$", "", path.name)))
        elif is_workbook(source) or find_header(source.head, _HOST_COLUMNS):
            found = list(_from_table(path))
        else:
            found = []
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error
    if not found:
        tools = "".join(f"{format.name}, " for format in discover("inventories"))
        raise InputError(f"{path}: no hosts; expected the output of {tools}lscpu, or a table with host and cpu_model")
    return found


def _from_lscpu(source: Input, default_hosts: str) -> Iterator[Host]:
    machines: dict[str, dict[str, str]] = {}
    for ranges, key, value in _LSCPU_LINE.findall("".join(source.text_blocks())):
        machines.setdefault(ranges or default_hosts, {}).setdefault(key, value)
    for ranges, values in machines.items():
        cores = int(values["CPU(s)"]) if "CPU(s)" in values else None
        yield from (Host(name, values.get("Model name"), cores) for name in expand_hosts(ranges))


def _from_table(path: Path) -> Iterator[Host]:
    from gridharvest.harvester.user_files.tables import read_user_table

    frame = read_user_table(path, _COLUMNS, required=()).reindex(columns=["line", *_COLUMNS])
    frame["memory_bytes"] = frame["memory_bytes"].fillna(frame["memory_gb"] * 2**30)
    for row in as_records(frame):
        try:
            names = expand_hosts(next(filter(None, map(row.get, _HOST_COLUMNS)), ""))
            _check(row, names)
        except ValueError as error:
            raise InputError(f"{path}, line {row['line']}: {error}") from error
        host = Host(
            host="",
            cpu_model=row["cpu_model"],
            cores=round(row["cores"]) if row["cores"] else None,
            memory_bytes=round(row["memory_bytes"]) if row["memory_bytes"] else None,
            hs23=row["hs23"],
            site=row["site"],
            valid_from=row["valid_from"] and row["valid_from"].to_pydatetime(),
            valid_to=row["valid_to"] and row["valid_to"].to_pydatetime(),
            gpus=None if row["gpus"] is None else round(row["gpus"]),
            gpu_model=row["gpu_model"],
            features=tuple(re.findall(r"[^,;\s]+", row["features"] or "")) or None,
        )
        yield from (replace(host, host=name) for name in names)


def _check(row: Mapping[str, Any], names: Sequence[str]) -> None:
    if not names or not (any(row[name] for name in _FACTS) or row["gpus"] == 0):
        raise ValueError("needs a host, and its cpu_model, cores, memory_gb, hs23, gpus, gpu_model or features")
    for name, most in _MOST.items():
        if row[name] and not 0 < row[name] < most:
            raise ValueError(f"{name} cannot be {row[name]:g}")
    for name in ("cores", "gpus"):
        if row[name] and row[name] % 1:
            raise ValueError(f"{name} is {row[name]:g}; write a whole number")


def read_scores(path: Path, by: str) -> "pd.DataFrame":
    """Return a table's `db12` and `hs23` scores per core, for each CPU model, host or site in its column `by`."""
    from gridharvest.harvester.user_files.tables import read_user_table

    kinds = {by: Kind.TEXT, "CPU": Kind.TEXT} | dict.fromkeys(("db12", "hs23", "Score/Ncores"), Kind.NUMBER)
    scores = read_user_table(path, kinds, []).reindex(columns=list(kinds))
    scores = scores.astype({by: "str", "CPU": "str"})
    # The names in HEPiX's published HEPScore23 table.
    scores = scores.fillna({"cpu_model": scores["CPU"], "hs23": scores["Score/Ncores"]}).dropna(subset=by)
    if scores[["db12", "hs23"]].isna().all(axis=None):
        raise InputError(f"{path}: no scores; the file needs the column {by}, and db12 or hs23")
    return scores.assign(cpu_model=scores[by].map(canonical_cpu_name)) if by == "cpu_model" else scores
