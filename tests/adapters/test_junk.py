"""Files of a few records and millions of empty or junk lines."""

import gzip
import os
import resource

import pytest

from gridharvest.adapters import expansion
from gridharvest.common.errors import InputError
from gridharvest.store import staging
from tests.adapters.slurm.samples import PARSABLE
from tests.adapters.swf.samples import JOBS
from tests.adapters.table.samples import CSV
from tests.support.samples import all_samples
from tests.support.sources import harvest

EMPTY_LINES = gzip.compress(b"\n" * 2**24) * 4
JUNK = "".join(f"junk {number}\n" for number in range(1000))


def little_memory_and_time():
    resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (40, 40))


@pytest.mark.parametrize("sample", all_samples(), ids=lambda sample: sample.name)
def test_a_small_archive_of_millions_of_empty_lines_is_refused(store, sample):
    with pytest.raises(InputError, match=r"blank\.gz: expands"):
        store.load_text(gzip.compress(sample.data) + EMPTY_LINES, "blank.gz", format=sample.format)


@pytest.mark.parametrize("jobs", [JOBS, CSV], ids=["in pieces", "whole"])
def test_such_an_archive_costs_a_source_only_itself(store, jobs):
    (logs := store.folder / "logs").mkdir()
    (logs / "a.gz").write_bytes(gzip.compress(jobs.encode() * 1000) + EMPTY_LINES)
    os.utime(logs / "a.gz", (0, 0))
    (logs / "b").write_text(jobs)
    outcome = harvest(store, {"name": "here", "type": "file", "path": "logs"})
    assert (outcome.added, outcome.rejected, outcome.error) == (2, 1, None)
    assert "expands" in store.value("SELECT reason FROM rejects")


def test_a_table_with_a_whole_sheet_of_empty_rows_is_read(store):
    assert store.load_text(gzip.compress((CSV + ",,,,,\n" * 2**20).encode())).added == 2


def test_an_ordinary_log_is_not_unpacked_twice(store, monkeypatch):
    monkeypatch.setattr(expansion, "_HARMLESS_BYTES", 0)
    monkeypatch.setattr(expansion, "_MOST_EXPANSION", 1)
    lines = "".join(f"{n} {n * 7} 0 {n % 997} 4" + " -1" * 13 + "\n" for n in range(1, 3001))
    assert store.load_text(gzip.compress(lines.encode())).added == 3000


@pytest.mark.long
@pytest.mark.parametrize(
    ("jobs", "junk", "message"),
    [
        (JOBS, JUNK, "gave up after more than 250,000 unreadable records; line 3: expected 18 fields"),
        (PARSABLE, JUNK, "no new record in 250,000 lines"),
        (CSV, JUNK + "3,bo,failed,2026-03-02,1,1\n", "line 4: gave up after 250,000 rows"),
    ],
    ids=["swf", "sacct", "csv"],
)
def test_millions_of_junk_lines_are_refused_within_little_memory_and_time(store, jobs, junk, message):
    (store.folder / "log").write_text(jobs + junk * 4000)
    result = store.cli("import", "log", preexec_fn=little_memory_and_time)
    assert (result.returncode, message in result.stderr) == (1, True), result.stderr
    assert not store.path.exists()


def test_many_rejects_are_kept_while_more_records_are_readable(store, monkeypatch):
    monkeypatch.setattr(staging, "MAX_REJECTS", 3)
    assert store.load_text(JOBS * 3 + "junk\n" * 6).rejected == 6
    (store.folder / "log").write_text(JOBS * 3 + "junk\n" * 7)
    assert "gave up after" in harvest(store, {"name": "here", "type": "file", "path": "log"}).error
