"""Turn the worksheets of an xlsx workbook into CSV, which the table readers then read like any other."""

import csv
import errno
import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

from gridharvest.adapters.expansion import check_expansion
from gridharvest.adapters.inputs import Input
from gridharvest.common.errors import InputError

# No spreadsheet program has more.
_MOST_ROWS = 2**20
# Enough to find the header.
FIRST_ROWS = 60


def is_workbook(source: Input) -> bool:
    if not source.head.startswith("PK\x03\x04"):
        return False
    try:
        with ZipFile(_seekable(source)) as archive:
            return "xl/workbook.xml" in archive.namelist()
    except (BadZipFile, NotImplementedError, ValueError):
        # Cut short or damaged, which reading it will say.
        return "xl/" in source.head


def worksheets(source: Input, most_rows: int = _MOST_ROWS) -> Iterator[tuple[str, Input]]:
    """Yield the title and the CSV of each visible worksheet. Each CSV lasts until the next is asked for.

    Raises `InputError` for a workbook that is damaged, or unpacks to far more than a table would.
    """
    from openpyxl import load_workbook

    with TemporaryDirectory(prefix="gridharvest-") as folder, _seekable(source) as file:
        with _library_errors(source):
            check_expansion(source.name, source.stored_size, sum(part.file_size for part in ZipFile(file).infolist()))
            workbook = load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(workbook):
            for sheet in workbook.worksheets:
                if sheet.sheet_state != "visible":
                    continue
                path = Path(folder, "sheet.csv")
                with _library_errors(source):
                    # Some writers state a smaller size than the sheet has.
                    sheet.reset_dimensions()
                    _write_csv(islice(sheet.iter_rows(values_only=True), most_rows), path, source)
                yield sheet.title, Input(source.name, path)


def _seekable(source: Input) -> io.BufferedIOBase:
    path = source.plain_path
    return path.open("rb") if path else io.BytesIO(b"".join(source.document_blocks()))


@contextmanager
def _library_errors(source: Input) -> Iterator[None]:
    try:
        # openpyxl warns of styles and other features that hold no values.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    # Its errors have no common base.
    except Exception as error:
        if isinstance(error, InputError) or getattr(error, "errno", None) == errno.ENOSPC:
            raise
        raise InputError(f"{source.name}: not a readable xlsx workbook: {error}") from error


def _write_csv(rows: Iterable[tuple[object, ...]], path: Path, source: Input) -> None:
    """Write a line for each row, filled up to the widest of the first rows. A workbook omits trailing empty cells."""
    texts = _row_texts(rows, source)
    first = list(islice(texts, FIRST_ROWS))
    width = max(map(len, first), default=0)
    with path.open("w", encoding="utf-8", newline="") as file:
        # Cells further right have no name above them.
        filled = ((row + [""] * width)[:width] if row else row for row in chain(first, texts))
        csv.writer(file, lineterminator="\n").writerows(filled)


def _row_texts(rows: Iterable[tuple[object, ...]], source: Input) -> Iterator[list[str]]:
    stored = source.stored_size
    size = 0
    for row in rows:
        texts = ["" if value is None else _text(value) for value in row]
        # One stored text can fill any number of cells.
        size += len(texts) + sum(map(len, texts))
        check_expansion(source.name, stored, size)
        while texts and not texts[-1]:
            texts.pop()
        yield texts


def _text(value: object) -> str:
    match value:
        case datetime():
            return value.isoformat()
        case timedelta():
            minutes, seconds = divmod(value.total_seconds(), 60)
            return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
        case _:
            return " ".join(str(value).splitlines())
