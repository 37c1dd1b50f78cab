"""Write a result without risk to what the file held before."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from gridharvest.analysis.errors import AnalysisError

_DUCKDB_MARK, _MARK_AT = b"DUCK", 8


@contextmanager
def replacing(out: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `out` once it is whole. A web server may be reading the old one."""
    if out.is_relative_to("/dev/fd") or out.parent == Path("/dev") or (out.exists() and not out.is_file()):
        yield out
        return
    refuse_a_store(out)
    target = out.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        folder = TemporaryDirectory(dir=target.parent, prefix=".draft-")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(out)) from None
    with folder:
        yield (draft := Path(folder.name, target.name))
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)


def refuse_a_store(out: Path) -> None:
    if out.is_file():
        with out.open("rb") as file:
            if file.read(_MARK_AT + len(_DUCKDB_MARK))[_MARK_AT:] == _DUCKDB_MARK:
                raise AnalysisError(f"{out} is the store or another DuckDB file; write to a file of another name")
