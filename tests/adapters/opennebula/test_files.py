import json

import pytest

import gridharvest
from gridharvest.common.errors import InputError
from tests.adapters.opennebula.samples import HOSTS, START, accounting, history, in_state
from tests.support.shared import shared
from tests.support.store import assert_has, utc


def in_order(store):
    return store.rows("FROM jobs ORDER BY job_id, submitted_at")


def test_a_record_is_its_running_time_and_its_owners_request(store):
    store.load_text(accounting(history(received=50)))
    job = store.job("7")
    assert_has(job, kind="vm", state="completed", native_state="terminate", user_name="ann", group_name="physics")
    assert_has(job, wall_s=900, wait_s=130, cores=4, requested_memory_bytes=2**31, host="hv1", job_name="wörker-7")
    assert_has(job, cpu_s=None, max_rss_bytes=None, cpu_model=None, net_rx_bytes=50, net_tx_bytes=None)
    assert json.loads(job["extra"]) == {"sequence": 0, "cpu_share": 0.5}


def test_network_counters_carry_over_and_may_restart(store):
    counters = {0: 100, 1: 250, 2: 40, 4: 90}
    records = (history(7, n, START + n * 1010, START + n * 1010 + 1000, received=rx) for n, rx in counters.items())
    store.load_text(accounting(*records))
    assert [job["net_rx_bytes"] for job in in_order(store)] == [100, 150, 40, None]
    assert [json.loads(job["extra"])["sequence"] for job in in_order(store)] == list(counters)


def two_records(action, **second):
    first = history(7, 0, ACTION=action, ETIME=START + 1000, received=200)
    return accounting(first, history(7, 1, START + 1000, START + 9000, RSTIME=START + 1000, received=300, **second))


@pytest.mark.parametrize(
    ("action", "received"),
    [*((action, 300) for action in (1, 2, 5, 6, 9, 10, 19, 20, 44, 48, 49)), (21, 100), (50, 100), (24, None)],
)
def test_counters_start_anew_in_a_new_domain(store, action, received):
    store.load_text(two_records(action))
    assert [job["net_rx_bytes"] for job in in_order(store)] == [200, received]


@pytest.mark.parametrize(("sampled", "received"), [(990, None), (1030, None), (8970, 300)])
def test_only_a_sample_from_the_end_of_a_record_gives_its_traffic(store, sampled, received):
    store.load_text(two_records(2, copy=f"<LAST_POLL>{START + sampled}</LAST_POLL>"))
    assert in_order(store)[1]["net_rx_bytes"] == received


@pytest.mark.long
@pytest.mark.parametrize(
    "failure",
    [
        {"ETIME": 0, "ACTION": 0, "copy": in_state(3, 1)},
        {"ETIME": 0, "ACTION": 0, "copy": in_state(3, 36)},
        {"ETIME": 0, "ACTION": 1, "copy": in_state(3, 7)},
        {"ETIME": START + 105, "ACTION": 0, "copy": in_state(3, 31)},
        {"ETIME": START + 105, "ACTION": 0, "copy": in_state(3, 48)},
    ],
    ids=["first boot", "seen in its failure state", "after a migration", "undeployed", "stopped"],
)
def test_a_failed_boot_is_not_over_and_its_retry_is_the_same_record(store, failure):
    store.load_text(accounting(history(end=START + 105, **failure)), name="1.xml")
    assert_has(store.job(), state="unknown", native_state="boot failed, may be retried", ended_at=None, wall_s=None)
    store.load_text(accounting(history(end=0, ACTION=0)), name="2.xml")
    assert_has(store.job(), state="unknown", native_state="running", ended_at=None, failure_reason=None)
    store.load_text(accounting(history()), name="3.xml")
    assert_has(store.job(), state="completed", wall_s=900)


def test_a_resume_that_failed_and_a_vm_removed_by_force_are_not_completed(store):
    store.load_text(accounting(history(7, ACTION=11, ETIME=0), history(8, ACTION=13)))
    assert_has(store.job("7"), state="failed", failure_reason="boot failed")
    assert_has(store.job("8"), state="cancelled", native_state="delete")
    assert "failed boot" in store.job("8")["suspect"]


def test_work_on_a_powered_off_vm_is_no_running_time(store):
    def opened(seq, start, end, closed, action, copy, **more):
        times = {"RSTIME": START + start, "ETIME": closed and START + closed}
        return history(7, seq, START + start, START + end, ACTION=action, copy=copy, **times, **more)

    ran_and_was_powered_off = opened(0, 0, 1000, 5000, 25, in_state(8), received=200)
    snapshot = opened(1, 5000, 5600, 6000, 25, in_state(8), received=200)
    second_snapshot = opened(2, 6000, 6700, 7000, 19, in_state(3, 51), received=200)
    resumed = opened(3, 7000, 9000, 0, 19, in_state(3, 20), received=300)
    store.load_text(accounting(ran_and_was_powered_off, snapshot, second_snapshot, resumed))
    assert [(job["wall_s"], job["net_rx_bytes"], job["native_state"]) for job in in_order(store)] == [
        (1000, 200, "disk-snapshot-create"),
        (0, None, "not running"),
        (0, None, "not running"),
        (2000, 300, "poweroff"),
    ]


def test_two_clouds_vms_with_one_id_at_one_site_stay_apart(store):
    store.load_text(accounting(history()), name="one.xml")
    store.load_text(accounting(history(start=START + 40)), name="other.xml")
    assert sorted(job["wall_s"] for job in store.jobs()) == [860, 900]


def test_gpus_and_requirements(store):
    gpu = "<PCI><CLASS>0302</CLASS><VENDOR>10de</VENDOR><DEVICE>1eb8</DEVICE></PCI>"
    other = "<PCI><CLASS>0200</CLASS><VENDOR>8086</VENDOR></PCI>"
    wish = '<USER_TEMPLATE><SCHED_REQUIREMENTS>CLUSTER = "gpu"</SCHED_REQUIREMENTS></USER_TEMPLATE>'
    unclear = "<PCI><VENDOR>10de</VENDOR></PCI>"
    store.load_text(accounting(history(7, vcpu=gpu * 2 + other, copy=wish), history(8), history(9, vcpu=unclear)))
    assert_has(store.job("7"), gpus=2, gpu_model="10de:1eb8", constraints='CLUSTER = "gpu"')
    assert [job["gpus"] for job in store.jobs()] == [2, 0, None]


def test_an_unreadable_memory_or_counter_costs_only_itself(store):
    assert store.load_text(accounting(history(received="many").replace("2048", "2 GB"))).rejected == 0
    assert_has(store.job(), wall_s=900, cores=4, requested_memory_bytes=None, net_rx_bytes=None)
    assert json.loads(store.job()["extra"])["unreadable"] == 'MEMORY: cannot read "2 GB"; NETRX: cannot read "many"'


def test_zero_is_not_1970_and_an_open_record_stays_one_record(store):
    assert store.load_text(accounting(history(end=0, RSTIME=0))).added == 0
    store.load_text(accounting(history(end=0, ACTION=0)))
    assert_has(store.job(), state="unknown", native_state="running", ended_at=None, wall_s=None)
    store.load_text(accounting(history()))
    assert_has(store.job(), state="completed", wall_s=900)


def test_every_part_of_the_vm_is_optional(store):
    bare = history(8).partition("<VM>")[0] + "<VM/></HISTORY>"
    text = accounting(history(7, vcpu=""), bare).replace(">", ' xmlns="http://opennebula.org/XMLSchema">', 1)
    store.load_text('<?xml version="1.0" encoding="UTF-8"?>\n' + text)
    assert [(job["cores"], job["wall_s"]) for job in store.jobs()] == [(1, 900), (None, 900)]


def test_a_reject_keeps_nothing_of_the_template(store):
    store.load_text(accounting(history(7), history(8, RSTIME="x")))
    assert "s3cret" not in str(store.rows("FROM rejects") + store.jobs())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (accounting(history())[:-30], "not readable as XML.*line 7"),
        ('<!DOCTYPE VM [<!ENTITY a "b">]><VM>&a;</VM>', "entity definitions"),
        ("<VM>" * 1000, "nested too deeply"),
    ],
)
def test_bad_xml_names_the_cause(store, text, message):
    with pytest.raises(InputError, match=message):
        store.load_text(text, format="opennebula")


def test_a_hosts_gpus_and_features(store):
    (store.folder / "hosts.xml").write_text(HOSTS)
    (host,) = gridharvest.import_hosts([store.folder / "hosts.xml"], store.path)
    assert (host.gpus, host.gpu_model, host.features) == (1, "TU104GL [Tesla T4]", ("avx2", "svm"))


def test_a_real_vm(store):
    store.load(shared("data/opennebula/vm.xml"))
    failed, ran = in_order(store)
    assert_has(failed, job_id="36551", state="failed", started_at=None, wall_s=None, net_rx_bytes=None)
    assert_has(ran, started_at=utc("2013-11-06 12:41:14"), wall_s=596, cores=1, net_tx_bytes=43557888)


def test_a_real_host_is_for_import_hosts(store):
    file = shared("data/opennebula/host.xml")
    with pytest.raises(InputError, match=r"host list.*gridharvest import-hosts"):
        store.load(file)
    assert store.load(file.parent).added == 2
    (host,) = gridharvest.import_hosts([file], store.path)
    assert (host.cores, host.memory_bytes) == (32, 57674040 * 1024)
    assert store.value("SELECT cpu_model FROM hosts") == "Intel Xeon E5-2650 v2"
