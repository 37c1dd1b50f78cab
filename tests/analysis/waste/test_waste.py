import csv
import io
import json
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import gridharvest
from gridharvest import AnalysisError
from gridharvest.analysis.waste.waste import waste as waste_of
from gridharvest.cli.main import main
from tests.support.books import configure
from tests.support.docs import code_blocks
from tests.support.job_tables import load_jobs

GIB = 2**30
HOUR = 3600
# A plain node has 4 GiB for each core, and the other has 8 cores for each GPU too.
NODES = """NodeName=plain CPUTot=32 RealMemory=131072 Gres=(null) State=IDLE

NodeName=accel CPUTot=32 RealMemory=131072 Gres=gpu:a100:4 State=IDLE
"""
PARTITION = """PartitionName=main Nodes=plain,accel State=UP TotalCPUs=64
   TRESBillingWeights=CPU=1.0,Mem=0.25G,GRES/gpu:a100=32
"""


def job(cores, busy, gib=None, peak=None, gpus=0, gpu_use=None, **columns):
    """A job of one hour."""
    return {
        "site": "north",
        "queue": "main",
        "host": "accel" if gpus else "plain",
        "started_at": "2026-07-01T00:00Z",
        "wall_s": HOUR,
        "cores": cores,
        "cpu_s": None if busy is None else busy * HOUR,
        "requested_memory_bytes": gib and gib * GIB,
        "max_rss_bytes": peak and peak * GIB,
        "gpus": gpus,
        "gpu_model": "a100" if gpus else None,
        "gpu_utilization": gpu_use,
    } | columns


def load(store, jobs, rules=NODES, **options):
    load_jobs(store, jobs, **options)
    if rules:
        (store.folder / "rules.txt").write_text(rules)
        gridharvest.import_rules([store.folder / "rules.txt"], store.path, site="north")


def waste(store, **options):
    with store.connect() as connection:
        return waste_of(connection, **options)


def figures(table, *names):
    return [[None if pd.isna(value) else round(value, 6) for value in row] for row in table[list(names)].to_numpy()]


CASES = {
    "idle cores": (job(8, 2, 8, 1), 8, 6),
    "busy cores, and unused memory that is their share": (job(8, 8, 32, 1), 8, 0),
    "idle cores that its memory blocks anyway": (job(16, 1, 64, 64), 16, 0),
    "idle cores and unused memory are the same half node": (job(16, 1, 64, 4), 16, 15),
    "one core and a node's memory, used": (job(1, 1, 128, 128), 32, 0),
    "one core and a node's memory, unused": (job(1, 1, 128, 8), 32, 30),
    "idle cores beside a busy GPU": (job(8, 1, 32, 1, 1, 1.0), 16, 0),
    "more idle cores than go with its busy GPU": (job(32, 1, 32, 1, 1, 1.0), 40, 24),
    "busy cores beside idle GPUs": (job(32, 32, 32, 32, 4, 0.25), 64, 24),
    "more CPU time than cores": (job(2, 3), 2, 0),
    "no CPU time": (job(8, None, 8, 1), 8, None),
    "memory that may have been used": (job(8, 1, 32), 8, None),
    "memory that excuses only some cores": (job(8, 1, 8), 8, 6),
    "a GPU that may have been busy": (job(8, 1, 8, 1, 1), 16, None),
    "times that cannot be true": (job(1, 50), 1, None),
}


def test_waste_on_paper(store):
    load(store, [each | {"job_id": name} for name, (each, _, _) in CASES.items()])
    found = waste(store, by="job")
    assert found.unit == "resource_hours"
    assert dict(zip(found.table["job_id"], figures(found.table, "charge", "waste"), strict=True)) == {
        name: [charge, wasted] for name, (_, charge, wasted) in CASES.items()
    }
    assert found.table["waste"].dropna().is_monotonic_decreasing
    assert found.table["waste"].tail(4).isna().all()


def test_memory_blocks_no_cores_of_a_node_that_is_not_known(store):
    load(store, [job(1, 1, 128, 8), job(8, 1, 64, 64), job(32, 1, 1, 1)], rules=None)
    found = waste(store, by="job")
    assert figures(found.table, "charge", "waste") == [[32, 31], [8, 0], [1, 0]]
    assert "assumed" in found.notes[-1]


def test_billing_is_split_by_the_partitions_weights(store):
    load(store, [job(8, 8, 8, 2, 4, 0.25, billing=138), job(4, 1, 16, 4, billing=8)], NODES + "\n" + PARTITION)
    found = waste(store, by="job")
    assert (found.unit, found.notes) == ("billing_hours", [])
    assert figures(found.table, "waste", "cpu_waste", "memory_waste", "gpu_waste") == [
        [97.5, 0, 1.5, 96],
        [6, 3, 3, None],
    ]


def test_billing_that_only_counts_cores_does_not_hide_idle_gpus(store):
    load(store, [job(4, 1, billing=4, user_name="ann"), job(1, 1, gpus=4, gpu_use=0, billing=1, user_name="bob")])
    assert list(waste(store, by="user").table["user"]) == ["bob", "ann"]
    assert list(waste(store, by="user", unit="billing_hours").table["user"]) == ["ann", "bob"]


def test_money_is_split_by_the_prices_and_reorders_the_jobs(store):
    load(store, [job(32, 2, 8, 2, job_id="cores"), job(8, 8, 8, 2, 1, 0.25, job_id="gpu")])
    assert list(waste(store, by="job").table["job_id"]) == ["cores", "gpu"]
    configure(store, "sources: []\ncurrency: EUR\nrates: [{per_core_hour: 0.01, per_gb_hour: 0.002, per_gpu_hour: 2}]")
    found = waste(store, by="job")
    assert (found.unit, found.currency, found.notes) == ("cost", "EUR", [])
    assert figures(found.table, "charge", "waste", "cpu_waste", "memory_waste", "gpu_waste") == [
        [2.096, 1.512, 0, 0.012, 1.5],
        [0.336, 0.312, 0.3, 0.012, None],
    ]


@pytest.mark.long
@pytest.mark.parametrize(
    ("rates", "unit", "wasted"),
    [
        ("{per_billing_hour: 0.1}", "cost", [9.75, 0.6]),
        ("{per_billing_hour: 0.1, per_gpu_hour: 1}", "cost", [12.75, 0.6]),
        ("{per_core_hour: 0}", "cost", [0, 0]),
        ("{per_core_hour: 1, gpu_model: a100}", "billing_hours", [97.5, 6]),
    ],
)
def test_other_rates(store, rates, unit, wasted):
    load(store, [job(8, 8, 8, 2, 4, 0.25, billing=138), job(4, 1, 16, 4, billing=8)], NODES + "\n" + PARTITION)
    configure(store, f"sources: []\nrates: [{rates}]")
    found = waste(store, by="job")
    assert (found.unit, list(found.table["waste"])) == (unit, pytest.approx(wasted))


@pytest.mark.long
def test_groups_add_up_and_no_job_wastes_more_than_its_charge(store):
    random = np.random.default_rng(0)

    def maybe(value):
        return value if random.random() < 0.8 else None

    jobs = []
    for cores, gib, gpus in zip(
        *(random.choice(sizes, 300) for sizes in ([1, 8, 32], [1, 32, 128], [0, 0, 2])), strict=True
    ):
        names = {"user_name": maybe(random.choice(["ann", "bob"])), "workload": maybe(random.choice(["a", "b"]))}
        use = (maybe(1.2 * cores * random.random()), gib, maybe(1.2 * gib * random.random()))
        jobs.append(job(cores, *use, gpus, maybe(random.random()), billing=cores + gib / 4 + 32 * gpus, **names))
    load(store, jobs, NODES + "\n" + PARTITION)
    columns = ["charge", "waste", "cpu_waste", "memory_waste", "gpu_waste"]
    for unit in ("billing_hours", "resource_hours"):
        each = waste(store, by="job", unit=unit).table
        judged = each.dropna(subset="waste")
        assert judged["waste"].between(0, judged["charge"] * (judged["judged_share"] + 1e-8)).all()
        assert judged[columns[2:]].sum(axis=1).to_numpy() == pytest.approx(judged["waste"])
        for by in ("user", "user,workload", "site"):
            found = waste(store, by=by, unit=unit)
            assert found.table[columns].sum().to_numpy() == pytest.approx(each[columns].sum())
            assert found.total["waste"] == pytest.approx(each["waste"].sum())


def test_an_efficiency_rests_on_the_jobs_that_show_it_by_their_size(store):
    jobs = [job(1, 1, 4, 1, time_limit_s=2 * HOUR), job(3, 0.6, 12, 7, 2, 0.5), job(60, None, 100, None, 4)]
    load(store, jobs)
    names = [f"{name}_efficiency" for name in ("cpu", "memory", "gpu", "time_limit")]
    assert figures(waste(store, by="site").table, *names) == [[0.4, 0.5, 0.5, 0.5]]


def like_jobs(count, workload, *request, **columns):
    named = {"user_name": "ann", "workload": workload, "time_limit_s": 24 * HOUR} | columns
    return [job(*request, **named)] * count


@pytest.mark.long
def test_the_advice_is_that_of_profile_and_names_only_what_should_change(store):
    jobs = like_jobs(200, "roomy", 8, 8, 128, 10) + like_jobs(200, "right", 8, 7, 12, 10, time_limit_s=4800)
    load(store, jobs)
    table = waste(store).table.set_index("workload")
    with store.connect() as connection:
        profiled = gridharvest.profile(connection).table.set_index("workload")
    names = ["recommended_memory_bytes", "recommended_time_s"]
    assert figures(table.sort_index(), *names) == figures(profiled.sort_index(), *names)
    assert table.loc["roomy", "advice"] == "11 GiB, not 128 GiB; 1 h 15 min, not 24 h"
    assert pd.isna(table.loc["right", "advice"])
    assert waste(store, by="user").table.loc[0, "worst_workload"] == "roomy"
    assert waste(store, job="jobs.csv-0").table.loc[0, "advice"] == table.loc["roomy", "advice"]


def test_fewer_cores_come_with_more_time_and_the_same_memory(store):
    load(store, like_jobs(200, "serial", 16, 1.01, 12, 10, time_limit_s=4800))
    assert waste(store).table.loc[0, "advice"] == "1 core, not 16; still 12 GiB; 2 h 45 min, not 1 h 20 min"


def test_jobs_that_were_killed_are_told_to_ask_for_more(store):
    jobs = like_jobs(190, "tight", 1, 1, 2, 1.9, time_limit_s=HOUR, state="completed")
    jobs += like_jobs(5, "tight", 1, 1, 2, 2, time_limit_s=HOUR, state="out_of_memory")
    jobs += like_jobs(5, "tight", 1, 1, 2, 1, time_limit_s=HOUR, state="timeout")
    load(store, jobs + like_jobs(1, "other", 1, 1, 2, 2, state="completed", site="south"))
    assert store.cli("waste", "--by", "queue").stdout.endswith(
        "3.5 GiB, not 2 GiB; 1 h 45 min, not 1 h (for 200 jobs of tight by ann on 1 core at north)\n"
    )


def test_advice_that_would_harm_is_not_given(store):
    jobs = like_jobs(500, "mostly small", 1, 1, 64, 1) + like_jobs(1, "mostly small", 1, 1, 64, 60, job_id="large")
    jobs += like_jobs(1, "sharded", 4, 4, None, None, 4, 0.1, gpu_memory_bytes=200 * GIB, job_id="sharded")
    jobs += like_jobs(1, "crashed", 32, 0.1, state="failed", job_id="crashed")
    jobs += like_jobs(1, None, 32, 0.1, job_id="unlabelled")
    load(store, [{"job_id": f"j{place}", "state": "completed"} | each for place, each in enumerate(jobs)])
    table = waste(store, job=["large", "sharded", "crashed", "unlabelled"]).table.set_index("job_id")
    assert table["advice"].dropna().to_dict() == {"large": "1 h 15 min, not 24 h"}
    assert table.loc["large", "advice_withheld"] == "memory: this job used more than its like"
    assert table.loc["unlabelled", "advice_withheld"] == "no workload label"


def test_user_1_of_two_logs_is_two_users(store):
    load(store, [job(8, 1, user_name=name, site=site) for name in ("1", "ann") for site in ("north", "south")])
    assert len(waste(store, by="user", user="ann").table) == 1
    assert list(waste(store, by="user", user=1).table["site"]) == ["north", "south"]
    with store.connect() as connection, pytest.raises(AnalysisError, match="--site: north, south"):
        gridharvest.report(connection, user=1, out=store.folder / "statement.html")


def test_an_array_is_found_by_its_id(store):
    load(store, [job(2, 1, job_id=name, array_id=name[:-2] or None) for name in ("7_1", "7_2", "8")])
    assert list(waste(store, job=7).table["job_id"]) == ["7_1", "7_2"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "day"}, "not by 'day'"),
        ({"by": "job,user"}, "by job alone"),
        ({"job": "o'clock"}, 'no job "o\'clock"'),
        ({"unit": "euros"}, "one of cost"),
        ({"unit": "cost"}, "no rate"),
        ({"top": 0}, "from 1 up"),
        ({"user": "bob"}, "no job .* has a run time"),
    ],
    ids=str,
)
def test_mistakes_are_named(store, options, message):
    load(store, [job(1, 1, user_name="ann"), job(1, None, wall_s=None, user_name="bob")], rules=None)
    with pytest.raises(AnalysisError, match=message):
        waste(store, **options)


def test_the_three_formats_agree_and_text_stays_text(store):
    load(store, [job(8, 2, user_name='=cmd("x",1)\x1b[2J'), job(4, None, user_name="zoë")])
    listed = json.loads(store.cli("waste", "--by", "user", "--json").stdout)
    assert [(row["waste"], row["cpu_efficiency"]) for row in listed] == [(6, 0.25), (None, None)]
    rows = list(csv.DictReader(io.StringIO(store.cli("waste", "--by", "user", "--format", "csv").stdout)))
    assert list(rows[0]) == list(listed[0])
    assert [(row["user"][:3], row["waste"]) for row in rows] == [("'=c", "6.0"), ("zoë", "")]
    table = store.cli("waste", "--by", "user", "--top", "1")
    assert table.stdout.startswith("2 jobs wasted at least 6 of 12 resource-hours (50%).")
    assert "\x1b" not in table.stdout
    assert "the worst 1 of 2" in table.stderr


def test_the_manuals_examples(store, monkeypatch, capsys):
    common = {"group_name": "physics", "submitted_at": "2026-07-01T00:00Z"}
    jobs = like_jobs(200, "train", 8, 8, 32, 6, 4, 0.2, user_name="bob", **common)
    jobs += like_jobs(200, "align", 16, 1, 32, 3, **common) + like_jobs(200, "assemble", 16, 1, 64, 58, **common)
    load(store, [each | {"job_id": 4700 + place, "site": "north"} for place, each in enumerate(jobs)])
    configure(store, "sources: []\ncurrency: EUR\nrates: [{per_core_hour: 0.02, per_gpu_hour: 1}]")
    monkeypatch.chdir(store.folder)
    lines = "".join(code_blocks("docs/waste.md", "sh")).splitlines()
    results = [CliRunner().invoke(main, shlex.split(line, comments=True)[1:], catch_exceptions=False) for line in lines]
    assert [result.exit_code for result in results] == [0] * len(lines)
    assert "1 GPU, not 4; 6.75 GiB, not 32 GiB; 2 h 15 min, not 24 h" in store.cli("waste").stdout
    exec(code_blocks("docs/waste.md", "python")[0], {})
    assert capsys.readouterr().out.startswith("cost 70")
