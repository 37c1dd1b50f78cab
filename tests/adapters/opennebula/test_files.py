import json

import pytest

import gridharvest
from gridharvest.adapters.errors import InputError
from tests.adapters.opennebula.samples import START, accounting, history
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
