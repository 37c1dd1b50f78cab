"""Rules that changed during the log change in the replay."""

import pytest

import gridharvest
from gridharvest.analysis.calibration.declared.site import not_modelled
from tests.adapters.slurm.rule_samples import ASSOCIATIONS, CONFIG, NODES, PARTITIONS, QOS, RESERVATIONS, load_rules
from tests.support.store import utc

pytestmark = pytest.mark.long

CHANGE = "2026-03-02"
# The other job takes an hour, and Slurm a second to notice its end.
AFTER_THE_OTHER = 3601
ONE_NODE = "NodeName=c1 CPUs=4\nPartitionName=cpu Nodes=ALL Default=YES\nClusterName=north\n"
TWO_NODES = ONE_NODE.replace("=c1", "=c[1-2]")


@pytest.fixture
def north(store):
    """Has two jobs of 4 cores and an hour at noon on the day before the change, and two on its day."""
    lines = ["JobID|State|User|Account|Partition|QOS|Submit|Start|End|AllocCPUS|NNodes"]
    for number, day in enumerate(["2026-03-01", "2026-03-01", CHANGE, CHANGE], 1):
        lines.append(f"{number}|COMPLETED|bob|physics|cpu|normal|{day}T12:00:00|{day}T12:00:00|{day}T13:00:00|4|1")
    store.load_text("\n".join(lines) + "\n", site="north")
    return store


def calibrated(store, **options):
    """Return the site as it comes back from its file, and what it leaves out."""
    with store.connect() as connection:
        site = gridharvest.calibrate(connection, search=False, **options)
    gridharvest.write_site_file(site, store.folder / "site.yaml")
    return gridharvest.read_site_file(store.folder / "site.yaml"), not_modelled(site)


def waits(store):
    site, _ = calibrated(store)
    with store.connect() as connection:
        return gridharvest.simulate(connection, site).jobs["wait_s"].tolist()


@pytest.mark.parametrize(
    "larger",
    [
        TWO_NODES,
        ONE_NODE.replace("CPUs=4", "CPUs=8") + "SelectType=select/cons_tres\n",
    ],
)
@pytest.mark.parametrize("grows", [True, False])
def test_nodes_come_go_and_change_their_size(north, larger, grows):
    load_rules(north, ONE_NODE if grows else larger)
    load_rules(north, larger if grows else ONE_NODE, valid_from=CHANGE)
    assert waits(north) == ([0, AFTER_THE_OTHER, 0, 0] if grows else [0, 0, 0, AFTER_THE_OTHER])


def test_a_node_moves_into_a_partition_and_keeps_its_outages(north):
    load_rules(north, TWO_NODES.replace("Nodes=ALL", "Nodes=c1"))
    load_rules(north, TWO_NODES, valid_from=CHANGE)
    assert waits(north) == [0, AFTER_THE_OTHER, 0, 0]
    load_rules(north, f"NodeName|TimeStart|TimeEnd|State\nc2|2026-03-01T00:00:00|{CHANGE}T12:30:00|DRAIN\n")
    assert waits(north) == [0, AFTER_THE_OTHER, 0, 1800]


def test_a_partition_that_is_gone_still_takes_its_jobs(north):
    load_rules(north, ONE_NODE)
    load_rules(north, ONE_NODE.replace("=cpu", "=new"), valid_from="2026-03-05")
    site, _ = calibrated(north)
    assert [(each.name, each.default) for each in site.partitions] == [("new", True), ("cpu", False)]
    assert (len(site.nodes), waits(north)) == (1, [0, AFTER_THE_OTHER, 0, AFTER_THE_OTHER])


def test_a_cap_changes(north):
    load_rules(north, CONFIG, NODES, PARTITIONS, QOS)
    load_rules(north, QOS.replace("1.50T|4", "1.50T|1"), valid_from=CHANGE)
    assert waits(north) == [0, 0, 0, AFTER_THE_OTHER]


def test_earlier_weights_and_shares_are_stated(north):
    load_rules(north, CONFIG, NODES, PARTITIONS, QOS, ASSOCIATIONS)
    load_rules(north, CONFIG.replace("= 5000", "= 7000"), valid_from=CHANGE)
    load_rules(north, ASSOCIATIONS.replace("root|3", "root|8"), valid_from="2026-03-02 06:00")
    site, left_out = calibrated(north)
    assert [each.model_dump(exclude_defaults=True) for each in site.earlier_priorities] == [
        {"until": utc(CHANGE), "weights": {"fair_share": 5000}, "accounts": {"physics": 3}},
        {"until": utc("2026-03-02 06:00"), "accounts": {"physics": 3}},
    ]
    assert site.scheduler.weights.fair_share == 7000
    assert not any("changes" in words for words in left_out)


def test_a_new_user_brings_no_dates(north):
    load_rules(north, CONFIG, NODES, PARTITIONS, ASSOCIATIONS)
    load_rules(north, ASSOCIATIONS + "north|physics|cy|||1||2\n", valid_from=CHANGE)
    site, _ = calibrated(north)
    assert "cy" in next(account.users for account in site.accounts if account.name == "physics")
    assert not site.earlier_priorities
    assert not any(cap.since for cap in site.caps)


def test_a_change_that_the_file_cannot_state_is_named(north):
    load_rules(north, ONE_NODE)
    load_rules(north, ONE_NODE + "SchedulerParameters=bf_interval=99\n", valid_from=CHANGE)
    site, left_out = calibrated(north)
    assert site.scheduler.backfill_interval_s == 99
    assert "changes to backfill_interval_s of the scheduler since the first job (the latest values apply)" in left_out


def test_changes_outside_the_selected_period_leave_no_trace(north):
    load_rules(north, CONFIG, NODES, PARTITIONS, RESERVATIONS, valid_from="2026-03-01 18:00")
    retired = NODES.replace("NodeName=c2", "NodeName=c2 State=FUTURE")
    load_rules(north, retired, "No reservations in the system\n", valid_from=CHANGE)
    for period, names in [({"until": "2026-03-01 17:00"}, "c[1-2]"), ({"since": CHANGE}, "c1")]:
        site, _ = calibrated(north, **period)
        assert [(each.names, each.since, each.until) for each in site.nodes] == [
            (names, None, None),
            ("g1", None, None),
        ]


def test_a_reservation_that_is_deleted_ends_then(north):
    load_rules(north, CONFIG, NODES, PARTITIONS, RESERVATIONS, valid_from=CHANGE)
    load_rules(north, "No reservations in the system\n", valid_from="2026-03-03 10:00")
    site, left_out = calibrated(north)
    assert site.reservations[0].end == utc("2026-03-03 10:00")
    assert "qos, accounts, outages, of which the store has no listing" in left_out
