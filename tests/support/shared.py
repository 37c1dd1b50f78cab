"""Real logs and servers are optional on a developer's machine and required in CI."""

import os
from pathlib import Path

import pytest

SHARED = Path(os.environ.get("GRIDHARVEST_SHARED", Path(__file__).parents[3] / "shared"))


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def shared(relative_path):
    path = SHARED / relative_path
    if not path.exists():
        unavailable(f"{path} is missing")
    return path
