"""Following files, and faults that a real pool will not show on demand."""

import pytest

from tests.adapters.htcondor.samples import as_json, history, job, long_form
from tests.support.batch_servers import fake_tool
from tests.support.sources import check, harvest

pytestmark = pytest.mark.long


def added(store, source):
    outcome = harvest(store, source)
    assert (outcome.error, outcome.rejected) == (None, 0)
    return outcome.added


def test_a_history_is_followed_through_a_half_written_ad_and_a_rotation(store):
    log = store.folder / "history"
    source = {"name": "pool", "type": "htcondor-files", "path": "history"}
    text = history(job(1), job(2, JobStatus=3, CompletionDate=0), job(3), job(4))
    log.write_text(text[: len(text) * 5 // 8])
    assert added(store, source) == 2
    with log.open("a") as file:
        file.write(text[len(text) * 5 // 8 :])
    log.rename(store.folder / "history.20250301T110100")
    log.write_text(history(job(5)))
    assert added(store, source) == 3
    assert added(store, source) == 0
    assert {row["wall_s"] for row in store.jobs()} == {3600}


def test_per_job_files_are_read_at_once_and_left_in_place(store):
    (folder := store.folder / "per-job").mkdir()
    source = {"name": "pool", "type": "htcondor-files", "path": "per-job"}
    (folder / "history.1.0").write_text(long_form(job(1), closing=""))
    (folder / "history.submit.example.org#2.0#1740823200").write_text(long_form(job(2), closing=""))
    (folder / ".history.3.0.tmp").write_text("ClusterId = 3\nQDate = 17")
    (folder / "saved.json").write_text(as_json(job(4)))
    assert (added(store, source), added(store, source)) == (3, 0)
    assert len(list(folder.iterdir())) == 4


def test_a_failing_tool_is_an_error_and_a_ce_has_its_own(store):
    source = {"name": "ce", "type": "htcondor", "ce": True, "tools": str(store.folder)}
    newest = 'echo Welcome; case "$*" in *-af*) echo 1 0 5 6; exit;; esac\n'
    fake_tool(store.folder, "condor_ce_history", newest + "echo 'Error opening history file' >&2; exit 1")
    assert check(store, source).ok
    assert "Error opening history file" in harvest(store, source).error
    fake_tool(store.folder, "condor_ce_history", newest + f"echo '{long_form(job(1))}'")
    assert (added(store, source), added(store, source)) == (1, 0)


def test_the_newest_epoch_may_be_a_transfer_shadows(store):
    source = {"name": "pool", "type": "htcondor", "ce": True, "tools": str(store.folder)}
    script = f"""case "$*" in *-af*) echo 1 -1000 5 6;; *) echo '{long_form(job(1))}';; esac"""
    fake_tool(store.folder, "condor_ce_history", script)
    assert added(store, source) == 1
