"""Grid Engine's rules, from samples in the form that qconf 8.1.9 prints, without the lines that play no part."""

import pytest

import gridharvest
from gridharvest.analysis.calibration.declared.site import not_modelled
from tests.adapters.slurm.rule_samples import load_rules, values
from tests.analysis.calibration.test_declared import calibrated, stated

SCHEDULER = """\
algorithm                         default
schedule_interval                 0:0:20
maxujobs                          50
halftime                          48
compensation_factor               5.000000
weight_tickets_functional         0
weight_tickets_share              10000
weight_ticket                     0.010000
weight_waiting_time               0.000000
weight_urgency                    0.100000
weight_priority                   1.000000
max_reservation                   0
default_duration                  INFINITY
"""
QUEUES = """\
qname                 all.q
hostlist              @all
load_thresholds       np_load_avg=1.75
slots                 4,[n3=16],[@big=12]
user_lists            staff
subordinate_list      low.q=1
h_rt                  48:00:00
qname                 low.q
hostlist              n1 n2
slots                 2
h_rt                  INFINITY
group_name @all
hostlist n1 @big
group_name @big
hostlist n2 \\
         n3
"""
HOST = """\
hostname              {}
load_scaling          NONE
complex_values        {}
load_values           load_avg=3.354980,arch=lx-amd64, \\
                      num_proc=8,mem_total=32768.000000M
processors            8
"""
HOSTS = "".join(
    HOST.format(*each)
    for each in (("n1", "NONE"), ("n2", "slots=10,h_vmem=30G"), ("n3", "gpu=2(0 1),scratch=1T"), ("global", "matlab=4"))
)
PEOPLE = """\
name biology
oticket 0
fshare 300
acl NONE
name ann
oticket 0
fshare 200
delete_time 0
name    staff
type    ACL
fshare  0
entries ann,bob
"""


def tree(*nodes):
    keys = ("name", "type", "shares", "childnodes")
    lines = (f"id={n}\n" + "".join(map("{}={}\n".format, keys, node.split())) for n, node in enumerate(nodes))
    return "".join(lines)


def quotas(*rules, enabled="TRUE"):
    return f"{{\n   name         caps\n   enabled      {enabled}\n" + "".join(f"   limit  {r}\n" for r in rules) + "}\n"


TREE = tree("Root 0 1 1,4", "physics 1 75 2,3", "ann 0 20 NONE", "default 0 10 NONE", "biology 0 25 NONE")
QUOTAS = quotas("name big users ann to slots=20", "users {*} to slots=4")
CELL = (SCHEDULER, QUEUES, HOSTS, PEOPLE, TREE, QUOTAS)
SHARES = "SELECT account, parent, user_name, shares FROM rule_shares ORDER BY ALL"


def accounting(*jobs):
    """Return the lines of jobs of 100 s that came together, each given as its user, project and slots."""
    line = "all.q:n3:users:{}:job:{}:sge:0:1772323200:1772323200:1772323300:0:0:100" + ":0" * 17
    line += ":{}:defaultdepartment:smp:{}:0:1:0:0:NONE:0:NONE:0:0:0\n"
    return "".join(line.format(user, number, project, slots) for number, (user, project, slots) in enumerate(jobs, 1))


@pytest.fixture
def north(store):
    store.load_text(accounting(*[("ann", "physics", 4), ("bob", "NONE", 4)] * 2), site="north")
    return store


def test_the_site_has_the_queues_hosts_shares_and_quotas(north):
    load_rules(north, *CELL)
    site = calibrated(north)
    assert [(each.names, each.cores, each.memory_gib, each.gpus) for each in site.nodes] == [
        ("n1", 4, None, 0),
        ("n2", 10, 30, 0),
        ("n3", 16, None, 2),
    ]
    high, low = site.partitions
    assert (high.name, high.tier, high.preempt_mode, high.limits, len(high.nodes)) == ("all.q", 2, None, [], 3)
    assert (low.tier, low.preempt_mode, stated(low.limits), len(low.nodes)) == (1, "suspend", [{"cores": 4}], 2)
    assert stated(site.accounts) == [
        {"name": "biology", "shares": 25},
        {"name": "physics", "shares": 75, "users": {"ann": 2}},
    ]
    assert sorted(stated(site.scheduler.limits), key=str) == [
        {"per": "user", "jobs": 50},
        {"user": "ann", "cores": 20},
        {"user": "bob", "cores": 4},
    ]
    weights = site.scheduler.weights
    assert (site.scheduler.policy, weights.fair_share, weights.half_life_s) == ("weighted+greedy", 0.01, 48 * 3600)
    assert weights.size == pytest.approx(0.1 * 30 / 32)
    assert {
        "load_thresholds=np_load_avg=1.75 (partition all.q)",
        "user_lists (partition all.q)",
        "complex_values of hosts=scratch",
        "complex_values of the whole cell=matlab=4",
        "weight_priority=1.000000",
        "compensation_factor=5.000000",
    } < set(not_modelled(site))


def test_a_quota_holds_only_the_user_whom_no_earlier_rule_takes(north):
    load_rules(north, *CELL)
    with north.connect() as connection:
        waits = gridharvest.simulate(connection, gridharvest.calibrate(connection)).jobs["wait_s"]
    assert sorted(waits) == [10, 10, 10, 120]


def test_a_parallel_job_that_shows_only_its_first_host_runs_on_several(store):
    store.load_text(accounting(("ann", "physics", 20)), site="north")
    load_rules(store, *CELL)
    with store.connect() as connection:
        assert list(gridharvest.simulate(connection, gridharvest.calibrate(connection)).jobs["wait_s"]) == [10]


@pytest.mark.long
def test_reservations_make_it_backfill(north):
    reserving = SCHEDULER.replace("reservation                   0", "reservation 8").replace("INFINITY", "1:0:0")
    load_rules(north, reserving, QUEUES, HOSTS)
    scheduler = calibrated(north).scheduler
    assert scheduler.policy == "weighted+conservative"
    assert (scheduler.backfill_depth, scheduler.default_time_limit_s) == (8, 3600)


@pytest.mark.parametrize(
    ("rules", "limits", "exempt", "left_out"),
    [
        (["to slots=9"], [(None, None, None, "all", 9)], [], []),
        (["projects {*} queues all.q to slots=9"], [(None, None, "all.q", "account", 9)], [], []),
        (["users {@staff,!bob} to h_vmem=2k"], [("ann", None, None, "all", 2000)], [], []),
        (["users {*,!root} to gpu=1"], [(None, None, None, "user", 1)], ["root"], []),
        (
            ["users ann to slots=1", "users {@staff} to slots=2"],
            [("ann", None, None, "all", 1), ("bob", None, None, "all", 2)],
            [],
            [],
        ),
        (
            ["users @staff to slots=8", "users {*} to slots=2"],
            [(None, None, None, "user", 2)],
            ["ann", "bob"],
            ["caps/1"],
        ),
        (["queues low.q to slots=3", "users {*} to slots=2"], [(None, None, "low.q", "all", 3)], [], ["caps/2"]),
        (["pes mpi to slots=3", "users {*} to slots=2"], [], [], ["caps/1", "caps/2"]),
        (["users {*} hosts {*} to slots=2"], [], [], ["caps/1"]),
        (["users {@unread} to slots=2"], [], [], ["caps/1"]),
        (["users {*} to matlab=2"], [], [], ["caps/1"]),
    ],
    ids=lambda value: "; ".join(value) if value and " to " in f" {value[0]}" else "",
)
def test_a_quota_becomes_limits_or_is_named(store, rules, limits, exempt, left_out):
    load_rules(store, PEOPLE + quotas(*rules))
    assert values(store, "SELECT user_name, account, queue, per, most FROM rule_limits ORDER BY ALL") == limits
    assert values(store, "SELECT user_name FROM rule_exemptions ORDER BY ALL") == [(name,) for name in exempt]
    assert values(store, "SELECT value FROM rule_unmodelled ORDER BY ALL") == [(label,) for label in left_out]


@pytest.mark.parametrize(("enabled", "cores"), [("TRUE", [4, 3, 8]), ("FALSE", [4, 10, 16])])
def test_a_quota_for_each_host_sets_its_slots(store, enabled, cores):
    load_rules(store, QUEUES, HOSTS, quotas("hosts n2 to slots=3", "hosts {*} to slots=$num_proc", enabled=enabled))
    assert store.value("SELECT list(cores ORDER BY host) FROM rule_nodes") == cores


def test_memory_that_is_no_consumable_is_not_counted(store):
    complexes = "#name shortcut type relop requestable consumable default urgency\nh_vmem h_vmem MEMORY <= YES NO 0 0\n"
    load_rules(store, complexes, HOSTS, quotas("users {*} to h_vmem=1G"))
    assert values(store, "SELECT count(memory_bytes), (SELECT count(*) FROM rule_limits) FROM rule_nodes") == [(0, 0)]


def test_users_outside_projects_get_their_part_of_the_tree(store):
    nodes = ("Root 0 1 1,4,5", "staff 0 60 2,3", "ann 0 2 NONE", "bob 0 1 NONE", "default 0 10 NONE", "p 1 30 NONE")
    load_rules(store, tree(*nodes))
    assert values(store, SHARES) == [("p", None, None, 3), (None, None, "ann", 4), (None, None, "bob", 2)]


def test_functional_shares_apply_where_they_have_more_tickets(store):
    functional = SCHEDULER.replace("functional         0", "functional 20000")
    imported = load_rules(store, functional, PEOPLE, TREE, "execd_spool_dir /spool\nauto_user_fshare 100\n")
    assert values(store, SHARES) == [("biology", None, None, 3), (None, None, "ann", 2)]
    assert "weight_tickets_share" in imported.unmodelled


def test_one_file_from_a_terminal_on_windows_gives_the_same_rules(store):
    load_rules(store, *CELL)
    load_rules(store, "\ufeff" + "$ qconf\n\n".join(reversed(CELL)).replace("\n", " \r\n"), site="south")
    assert values(store, "SELECT DISTINCT count(*) FROM rule_records GROUP BY topic, kind, facts") == [(2,)]


def test_a_removed_user_leaves_the_names_of_quota_sets_too(north):
    load_rules(north, quotas("users bob to slots=1", "pes mpi to slots=2").replace("caps", "for_bob"))
    gridharvest.remove_user("bob", north.path)
    assert "bob" not in str(values(north, "SELECT facts FROM rule_records"))
    assert north.value("SELECT count(*) FROM rule_unmodelled") == 1


def test_a_folders_other_files_are_passed_over_and_named(store):
    folder = store.folder / "rules"
    folder.mkdir()
    for name, text in {"queues": QUEUES, "empty": "", "README": "Saved on Monday.\n"}.items():
        (folder / name).write_text(text)
    imported = gridharvest.import_rules(folder, store.path, site="north")
    assert imported.topics == ["partitions"]
    assert imported.notes[:2] == [
        f"passed over {folder / 'README'}: no rules were recognised",
        f"passed over {folder / 'empty'}: the file is empty",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (QUEUES.partition("group_name @big")[0], "line 1: the queue all.q names the host group @big"),
        (QUEUES.replace("slots                 2", "slots many"), "line 10: slots has 'many'"),
        (QUEUES.partition("subordinate_list")[0], "line 1: h_rt is missing; was the output cut short"),
        (QUEUES + QUEUES.replace("[n3=16]", "[n3=8]"), "differ on the queue all.q"),
        (QUOTAS.removesuffix("}\n"), "line 1: } is missing"),
        (quotas("users {*} to slots"), "line 4: expected a rule such as"),
        (TREE.partition("id=4")[0], "line 5: childnodes has '4'"),
        (tree("Root 0 1 1", "a 0 1 0"), "line 1: this node is in the share tree twice"),
    ],
    ids=["host group", "no number", "cut short", "two versions", "open set", "no amount", "cut tree", "circle"],
)
def test_what_cannot_be_read_is_refused(store, text, message):
    with pytest.raises(gridharvest.InputError, match=f"0.txt.*{message}"):
        load_rules(store, text)
