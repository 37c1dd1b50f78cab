"""A whole job's memory, its GPUs, and what held it back, from sacct's text."""

import json
import re

import pytest

from tests.adapters.slurm.samples import JOBCOMP, XDMOD, resaved, sacct
from tests.support.shared import shared
from tests.support.store import assert_has, utc

pytestmark = pytest.mark.long

MIB = 2**20
STEPS = "JobID|State|Start|End|ElapsedRaw|NCPUS|NTasks|MaxRSS|AveRSS|TRESUsageInTot"


@pytest.mark.parametrize(
    ("steps", "mib"),
    [
        (["0|100|200|100|4|4|160M||mem=600M"], 610),
        (["0|100|200|100|4|4|160M|150M|"], 610),
        (["0|100|200|100|4|1|160M||"], 170),
        (["0|100|200|100|1||160M||"], 170),
        (["0|100|150|50|4|4|||mem=600M", "1|150|200|50|4|4|||mem=300M"], 610),
        (["0|100|160|60|2|2|||mem=600M", "1|150|170|20|2|2|||mem=300M", "2|170|200|30|2|2|||mem=700M"], 910),
        (["0|100|100|0|4|4|||mem=600M", "1|100|200|100|4|4|||mem=300M"], 610),
        (["0|||50|4|4|||mem=600M", "1|||50|4|4|||mem=300M"], 610),
    ],
    ids=["total", "mean", "one task", "one core", "in turn", "side by side", "an instant", "in turn, with no times"],
)
def test_memory_is_that_of_all_tasks_that_ran_at_once(store, steps, mib):
    rows = ("1." + step.replace("|", "|COMPLETED|", 1) for step in ["batch|100|200|100|4||10M||", *steps])
    store.load_text(sacct(STEPS, "1|COMPLETED|100|200|100|4||||", *rows))
    assert store.job()["max_rss_bytes"] == mib * MIB
    # Only in the case of 910 MiB did two launched steps overlap.
    largest_step = 700 if mib == 910 else mib - 10
    assert json.loads(store.job()["extra"]) == {"max_step_rss_bytes": largest_step * MIB}


@pytest.mark.parametrize(
    "rows",
    [
        ["1|COMPLETED|||100|4||||", "1.batch|COMPLETED|||100|4|1|10M||", "1.0|COMPLETED|||100|4|4|160M||"],
        ["1|COMPLETED|||100|4||||", "1.0|COMPLETED|||100|4||160M||"],
        ["1|COMPLETED|||100|4||160M||"],
        ["1|COMPLETED|||100|4||||", "1.0|COMPLETED|||90|2|1|160M||", "1.1|COMPLETED|||90|2|1|160M||"],
    ],
    ids=["four tasks", "tasks not counted", "on the job's line", "steps that overlapped at unknown times"],
)
def test_one_task_s_peak_does_not_pass_for_the_job_s(store, rows):
    store.load_text(sacct(STEPS, *rows))
    assert store.job()["max_rss_bytes"] is None
    assert json.loads(store.job()["extra"]) == {"max_task_rss_bytes": 160 * MIB}


def test_real_jobs_of_four_tasks(store):
    assert store.load(shared("servers/slurm/captures/centre/sacct-centre.txt")).rejected == 0
    # Each task holds 150 MiB, and Slurm lets the job finish within its 800.
    peaks = [row["mib"] for row in store.rows("SELECT max_rss_bytes / 2 ** 20 mib FROM jobs WHERE job_name = 'mpimem'")]
    assert 600 < min(peaks) <= max(peaks) < 650
    assert_has(store.job("283"), gpus=2, gpu_model="a100", billing=68, qos="gpuq", gpu_utilization=None)


def test_gpu_use_is_shared_out_over_the_gpus_and_the_job_s_time(store):
    store.load_text(
        sacct(
            "JobID|State|ElapsedRaw|AllocTRES|TRESUsageInTot",
            "1|COMPLETED|100|billing=90,cpu=8,energy=5000,gres/gpu:a100=4,gres/gpu=4|",
            "1.batch|COMPLETED|100||gres/gpumem=0,gres/gpuutil=0",
            "1.0|COMPLETED|50||gres/gpumem=900M,gres/gpuutil=200",
            "2|COMPLETED|100|cpu=8,gres/gpu:1g.10gb=1,gres/gpu=1|",
            "2.batch|COMPLETED|100||gres/gpumem=0,gres/gpuutil=0",
            "3|COMPLETED|100|cpu=8|",
            "3.batch|COMPLETED|100||gres/gpumem=0,gres/gpuutil=0",
        )
    )
    assert_has(store.job("1"), gpu_model="a100", gpu_utilization=0.25, gpu_memory_bytes=900 * MIB)
    assert_has(store.job("1"), billing=90, energy_j=5000)
    for unmeasured in "23":
        assert_has(store.job(unmeasured), gpu_utilization=None, gpu_memory_bytes=None)


def test_gpus_in_the_gres_lists_of_old_releases(store):
    lists = {
        "gpu:2080ti:2|": (2, "2080ti"),
        "gpu:v100-32g:4(IDX:0-3)|": (4, "v100-32g"),
        "gpu:p100:2,gpu:k80:1,mic:5|": (3, "k80,p100"),
        "7696487:2|": (2, None),
        "|gpu:k80": (3, "k80"),
        "|PER_JOB:gpu:4": (4, None),
        "|": (0, None),
    }
    store.load_text(
        sacct("JobID|State|NNodes|AllocGRES|ReqGRES", *(f"{n}|FAILED|3|{text}" for n, text in enumerate(lists)))
    )
    assert [(job["gpus"], job["gpu_model"]) for job in store.jobs()] == list(lists.values())


@pytest.mark.parametrize(("resources", "gpus"), [("gpu:2|cpu=2|", 2), ("gpu:2|cpu=2|cpu=2|", 2), ("", None)])
def test_xdmod_s_older_lists(store, resources, gpus):
    store.load_text(XDMOD.replace("normal|", "").replace("cpu=2,mem=2G|cpu=2,mem=2G|", resources))
    assert_has(store.job(), gpus=gpus, cores=2, time_limit_s=7200, job_name="cut|sort", group_name="physics")


def test_eligibility_reservation_and_constraints(store):
    store.load_text(
        sacct(
            "JobID|State|Submit|Eligible|Start|End|Reservation|Constraints|Flags|SubmitLine",
            "1|COMPLETED|1000|1500|1600|2000|course|a100|v100|SchedMain|sbatch --wrap sort a | uniq",
            "2_[1-2%5]|CANCELLED|1000|9000|None|2000||||",
        )
    )
    assert_has(store.job("1"), wait_s=600, queued_s=100, reservation="course", constraints="a100|v100", array_id=None)
    assert_has(store.job("2_1"), eligible_at=None, array_id="2", array_limit=5, reservation=None)


def test_the_completion_log_s_columns(store):
    tail = "ReservationName=course Tres=cpu=4,billing=4,gres/gpu:a100=2 QOS=high Cluster=east "
    store.load_text(JOBCOMP.replace("\n", f"{tail}EligibleTime=2025-03-01T10:00:30 ArrayJobId=5 ArrayTaskId=2\n"))
    assert_has(store.job("5_2"), cluster="east", qos="high", reservation="course", array_id="5", billing=None)
    assert_has(store.job("5_2"), gpus=2, gpu_model="a100", eligible_at=utc("2025-03-01 10:00:30"))


def test_options_are_taken_from_the_command_line(store):
    # Each has whether the job was kept waiting, and then what it depends on and its array's limit.
    commands = [
        ("sbatch -d afterok:11:12_3 -a 1-9%2 a.sh", False, ["11", "12_3"], 2),
        (
            "/usr/bin/sbatch --parsable -c2 --dependency=after:11+5,afterany:12?singleton a.sh",
            False,
            ["11", "12"],
            None,
        ),
        ("sbatch -J x --depend afterok:10 -dafterok:11 --array=1,3-9:2%14 a.sh", False, ["11"], 14),
        ("sbatch --dependency=11 -o %j.out --array 1-9 a.sh", False, ["11"], None),
        ("sbatch -d singleton a.sh", True, None, None),
        ("sbatch --parsable a.sh -d afterok:11", True, None, None),
        ("sbatch --wrap sleep 5 -d afterok:11", True, ["11"], None),
        ("sbatch --wrap echo -d afterok:11", False, None, None),
        ("sbatch -H --wrap sbatch -d afterok:11 next.sh", True, None, None),
        ("sbatch -d afterok:11 --wrap cut -d 5", True, ["11"], None),
    ]
    rows = (f"20_{n}|COMPLETED|100|{100 + kept}|{line}" for n, (line, kept, _, _) in enumerate(commands))
    store.load_text(sacct("JobID|State|Submit|Eligible|SubmitLine", *rows))
    assert [(job["depends_on"], job["array_limit"]) for job in store.jobs()] == [command[2:] for command in commands]


def test_a_real_centre_s_chains_and_throttled_arrays(store):
    assert store.load(shared("data/slurm-trials/base/sacct.txt.gz")).rejected == 0
    chained = store.rows("""
        SELECT job.eligible_at >= max(earlier.ended_at) AS waited FROM jobs job
        JOIN jobs earlier ON list_contains(job.depends_on, earlier.job_id) AND earlier.state <> 'requeued'
        WHERE job.started_at IS NOT NULL GROUP BY job.job_id, job.eligible_at""")
    assert {row["waited"] for row in chained} == {True}
    assert_has(store.job("184_4"), array_id="184", array_limit=5)


COMMANDS = sacct(
    "JobID|State|Start|JobName|SubmitLine",
    "1|COMPLETED|100|wrap|sbatch --wrap echo hunter2 | cat",
    "echo hunter2",
    "hunter2|hunter2|hunter2|hunter2|hunter2",
    "1.0|COMPLETED|100|cat|srun cat hunter2",
    "2|COMPLETED|soon|a|sbatch --export=KEY=hunter2 a.sh",
    "3|COMPLETED|sbatch --export=KEY=hunter2 a.sh",
    "4.0|COMPLETED|100|cat|srun cat hunter2",
)


@pytest.mark.parametrize(
    "content",
    [
        COMMANDS,
        re.sub(r"(?m)^(JobID|\d)(.*)\|(\w+)\|(s\w+ .*|SubmitLine)$", r"\1\2|\4|\3", COMMANDS),
        resaved(COMMANDS.replace(" | cat", ", cat"), quoting=1),
    ],
    ids=["last field", "before a name", "spreadsheet"],
)
def test_no_text_of_a_command_line_is_stored(store, content):
    summary = store.load_text(content)
    assert store.job()["job_name"] == "wrap"
    assert summary.rejected >= 4
    assert "hunter2" not in str([summary, store.jobs(), store.rows("FROM rejects")])
