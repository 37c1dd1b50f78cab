"""Tables with other people's column names, units and habits."""

import re
import shlex
from datetime import timedelta

import pyarrow as pa
import pytest

from gridharvest.common.errors import InputError
from tests.adapters.table.samples import parquet
from tests.harvester.repair.test_mending import write_format_1
from tests.support.store import assert_has, utc

# 2026-01-01 00:00:00 UTC
T = 1767225600


def table(header, *rows):
    return "".join(f"{','.join(map(str, row))}\n" for row in ([header], *rows))


def column(store, name):
    return [job[name] for job in store.jobs()]


def proposed_mapping(message):
    words = shlex.split(message[message.index("--column") :])
    return dict(pair.split("=") for pair in words[1::2])


@pytest.mark.parametrize(
    "header",
    [
        "job_id,user,submit_time,start_time,run_time,num_cpus,num_gpus",
        "ID,Owner,Submission date,Start,Duration (s),CPU count,GPUs",
        "id_job,id_user,time_submit,time_start,elapsed,cpus_alloc,gpu_num",
    ],
)
def test_common_names_need_no_mapping(store, header):
    summary = store.load_text(table(header, (7, "ana", T, T + 30, 600, 8, 2)))
    assert_has(store.job("7"), user_name="ana", submitted_at=utc("2026-01-01"), wait_s=30, wall_s=600, cores=8, gpus=2)
    assert f"{header.split(',')[4]} as wall_s" in summary.notes[0]


@pytest.mark.parametrize(("unit_s", "unit"), [(0.001, "ms"), (60, "min"), (3600, "h")])
def test_start_and_end_show_the_run_times_unit(store, unit_s, unit):
    rows = [(job, T, T + seconds, seconds / unit_s) for job, seconds in enumerate((1800, 7200))]
    summary = store.load_text(table("job_id,start,end,runtime", *rows))
    assert column(store, "wall_s") == [1800, 7200]
    assert f"runtime as wall_s in {unit}" in summary.notes[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table("job_id,start,end,duration", (1, T, T + 600, 4800)), "'duration' is not end minus start"),
        (table("job_id,submit_time,duration", (1, T * 1000, 5000)), "--column duration=wall_s:ms"),
        (table("job_id,duration", *((job, job * 1000) for job in range(30))), "may be in milliseconds"),
        (table("job_id,duration,run_time", (1, 70, 60)), "'run_time' and 'duration' differ"),
        (table("job_id,walltime,cores", (1, 3600, 4)), "--column walltime=wall_s"),
    ],
)
def test_a_doubtful_run_time_is_not_guessed(store, content, message):
    with pytest.raises(InputError, match=message):
        store.load_text(content)


@pytest.mark.parametrize(
    ("header", "rows", "limits"),
    [
        ("run_time,time_limit", [(100, 60), (3605, 60)], [3600, 3600]),
        ("run_time,walltime", [(100, 3600), (3605, 3600)], [3600, 3600]),
        ("run_time,time_limit", [(10, 60), (20, 60)], [None, None]),
        ("run_time,time_limit", [(10, "1-00:00:00"), (20, "UNLIMITED")], [86400, None]),
        ("run_time,time_limit_hours", [(10, 2), (20, 0.5)], [7200, 1800]),
        ("run_time,walltime", [(100, 100), (3605, 3605)], [None, None]),
    ],
)
def test_a_limit_is_read_only_where_its_unit_shows(store, header, rows, limits):
    store.load_text(table(f"job_id,{header}", *((job, *row) for job, row in enumerate(rows))))
    assert column(store, "time_limit_s") == limits


def test_names_that_mislead_are_checked_against_the_values(store):
    rows = [(job, "fold", T, T + wait, wait, 9, "gpu", 4, 64, 16) for job, wait in ((1, 40), (2, 7))]
    header = "nr,job,submit_time,start_time,queue,wait_time,partition,cpus_req,alloc_cpus,mem_req"
    summary = store.load_text(table(header, *rows))
    assert sorted(column(store, "wait_s")) == [7, 40]
    assert_has(store.jobs()[0], queue="gpu", cores=64, requested_memory_bytes=None)
    assert "fold" not in column(store, "job_id")
    assert "--column nr=job_id --column mem_req=requested_memory_bytes:MiB" in summary.notes[1]


def test_a_numbered_queue_stays_a_queue_and_rival_sizes_are_left_unread(store):
    store.load_text(
        table("job_id,submit_time,start_time,queue,cpus,num_cores", (1, T, T + 1, 1, 2, 4), (2, T, T + 9, 1, 2, 4))
    )
    assert_has(store.job("1"), queue="1", cores=None)


@pytest.mark.parametrize(
    "content",
    [
        table("job_id,JobBegin,JobStop,Slots", (1, T, T + 60, 4)),
        table("job_id,JobBegin,JobStop,cores", (1, T, T + 60, 4)),
        table("job_id,wall_s,JobBegin,JobStop,Slots", (1, "", T, T + 60, 4)),
        "Nr;Von;Bis;Slots\n1;01.01.2026 00:00;01.01.2026 00:01;4\n",
        parquet(Von=[utc("2026-01-01 00:00")], Bis=[utc("2026-01-01 00:01")], Slots=[4]),
    ],
    ids=["only ids", "only sizes", "our column is empty", "no known name", "parquet"],
)
def test_a_table_with_no_times_is_refused_with_a_mapping_that_works(store, content):
    with pytest.raises(InputError, match="--column") as refusal:
        store.load_text(content)
    assert not store.path.exists()
    store.load_text(content, columns=proposed_mapping(str(refusal.value)))
    assert_has(store.job(), started_at=utc("2026-01-01"), wall_s=60, cores=4)


def test_a_calendar_among_the_logs_is_not_taken_for_jobs(store):
    (folder := store.folder / "logs").mkdir()
    (folder / "outages.csv").write_text(table("start,end,nodes", (T, T + 60, 4)))
    (folder / "jobs.csv").write_text(table("user,start,end", ("ana", T, T + 60)))
    assert store.load(folder).added == 1


def test_units_and_power_on_the_command_line(store):
    header = "job_id,at,dur,limit,n,mem,watts,busy,state"
    (store.folder / "t.csv").write_text(
        table(header, (1, 2, 90_000, "1:30", 2, 1.5, 0.5, 80, 0), (2, 3, 1000, 2, 1, 1, 0, 0, 0))
    )
    mapping = "at=submitted_at:h dur=wall_s:ms limit=time_limit_s:h n=nodes n=cores:64 mem=max_rss_bytes:GiB "
    mapping += "watts=power_per_node_w:kW busy=gpu_utilization:% state="
    result = store.cli("import", "t.csv", *(f"--column={pair}" for pair in mapping.split()))
    assert "count from 1970" in result.stdout, result.stderr
    first, second = store.jobs()
    assert_has(first, submitted_at=utc("1970-01-01 02:00"), wall_s=90, time_limit_s=5400, nodes=2, cores=128)
    assert_has(first, max_rss_bytes=3 * 2**29, energy_j=500 * 2 * 90, gpu_utilization=0.8, native_state=None)
    assert_has(second, time_limit_s=7200, energy_j=None)


def test_power_needs_no_run_time_column(store):
    store.load_text(
        table("job_id,start,end,avg_power_w", (1, "2026-03-29 01:30", "2026-03-29 03:30", 10)), timezone="Europe/Berlin"
    )
    assert_has(store.job(), wall_s=3600, energy_j=36_000)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": "wall_s:GiB"}, "unknown unit 'GiB' for wall_s; give ns, us, ms"),
        ({"a": "user_name:s"}, "takes no unit"),
        ({"a": "wall_s", "b": "wall_s"}, "both 'a' and 'b' are mapped to wall_s"),
        ({"a": "speed"}, "cannot map to 'speed'"),
        ({"a": "wall_s", "c": "cores"}, "no column 'c'"),
    ],
)
def test_a_wrong_mapping_is_named(store, columns, message):
    with pytest.raises(InputError, match=message):
        store.load_text("a,b\n1,2\n", columns=columns)


def test_durations_as_clocks_show_them(store):
    spellings = {"0:10:00": 600, "26:00:05": 93605, "1-02:00:05": 93605, "2-12:30": 217800, "01:02.5": 62.5}
    spellings |= {'"1 day, 2:00:05"': 93605, "0 days 00:00:01.500000": 1.5, "90": 90}
    spellings |= {"1h30m": 5400, "2 days 1.5 min": 172890, "": None}
    summary = store.load_text(table("job_id,wall_s", *enumerate([*spellings, "10:30"], 10)))
    assert column(store, "wall_s") == list(spellings.values())
    assert 'cannot read "10:30"; write durations as' in summary.problems[0]


@pytest.mark.parametrize("never", [0, -1, "1970-01-01 01:00:00", "0000-00-00 00:00:00", 4294967294])
def test_a_time_of_zero_among_real_dates_means_never(store, never):
    store.load_text(table("job_id,start,end", (1, T, T + 60), (2, never, T + 200)))
    assert_has(store.job("2"), started_at=None, wall_s=None, ended_at=utc("2026-01-01 00:03:20"))


def test_a_job_whose_end_is_zero_is_still_running(store):
    summary = store.load_text(parquet(job_id=[1, 2], time_start=[T * 1000, T * 1000], time_end=[T * 1000 + 500, 0]))
    assert (store.job()["wall_s"], sum(summary.skipped.values())) == (0.5, 1)


def test_a_trace_may_count_from_zero_and_its_waits_give_start_and_end(store):
    store.load_text(table("job_id,submit_time,wait_time,run_time", (1, 0, 5, 60), (2, 10, -1, 60)))
    first, second = store.jobs()
    assert_has(
        first,
        submitted_at=utc("1970-01-01"),
        started_at=utc("1970-01-01 00:00:05"),
        ended_at=utc("1970-01-01 00:01:05"),
    )
    assert_has(second, started_at=None, ended_at=None, wait_s=None)


@pytest.mark.parametrize("as_parquet", [False, True])
def test_an_unreadable_optional_cell_costs_only_itself(store, as_parquet):
    cells = {
        "job_id": "1",
        "wall_s": "60",
        "cpu_s": "lots",
        "gpus": "0.5",
        "eligible_at": "soon",
        "gpu_utilization": "85",
    }
    cells["exit_code"] = "2:0"
    content = (
        parquet(**{name: [cell] for name, cell in cells.items()})
        if as_parquet
        else table(",".join(cells), cells.values())
    )
    assert store.load_text(content).rejected == 0
    assert_has(store.job(), wall_s=60, exit_code=2, cpu_s=None, gpus=None, eligible_at=None, gpu_utilization=None)
    named = re.findall(r"(\w+): ", store.value("SELECT extra ->> 'unreadable' FROM jobs"))
    assert sorted(named) == ["cpu_s", "eligible_at", "gpu_utilization", "gpus"]


def test_scheduling_and_gpu_columns(store):
    header = "job_id,start,eligible_time,qos,cluster,dependency,array_job_id,gpu_type,billing"
    rows = [
        (job, T + 50, T, "high", "alpha", after, 9, "a100", 2.5)
        for job, after in enumerate(('"afterok:7:8_1,afterany:9+5(unfulfilled)"', "[7]", "(null)", -1))
    ]
    store.load_text(table(header, *rows))
    assert_has(store.job("0"), queued_s=50, qos="high", cluster="alpha", array_id="9", gpu_model="a100", billing=2.5)
    assert column(store, "depends_on") == [["7", "8_1", "9"], ["7"], None, None]


def test_parquet_columns_of_unexpected_types(store):
    content = parquet(
        job_id=[1],
        nodes=[[7, 8]],
        gpus=[[0, 1]],
        depends_on=[[5]],
        runtime=[timedelta(minutes=2)],
        cpu_s=pa.array(["0:03:00"], pa.large_string()),
        user=[{"name": "ana"}],
        start=[T * 10**9],
        max_rss_bytes=[True],
    )
    assert store.load_text(content).rejected == 0
    assert_has(store.job(), nodes=2, hosts=["7", "8"], gpus=None, depends_on=["5"], wall_s=120, cpu_s=180)
    assert_has(store.job(), started_at=utc("2026-01-01"), max_rss_bytes=None)


def test_cpus_are_a_count_and_a_flag_is_no_time(store):
    store.load_text(table("job_id,submitted,finished,CPUs,CPU (s)", (1, T, 1, 4, 200)))
    assert_has(store.job(), cores=4, cpu_s=200, submitted_at=utc("2026-01-01"), ended_at=None)


@pytest.mark.parametrize(
    "header", ["jobid,submit,elapsed,cpus", "job_id,submit,elapsed,num_cpus", "job_id,submit_time,elapsed,ncpus"]
)
def test_a_table_that_shares_names_with_sacct_loses_no_column(store, header):
    store.load_text(table(header, (1, "2026-01-01T00:00:00", "00:01:00", 4)))
    assert_has(store.job(), backend="csv", submitted_at=utc("2026-01-01"), wall_s=60, cores=4)


def test_a_sacct_dump_with_a_column_added_still_folds_its_steps(store):
    store.load_text(
        table("JobID,Submit,Elapsed,gpus", *((job, "2026-01-01T00:00:00", "00:01:00", 4) for job in (1, "1.batch")))
    )
    assert store.job()["backend"] == "slurm"


def test_host_names_under_nodes_short_states_and_a_day_beside_its_time(store):
    rows = [
        (1, "2026-01-01", T + 5, "n[01-02]", "CD"),
        (2, "2026-01-01", T + 6, "None assigned", "CA"),
        (3, "", "", "", "PD"),
    ]
    store.load_text(table("job_id,submit_date,submit_time,nodes,state", *rows))
    first, second = store.jobs()
    assert_has(first, submitted_at=utc("2026-01-01 00:00:05"), hosts=["n01", "n02"], nodes=2, state="completed")
    assert_has(second, hosts=None, nodes=None, state="cancelled")


def test_importing_again_takes_back_what_format_1_misread(store):
    misread = {"backend": "csv", "submitted_at": None, "started_at": utc("1970-01-01"), "ended_at": utc("2026-01-01")}
    write_format_1(store, misread | {"wall_s": T, "cpu_s": 4, "cores": None})
    store.load_text(table("job_id,started_at,ended_at,CPUs", (101, 0, T, 4)), site="north")
    assert_has(store.job(), started_at=None, wall_s=None, cpu_s=None, cores=4)
