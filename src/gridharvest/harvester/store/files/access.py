"""Give a replacement the same readers as the file that it replaces."""

import os
import stat
import struct
import sys
from contextlib import suppress
from pathlib import Path

# The store holds personal data.
NEW_FILE_MODE = 0o640

_ACL = "system.posix_acl_access"
# Linux's layout: a version, then entries of tag, permissions and id, in the order of their tags.
_ACL_VERSION = struct.pack("<I", 2)
_OWNER, _OWNING_GROUP, _NAMED_GROUP, _MASK, _OTHERS = 0x01, 0x04, 0x08, 0x10, 0x20
_NO_ID = 2**32 - 1


def keep_access(model: Path, path: Path) -> None:
    """Give `path` the owner, group, mode and ACL of `model`, as far as this process may.

    A group that it may not hand the file to keeps its rights through the ACL. The file's own group never
    inherits them.
    """
    if not model.exists():
        path.chmod(NEW_FILE_MODE)
        return
    wanted = model.stat()
    for owner, group in ((-1, wanted.st_gid), (wanted.st_uid, -1)):
        with suppress(OSError):
            os.chown(path, owner, group)
    mode = stat.S_IMODE(wanted.st_mode)
    entries = _read_acl(model)
    if path.stat().st_gid != wanted.st_gid:
        group_rights, others = mode >> 3 & 7, mode & 7
        entries = entries or {(_OWNER, _NO_ID): mode >> 6 & 7, (_MASK, _NO_ID): group_rights, (_OTHERS, _NO_ID): others}
        entries[_NAMED_GROUP, wanted.st_gid] = entries.get((_OWNING_GROUP, _NO_ID), group_rights)
        entries[_OWNING_GROUP, _NO_ID] = others
        # This stands where the file system has no ACLs.
        mode = mode & ~0o070 | others << 3
    path.chmod(mode)
    _write_acl(path, entries)


def _read_acl(path: Path) -> dict[tuple[int, int], int]:
    if sys.platform == "linux":
        with suppress(OSError):
            entries = struct.iter_unpack("<HHI", os.getxattr(path, _ACL)[len(_ACL_VERSION) :])
            return {(tag, who): rights for tag, rights, who in entries}
    return {}


def _write_acl(path: Path, entries: dict[tuple[int, int], int]) -> None:
    """With no entries, the ACL is removed."""
    if sys.platform == "linux":
        packed = b"".join(struct.pack("<HHI", tag, rights, who) for (tag, who), rights in sorted(entries.items()))
        with suppress(OSError):
            os.setxattr(path, _ACL, _ACL_VERSION + packed)
