"""Sidecar files, which lie beside the store and are named after it: `jobs.duckdb.lock`, `jobs.duckdb.status`, ..."""

import glob
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from gridharvest.common.access import keep_access

_OWNER_LOCK = "owner.lock"
# A folder this young may not have been locked by its maker yet.
_TIME_TO_LOCK_S = 5


def sidecar(store: Path, suffix: str) -> Path:
    return store.with_name(f"{store.name}.{suffix}")


def find_sidecars(store: Path, pattern: str) -> list[Path]:
    """Return the store's sidecars whose suffix fits the glob `pattern`, sorted by name."""
    return sorted(store.parent.glob(f"{glob.escape(store.name)}.{pattern}"))


@contextmanager
def locked(store: Path, name: str = "lock", *, wait: bool = True) -> Iterator[None]:
    """Hold the store's lock of this `name`. The system frees the lock of a killed process.

    If another process has it and `wait` is false, raise `filelock.Timeout`.
    """
    path = sidecar(store, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    is_new = not path.exists()
    with FileLock(path, blocking=wait):
        # One command run as root must not lock the daemon's own user out.
        if is_new and store.exists():
            keep_access(store, path)
            path.chmod(path.stat().st_mode | stat.S_IWUSR)
        yield


@contextmanager
def work_folder(store: Path) -> Iterator[Path]:
    """Yield a private, temporary folder beside the store, where there is room and a file can be renamed into place."""
    store = store.resolve()
    store.parent.mkdir(parents=True, exist_ok=True)
    remove_leftovers(store)
    temporary = TemporaryDirectory(prefix=f"{store.name}.work-", dir=store.parent, ignore_cleanup_errors=True)
    with temporary as folder, FileLock(Path(folder, _OWNER_LOCK)):
        work = Path(folder, "work")
        work.mkdir()
        yield work


def remove_leftovers(store: Path) -> None:
    """Delete the work folders of processes that were killed."""
    for folder in find_sidecars(store, "work-*"):
        with suppress(Timeout, OSError):
            if (folder / "work").exists() or abs(time.time() - folder.stat().st_mtime) > _TIME_TO_LOCK_S:
                with FileLock(folder / _OWNER_LOCK, blocking=False):
                    shutil.rmtree(folder)
