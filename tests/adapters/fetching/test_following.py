"""The follower on its own, with a format that hands each line back."""

import bz2
import gzip
import json
import os
import shutil
import time
from datetime import UTC, datetime
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridharvest.adapters.contract import ORIGIN_STRIDE, Batch, Format
from gridharvest.adapters.fetching.following import files as following_files
from gridharvest.adapters.fetching.following import pieces as following_pieces
from gridharvest.adapters.fetching.following.pieces import Framing
from gridharvest.adapters.fetching.following.source import FollowedSource
from gridharvest.adapters.lines import read_lines
from gridharvest.common.errors import InputError


def echo(inputs, options):
    for source in inputs:
        if "poison" in source.head:
            raise InputError(f"{source.name}: poisoned")
    for lines in read_lines(inputs):
        yield Batch("echo", "", {"lines": lines.table}, lines.origins)


class Lines(FollowedSource):
    formats = (Format("echo", lambda log: "job" in log.head, echo),)
    type: Literal["echo"] = "echo"


class Headed(Lines):
    def framing(self, format, log):
        return Framing(header=lambda start: start.find(b"\n") + 1)


class Bannered(Lines):
    def framing(self, format, log):
        return Framing(lambda data: data.rfind(b"***\n") + 4 if b"***\n" in data else 0)


class Documents(Lines):
    def framing(self, format, log):
        return None


class Follower:
    def __init__(self, path, kind=Lines, **settings):
        self.source, self.cursor = kind(name="log", path=path, **settings), {}

    def harvest(self, steps=None):
        """The lines read. Stopping after some `steps` is what a kill leaves."""
        self.numbered, self.gaps, self.rejects = [], [], []
        for count, step in enumerate(self.source.fetch(self.cursor, datetime.now(UTC))):
            if count == steps:
                break
            for batch in step.batches:
                if not batch.tables:
                    self.rejects.append(batch.query)
                    continue
                rows = batch.tables["lines"].to_pylist()
                self.numbered += [(row["position"] % ORIGIN_STRIDE, row["text"]) for row in rows]
            self.cursor = json.loads(json.dumps(step.cursor))
            self.gaps += filter(None, [step.gap])
        return [text for _, text in self.numbered]


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def jobs(*numbers):
    return [f"job {number}" for number in numbers]


def write(path, *numbers):
    append(path, "".join(line + "\n" for line in jobs(*numbers)))


def compress(path, module=gzip, ending=".gz"):
    packed = path.with_name(path.name + ending)
    packed.write_bytes(module.compress(path.read_bytes()))
    shutil.copystat(path, packed)
    path.unlink()
    return packed


def age(path):
    os.utime(path, (time.time() - 3600,) * 2)


@pytest.fixture
def log(tmp_path):
    write(tmp_path / "log", 1, 2)
    return tmp_path / "log"


@pytest.fixture
def follower(log):
    follower = Follower(log)
    assert follower.harvest() == jobs(1, 2)
    return follower


def test_growth_gives_only_the_new_lines_with_their_true_numbers(log, follower):
    write(log, 3)
    follower.harvest()
    assert follower.numbered == [(3, "job 3")]


def test_an_unchanged_file_is_not_opened(follower, monkeypatch):
    monkeypatch.setattr("gridharvest.adapters.inputs.Input.open", None)
    assert list(follower.source.fetch(follower.cursor, datetime.now(UTC))) == []


def test_half_a_line_waits_for_its_end(log, follower):
    append(log, "job 3\njob 4")
    assert follower.harvest() == jobs(3)
    assert follower.harvest() == []
    append(log, "4\n")
    assert follower.harvest() == jobs(44)


def test_a_last_line_that_stays_open_is_read_once(log, follower):
    append(log, "job 3")
    age(log)
    assert follower.harvest() == jobs(3)
    assert follower.harvest() == []


@pytest.mark.parametrize("name", ["log.1", "log-20260101", "log.20260101T101010", "last-year"])
def test_a_renamed_log_is_finished_before_the_new_one(log, follower, name):
    write(log, 3)
    log.rename(log.with_name(name))
    write(log, 4)
    assert (follower.harvest(), follower.gaps) == (jobs(3, 4), [])
    assert (follower.harvest(), follower.gaps) == ([], [])


@pytest.mark.parametrize(("module", "ending"), [(gzip, ".gz"), (bz2, ".bz2")])
def test_a_log_rotated_and_compressed_between_harvests_is_finished(log, follower, module, ending):
    write(log, 3)
    compress(log.rename(log.with_name("log.0")), module, ending)
    assert (follower.harvest(), follower.gaps) == (jobs(3), [])


def test_copytruncate_is_seen_even_when_the_log_has_outgrown_its_old_size(log, follower):
    write(log, 3)
    shutil.copy2(log, log.with_name("log.1"))
    log.write_text("")
    write(log, 4, 5, 6, 7)
    assert (follower.harvest(), follower.gaps) == (jobs(3, 4, 5, 6, 7), [])


def test_truncation_with_no_copy_is_a_gap(log, follower):
    log.write_text("job 9\n")
    assert follower.harvest() == jobs(9)
    assert "truncated" in follower.gaps[0]
    assert (follower.harvest(), follower.gaps) == ([], [])


@pytest.mark.parametrize("path", ["", "*", "**/log"])
@pytest.mark.parametrize("how", ["emptied", "overwritten", "replaced"])
def test_truncation_inside_a_folder_or_pattern_is_a_gap(tmp_path, path, how):
    write(log := tmp_path / "log", 1, 2)
    write(tmp_path / "other", 3)
    follower = Follower(tmp_path / path)
    follower.harvest()
    write(log, 4)
    if how == "replaced":
        log.unlink()
    log.write_text("" if how == "emptied" else "job 7\njob 8\njob 9\n")
    follower.harvest()
    assert [gap.partition(" was truncated")[0] for gap in follower.gaps] == [str(log)]
    assert (follower.harvest(), follower.gaps) == ([], [])


@pytest.mark.parametrize(("names", "turns"), [(["log", "log.1", "log.2"], 2), (["current", "previous"], 1)])
def test_old_logs_that_leave_a_folder_are_no_gap(tmp_path, names, turns):
    paths = [tmp_path / name for name in names]
    for number, path in enumerate([*paths, tmp_path / "purged"]):
        write(path, number)
    follower = Follower(tmp_path)
    follower.harvest()
    (tmp_path / "purged").unlink()
    for turn in range(turns):
        for place in reversed(range(1, len(paths))):
            paths[place - 1].replace(paths[place])
        write(paths[0], 10 + turn)
    assert (sorted(follower.harvest()), follower.gaps) == (jobs(*range(10, 10 + turns)), [])


def test_logs_that_begin_alike_are_told_apart(tmp_path):
    banner = "# job log\n" * 500
    follower = Follower(tmp_path)
    for number in (1, 2):
        (tmp_path / str(number)).write_text(f"{banner}job {number}\n")
        assert follower.harvest()[-1] == f"job {number}"


def test_each_piece_gets_the_header_and_true_line_numbers(log):
    follower = Follower(log, Headed)
    assert follower.harvest() == jobs(1, 2)
    write(log, 3)
    assert follower.harvest() == jobs(1, 3)
    assert follower.numbered[-1] == (3, "job 3")


def test_a_record_of_several_lines_waits_for_its_banner(log):
    follower = Follower(log, Bannered)
    append(log, "***\njob 3\n")
    assert follower.harvest() == [*jobs(1, 2), "***"]
    append(log, "job 4\n***\n")
    assert follower.harvest() == [*jobs(3, 4), "***"]


def test_a_spool_gives_each_finished_file_once(tmp_path):
    (tmp_path / "a").mkdir()
    follower = Follower(tmp_path, Documents)
    assert follower.harvest() == []
    (tmp_path / "a" / "1").write_text("job 1")
    (tmp_path / "a" / "2.tmp").write_text("job 2")
    (tmp_path / "README").write_text("notes")
    assert follower.harvest() == jobs(1)
    (tmp_path / "a" / "2.tmp").rename(tmp_path / "a" / "2")
    (tmp_path / "a" / "1").unlink()
    assert follower.harvest() == jobs(2)


def test_a_bad_file_is_rejected_once_and_stops_no_other(tmp_path, caplog):
    for name, text in {"1": "job 1\n", "2": "job poison\n", "3": "job 3\n"}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "4.gz").write_bytes(gzip.compress(b"job 4\n")[:-9])
    follower = Follower(tmp_path, Documents)
    assert (follower.harvest(), follower.rejects) == (jobs(1, 3), [])
    assert caplog.text.count("left for later") == 2
    age(tmp_path / "2")
    age(tmp_path / "4.gz")
    assert follower.harvest() == []
    assert ["poisoned" in reject or "cut short" in reject for reject in follower.rejects] == [True, True]
    assert (follower.harvest(), follower.rejects) == ([], [])


def test_the_cursor_stays_small_over_years_of_daily_files(tmp_path, monkeypatch):
    monkeypatch.setattr(following_files, "_LISTING_SLACK_NS", 0)
    logs, elsewhere = tmp_path / "logs", tmp_path / "elsewhere"
    logs.mkdir()
    elsewhere.mkdir()
    write(elsewhere / "old", "moved")
    for day in range(1500):
        write(logs / f"{day:04}", day)
        time.sleep(0.02 * (day % 100 == 0))
    follower = Follower(logs)
    assert follower.harvest() == jobs(*range(1500))
    assert len(json.dumps(follower.cursor)) < 25_000
    assert follower.harvest() == []

    write(logs / "copied-late", "late")
    os.utime(logs / "copied-late", (1, 1))
    assert follower.harvest() == jobs("late")
    elsewhere.rename(logs / "moved-in")
    assert "job moved" in follower.harvest()


def test_a_glob_and_since_choose_the_files(tmp_path):
    for name in ("1.log", "2.log", "3.txt"):
        write(tmp_path / name, name)
    os.utime(tmp_path / "1.log", (1, 1))
    assert Follower(tmp_path / "*.log", since="2020-01-01").harvest() == jobs("2.log")


def test_a_wrong_path_is_an_error(tmp_path, log):
    for attempt in (Follower(tmp_path / "typo").harvest, Follower(tmp_path / "typo").source.check):
        with pytest.raises(InputError, match="typo: no such file"):
            attempt()
    assert str(log) in Follower(log).source.check()
    log.write_text("prose\n")
    with pytest.raises(InputError, match="holds no echo records"):
        Follower(log).source.check()


@given(st.lists(st.sampled_from(["write", "write", "half", "rename", "copy", "compress", 0, 1, 2, None]), max_size=30))
def test_nothing_is_lost_or_read_twice_whatever_happens_between_kills(tmp_path_factory, events):
    log = tmp_path_factory.mktemp("logs") / "log"
    write(log, 0)
    follower, read, count, half = Follower(log), [], 1, False
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(following_pieces, "STEP_BYTES", 16)
        for turn, event in enumerate([*events, "write", None]):
            if not isinstance(event, str):
                read += follower.harvest(steps=event)
                assert follower.gaps == []
                continue
            if half:
                append(log, f"b {count}\n")
                count, half = count + 1, False
            if event == "write":
                write(log, *range(count, count + 5))
                count += 5
            elif event == "half":
                append(log, "jo")
                half = True
            elif event == "rename":
                log.rename(log.with_name(f"log.{turn}"))
                log.touch()
            elif event == "copy":
                shutil.copy2(log, log.with_name(f"log.{turn}"))
                log.write_text("")
            else:
                for rotated in list(log.parent.glob("log.*[0-9]")):
                    compress(rotated)
    assert sorted(read) == sorted(jobs(*range(count)))
