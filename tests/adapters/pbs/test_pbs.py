import json

import pytest

from gridharvest.adapters import lines
from tests.adapters.pbs.samples import LOG, QUEUED, STARTED, T0, ended, line
from tests.support.shared import shared
from tests.support.sources import check, harvest
from tests.support.store import assert_has, utc

QUEUE_STAMP = "06/15/2025 17:06:40"


def load_cases(store, cases):
    """One import for all; `cases` are the changed attributes of each job."""
    summary = store.load_text("".join(ended(f"{100 + number}.srv", **case) for number, case in enumerate(cases)))
    assert summary.problems == []
    return store.jobs()


def test_each_field(store):
    store.load_text(ended(account='"wind; and sun"', asked_ngpus=1, jobname='"a end=5 b"'))
    assert_has(
        store.job("41"),
        state="completed",
        exit_code=0,
        user_name="ada",
        group_name="wind; and sun",
        queue="long",
        job_name="a end=5 b",
        submitted_at=utc("2025-06-15 15:06:40"),
        wait_s=60,
        ended_at=utc("2025-06-15 15:09:40"),
        wall_s=120,
        cpu_s=180,
        time_limit_s=3600,
        cores=2,
        gpus=1,
        hosts=["a"],
        max_rss_bytes=2**20,
        requested_memory_bytes=2**31,
    )


def test_a_name_that_looks_like_an_attribute_is_only_a_name(store):
    store.load_text(ended(jobname="Exit_status=3"))
    assert_has(store.job(), job_name="Exit_status=3", state="completed")


def test_two_duration_forms_in_one_line(store):
    store.load_text(ended(used_cput=95, used_walltime="00:02:00", asked_walltime="240:00:00"))
    assert_has(store.job(), cpu_s=95, wall_s=120, time_limit_s=864000)


def test_exec_host_forms(store):
    forms = {"a/0+a/1": (2, ["a"]), "a/0-2,7": (4, ["a"]), "b/0*8+a/0*8": (16, ["b", "a"]), "a/0*0": (2, ["a"])}
    jobs = load_cases(store, [{"exec_host": form} for form in forms])
    assert [(job["cores"], job["hosts"]) for job in jobs] == list(forms.values())
    assert [job["nodes"] for job in jobs] == [1, 1, 2, 1]


def test_torque_requests_and_unquoted_names(store):
    nodes = "2:ppn=4:gpus=1+big:ppn=8"
    store.load_text(ended(exec_host=None, asked_nodes=nodes, asked_mem=None, asked_pmem="1mw", jobname="my big run"))
    assert_has(store.job(), cores=16, gpus=2, requested_memory_bytes=16 * 8 * 2**20, job_name="my big run")


def test_id_forms_and_array_summaries(store):
    summary = store.load_text("".join(map(ended, ["41[2].srv-1.org", "41-2.srv-1.org", "41", "41[].srv"])))
    assert [job["job_id"] for job in store.jobs()] == ["41", "41[2]"]
    assert (summary.jobs, sum(summary.skipped.values())) == (3, 1)


def test_two_servers_jobs_of_one_id_stay_apart(store):
    store.load_text(ended("41.north") + ended("41.south"))
    assert sorted(job["cluster"] for job in store.jobs()) == ["north", "south"]


def test_eligibility_arrays_reservations_gpus_and_energy(store):
    select = "2:ncpus=1:ngpus=2:gpu_type=a100+ngpus=1"
    pro = ended("41[3].srv", etime=T0 + 50, resvID="R7.srv", asked_select=select, used_energy=0.5)
    store.load_text(pro + ended("42.srv", etime=0, asked_qos="high", asked_feature="ib", used_energy_used=900))
    assert_has(store.job("41[3]"), queued_s=10, array_id="41", reservation="R7.srv", gpus=5, gpu_model="a100")
    assert_has(store.job("42"), eligible_at=None, array_id=None, qos="high", constraints="ib", gpus=None)
    assert [job["energy_j"] for job in store.jobs()] == [1_800_000, 900]


def test_dependencies_are_kept_from_the_queueing_until_the_end(store):
    depend = "afterok:7.srv@srv:8[].srv@srv,beforeany:50.srv,afterany:9[2].srv\\:15001"
    log = store.folder / "log"
    source = {"name": "pbs", "type": "pbs", "path": "log"}
    queued = "".join(line("Q", job, QUEUED | {"depend": depend}) for job in ("41.srv", "42[].srv"))
    log.write_text(queued + line("S", "41.srv", STARTED))
    harvest(store, source)
    log.write_text(log.read_text() + ended() + ended("42[1].srv") + ended("43.srv"))
    harvest(store, source)
    assert [job["depends_on"] for job in store.jobs()] == [["7", "8", "9[2]"], ["7", "8", "9[2]"], None]


def test_an_unreadable_optional_cell_costs_only_itself(store):
    names = ["used_cput", "used_mem", "asked_walltime", "asked_mem", "asked_ngpus", "etime", "Exit_status"]
    jobs = load_cases(store, [{name: "n/a"} for name in names])
    assert all(job["wall_s"] == 120 and '"n/a"' in json.loads(job["extra"])["unreadable"] for job in jobs)
    assert [job["cpu_s"] for job in jobs] == [None] + [180] * 6
    assert jobs[-1]["state"] == "unknown"


def test_a_rerun_is_two_attempts(store):
    second = ended(start=T0 + 200, end=T0 + 320)
    summary = store.load_text(ended(record_type="R", Exit_status=-11) + line("R", "41.srv", {}) + second)
    assert [(job["attempt"], job["state"], job["cpu_s"]) for job in store.jobs()] == [
        (1, "requeued", 180),
        (2, "completed", 180),
    ]
    assert summary.skipped == {"rerun notices that name no start": 1}


def test_an_older_rerun_record_has_no_usage(store):
    store.load_text(line("R", "41.srv", STARTED | {"end": T0 + 90}))
    assert_has(store.job(), state="requeued", wall_s=30, cpu_s=None, max_rss_bytes=None)


def test_states(store):
    pro = {"exec_vnode": "(a:ncpus=2)"}
    cases = [
        ({"Exit_status": 2}, "failed"),
        ({"Exit_status": 271}, "cancelled"),
        ({"Exit_status": 271, "asked_walltime": "00:01:50"}, "timeout"),
        ({"Exit_status": 267}, "failed"),
        ({"Exit_status": -29} | pro, "timeout"),
        ({"Exit_status": -27} | pro, "out_of_memory"),
        ({"Exit_status": -11} | pro, "failed"),
        ({"Exit_status": -11}, "timeout"),
        ({"Exit_status": -10}, "out_of_memory"),
        ({"Exit_status": -4}, "node_fail"),
    ]
    assert [job["state"] for job in load_cases(store, [case for case, _ in cases])] == [state for _, state in cases]


def test_scaled_durations_are_undone_and_suspension_is_not(store):
    run = {"end": T0 + 1060, "used_cput": 3000}
    scaled, suspended, absurd = load_cases(store, [run | {"used_walltime": wall} for wall in (1500, 500, 90000)])
    assert_has(scaled, wall_s=1000, cpu_s=2000, suspect=None)
    assert json.loads(scaled["extra"])["time_scale"] == 1.5
    assert_has(suspended, wall_s=500)
    assert "far longer" in absurd["suspect"]


def test_a_factor_below_one_is_undone_when_configured(store):
    (store.folder / "log").write_text(ended(end=T0 + 1060, used_walltime=500, used_cput=900))
    harvest(store, {"name": "pbs", "type": "pbs", "path": "log", "scaled_durations": True})
    assert_has(store.job(), wall_s=1000, cpu_s=1800)


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_a_job_deleted_in_the_queue_has_a_row_and_one_deleted_later_has_only_one(store, zone, monkeypatch):
    deletion = {"requestor": "ada@login"}
    log = [line("Q", job, QUEUED, QUEUE_STAMP) for job in ("1.srv", "2.srv", "3.srv")]
    log += [line("S", "2.srv", STARTED), line("D", "2.srv", deletion), line("D", "1.srv", deletion)]
    log += [ended("2.srv", Exit_status=271)]
    for number, text in enumerate(log):
        (store.folder / f"day{number}").write_text(text)
    monkeypatch.setattr(lines, "CHUNK_CHARS", 1200)
    summary = store.load(*sorted(store.folder.glob("day*")), timezone=zone)
    assert (summary.added, sum(summary.skipped.values())) == (2, 5)
    assert_has(store.job("1"), state="cancelled", started_at=None, wall_s=None, cores=2, user_name="ada")
    assert_has(store.job("1"), submitted_at=utc("2025-06-15 15:06:40"), ended_at=utc("2025-06-15 15:09:40"))
    assert_has(store.job("2"), state="cancelled", wall_s=120)


def test_lines_that_are_no_records_or_cut_short_are_rejected(store):
    store.load_text(LOG + "stray words\n" + ended("9")[:160] + "\n" + ended("9").partition(" end=")[0] + "\n")
    assert store.value("SELECT list(position ORDER BY position) FROM rejects") == [5, 6, 7]


def test_a_folder_of_daily_logs_is_followed(store):
    folder = store.folder / "accounting"
    folder.mkdir()
    source = {"name": "pbs", "type": "pbs", "path": str(folder)}
    (folder / "20250615").write_text(LOG + line("Q", "50.srv", QUEUED, QUEUE_STAMP) + ended("43")[:-30])
    assert check(store, source).ok
    assert harvest(store, source).added == 2
    with (folder / "20250615").open("a") as log:
        log.write(ended("43")[-30:] + "stray words\n")
    (folder / "20250616").write_text(line("D", "50.srv", {"requestor": "ada@login"}))
    outcome = harvest(store, source)
    assert (outcome.added, outcome.rejected, outcome.error) == (2, 1, None)
    assert store.value("SELECT position FROM rejects") == 7
    assert_has(store.job("50"), state="cancelled", site="pbs")
    assert harvest(store, source).added == 0


@pytest.mark.parametrize(
    ("name", "jobs", "added"), [("casper-2025-03-31.log", 5, 5), ("mixed-torque-pbspro.log", 9, 8)]
)
def test_real_logs_are_fully_accounted_for(store, name, jobs, added):
    path = shared(f"data/pbs/{name}")
    summary = store.load(path)
    assert (summary.jobs, summary.added, summary.rejected) == (jobs, added, 0)
    assert jobs + sum(summary.skipped.values()) == len(path.read_text().splitlines())
