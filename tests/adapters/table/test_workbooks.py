import gzip
import io
from datetime import datetime, time, timedelta
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from gridharvest.common.errors import InputError
from tests.adapters.table.samples import ROWS, workbook
from tests.support.store import assert_has, utc

pytestmark = pytest.mark.long

NOON = datetime.fromisoformat("2026-07-01 12:00")


def with_sheet_changed(content, old, new):
    file = io.BytesIO()
    with ZipFile(io.BytesIO(content)) as original, ZipFile(file, "w", ZIP_DEFLATED) as changed:
        assert old in original.read("xl/worksheets/sheet1.xml")
        for name in original.namelist():
            changed.writestr(name, original.read(name).replace(old, new))
    return file.getvalue()


def test_typed_cells_below_a_title_and_row_numbers_of_rejects(store):
    rows = [
        ["Jobs in July"],
        [],
        [None, "Job ID", "User", "Start", "Run\ntime", "Cores", "Billing"],
        [None, 1, 'Zoë, "Z"', NOON, timedelta(hours=26, seconds=5), 4, 1.234],
        [None, 2, "bo", NOON, time(0, 10)],
        [None, 3, "bo", NOON, "#REF!"],
    ]
    summary = store.load_text(workbook(July=rows), timezone="Europe/Paris")
    first, second = store.jobs()
    assert_has(first, backend="xlsx", job_id="1", user_name='Zoë, "Z"', wall_s=93605, cores=4, billing=1.234)
    assert_has(second, started_at=utc("2026-07-01 10:00"), wall_s=600, cores=None)
    assert "line 6: wall_s" in summary.problems[0]


def test_every_sheet_of_jobs_is_read_and_the_others_are_named(store):
    content = workbook(Notes=[["Read me"]], May=ROWS, June=[ROWS[0], [3, 7]])
    summary = store.load_text(gzip.compress(content))
    assert (summary.added, summary.notes) == (3, ["Worksheets with no jobs, not read: Notes"])


def test_saccts_steps_in_a_sheet_are_not_jobs(store):
    rows = [
        ["JobID", "State", "Start", "Elapsed", "AllocCPUS", "TotalCPU"],
        [7, "COMPLETED", NOON, time(1), 4, "03:00:00"],
        ["7.batch", "COMPLETED", NOON, time(1), 4, "03:00:00"],
    ]
    store.load_text(workbook(Dump=rows))
    assert_has(store.job(), backend="slurm", job_id="7", wall_s=3600, cpu_s=10800)


def test_unknown_names_are_refused_with_a_mapping_and_passed_over_in_a_folder(store):
    content = workbook(Blatt=[["Nr", "Dauer"], [7, time(1)]])
    with pytest.raises(InputError, match="--column Nr=job_id --column Dauer=wall_s"):
        store.load_text(content)
    (folder := store.folder / "logs").mkdir()
    (folder / "other.xlsx").write_bytes(content)
    (folder / "jobs.xlsx").write_bytes(workbook(Jobs=ROWS))
    assert store.load(folder).added == 2
    store.load_text(content, columns={"Nr": "job_id", "Dauer": "wall_s"})
    assert store.job("7")["wall_s"] == 3600


def test_a_sheet_that_understates_its_size_is_read_whole(store):
    assert store.load_text(with_sheet_changed(workbook(Jobs=ROWS), b'ref="A1:B3"', b'ref="A1"')).added == 2


def test_a_damaged_or_inflated_workbook_is_refused(store):
    content = workbook(Jobs=ROWS)
    with pytest.raises(InputError, match="not a readable xlsx workbook"):
        store.load_text(content[:-200])
    with pytest.raises(InputError, match="expands more than"):
        store.load_text(with_sheet_changed(content, b"</sheetData>", b"<row/>" * 7_000_000 + b"</sheetData>"))
