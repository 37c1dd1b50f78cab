"""What `condor_history -af:h` prints, and the outputs that are not read."""

import json

import pytest

from gridharvest.common.errors import InputError
from tests.adapters.htcondor.samples import as_table, history, job
from tests.support.store import Store, assert_has


@pytest.mark.parametrize("separator", [" ", "\t", ", ", ","])
def test_a_table_gives_the_jobs_of_the_long_form_though_texts_hold_its_separator(store, tmp_path_factory, separator):
    ads = [
        {"JobBatchName": "fold, 2  of 3"} | job(1, Args="", JobUniverse=5),
        job(2, JobStatus=3, CompletionDate=0, ExitCode=None, RemoveReason="via condor_rm (by user ana)"),
    ]
    long = Store(tmp_path_factory.mktemp("long"))
    long.load_text(history(*ads))
    assert store.load_text("Welcome to the pool\n" + as_table(*ads, separator=separator)).rejected == 0
    assert store.jobs() == long.jobs()


def test_appended_outputs_each_follow_their_own_heading(store):
    first = "ClusterId ProcId JobStatus RequestCpus RequestGpus\n1 0 4 8 1\n"
    second = " ID      jobstatus RequestGpus RequestCpus\n   2.3   4 2 16\n"
    store.load_text(first + second)
    assert [(row["job_id"], row["cores"], row["gpus"]) for row in store.jobs()] == [("1.0", 8, 1), ("2.3", 16, 2)]


def test_a_spreadsheets_copy_is_read_alike_unless_its_columns_are_mapped(store):
    table = '"ClusterId";"ProcId";"JobStatus";"RemoteWallClockTime"\n"1";"0";"4";"60"\n'
    store.load_text(table)
    assert_has(store.job(), job_id="1.0", wall_s=60)
    columns = {"ClusterId": "job_id", "RemoteWallClockTime": "wall_s"}
    assert store.load_text(table, name="mapped", columns=columns).formats == ["csv"]


def test_texts_that_run_together_cost_only_themselves(store):
    store.load_text("ClusterId ProcId JobBatchName RemoveReason JobStatus RequestCpus\n1 0 my run via condor_rm 3 8\n")
    assert_has(store.job(), cores=8, state="cancelled", job_name=None, failure_reason=None)
    assert "JobBatchName, RemoveReason" in json.loads(store.job()["extra"])["unreadable"]


def test_a_number_in_doubt_or_a_short_line_is_rejected_without_its_arguments(store):
    lines = ["ClusterId ProcId JobStatus Args RequestCpus Env", "1 0 4 -v 8 A=b", "2 0 4 -n 2 hush 8 A=b", "3 0"]
    summary = store.load_text("\n".join(lines))
    assert (summary.added, summary.rejected) == (1, 2)
    assert all("-af:ht" in problem for problem in summary.problems)
    assert "hush" not in str(store.rows("FROM rejects"))


@pytest.mark.parametrize(
    "output",
    [
        " ID     OWNER          SUBMITTED   RUN_TIME     ST COMPLETED   CMD\n1.0     ana  1/4  13:45  0+00:00:01 C\n",
        "\n\n-- Schedd: ap1 : <10.0.0.1:9618?... @ 01/04/25 13:44:51\nOWNER BATCH_NAME      SUBMITTED   DONE\n",
        '<?xml version="1.0"?>\n<!DOCTYPE classads SYSTEM "classads.dtd">\n<classads>\n</classads>\n',
        "000 (001.000.000) 2025-01-04 13:45:40 Job submitted from host: <10.0.0.1:9618>\n...\n",
        "ClusterId Owner JobStatus\n1 ana 4\n",
        "ClusterId = 1 ProcId = 0 Owner = ana JobStatus = 4\n",
    ],
)
def test_other_outputs_name_the_command_to_run(store, output):
    with pytest.raises(InputError, match="condor_history -long"):
        store.load_text(output)
