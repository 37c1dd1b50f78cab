"""Write a result without risk to what the file held before, and for no more readers than its store has."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from gridharvest.common.access import give_result_access
from gridharvest.common.errors import AnalysisError

if TYPE_CHECKING:
    import duckdb

_DUCKDB_MARK, _MARK_AT = b"DUCK", 8


def store_of(connection: "duckdb.DuckDBPyConnection | None") -> Path | None:
    """The connection's file. For a database in memory that is a path to nothing, which makes results private."""
    if connection is None:
        return None
    query = "SELECT coalesce(path, ':memory:') FROM duckdb_databases() WHERE database_name = current_database()"
    return Path(connection.execute(query).fetchall()[0][0])


@contextmanager
def replacing(out: Path, store: Path | None = None) -> Iterator[Path]:
    """A path to write to, which takes the place of `out` once it is whole. A web server may be reading the old one.

    `store` is where the result comes from, if it can name users.
    """
    if out.is_relative_to("/dev/fd") or out.parent == Path("/dev") or (out.exists() and not out.is_file()):
        yield out
        return
    refuse_a_store(out)
    target = out.resolve()
    with _drafts(target.parent, store, out) as drafts:
        (draft := Path(drafts, target.name)).touch()
        yield draft
        _put_in_place(draft, target, store)


@contextmanager
def filling(out: Path, store: Path | None) -> Iterator[Path]:
    """As `replacing`, for a folder: an empty one to write to, whose files then move into `out`."""
    with _drafts(out, store, out) as drafts:
        yield Path(drafts)
        for draft in sorted(path for path in Path(drafts).rglob("*") if path.is_file()):
            target = out / draft.relative_to(drafts)
            make_folder(target.parent, store)
            _put_in_place(draft, target, store)


def make_folder(folder: Path, store: Path | None) -> None:
    """With its parents. Those that exist already are left as they are."""
    for missing in reversed([each for each in (folder, *folder.parents) if not each.is_dir()]):
        missing.mkdir(exist_ok=True)
        give_result_access(missing, missing, store)


def _drafts(folder: Path, store: Path | None, out: Path) -> "TemporaryDirectory[str]":
    """A private folder inside `folder`."""
    make_folder(folder, store)
    try:
        return TemporaryDirectory(dir=folder, prefix=".draft-")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(out)) from None


def _put_in_place(draft: Path, target: Path, store: Path | None) -> None:
    give_result_access(draft, target, store)
    draft.replace(target)


def refuse_a_store(out: Path) -> None:
    if out.is_file():
        with out.open("rb") as file:
            if file.read(_MARK_AT + len(_DUCKDB_MARK))[_MARK_AT:] == _DUCKDB_MARK:
                raise AnalysisError(f"{out} is the store or another DuckDB file; write to a file of another name")
