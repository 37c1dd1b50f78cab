import pytest

from tests.adapters.swf.samples import HEADER, JOBS
from tests.support.daemons import pbs_line
from tests.support.samples import all_samples
from tests.support.sources import check, harvest
from tests.support.store import Store

pytestmark = pytest.mark.long

SOURCE = {"name": "here", "type": "file", "path": "log"}


@pytest.mark.parametrize("sample", all_samples(), ids=lambda sample: sample.name)
def test_a_file_harvested_while_it_is_written_gives_what_import_gives(store, sample, tmp_path_factory):
    for size in (len(sample.data) * 4 // 5, len(sample.data)):
        (store.folder / "log").write_bytes(sample.data[:size])
        assert harvest(store, SOURCE).error is None
    imported = Store(tmp_path_factory.mktemp("imported"))
    imported.load_text(sample.content, site="here")
    query = "SELECT * EXCLUDE (source) FROM jobs ORDER BY ALL"
    assert store.rows(query) == imported.rows(query)


def test_new_swf_lines_are_read_with_the_header(store):
    (store.folder / "log").write_text(HEADER + JOBS)
    harvest(store, SOURCE)
    (store.folder / "log").write_text(
        HEADER + JOBS + "3 50 5 60\n" + JOBS.replace("  1   0", "4 0").split("\n")[0] + "\n"
    )
    outcome = harvest(store, SOURCE)
    assert (outcome.added, outcome.rejected) == (1, 1)
    assert store.value("SELECT position FROM rejects") == 12
    assert store.job("4")["submitted_at"] == store.job("1")["submitted_at"]


def test_a_table_with_its_own_columns_is_read_again_when_corrected(store):
    source = SOURCE | {"columns": {"nr": "job_id", "secs": "wall_s"}}
    (store.folder / "log").write_text("nr,secs\n1,10\n2,20\n")
    assert check(store, source).ok
    assert harvest(store, source).added == 2
    (store.folder / "log").write_text("nr,secs\n1,110\n2,20\n")
    outcome = harvest(store, source)
    assert (outcome.added, outcome.updated, outcome.gaps) == (0, 1, [])


def test_a_truncated_accounting_log_is_a_gap(store):
    (log := store.folder / "log").write_text(pbs_line(1))
    assert harvest(store, SOURCE).gaps == []
    log.write_text(pbs_line(3))
    (gap,) = harvest(store, SOURCE).gaps
    assert "truncated" in gap


def test_a_file_of_no_known_format_is_reported(store):
    (store.folder / "log").write_text("Dear all,\n")
    assert "not a known format" in check(store, SOURCE).message
    assert harvest(store, SOURCE).rejected == 1
