import errno
import os

import pytest

from gridharvest.common.atomic_files import replacing


def fsync_failing_with(number):
    def fsync(descriptor):
        raise OSError(number, os.strerror(number))

    return fsync


def test_a_result_that_does_not_reach_the_disk_leaves_the_old_one(tmp_path, monkeypatch):
    out = tmp_path / "out.csv"
    out.write_text("old")
    monkeypatch.setattr(os, "fsync", fsync_failing_with(errno.ENOSPC))
    with pytest.raises(OSError, match="No space"), replacing(out) as draft:
        draft.write_text("new")
    assert out.read_text() == "old"
    assert list(tmp_path.iterdir()) == [out]


def test_a_file_system_that_cannot_sync_still_takes_results(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", fsync_failing_with(errno.EINVAL))
    with replacing(tmp_path / "out.csv") as draft:
        draft.write_text("new")
    assert (tmp_path / "out.csv").read_text() == "new"
