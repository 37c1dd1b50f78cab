"""HTCondor's rules, from samples in the form that HTCondor 23.9 prints."""

import json

import pytest

import gridharvest
from gridharvest.analysis.calibration.declared.site import not_modelled
from tests.adapters.slurm.rule_samples import load_rules, values
from tests.analysis.calibration.test_declared import calibrated, stated
from tests.support.batch_servers import fake_tool
from tests.support.sources import harvest

SETTINGS = """\
# Configuration from negotiator on condor@cm.example.org <192.0.2.1:9618>
ARC_GAHP_COMMAND_LIMIT = 1000
CLAIM_WORKLIFE = 0
GROUP_ACCEPT_SURPLUS = false
GROUP_ACCEPT_SURPLUS_physics.lab = True
GROUP_NAMES = physics.lab, physics, biology, \\
    lost.child
GROUP_QUOTA_physics = $(HALF) - 2
GROUP_QUOTA_DYNAMIC_physics.lab = 0.25
GROUP_QUOTA_DYNAMIC_BIOLOGY = 0.5
HALF = 20 / 2
JOB_ROUTER_ROUTE_Batch @=end
   GROUP_NAMES = wrong
@end
MATLAB_LIMIT = 5
NEGOTIATOR_INTERVAL = 30
POOL_PASSWORD = hunter2
PREEMPTION_REQUIREMENTS = RemoteOwner == "mallory"
PRIORITY_HALFLIFE = 3600
"""
PARTITIONABLE = {"SlotType": "Partitionable", "TotalCpus": 8.0, "TotalSlotCpus": 8, "TotalMemory": 16384, "Start": True}
STATIC = {"Machine": "b", "SlotType": "Static", "TotalCpus": 16.0, "TotalSlotCpus": 6, "TotalMemory": 8192}
SLOT_ADS = [
    PARTITIONABLE | {"Machine": "a", "TotalGPUs": 2},
    PARTITIONABLE | {"Machine": "a", "SlotType": "Dynamic", "TotalSlotCpus": 1, "GPUs_DeviceName": "A100"},
    STATIC,
    STATIC | {"Start": '/Expr(Owner == "mallory")/'},
]
CUSTOMERS = [
    {"Name": "<none>", "IsAccountingGroup": True, "SubtreeQuota": 20.0, "SurplusPolicy": "byquota"},
    {"Name": "physics", "IsAccountingGroup": True, "SubtreeQuota": 8.0, "SurplusPolicy": "no"},
    {"Name": "physics.ann@example.org", "AccountingGroup": "physics", "PriorityFactor": 4000.0, "Ceiling": -1},
    {"Name": "physics.bob@example.org", "AccountingGroup": "physics", "PriorityFactor": 1000.0, "Ceiling": 3},
    {"Name": "cat@example.org", "AccountingGroup": "<none>", "PriorityFactor": 10.0, "Floor": 2},
]


def long_form(ad, suffix=""):
    def text(value):
        return value[6:-2] if str(value).startswith("/Expr(") else json.dumps(value)

    return "".join(f"{name}{suffix} = {text(value)}\n" for name, value in ad.items())


SLOTS = "\n".join(map(long_form, SLOT_ADS))
PRIORITIES = "".join(sorted("".join(long_form(ad, n) for n, ad in enumerate(CUSTOMERS, 1)).splitlines(keepends=True)))
SHARES = "SELECT account, parent, user_name, shares FROM rule_shares WHERE valid_to IS NULL ORDER BY ALL"
LIMITS = "SELECT account, user_name, resource, most FROM rule_limits WHERE valid_to IS NULL ORDER BY ALL"
EVERYTHING = "SELECT topic, kind, facts FROM rule_records ORDER BY ALL"


@pytest.fixture
def north(store):
    """Has four jobs of 100 s on two cores, which came together."""
    times = {"QDate": 1772323200, "JobStartDate": 1772323200, "CompletionDate": 1772323300, "RemoteWallClockTime": 100}
    job = {"ClusterId": 1, "JobStatus": 4, "ExitCode": 0, "RequestCpus": 2, "Owner": "bob", "AcctGroup": "physics"}
    store.load_text("\n".join(long_form(job | times | {"ProcId": number}) for number in range(4)), site="north")
    return store


def test_the_site_has_the_slots_quotas_and_priority_factors(north):
    load_rules(north, PRIORITIES, SLOTS, SETTINGS)
    site = calibrated(north)
    assert [(each.names, each.cores, each.memory_gib, each.gpus, each.gpu_model) for each in site.nodes] == [
        ("a", 8, 16, 2, "A100"),
        ("b", 12, 8, 0, None),
    ]
    biology, physics, lab = stated(site.accounts)
    # Half of what the static quota leaves of 20 cores.
    assert biology == {"name": "biology", "shares": 6, "limits": [{"cores": 6}]}
    assert sorted(physics.pop("limits"), key=len) == [{"cores": 8}, {"user": "bob", "cores": 3}]
    assert physics == {"name": "physics", "shares": 8, "users": {"ann": 0.5}}
    assert lab == {"name": "physics.lab", "parent": "physics", "shares": 2}
    assert site.users == {"cat": 10}
    scheduler = site.scheduler
    assert (scheduler.policy, scheduler.dispatch_delay_s, scheduler.weights.half_life_s) == (
        "weighted+greedy",
        15,
        3600,
    )


def test_a_ceiling_holds_jobs_back(north):
    load_rules(north, PRIORITIES, SLOTS, SETTINGS)
    with north.connect() as connection:
        waits = gridharvest.simulate(connection, gridharvest.calibrate(connection)).jobs["wait_s"]
    assert sorted(waits) == [15, 130, 245, 360]


def test_other_settings_are_named_and_no_secret_or_expression_is_stored(north):
    load_rules(north, PRIORITIES, SLOTS, SETTINGS)
    named = not_modelled(calibrated(north))
    assert {"MATLAB_LIMIT=5", "PREEMPTION_REQUIREMENTS", "START", "Floor=2"} < set(named)
    assert "that a dynamic quota grows with the pool (account biology)" in named
    assert not any("ARC_GAHP" in words or "CLAIM_WORKLIFE" in words or "no listing" in words for words in named)
    assert not any(word in str(values(north, EVERYTHING)) for word in ("hunter2", "mallory"))


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("GROUP_QUOTA_biology = 32", [("biology", "cores", 32), ("physics", "cores", 8)]),
        (
            "GROUP_QUOTA_biology = 32\nNEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION = false",
            [("biology", "cores", 16), ("physics", "cores", 4)],
        ),
        (
            "GROUP_QUOTA_physics =\nGROUP_QUOTA_DYNAMIC_physics = 0.75",
            [("biology", "cores", 8), ("physics", "cores", 12)],
        ),
        ("negotiator.group_autoregroup_physics = true", [("biology", "cores", 6)]),
        (
            "GROUP_NAMES = $(GROUP_NAMES) new\nGROUP_ACCEPT_SURPLUS = T\nGROUP_ACCEPT_SURPLUS_new = F",
            [("new", "cores", 0)],
        ),
        ("SLOT_WEIGHT = 1", [("biology", "jobs", 6), ("physics", "jobs", 8)]),
        ("SLOT_WEIGHT = Cpus * HS06", []),
    ],
    ids=["oversubscribed", "scaled", "fractions over 1", "autoregroup", "no quota", "counted slots", "own weight"],
)
def test_quotas_are_worked_out_as_the_negotiator_does(store, more, expected):
    load_rules(store, f"{SETTINGS}{more}\n", SLOTS)
    assert values(store, "SELECT account, resource, most FROM rule_limits ORDER BY ALL") == expected


def test_a_quota_that_cannot_be_worked_out_is_named_and_caps_nothing(store):
    imported = load_rules(store, f"{SETTINGS}HALF = $RANDOM_INTEGER(1, 9)\n")
    assert values(store, LIMITS) == []
    assert "GROUP_QUOTA_physics (it is no plain number or truth value)" in imported.unmodelled
    assert "caps from dynamic quotas (no slots were read with them)" in imported.unmodelled


def test_the_accountant_gives_the_groups_where_the_configuration_is_not_the_central_managers(store):
    load_rules(store, "CONDOR_HOST = cm.example.org\nDEFAULT_PRIO_FACTOR = 4000\n", PRIORITIES)
    assert values(store, LIMITS) == [("physics", "bob", "cores", 3), ("physics", None, "cores", 8)]
    assert values(store, SHARES) == [("physics", None, "bob", 2), ("physics", None, None, 8), (None, None, "cat", 20)]


def test_other_forms_and_files_saved_on_windows_give_the_same_rules(store):
    load_rules(store, SETTINGS, SLOTS, PRIORITIES)
    others = (SETTINGS, json.dumps(SLOT_ADS, indent=2), "\n".join(map(long_form, CUSTOMERS)))
    load_rules(store, *("\ufeff" + text.replace("\n", "\r\n") for text in others), site="south")
    assert values(store, "SELECT DISTINCT count(*) FROM rule_records GROUP BY topic, kind, facts") == [(2,)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Last Priority Update:  1/4  21:32\n", "the table of condor_userprio.*-long"),
        (SETTINGS + SLOTS, "both settings and slots"),
        ("CONDOR_HOST = cm\ninclude : more.conf\n", "line 2: `include` is not followed"),
        ("GROUP_NAMES = $(A)\nA = $(B)\nB = $(A) $(A)\n", "the macros in GROUP_NAMES refer to each other"),
        (PRIORITIES.replace("4000.0", "high"), r"line \d+: PriorityFactor is 'high'"),
        (PRIORITIES.partition("PriorityFactor4")[0], "has no PriorityFactor; was the output cut short"),
    ],
    ids=["table", "joined", "include", "circle", "no number", "cut short"],
)
def test_what_cannot_be_read_is_refused(store, text, message):
    with pytest.raises(gridharvest.InputError, match=f"0.txt.*{message}"):
        load_rules(store, text)


@pytest.mark.parametrize("failing", ["config_val", "userprio"])
def test_a_tool_that_fails_is_a_warning_and_ends_no_rule(store, failing):
    for tool, text in {"config_val": SETTINGS, "status": SLOTS, "userprio": PRIORITIES, "history": ""}.items():
        (store.folder / tool).write_text(text)
        fake_tool(store.folder, f"condor_{tool}", f"cat {store.folder / tool}")
    source = {"name": "north", "type": "htcondor", "tools": str(store.folder), "watch_queue": False}
    assert harvest(store, source).warnings == []
    before = values(store, SHARES), values(store, LIMITS)
    assert len(before[0]) == 5
    fake_tool(store.folder, f"condor_{failing}", "echo no answer >&2; exit 1")
    (warning,) = harvest(store, source).warnings
    assert f"condor_{failing} exited with status 1: no answer" in warning
    assert (values(store, SHARES), values(store, LIMITS)) == before
