"""Which files a path stands for, and which of them have been read."""

import copy
import glob
import os
import re
import stat
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from gridharvest.adapters.contract import Cursor
from gridharvest.adapters.fetching.following.pieces import Mark

# The newest files are remembered one by one; for all older ones, a single time of last change will do.
REMEMBERED_FILES = 128
# A file untouched for this long is "quiet": it is not in the middle of a write, so an unfinished end is final.
QUIET_S = 300
# A file that changed this recently may have been missed by the listing.
_LISTING_SLACK_NS = 60 * 10**9
_ROTATED = r"([-._](\d[-._:T\d]*|old))?(\.(gz|bz2|xz|zst))?"
_BEING_WRITTEN = (".tmp", ".lck", ".lock", ".part")


@dataclass(frozen=True)
class LogFile:
    """A file as it was when its folder was listed."""

    path: Path
    inode: int
    size: int
    modified_ns: int
    # Unlike the time of modification, this cannot be set back by `rsync -t` or `cp -p`.
    changed_ns: int
    quiet: bool

    @property
    def version(self) -> str:
        """A key that changes whenever the file does."""
        return f"{self.inode}:{self.size}:{self.changed_ns}"


def list_files(path: Path, inodes: Collection[int] = ()) -> list[LogFile]:
    """Return the files that `path`, which is a file, a folder or a pattern, stands for, oldest first.

    A single file brings its rotated copies, and any file beside it that has one of `inodes`.
    """
    files = []
    for name in _names(path, inodes):
        try:
            status = os.stat(name)  # noqa: PTH116 (a spool may hold 100,000 files)
            link = os.lstat(name)
        except FileNotFoundError:
            continue
        if stat.S_ISREG(status.st_mode):
            changed_ns = max(status.st_ctime_ns, link.st_ctime_ns)
            quiet = time.time() - status.st_mtime > QUIET_S
            files.append(LogFile(Path(name), status.st_ino, status.st_size, status.st_mtime_ns, changed_ns, quiet))
    return sorted(files, key=lambda file: (file.modified_ns, file.path == path, file.path))


def _names(path: Path, inodes: Collection[int]) -> Iterator[str]:
    if path.is_dir():
        # A spool's empty folders are purged at any time.
        with suppress(FileNotFoundError), os.scandir(path) as entries:
            for entry in entries:
                if not entry.name.startswith(".") and not entry.name.endswith(_BEING_WRITTEN):
                    if entry.is_dir(follow_symlinks=False):
                        yield from _names(Path(entry), ())
                    else:
                        yield entry.path
    elif glob.has_magic(str(path)) and not path.exists():
        for match in glob.iglob(str(path), recursive=True):  # noqa: PTH207 (the pattern is absolute)
            if Path(match).is_dir() and "**" not in str(path):
                yield from _names(Path(match), ())
            else:
                yield match
    elif path.parent.is_dir():
        rotated = re.compile(re.escape(path.name) + _ROTATED)
        with os.scandir(path.parent) as entries:
            yield from (entry.path for entry in entries if rotated.fullmatch(entry.name) or entry.inode() in inodes)


def _is_rotated_copy(path: Path, others: Collection[Path]) -> bool:
    return any(
        other != path and re.fullmatch(_ROTATED, str(path).removeprefix(str(other)))
        for other in others
        if path.name.startswith(other.name)
    )


def _digest(path: Path) -> str:
    """Return a digest to keep in place of `path`, since a path may name a person and the cursor is stored."""
    return xxhash.xxh3_64_hexdigest(os.fsencode(path))


class Progress:
    """How far each file of a followed path has been read. It is made from a cursor, and gives the next.

    `unread` lists the files that have something new, and `earlier_marks` the places from which they may go on.
    """

    def __init__(self, path: Path, cursor: Cursor) -> None:
        self._listed_before_ns = time.time_ns() - _LISTING_SLACK_NS
        self._path = path
        self.notes: dict[str, Any] = copy.deepcopy(cursor.get("notes", {}))
        self._marks = {version: Mark(*mark) for version, mark in cursor.get("marks", {}).items()}
        self._finished = set(self._marks) - set(cursor.get("open", ()))
        # The file that `path` itself named, which a rotation may have given any name since.
        self._live: str | None = cursor.get("live")
        # For each version of a growing log, the digest of its path. It is kept until a file goes on from that version.
        self._logs: dict[str, str] = dict(cursor.get("logs", {}))
        live_inodes = [int(self._live.partition(":")[0])] if self._live else []
        self.files = [file for file in list_files(path, live_inodes) if self._is_part_of_log(file)]
        self._gone = self._logs.keys() - {file.version for file in self.files}
        self.earlier_marks = {mark for mark in self._marks.values() if mark.offset}

        # Files last changed before this time are "settled": they have been read, and need no mark of their own.
        self._settled_ns: int = cursor.get("settled_ns", 0)
        # More old files than before: a folder was moved in or mounted, or the clock was set back.
        if cursor.get("path") != str(path) or self._settled_count() > cursor["settled_count"]:
            self._settled_ns = 0
        self._by_change = sorted(self.files, key=lambda file: file.changed_ns)
        self.unread = [
            file for file in self.files if file.changed_ns >= self._settled_ns and file.version not in self._finished
        ]

    def _is_part_of_log(self, file: LogFile) -> bool:
        """Return False for an unrelated file that was given the log's freed inode. A renamed log has not shrunk."""
        if not self._live or re.fullmatch(re.escape(self._path.name) + _ROTATED, file.path.name):
            return True
        inode, size, _ = map(int, self._live.split(":"))
        return file.inode != inode or file.size >= size

    def note_resumed(self, file: LogFile, mark: Mark) -> None:
        """Record that `file` goes on from `mark`, so neither that log nor the last one of its name was truncated."""
        if mark.offset:
            name = _digest(file.path)
            for version in self._gone & self._logs.keys():
                if self._marks[version] == mark or self._logs[version] == name:
                    del self._logs[version]

    def advance(self, file: LogFile, mark: Mark, *, done: bool, grows: bool) -> None:
        """Record that `file` has been read up to `mark`, which is its end if it is `done`.

        A file that `grows` is only ever added to, so records are lost if it is written afresh.
        """
        self._marks[file.version] = mark
        if grows and mark.offset:
            self._logs[file.version] = _digest(file.path)
        if done:
            self._finished.add(file.version)

    def close(self) -> list[Path]:
        """Forget the files that are gone, and return the logs that were truncated or replaced with no copy kept.

        A file that was only deleted from a folder is not among them, nor is a rotated copy that made way for the next.
        """
        lost = {self._logs[version] for version in self._gone & self._logs.keys()}
        paths = {self._path, *(file.path for file in self.files)} if lost else set()
        versions = {file.version for file in self.files}
        self._marks = {version: mark for version, mark in self._marks.items() if version in versions}
        self._live = next((file.version for file in self.files if file.path == self._path), None)
        return [path for path in sorted(paths) if _digest(path) in lost and not _is_rotated_copy(path, paths)]

    def cursor(self) -> Cursor:
        """Return the cursor to store. The oldest files that have been read become settled, which keeps it small."""
        for file in self._by_change[: max(1, len(self._by_change) - REMEMBERED_FILES + 1)]:
            if file.changed_ns >= self._settled_ns:
                self._settled_ns = max(self._settled_ns, min(file.changed_ns, self._listed_before_ns))
                if file.version not in self._finished:
                    break
        settled = {file.version for file in self.files if file.changed_ns < self._settled_ns}
        marks = {version: list(mark) for version, mark in self._marks.items() if version not in settled}
        return {
            "path": str(self._path),
            "settled_ns": self._settled_ns if settled else 0,
            "settled_count": self._settled_count(),
            "marks": marks,
            "open": sorted(marks.keys() - self._finished),
            "live": self._live,
            "logs": {version: name for version, name in self._logs.items() if version in marks},
            "notes": copy.deepcopy(self.notes),
        }

    def _settled_count(self) -> int:
        return sum(file.changed_ns < self._settled_ns for file in self.files)
