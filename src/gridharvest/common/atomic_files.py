"""Replace a file so that a crash leaves the old one or the new one."""

import os
from pathlib import Path


def replace_durably(path: Path, target: Path) -> None:
    _sync(path)
    path.replace(target)
    _sync(target.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
