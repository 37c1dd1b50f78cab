"""What a page is made of. Every string is plain text, and stays text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import pandas as pd

from gridharvest.analysis.presenting.readable import Columns, Spelling, number, prose, short, spelled, text, wrapped
from gridharvest.analysis.presenting.spreadsheet import FORMULA_START

_LONGEST_CSV_TEXT = 500
_LONGEST_IN_FILE_NAME = 60
_STYLES: dict[Spelling, str] = {text: "name", prose: "prose", wrapped: "wrapped"}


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
class Bars:
    """Bars that need no script, with one for each name. An amount that is None or NaN has no bar."""

    title: str
    amounts: Mapping[str, float | None]
    spell: Spelling = number

    @property
    def rows(self) -> list[tuple[str, float, str]]:
        """Each name, its bar's length as a percentage of the longest, and its amount as text."""
        known = pd.Series(self.amounts, dtype=float).fillna(0)
        lengths = 100 * known / (known.max() or 1)
        return [(name, round(lengths[name], 1), self.spell(amount)) for name, amount in self.amounts.items()]


@dataclass(frozen=True)
class Chart:
    """A Plotly figure, as the functions of `charts` build it. Text within `traces` and `layout` must be escaped.

    `cells` are the same figures as a table, headings first, for readers who cannot see or point at the plot.
    """

    title: str
    traces: list[dict[str, Any]]
    layout: dict[str, Any]
    caption: str = ""
    height: int = 280
    wide: bool = False
    cells: list[list[str]] = field(default_factory=list)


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
        """Headings, rows, and each column's style: name, prose, wrapped or figure."""
        frame = self.frame.head(self.most_rows)
        spellings = [spell for name, (_, spell) in self.columns.items() if frame[name].notna().any()]
        styles = [_STYLES.get(spell, "figure") for spell in spellings]
        return *spelled(frame, self.columns), styles

    def file_name(self, about: str) -> str:
        """Return the name of the download. `about` names the site, or whatever else the table is about."""
        return re.sub(r"\W+", "-", f"{short(about, _LONGEST_IN_FILE_NAME)} {self.title}".lower()).strip("-") + ".csv"

    @property
    def csv_address(self) -> str:
        """The whole frame as a `data:` address, with no text that a spreadsheet would run."""

        def inert(value: Any) -> Any:
            return re.sub(FORMULA_START, r"'\g<0>", value[:_LONGEST_CSV_TEXT]) if isinstance(value, str) else value

        worded = self.frame.select_dtypes(["object", "str"])
        frame = self.frame.assign(**{name: worded[name].map(inert) for name in worded.columns})
        content = frame.to_csv(index=False, float_format="%.10g", lineterminator="\r\n")
        return "data:text/csv;charset=utf-8," + quote(content, safe=",:")


@dataclass(frozen=True)
class Explorer:
    """A scatter plot of `points` whose axes, colour and filters the reader chooses. Dictionaries map columns to titles.

    `x` and `y` start on their first column, `colours` too; `details` appear on hover and in the table.
    `marked` has, for some of `colours`, the values that must stand out from all others.
    """

    points: pd.DataFrame
    x: dict[str, str]
    y: dict[str, str]
    colours: dict[str, str]
    details: dict[str, str]
    noun: str = "points"
    marked: dict[str, list[str]] = field(default_factory=dict)

    @property
    def data(self) -> dict[str, Any]:
        """What the page's script needs to draw the plot."""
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
        count = len(self.points)
        return {"columns": columns, "titles": titles, "count": count, "noun": self.noun, "marked": self.marked}


@dataclass(frozen=True)
class Choice:
    """Several sets of blocks, of which a menu shows one."""

    label: str
    options: Mapping[str, Sequence["Block"]]


Block = Text | Bullets | Tiles | Bars | Chart | Table | Explorer | Choice


@dataclass(frozen=True)
class Finding:
    """A sentence for the top of a page. `basis` says what it rests on: the site, the period and the number of jobs."""

    text: str
    urgent: bool = False
    basis: str = ""

    def __str__(self) -> str:
        return f"{self.text} {self.basis}".strip()


@dataclass(frozen=True)
class Section:
    """A titled part of a page. Its `findings` go to the top of the page, and link back here."""

    id: str
    title: str
    blocks: Sequence[Block]
    findings: Sequence[Finding] = field(default_factory=list)
    empty: bool = False

    @classmethod
    def without_data(cls, id: str, title: str, why: str) -> "Section":
        """Return a section that only says why it is empty."""
        return cls(id, title, [Text(why, quiet=True)], empty=True)
