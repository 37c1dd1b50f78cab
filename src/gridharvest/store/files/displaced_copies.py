"""Replace the store under a client that has it open read-write, as clients do by default.

Such a client keeps the old file, but finds its write-ahead log by name, and a log of the old file makes the new
one unopenable. So the old file and its log move aside as `<store>.held-*`, and until the client leaves, the log's
name is a link that leads nowhere: readers see no log, and starting one fails with an error. What the client did
save is carried into the store once it has closed. Callers hold the store's lock.
"""

import stat
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from gridharvest.common.access import keep_access
from gridharvest.common.atomic_files import replace_durably
from gridharvest.store.files.clients import has_writer
from gridharvest.store.files.copying import signature
from gridharvest.store.files.sidecars import find_sidecars, sidecar

_NOWHERE = "a-client-holds-an-old-copy-of-the-store/see-docs-operations"


class Fingerprint(msgspec.Struct):
    """A summary of a user's table, view or macro that changes when it does. `checksum` ignores the order of rows."""

    definition: str
    rows: int = 0
    checksum: str = "0"


class Baseline(msgspec.Struct):
    """A displaced file as it was when the store was copied from it: its signature, and the users' objects in it."""

    signature: str = ""
    objects: dict[str, Fingerprint] | None = None
    # The inode of the draft that has its changes. Once that is the store, carrying them again would double rows.
    carried_into: int | None = None


def displaced_files(store: Path) -> list[Path]:
    """Return the old versions of the store that clients may still hold, oldest first."""
    return find_sidecars(store, "held-*[0-9]")


def replace_store(store: Path, draft: Path) -> Path | None:
    """Make `draft` the store. Return the displaced file's new name, or None if it could not be given one."""
    old = sidecar(store, f"held-{time.time_ns()}")
    with suppress(OSError):
        old.hardlink_to(store)
    _block_log(store, old)
    replace_durably(draft, store)
    if not old.exists():
        discard(old)
        return None
    return old


def may_hold_work(file: Path, copied_signature: str) -> bool:
    """Return whether a client has `file` open read-write, or has written to it since it had `copied_signature`."""
    return has_writer(file) or _was_written(file, copied_signature)


def tidy(store: Path) -> list[Path]:
    """Delete the displaced files that hold no work, and return those that hold some and have been closed.

    While any is still open, its client's log is kept away from the store.
    """
    files = displaced_files(store)
    still_open = [file for file in files if has_writer(file)]
    log_owners = [file for file in still_open or files if not _is_store(file, store)]
    if log_owners and not has_writer(store):
        # A client deletes the link when it makes a checkpoint.
        _block_log(store, log_owners[-1])
    if not still_open and sidecar(store, "wal").is_symlink():
        sidecar(store, "wal").unlink(missing_ok=True)
    finished = []
    for file in files:
        # A publisher that was killed before its rename leaves a second name for the store itself.
        if _is_store(file, store) and not sidecar(file, "wal").exists():
            discard(file)
        elif file not in still_open:
            baseline = read_baseline(file)
            is_carried = store.exists() and baseline.carried_into == store.stat().st_ino
            if not is_carried and _was_written(file, baseline.signature):
                finished.append(file)
            else:
                discard(file)
    return finished


def save_baseline(file: Path, baseline: Baseline) -> None:
    """Write `baseline` to a sidecar of the displaced `file`."""
    path = sidecar(file, "json")
    path.touch(0o600)
    keep_access(file, path)
    path.chmod(path.stat().st_mode | stat.S_IWUSR)
    path.write_bytes(msgspec.json.encode(baseline))


def note_carried(file: Path, draft: Path) -> None:
    """Note in the baseline of the displaced `file` that `draft` has its changes."""
    save_baseline(file, msgspec.structs.replace(read_baseline(file), carried_into=draft.stat().st_ino))


def is_being_written(store: Path, copied_signature: str) -> bool:
    """Return whether a client has written to the store since it was published."""
    if not store.exists():
        return False
    status = store.stat()
    # Our rename comes after our last write, and moves only the time of change.
    return status.st_mtime_ns == status.st_ctime_ns or _was_written(store, copied_signature)


def read_baseline(file: Path) -> Baseline:
    """Return the baseline of the displaced `file`, or an empty one if it is missing or damaged."""
    try:
        return msgspec.json.decode(sidecar(file, "json").read_bytes(), type=Baseline)
    except (FileNotFoundError, msgspec.DecodeError):
        return Baseline()


def discard(file: Path) -> None:
    """Delete a displaced file, with its log and its baseline."""
    for path in (sidecar(file, "wal"), sidecar(file, "json"), file):
        path.unlink(missing_ok=True)


def _is_store(file: Path, store: Path) -> bool:
    return store.exists() and file.samefile(store)


def _was_written(file: Path, copied_signature: str) -> bool:
    return sidecar(file, "wal").exists() or signature(file) != copied_signature


def _block_log(store: Path, owner: Path) -> None:
    """Give the store's write-ahead log to the displaced file `owner`, and leave a dangling link in its place."""
    log = sidecar(store, "wal")
    while not log.is_symlink():
        with suppress(FileNotFoundError):
            log.replace(sidecar(owner, "wal"))
        try:
            log.symlink_to(_NOWHERE)
        except FileExistsError:
            continue
        except PermissionError:  # a file system without links
            return
