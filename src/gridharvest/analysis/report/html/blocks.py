"""What a page is made of. Every string is plain text, and stays text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import pandas as pd

from gridharvest.analysis.presenting.readable import Columns, prose, spelled, text
from gridharvest.analysis.presenting.spreadsheet import FORMULA_START

_LONGEST_CSV_TEXT = 500


@dataclass(frozen=True)
class Text:
    """A paragraph. `Backticks` mark code."""

    text: str
    quiet: bool = False


@dataclass(frozen=True)
class Bullets:
    sentences: Sequence[str]


@dataclass(frozen=True)
class Tiles:
    """A row of large figures, by caption."""

    figures: dict[str, str]


@dataclass(frozen=True)
class Chart:
    """A Plotly figure, as the functions of `charts` build it. Text within `traces` and `layout` must be escaped."""

    title: str
    traces: list[dict[str, Any]]
    layout: dict[str, Any]
    caption: str = ""
    height: int = 280
    wide: bool = False


@dataclass(frozen=True)
class Table:
    """Shows `columns` of the first `most_rows` rows; the download has the whole frame."""

    title: str
    frame: pd.DataFrame
    columns: Columns
    caption: str = ""
    wide: bool = True
    most_rows: int = 200
    unfolded_rows: int = 10

    @property
    def cells(self) -> tuple[list[str], list[list[str]], list[str]]:
        """Headings, rows, and each column's style: name, prose or figure."""
        frame = self.frame.head(self.most_rows)
        spellings = [spell for name, (_, spell) in self.columns.items() if frame[name].notna().any()]
        styles = ["name" if spell is text else "prose" if spell is prose else "figure" for spell in spellings]
        return *spelled(frame, self.columns), styles

    @property
    def file_name(self) -> str:
        return re.sub(r"[^a-z0-9]+", "-", self.title.lower()).strip("-") + ".csv"

    @property
    def csv_address(self) -> str:
        def inert(value: Any) -> Any:
            return re.sub(FORMULA_START, r"'\g<0>", value[:_LONGEST_CSV_TEXT]) if isinstance(value, str) else value

        worded = self.frame.select_dtypes(["object", "str"])
        frame = self.frame.assign(**{name: worded[name].map(inert) for name in worded.columns})
        content = frame.to_csv(index=False, float_format="%.10g", lineterminator="\r\n")
        return "data:text/csv;charset=utf-8," + quote(content, safe=",:")


@dataclass(frozen=True)
class Explorer:
    """A scatter plot of `points` whose axes, colour and filters the reader chooses. Dictionaries map columns to titles.

    `x` and `y` start on their first column, `colours` too; `details` appear on hover.
    """

    points: pd.DataFrame
    x: dict[str, str]
    y: dict[str, str]
    colours: dict[str, str]
    details: dict[str, str]
    noun: str = "points"

    @property
    def data(self) -> dict[str, Any]:
        columns: dict[str, Any] = {}
        for name in {**self.x, **self.y, **self.colours, **self.details}:
            values = self.points[name]
            if name in self.x or name in self.y:
                is_time = values.dtype.kind == "M"
                figures = (values - pd.Timestamp(0, tz="UTC")).dt.total_seconds() * 1000 if is_time else values
                digits = 13 if is_time else 5
                rounded = [float(f"{figure:.{digits}g}") for figure in figures.astype(float)]
                columns[name] = {"values": rounded, "time": is_time}
            else:
                codes, labels = pd.factorize(values)
                columns[name] = {"codes": codes.tolist(), "labels": [str(label) for label in labels]}
        titles = {**self.details, **self.colours, **self.x, **self.y}
        return {"columns": columns, "titles": titles, "count": len(self.points), "noun": self.noun}


@dataclass(frozen=True)
class Choice:
    """Several sets of blocks, of which a menu shows one."""

    label: str
    options: dict[str, Sequence["Block"]]


Block = Text | Bullets | Tiles | Chart | Table | Explorer | Choice


@dataclass(frozen=True)
class Finding:
    text: str
    urgent: bool = False


@dataclass(frozen=True)
class Section:
    """`findings` go to the top of the page, and link back here."""

    id: str
    title: str
    blocks: Sequence[Block]
    findings: Sequence[Finding] = field(default_factory=list)
    empty: bool = False

    @classmethod
    def without_data(cls, id: str, title: str, why: str) -> "Section":
        return cls(id, title, [Text(why, quiet=True)], empty=True)
