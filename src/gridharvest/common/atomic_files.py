"""Write a file so that a reader, or a crash, finds either the old one or the whole new one."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from gridharvest.common.access import give_result_access
from gridharvest.common.errors import AnalysisError

_DUCKDB_MARK = b"DUCK"
_DUCKDB_MARK_AT = 8


def replace_durably(draft: Path, target: Path) -> None:
    """Put the finished `draft` in the place of `target`, on the same file system. It is on disk when this returns."""
    _sync(draft)
    draft.replace(target)
    _sync(target.parent)


@contextmanager
def replacing(out: Path, store: Path | None = None) -> Iterator[Path]:
    """Yield a path to write a result to, which takes the place of `out` if the block succeeds.

    If the result can name users, give the `store` that it comes from: it then gets no more readers than the store has.
    A pipe or a device is written to directly.
    """
    if out.is_relative_to("/dev/fd") or out.parent == Path("/dev") or (out.exists() and not out.is_file()):
        yield out
        return
    refuse_a_store(out)
    target = out.resolve()
    with _draft_folder(target.parent, store, out) as drafts:
        draft = Path(drafts, target.name)
        draft.touch()
        yield draft
        _put_in_place(draft, target, store)


@contextmanager
def filling(out: Path, store: Path | None) -> Iterator[Path]:
    """Yield an empty folder to write to, whose files then move into the folder `out` as with `replacing`."""
    with _draft_folder(out, store, out) as drafts:
        yield Path(drafts)
        for draft in sorted(path for path in Path(drafts).rglob("*") if path.is_file()):
            target = out / draft.relative_to(drafts)
            make_folder(target.parent, store)
            _put_in_place(draft, target, store)


def make_folder(folder: Path, store: Path | None) -> None:
    """Make a folder for results and its parents. Those that exist already keep their rights."""
    for missing in reversed([each for each in (folder, *folder.parents) if not each.is_dir()]):
        missing.mkdir(exist_ok=True)
        give_result_access(missing, missing, store)


def refuse_a_store(out: Path) -> None:
    """Raise `AnalysisError` if `out` is a DuckDB file, which no result may overwrite."""
    if not out.is_file():
        return
    with out.open("rb") as file:
        file.seek(_DUCKDB_MARK_AT)
        if file.read(len(_DUCKDB_MARK)) == _DUCKDB_MARK:
            raise AnalysisError(f"{out} is the store or another DuckDB file; write to a file of another name")


def _draft_folder(parent: Path, store: Path | None, out: Path) -> "TemporaryDirectory[str]":
    """Return a private folder inside `parent`. An error names `out`, the path that the user knows."""
    make_folder(parent, store)
    try:
        return TemporaryDirectory(dir=parent, prefix=".draft-")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(out)) from None


def _put_in_place(draft: Path, target: Path, store: Path | None) -> None:
    give_result_access(draft, target, store)
    replace_durably(draft, target)


def _sync(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # A drop folder may not be read, and some network file systems cannot sync a folder.
        if error.errno not in (errno.EACCES, errno.EINVAL):
            raise
