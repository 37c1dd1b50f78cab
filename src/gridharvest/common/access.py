"""File permissions. A replacement keeps those of the old file, and a result has no more readers than its store."""

import os
import stat
import struct
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import duckdb

# The store holds personal data.
NEW_FILE_MODE = 0o640

_ACL = "system.posix_acl_access"
# Linux's layout: a version, then entries of tag, id and rights, in the order of their tags.
_ACL_VERSION = struct.pack("<I", 2)
_NO_ID = 2**32 - 1
_OWNER = (0x01, _NO_ID)
_OWNING_GROUP = (0x04, _NO_ID)
_MASK = (0x10, _NO_ID)
_OTHERS = (0x20, _NO_ID)
_NAMED_GROUP = 0x08
_READ = 4
_WRITE = 2
_ENTER = 1
_PRIVATE = {_OWNER: _READ | _WRITE, _OWNING_GROUP: 0, _OTHERS: 0}

Rights = dict[tuple[int, int], int]
"""The entries of an ACL. A plain mode has three."""


def keep_access(model: Path, path: Path) -> None:
    """Give `path` the owner, group, mode and ACL of `model`, as far as this process may."""
    if not model.exists():
        path.chmod(NEW_FILE_MODE)
        return
    wanted = model.stat()
    _grant(path, _rights(model), wanted.st_gid, wanted.st_uid)


def store_of(connection: "duckdb.DuckDBPyConnection | None") -> Path | None:
    """Return the connection's file. For a database in memory that is a path to nothing, which makes results private."""
    if connection is None:
        return None
    query = "SELECT coalesce(path, ':memory:') FROM duckdb_databases() WHERE database_name = current_database()"
    return Path(connection.execute(query).fetchall()[0][0])


def give_result_access(draft: Path, out: Path, store: Path | None) -> None:
    """Prepare a newly made file or folder to become `out`. `store` is None if it cannot name any of a store's users.

    A new result may be read by the store's group, if the store may. One that replaces another keeps that one's owner,
    group and rights, less those that it had only by default and that the store denies.
    """
    if store is None:
        if out.exists():
            keep_access(out, draft)
        return
    group, allowed = _readers(store, out)
    if out == draft or not out.exists():
        made = draft.stat()
        # The umask shows in the draft's own mode.
        most = made.st_mode >> 3 & (_READ | _ENTER)
        rights = {who: most if given & _READ else 0 for who, given in allowed.items()}
        _grant(draft, rights | {_OWNER: made.st_mode >> 6 & 7, _OTHERS: 0}, group)
        return
    old = out.stat()
    rights = _rights(out)
    if not allowed[_OTHERS] & _READ:
        rights[_OTHERS] = 0
        # Any other group was chosen by someone.
        for usual in (group, os.getegid()):
            if not any(allowed[who] & allowed.get(_MASK, _READ) & _READ for who in _entries_of(usual, allowed, group)):
                rights |= dict.fromkeys(_entries_of(usual, rights, old.st_gid), 0)
    _grant(draft, rights, old.st_gid, old.st_uid)


def _readers(store: Path, out: Path) -> tuple[int, Rights]:
    """Return the store's group and rights. It counts as private if missing, or if `out` leaves its private folder."""
    with suppress(OSError):
        around = set(store.resolve().parents) - set(out.resolve().parents)
        if all(folder.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH) for folder in around):
            return store.stat().st_gid, _rights(store)
    return os.getegid(), _PRIVATE


def _entries_of(group: int, rights: Rights, owning_group: int) -> list[tuple[int, int]]:
    return [who for who in rights if who == (_NAMED_GROUP, group) or (who == _OWNING_GROUP and group == owning_group)]


def _rights(path: Path) -> Rights:
    if sys.platform == "linux":
        with suppress(OSError):
            entries = struct.iter_unpack("<HHI", os.getxattr(path, _ACL)[len(_ACL_VERSION) :])
            return {(tag, who): rights for tag, rights, who in entries}
    mode = path.stat().st_mode
    return {_OWNER: mode >> 6 & 7, _OWNING_GROUP: mode >> 3 & 7, _OTHERS: mode & 7}


def _grant(path: Path, rights: Rights, group: int, owner: int = -1) -> None:
    """Set owner, group and rights. A group that we may not hand the file to gets its rights through the ACL instead."""
    for ids in ((-1, group), (owner, -1)):
        with suppress(OSError):
            os.chown(path, *ids)
    status = path.stat()
    if status.st_gid != group:
        of_group = rights[_OWNING_GROUP]
        rights = {_MASK: of_group} | rights | {(_NAMED_GROUP, group): of_group, _OWNING_GROUP: rights[_OTHERS]}
    # This stands where the file system has no ACLs.
    mode = rights[_OWNER] << 6 | (rights[_OWNING_GROUP] & rights.get(_MASK, 7)) << 3 | rights[_OTHERS]
    path.chmod(status.st_mode & stat.S_ISGID | mode)
    if sys.platform == "linux":
        packed = b"".join(struct.pack("<HHI", tag, given, who) for (tag, who), given in sorted(rights.items()))
        with suppress(OSError):
            os.setxattr(path, _ACL, _ACL_VERSION + packed)
