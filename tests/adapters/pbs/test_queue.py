"""The running and waiting jobs, from made-up JSON that follows OpenPBS's source."""

import pytest

from gridharvest import InputError
from tests.adapters.pbs.queue_samples import running, waiting
from tests.adapters.pbs.samples import clock, ended, job, qstat
from tests.support.batch_servers import fake_tool
from tests.support.queue_rows import harvested_jobs, saved_jobs
from tests.support.sources import harvest
from tests.support.store import assert_has, utc

pytestmark = pytest.mark.long


def test_states_holds_and_times(tmp_path):
    jobs = {
        "1.srv": running(),
        "2.srv": running("S"),
        "3.srv": waiting(Priority=5, estimated={"start_time": clock(3600)}),
        "4.srv": waiting("H", Hold_Types="s", depend="afterok:1.srv@srv:9[].srv@srv,beforeany:5.srv@srv"),
        "5.srv": waiting("H", Hold_Types="us", depend="afterany:4.srv@srv"),
        "6.srv": waiting("H", Hold_Types="s", estimated={"start_time": "UNKNOWN"}),
        "7.srv": waiting("W", Execution_Time=clock(7200)),
        "8.srv": job(),
    }
    read = saved_jobs(tmp_path, qstat(jobs), timezone="Europe/Berlin")
    states = ["running", "suspended", "waiting", "waiting", "held", "held", "waiting"]
    assert [row["state"] for row in read.values()] == states
    assert_has(read["1"], cluster="srv", hosts=["a"], cores=2, wall_s=120, started_at="2025-06-15T13:07:40Z")
    assert_has(read["3"], priority=5, expected_start_at="2025-06-15T14:06:40Z", seen_at="2025-06-15T15:06:40Z")
    assert_has(read["3"], user_name="ada", time_limit_s=3600, requested_memory_bytes=2**31, hosts=None)
    assert (read["4"]["depends_on"], read["7"]["eligible_at"]) == (["1", "9"], "2025-06-15T15:06:40Z")


@pytest.mark.parametrize(
    ("comment", "reason"),
    [
        ("Not Running: Insufficient amount of resource: ncpus (R: 4 A: 0 T: 8)", "resource: ncpus"),
        ("Not Running: Queue long job limit reached for user ada", "limit reached for user"),
        (
            "Not Running: would exceed user ada's limit on resource mem in complex",
            "user's limit on resource mem in complex",
        ),
        ("Not Running: PBS Error: ask ada", "PBS Error"),
        ("Job held by ada", None),
    ],
)
def test_the_reason_is_the_schedulers_comment_without_names(tmp_path, comment, reason):
    told = saved_jobs(tmp_path, qstat({"1.srv": waiting(comment=comment)}))["1"]["reason"]
    assert told.endswith(reason) if reason else told is None


@pytest.mark.parametrize(("place", "nodes"), [("scatter:excl", 4), ("pack", 1), ("free", None)])
def test_chunks_are_nodes_only_if_they_are_scattered(tmp_path, place, nodes):
    request = {"ncpus": 8, "nodect": 4, "select": "4:ncpus=2:ngpus=1", "place": place}
    assert_has(saved_jobs(tmp_path, qstat({"1.srv": waiting(Resource_List=request)}))["1"], nodes=nodes, gpus=4)


def test_an_array_has_a_row_for_each_task_whether_or_not_they_are_listed(tmp_path):
    def array(remaining):
        return waiting("B", array_indices_remaining=remaining, max_run_subjobs=2, stime=clock(60))

    jobs = {"1[].srv": array(3), "1[1].srv": job(job_state="X"), "1[2].srv": running(), "1[3].srv": waiting()}
    jobs |= {"2[].srv": array("0,4-8:2"), "3[].srv": array("-"), "4[].srv": array(7)}
    read = saved_jobs(tmp_path, qstat(jobs))
    assert list(read) == ["1[2]", "1[3]", "2[0]", "2[4]", "2[6]", "2[8]", "4[7]"]
    assert {row["array_limit"] for row in read.values()} == {2}
    assert_has(read["2[4]"], state="waiting", array_id="2", started_at=None)


def test_an_empty_queue_is_read_and_a_broken_one_is_refused(tmp_path):
    assert saved_jobs(tmp_path, '{\n "timestamp":1,\n "pbs_version":"23.06",\n "pbs_server":"srv"\n}\n') == {}
    with pytest.raises(InputError, match="ctime: cannot read"):
        saved_jobs(tmp_path, qstat({"1.srv": waiting(ctime="soon")}))


def test_a_source_asks_in_utc_and_harvests_though_qstat_fails(store):
    (log := store.folder / "20250615").write_text("")
    source = {"name": "c", "type": "pbs", "path": str(log), "tools": str(store.folder), "rules": False}
    source["timezone"] = "Europe/Berlin"
    fake_tool(store.folder, "qstat", f"[ $TZ = UTC0 ] && echo '{qstat({'41.srv': running()})}'")
    live = harvested_jobs(store, source)
    assert_has(live["41"], state="running", started_at=utc("2025-06-15 15:07:40"))
    assert "hush" not in str(live)

    log.write_text(ended())
    fake_tool(store.folder, "qstat", "echo \"qstat: invalid option -- 'F'\" >&2; exit 2")
    (warning,) = harvest(store, source).warnings
    assert "watch_queue: false" in warning
    assert_has(store.job("41"), **{name: live["41"][name] for name in ("cluster", "submitted_at", "started_at")})
