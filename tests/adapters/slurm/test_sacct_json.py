import json

import pytest

from gridharvest.common.errors import InputError
from tests.adapters.slurm.samples import as_json, json_job, number
from tests.support.shared import shared
from tests.support.store import Store, assert_has


def test_current_releases_ids_states_and_exit_codes(store):
    store.load_text(
        "Welcome to the cluster\n"
        + as_json(
            json_job(74, array={"job_id": 70, "task_id": number(0), "task": ""}),
            json_job(70, array={"job_id": 70, "task_id": number(None), "task": "2-3"}),
            json_job(56, het={"job_id": 55, "job_offset": number(1)}),
            json_job(8, state={"current": ["FAILED"]}, exit_code={"return_code": number(3)}),
            json_job(9, state={"current": ["PENDING", "REQUEUED"]}),
        )
    )
    assert [job["job_id"] for job in store.jobs()] == ["55+1", "70_0", "70_2", "70_3", "8", "9"]
    assert_has(store.job("8"), exit_code=3, time_limit_s=5400, cores=8, requested_memory_bytes=2**30, wait_s=60)
    assert store.job("9")["state"] == "requeued"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (as_json(errors=[{"error": "Connection refused"}]), "Connection refused"),
        (as_json(json_job(1))[:-40], r"input\.log, line \d+: .*truncated"),
        ('{"meta": {"slurm": {}}, "jobs": [' + "[" * 100_000, "nested too deeply"),
    ],
    ids=["error", "cut short", "nesting"],
)
def test_a_bad_document_names_its_cause(store, content, message):
    with pytest.raises(InputError, match=message):
        store.load_text(content)


@pytest.mark.parametrize(
    ("release", "states"), [("21.8.8", ["requeued"]), ("22.5.9", ["failed"]), ("23.2.6", []), ("23.11.5", [])]
)
def test_real_output_of_four_releases(store, release, states):
    summary = store.load(shared(f"data/slurm/sacct-{release}.json"))
    assert [job["state"] for job in store.jobs()] == states
    assert (summary.jobs + sum(summary.skipped.values()), summary.rejected) == (1, 0)


def test_text_and_json_of_the_same_real_jobs_agree(store, tmp_path_factory):
    text = Store(tmp_path_factory.mktemp("text"))
    assert text.load(shared("servers/slurm/captures/sacct-all-fields.txt")).rejected == 0
    store.load(shared("servers/slurm/captures/sacct.json"))
    alike = """SELECT * EXCLUDE (native_state, exit_code, failure_reason, cpu_s, extra, array_limit), round(cpu_s, 2)
        FROM jobs ORDER BY ALL"""
    assert store.rows(alike) == text.rows(alike)
    assert len(store.jobs()) == 22

    # This release's JSON reports success for a job that exited with 3.
    assert_has(store.job("3"), state="failed", exit_code=None, time_limit_s=None)
    assert_has(text.job("3"), exit_code=3)
    assert_has(text.job("5"), state="cancelled", started_at=None, hosts=None)
    assert_has(text.job("9"), job_name="name|with|pipes", wall_s=1)
    assert_has(store.job("8"), requested_memory_bytes=4000 * 2**20, hosts=["n2", "n3"])


def test_21_08_gives_the_time_of_eligibility_as_the_start(store):
    store.load(shared("data/slurm/sacct-21.8.8.json"))
    assert_has(store.job(), wall_s=86301, wait_s=1673369386 - 86301 - 1673275023)


@pytest.mark.parametrize(
    "reshape",
    [
        lambda jobs: "".join(as_json(job) for job in jobs),
        lambda jobs: json.dumps({"jobs": jobs}),
        lambda jobs: json.dumps(jobs, indent=2),
        lambda jobs: "".join(json.dumps(job, indent=2) + "\n" for job in jobs),
        lambda jobs: "".join(json.dumps(job) + "\n" for job in jobs),
        lambda jobs: json.dumps([{key: job[key] for key in ("job_id", "state", "time")} for job in jobs]),
    ],
    ids=["appended", "{jobs}", ".jobs", ".jobs[]", "-c .jobs[]", "some keys"],
)
def test_appended_and_trimmed_documents(store, reshape):
    assert store.load_text(reshape([json_job(1), json_job(2)])).rejected == 0
    assert [(job["job_id"], job["wall_s"], job["wait_s"]) for job in store.jobs()] == [("1", 3600, 60), ("2", 3600, 60)]


def test_an_unreadable_time_rejects_its_job_but_a_limit_does_not(store):
    times = json_job(1)["time"]
    jobs = (json_job(1, time=times | {"start": "soon"}), json_job(2, time={"elapsed": 60, "limit": "long"}))
    assert 'time.start: cannot read "soon"' in store.load_text(as_json(*jobs)).problems[0]
    assert_has(store.job(), job_id="2", wall_s=60, time_limit_s=None)
    assert "time.limit" in store.job()["extra"]


def test_the_columns_of_scheduling_and_gpus(store):
    def tres(**counts):
        kinds = {"gpu": "gres", "a100": "gres", "gpumem": "gres", "gpuutil": "gres"}
        return [
            {
                "type": kinds.get(key, key),
                "name": key.replace("a100", "gpu:a100") if key in kinds else "",
                "count": count,
            }
            for key, count in counts.items()
        ]

    def step(name, seconds, **used):
        times = {"start": number(1740823260), "end": number(1740823260 + seconds), "elapsed": seconds}
        return {"step": {"id": f"5.{name}"}, "time": times, "tres": {"requested": {"total": tres(**used)}}}

    job = json_job(
        9,
        array={"job_id": 5, "task_id": number(1)},
        qos="high",
        cluster="east",
        constraints="ib&fast",
        reservation={"name": "course"},
        submit_line="sbatch -a 1-9%3 -d afterok:3:4 --export=KEY=hunter2 a.sh",
        tres={"allocated": tres(cpu=8, billing=40, gpu=2, a100=2)},
        steps=[step("batch", 3600, mem=10), step("0", 1800, mem=400, gpumem=7, gpuutil=100), step("1", 900, mem=50)],
    )
    job["time"]["eligible"] = 1740823240
    store.load_text(as_json(job, job | {"state": None, "script": 'echo "hunter2"'}))
    assert_has(store.job(), cluster="east", qos="high", constraints="ib&fast", reservation="course", queued_s=20)
    assert_has(store.job(), array_id="5", array_limit=3, depends_on=["3", "4"], billing=40, max_rss_bytes=460)
    assert_has(store.job(), gpu_model="a100", gpu_utilization=0.25, gpu_memory_bytes=7)
    assert "hunter2" not in store.value("SELECT text FROM rejects")


def test_the_part_before_a_resize_is_kept(store):
    later = {"submission": 1740826860, "start": 1740826860, "end": 1740827460, "elapsed": 600}
    store.load_text(as_json(json_job(7, state={"current": ["PENDING", "RESIZING"]}), json_job(7, time=later)))
    assert [(job["native_state"], job["wall_s"]) for job in store.jobs()] == [("RESIZING", 3600), ("COMPLETED", 600)]


@pytest.mark.parametrize(
    "content",
    [
        as_json(json_job(7, cluster="east", state={"current": ["PENDING", "REVOKED"]}), json_job(7, cluster="west")),
        "JobID|Cluster|State\n7|east|REVOKED\n7|west|COMPLETED\n",
    ],
    ids=["json", "text"],
)
def test_a_federation_s_revoked_sibling_is_no_job(store, content):
    summary = store.load_text(content)
    assert store.job()["state"] == "completed"
    assert [(reason.split()[0], count) for reason, count in summary.skipped.items()] == [("revoked", 1)]
