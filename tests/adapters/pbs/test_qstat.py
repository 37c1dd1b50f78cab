import json

import pytest

from gridharvest.adapters.contract import UNFINISHED
from gridharvest.adapters.parsing import json_documents
from gridharvest.common.errors import InputError
from tests.adapters.pbs.samples import JOBS, ended, job, qstat
from tests.support.store import Store, assert_has, utc

NEVER_RAN = dict.fromkeys(["stime", "obittime", "Exit_status", "resources_used", "exec_host"])


def test_qstat_and_the_log_give_one_and_the_same_job(store, tmp_path_factory):
    printed = Store(tmp_path_factory.mktemp("printed"))
    printed.load_text(qstat({"41.srv": job()}))
    store.load_text(ended())
    assert printed.job() == store.job() | {"native_state": "F"}
    assert store.load_text(qstat({"41.srv": job(obittime=None)}), name="older-release").added == 0


def test_arrays_deletions_and_unfinished_jobs(store):
    jobs = {
        "1[].srv": job(max_run_subjobs=4),
        "1[1].srv": job(job_state="X"),
        "2.srv": job(**NEVER_RAN, depend="afterok:1[].srv@srv"),
        "3.srv": job(job_state="R"),
    }
    summary = store.load_text(qstat(jobs))
    assert summary.skipped == {UNFINISHED: 1, "summaries of job arrays, whose tasks `qstat -t` lists": 1}
    assert_has(store.job("1[1]"), array_id="1", array_limit=4, state="completed")
    assert_has(store.job("2"), state="cancelled", started_at=None, wall_s=None, cores=2, depends_on=["1"])


def test_a_job_that_ran_as_the_clocks_went_back_is_not_taken_for_scaled(store):
    times = {"ctime": None, "stime": "Sun Oct 26 01:00:00 2025", "obittime": "Sun Oct 26 04:00:00 2025"}
    store.load_text(qstat({"1.srv": job(**times, resources_used={"walltime": "04:00:00"})}), timezone="Europe/Berlin")
    assert_has(store.job(), wall_s=14400, started_at=utc("2025-10-25 23:00"), ended_at=utc("2025-10-26 03:00"))


@pytest.mark.parametrize(
    "documents",
    [
        [{"Jobs": {name: values}} for name, values in JOBS.items()],
        [JOBS],
        [{"key": name, "value": values} for name, values in JOBS.items()],
        [[{"id": name, "job_state": "F", "resources_used": values["resources_used"]} for name, values in JOBS.items()]],
    ],
    ids=["appended", "only the jobs", "entries", "a trimmed list"],
)
def test_json_that_was_appended_or_went_through_jq(store, documents):
    store.load_text("".join(json.dumps(document) + "\n" for document in documents))
    assert [(row["job_id"], row["wall_s"], row["cpu_s"]) for row in store.jobs()] == [
        ("41", 120, 180),
        ("42", 120, 180),
    ]


def test_a_long_document_is_read_in_parts(store, monkeypatch):
    monkeypatch.setattr(json_documents, "_PART_BYTES", 2**10)
    monkeypatch.setattr("gridharvest.adapters.inputs.Input.text_blocks.__defaults__", (2**10,))
    assert store.load_text(qstat({f"{number}.srv": job() for number in range(30)})).added == 30


def test_a_job_with_no_id_is_rejected_without_its_environment(store):
    summary = store.load_text(qstat(JOBS) + json.dumps(job()))
    assert 'keep the keys of "Jobs"' in summary.problems[0]
    assert "hush" not in str(store.rows("FROM rejects"))


@pytest.mark.parametrize(
    "output",
    [
        "Job Id: 41.srv\n    Job_Name = fold\n    job_state = F\n",
        "Job id            Name             User              Time Use S Queue\n---\n41.srv fold ada 00:03:00 F long\n",
        "\nsrv:\n    Req'd  Req'd   Elap\nJob ID          Username Queue    Jobname    SessID NDS TSK\n",
        "\nJob: 41.srv\n\n06/15/2025 17:06:40  S    Job Queued\n",
        "06/15/2025 17:06:40;0008;Server@srv;Job;41.srv;Job Queued\n",
        json.dumps({"pbs_version": "23.06", "pbs_server": "srv", "nodes": {"a": {"state": "free"}}}, indent=4),
    ],
)
def test_other_outputs_name_the_command_to_run(store, output):
    with pytest.raises(InputError, match="qstat -fxt -F json"):
        store.load_text(output)
