"""APEL's normalised summary messages, as its release 2.5 reads them."""

from collections.abc import Iterator
from math import floor
from pathlib import Path
from typing import Any

import pandas as pd

from gridharvest.analysis.presenting.documents import as_records
from gridharvest.common.atomic_files import filling
from gridharvest.common.errors import AnalysisError

# Version 0.3 cannot name its benchmark, and stands for HEPSPEC06.
HEADERS = {"hepscore23": "APEL-normalised-summary-message: v0.4", "hepspec": "APEL-summary-job-message: v0.3"}
# As many as APEL's own client puts in a message.
RECORDS_PER_MESSAGE = 1000
_END_OF_RECORD = "%%"
_LONGEST_TEXT = 255
# APEL keeps one record for each value of these, and a later one replaces it.
_KEY = ["month", "site", "vo", "user", "nodes", "cores"]
_SUMS = ["jobs", "wall_s", "cpu_s", "hs23_wall_s", "hs23_cpu_s"]


def compose(tallies: pd.DataFrame, benchmark: str, infrastructure: str, submit_host: str | None) -> dict[str, str]:
    """Return the text of each message by its file's name. Raises `AnalysisError` for a name that APEL cannot read."""
    # APEL's tables require a number of nodes, and its own client sends 0 for unknown.
    groups = tallies.assign(nodes=tallies["nodes"].fillna(0)).groupby(_KEY, dropna=False, as_index=False)
    summaries = groups.agg(dict.fromkeys(_SUMS, "sum") | {"first_end_s": "min", "last_end_s": "max"})
    messages = {}
    for month, of_month in summaries.groupby("month"):
        records = ["".join(_lines(row, benchmark, infrastructure, submit_host)) for row in as_records(of_month)]
        for number, first in enumerate(range(0, len(records), RECORDS_PER_MESSAGE), 1):
            body = "".join(records[first : first + RECORDS_PER_MESSAGE])
            messages[f"summaries-{month:%Y-%m}-{number:03}.apel"] = f"{HEADERS[benchmark]}\n{body}"
    return messages


def write_messages(messages: dict[str, str], out: Path, store: Path | None) -> list[Path]:
    """Write the messages into the folder `out`, in place of its earlier ones of the same months, and return the files.

    Give the `store` if they name users: they then get no more readers than it has.
    """
    with filling(out, store) as folder:
        for name, text in messages.items():
            (folder / name).write_text(text, encoding="utf-8", newline="\n")
    for month in {name.rpartition("-")[0] for name in messages}:
        for file in out.glob(f"{month}-*.apel"):
            if file.name not in messages:
                file.unlink(missing_ok=True)
    return [out / name for name in messages]


def _lines(summary: dict[str, Any], benchmark: str, infrastructure: str, submit_host: str | None) -> Iterator[str]:
    def normalised(seconds: float) -> str | int:
        return f"{{HEPscore23: {round(seconds)}}}" if benchmark == "hepscore23" else round(seconds)

    fields = {
        "Site": summary["site"],
        "Month": summary["month"].month,
        "Year": summary["month"].year,
        "GlobalUserName": summary["user"],
        "VO": summary["vo"],
        "SubmitHost": submit_host or None,
        "Infrastructure": infrastructure,
        "NodeCount": int(summary["nodes"]),
        "Processors": int(summary["cores"]),
        "EarliestEndTime": floor(summary["first_end_s"]),
        "LatestEndTime": floor(summary["last_end_s"]),
        "WallDuration": round(summary["wall_s"]),
        "CpuDuration": round(summary["cpu_s"]),
        "NormalisedWallDuration": normalised(summary["hs23_wall_s"]),
        "NormalisedCpuDuration": normalised(summary["hs23_cpu_s"]),
        "NumberOfJobs": summary["jobs"],
    }
    for key, value in fields.items():
        if value is None:
            continue
        text = str(value)
        # The format has no way to escape anything.
        if _END_OF_RECORD in text or not text.isprintable() or len(text) > _LONGEST_TEXT:
            raise AnalysisError(
                f"APEL cannot read the {key} {text!r}: a name is at most {_LONGEST_TEXT} printable characters, "
                f"with no {_END_OF_RECORD}"
            )
        yield f"{key}: {text}\n"
    yield f"{_END_OF_RECORD}\n"
