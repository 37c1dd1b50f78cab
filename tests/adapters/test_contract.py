"""What every format must do. A new back end joins by adding its samples."""

import bz2
import gzip
import lzma

import pytest

from gridharvest.adapters.inputs import Input
from gridharvest.adapters.record import KINDS, STATES
from gridharvest.adapters.registry import formats, recognise
from gridharvest.common.errors import InputError
from tests.support.samples import all_samples
from tests.support.store import Store

pytestmark = pytest.mark.long

SAMPLES = all_samples()
each_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
each_text_sample = pytest.mark.parametrize(
    "sample",
    [sample for sample in SAMPLES if isinstance(sample.content, str)],
    ids=lambda sample: sample.name,
)


def test_every_format_has_a_sample():
    assert {recognise(Input(sample.name, sample.data)) for sample in SAMPLES} == set(formats())


@each_sample
def test_records_are_recognised_and_well_formed(store, sample):
    summary = store.load_text(sample.content, name="no-telling-name", site="somewhere")
    assert (summary.formats, summary.added, summary.rejected) == ([sample.format], sample.jobs, 0)
    for job in store.jobs():
        assert job["job_id"]
        assert job["site"]
        assert job["state"] in STATES
        assert job["kind"] in KINDS
        assert job["host"] == (job["hosts"] or [None])[0]
        assert "" not in job.values()
        assert 0 not in (job["cores"], job["nodes"], job["max_rss_bytes"], job["requested_memory_bytes"])


@each_sample
def test_importing_again_in_any_compression_leaves_the_file_alone(store, sample):
    store.load_text(sample.content)
    before = store.path.stat().st_ino
    copies = []
    for module in (gzip, bz2, lzma):
        copies.append(store.folder / f"by-{module.__name__}")
        copies[-1].write_bytes(module.compress(sample.data))
    summary = store.load(*copies, format=sample.format)
    assert (summary.jobs, summary.added, summary.updated) == (3 * sample.jobs, 0, 0)
    assert store.path.stat().st_ino == before


@each_text_sample
def test_a_file_saved_on_windows_reads_the_same(store, sample, tmp_path_factory):
    store.load_text(sample.content)
    other = Store(tmp_path_factory.mktemp("windows"))
    summary = other.load_text("\ufeff" + sample.content.replace("\n", "\r\n") + "\r\n")
    assert summary.rejected == 0
    assert other.jobs() == store.jobs()


@each_sample
def test_a_broken_record_is_rejected_once_and_the_rest_is_kept(store, sample):
    for _ in range(2):
        summary = store.load_text(sample.broken, name="broken.log")
        assert (summary.jobs, summary.rejected) == (sample.jobs, 1)
    (reject,) = store.rows("FROM rejects")
    assert reject["file"].endswith("broken.log")
    assert reject["position"] == sample.broken_position
    assert reject["text"]
    assert reject["reason"] in summary.problems[0]


@pytest.mark.parametrize("name", sorted({sample.format for sample in SAMPLES}))
def test_prose_forced_into_a_format_fails_and_writes_nothing(store, name):
    with pytest.raises(InputError, match=r"letter\.txt"):
        store.load_text("Dear all,\nthe cluster is down.\n", name="letter.txt", format=name)
    assert not store.path.exists()
