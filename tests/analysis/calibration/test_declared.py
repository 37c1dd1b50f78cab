"""Site files from a site's own rules."""

import pytest

import gridharvest
from gridharvest.adapters.rules import Limit, Listing, Unmodelled
from gridharvest.analysis.calibration.declared.site import not_modelled
from gridharvest.store.publication import publishing
from gridharvest.store.rules import add_rules
from tests.adapters.slurm.rule_samples import (
    ASSOCIATIONS,
    CONF,
    CONFIG,
    NODES,
    OUTPUTS,
    PARTITIONS,
    QOS,
    RESERVATIONS,
    load_rules,
)
from tests.support.store import utc

pytestmark = pytest.mark.long

FIRST_S = int(utc("2026-03-01").timestamp())


@pytest.fixture
def north(store):
    """Has 150 jobs over three days, each of which waited for an hour."""
    lines = ["JobID|State|User|Account|Partition|QOS|Submit|Start|End|AllocCPUS|NNodes|NodeList|Reservation"]
    for number in range(150):
        submit_s = FIRST_S + 1800 * number
        times = f"{submit_s}|{submit_s + 3600}|{submit_s + 6000}"
        reservation = "" if number else "past"
        lines.append(f"{number + 1}|COMPLETED|bob|physics|cpu|normal|{times}|4|1|c1|{reservation}")
    store.load_text("\n".join(lines) + "\n", site="north")
    return store


def calibrated(store, **options):
    with store.connect() as connection:
        return gridharvest.calibrate(connection, **options)


def stated(parts):
    return [part.model_dump(mode="json", exclude_defaults=True, exclude={"power", "speed"}) for part in parts]


def test_the_site_states_the_rules_and_has_exactly_their_nodes(north):
    load_rules(north, *OUTPUTS.values())
    site = calibrated(north)
    alike = {"cores": 8, "memory_gib": 32}
    assert stated(site.nodes) == [
        {"name": "cpu_nodes", "count": 2, "names": "c[1-2]", "features": ["ib"], **alike},
        {"name": "gpu_nodes", "count": 1, "names": "g1", "gpus": 2, "gpu_model": "a100", "weight": 10, **alike},
    ]
    gpu_cap = {"gpu_model": "a100", "gpus": 1}
    assert stated(site.partitions) == [
        {"name": "cpu", "nodes": ["cpu_nodes"], "default": True, "billing": {"cores": 1, "memory_gib": 0.25}},
        {"name": "gpu", "nodes": ["gpu_nodes"], "tier": 2, "billing": {"gpus": 30}, "limits": [gpu_cap]},
    ]
    user_cap = {"per": "user", "jobs": 4, "cores": 12, "memory_gib": 1536}
    assert stated(site.qos) == [
        {"name": "normal", "priority": 10, "preempts": ["spare"], "limits": [user_cap]},
        {"name": "part", "limits": [gpu_cap]},
        {"name": "spare", "preempt_mode": "cancel", "usage_factor": 0.1},
    ]
    lab, physics, root = stated(site.accounts)
    assert lab["limits"] == [{"user": "alice", "jobs": 5, "waived_qos": ["normal"]}]
    assert sorted(physics.pop("limits"), key=len) == [
        {"cores": 10},
        {"per": "user", "jobs": 2, "waived_qos": ["normal"]},
    ]
    assert physics == {"name": "physics", "parent": "root", "shares": 3, "users": {"alice": 2, "bob": 1}}
    assert root == {"name": "root"}
    assert site.scheduler.model_dump(exclude_defaults=True) == {
        "policy": "slurm",
        "by_node": True,
        "requeue_delay_s": 31,
        "main_pass_delay_s": 1,
        "main_pass_gap_s": 3,
        "backfill_depth": 500,
        "backfill_interval_s": 10,
        "backfill_window_s": 2 * 86400,
        "weights": {"age": 1000, "fair_share": 5000, "half_life_s": 14 * 86400},
    }
    assert site.licences == {"fluent": 1, "matlab": 10}
    assert stated(site.reservations) == [
        {"name": "course", "start": "2026-03-03T09:00:00Z", "end": "2026-03-03T12:00:00Z", "nodes": ["c[1-2]"]}
    ]
    drain, still_down = site.downtime
    assert (drain.nodes, drain.start, drain.end) == (["c2"], utc("2026-03-01 13:00"), utc("2026-03-01 14:00"))
    assert still_down.end > north.value("SELECT max(ended_at) FROM jobs")


def test_the_file_marks_each_value_and_names_what_is_not_modelled(north):
    load_rules(north, *OUTPUTS.values())
    result = north.cli("calibrate", "--no-search", "--out", "site.yaml")
    text = (north.folder / "site.yaml").read_text()
    for line in ("count: 2", "gpus: 2", "tier: 2", "policy: slurm", "fair_share: 5000", "shares: 3", "downtime:"):
        assert f"{line}  # declared" in text
    for setting in ("TopologyPlugin=topology/tree", "GraceTime=30 (partition gpu)", "jobs' requests for licences"):
        assert setting in text
        assert f"Not modelled: {setting}" in result.stderr
    assert stated(gridharvest.read_site_file(north.folder / "site.yaml").qos) == stated(calibrated(north).qos)


def test_a_declared_cap_holds_jobs_back_and_validation_scores_it_against_no_rules(north):
    load_rules(north, CONFIG, NODES, PARTITIONS, QOS.replace("1.50T|4", "1.50T|1"))
    with north.connect() as connection:
        result = gridharvest.validate(connection)
    assert result.site.scheduler.policy == "slurm"
    # Jobs of 2,400 s arrive every 1,800 s, so with one at a time the nth waits 600 s for each before it.
    assert result.model.mean_wait_s == pytest.approx(600 * 74.5, rel=0.01)
    assert result.easy.mean_wait_s == 0


@pytest.mark.parametrize(
    ("setting", "look", "expected"),
    [
        ("PreemptType=preempt/partition_prio", lambda site: site.partitions[0].preempt_mode, "requeue"),
        ("PreemptType=preempt/none", lambda site: site.preempt_modes, set()),
        ("AccountingStorageEnforce=none", lambda site: site.caps, []),
        ("SelectTypeParameters=CR_Core", lambda site: site.nodes[0].memory_gib, None),
        ("SchedulerType=sched/builtin", lambda site: site.scheduler.policy, "weighted+none"),
        ("PriorityType=priority/basic", lambda site: site.scheduler.weights.age, 0),
        (
            "NodeName=w1\nPartitionName=wide Nodes=w1,c1 OverSubscribe=EXCLUSIVE",
            lambda site: {nodes.names: nodes.placement for nodes in site.nodes},
            {"c1": "shared", "c2": "shared", "g1": "shared", "w1": "whole"},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_setting_reaches_the_site(north, setting, look, expected):
    load_rules(north, f"{CONF}{setting}\n", QOS, ASSOCIATIONS)
    assert look(calibrated(north)) == expected


def test_a_partitions_qos_overrides_like_limits_of_the_jobs_qos_and_account(north):
    qos = QOS.replace("gres/gpu:a100=1,license/matlab=2|||", "cpu=7|||9")
    load_rules(north, CONFIG, NODES, PARTITIONS, qos, ASSOCIATIONS)
    site = calibrated(north, search=False)
    normal = next(each for each in site.qos if each.name == "normal")
    physics = next(each for each in site.accounts if each.name == "physics")
    assert {"per": "user", "jobs": 4, "waived_queues": ["gpu"]} in stated(normal.limits)
    assert {"per": "user", "cores": 12, "memory_gib": 1536} in stated(normal.limits)
    assert {"cores": 10, "waived_queues": ["gpu"]} in stated(physics.limits)
    assert not any(cap.waived for partition in site.partitions for cap in partition.limits)


def test_a_gpu_model_has_its_own_billing(north):
    load_rules(north, CONF.replace("GRES/gpu=30", "GRES/gpu=30,GRES/gpu:a100=5"))
    assert calibrated(north, search=False).partitions[1].billing == {"gpus": 30, "gpus:a100": 5}


def test_jobs_of_a_qos_account_or_reservation_that_is_gone_still_run(north):
    load_rules(north, CONF, QOS.replace("normal", "new"), ASSOCIATIONS.replace("physics", "new"), RESERVATIONS)
    with north.connect() as connection:
        assert gridharvest.simulate(connection, gridharvest.calibrate(connection)).jobs["started_at"].notna().all()


def test_a_partition_that_has_jobs_and_is_gone_is_named(north):
    load_rules(north, CONF.replace("=cpu ", "=new "))
    assert "the partitions cpu, whose jobs cannot run" in not_modelled(calibrated(north))[-1]


def test_a_limit_in_a_partition_that_is_gone_is_left_out(north):
    load_rules(north, *(OUTPUTS | {"associations": ASSOCIATIONS + "north|physics|bob|gone||1||7\n"}).values())
    assert {cap.queue for account in calibrated(north).accounts for cap in account.limits} == {None}


def test_without_the_schedulers_settings_the_site_is_fitted_as_before(north):
    load_rules(north, NODES, PARTITIONS)
    site = calibrated(north, search=False)
    assert (site.scheduler.policy, site.partitions, site.cores) == ("easy", [], 24)
    assert not_modelled(site) == ["the stored rules, which lack the scheduler's settings (import-rules adds them)"]


def test_limits_alone_become_caps_on_the_observed_hardware(north):
    with publishing(north.path) as draft:
        for most, since in ((5, None), (7, utc("2026-03-03"))):
            listed = [Limit(resource="jobs", most=most), Unmodelled(setting="MatchingDelay", value="5")]
            add_rules(draft, "import", "north", [Listing("limits", "test", listed)], since)
    site = calibrated(north, search=False)
    change = "2026-03-03T00:00:00Z"
    assert stated(site.caps) == [{"jobs": 5, "until": change}, {"jobs": 7, "since": change}]
    assert site.scheduler.basis["limits"] == "declared"
    assert not_modelled(site) == ["MatchingDelay=5"]
    assert stated(calibrated(north, search=False, until="2026-03-02").caps) == [{"jobs": 5}]


def test_rules_that_make_no_site_are_an_error(north):
    load_rules(north, CONF, QOS.replace("spare|0|", "spare|0|normal"))
    with pytest.raises(gridharvest.AnalysisError, match=r"the rules of north cannot be simulated .* is a circle"):
        calibrated(north)
