"""Ask the system who has a database file open, and keep writers out of it for a moment."""

import fcntl
import os
import signal
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Linux's struct flock, for the whole file.
_READ_LOCK = struct.pack("hhqqi4x", fcntl.F_RDLCK, os.SEEK_SET, 0, 0, 0)
_POLL_S = 0.001


def is_write_locked(path: Path) -> bool:
    """Return whether a DuckDB client in another process has the file open read-write."""
    try:
        with path.open("rb") as file:
            os.lockf(file.fileno(), os.F_TEST, 0)
    except FileNotFoundError:
        return False
    except (BlockingIOError, PermissionError):
        return os.access(path, os.R_OK)
    return False


@contextmanager
def without_new_writers(path: Path, patience_s: float = 0) -> Iterator[None]:
    """Keep clients from opening the file read-write during the block.

    If one has it open already, wait up to `patience_s` for it to leave, and then go on without the lock.
    """
    deadline = time.monotonic() + patience_s
    with path.open("rb") as file:
        while sys.platform == "linux":
            try:
                # Unlike a process's lock, this one stays when another descriptor of the file is closed.
                fcntl.fcntl(file, fcntl.F_OFD_SETLK, _READ_LOCK)
                break
            except OSError:
                if time.monotonic() >= deadline:
                    break
                time.sleep(_POLL_S)
        yield


def has_writer(path: Path) -> bool:
    """Return whether any client has the file open read-write, even one in this process or one that has no lock yet."""
    return is_write_locked(path) or _lease_granted(path, fcntl.F_RDLCK) is False


def is_unused(path: Path) -> bool:
    """Return True only if it is certain that nothing can see the file: no client, no `cp`, no second name."""
    return path.stat().st_nlink == 1 and _lease_granted(path, fcntl.F_WRLCK) is True


def _lease_granted(path: Path, kind: int) -> bool | None:
    """Return whether the system grants a lease of this `kind`, as it does if no conflicting program has the file open.

    Return None where there are no leases: outside Linux, on most network mounts, and for another owner's file.
    """
    if sys.platform != "linux":
        return None
    try:
        with path.open("rb") as file:
            # Someone who opens the file meanwhile sets off a signal, and the default one would end us.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, kind)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        # NFS answers a read lease like this whenever the server has granted no delegation.
        return False if _is_local(path) else None
    except OSError:
        return None
    return True


def _is_local(path: Path) -> bool:
    import psutil

    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.resolve().is_relative_to(mount.mountpoint)]
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return nearest is None or not nearest.fstype.startswith(("nfs", "cifs", "smb"))
