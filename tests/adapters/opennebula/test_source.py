"""Against a mock of OpenNebula's XML-RPC interface, with the selection rule of its `dump_acct`."""

import time
import xmlrpc.client
from datetime import UTC, datetime

import pytest

from tests.adapters.opennebula.samples import HOSTS, accounting, history, in_state
from tests.support.http_server import serving
from tests.support.sources import check, harvest
from tests.support.store import assert_has

pytestmark = pytest.mark.long

DAY = 86400


class Frontend:
    def __init__(self):
        self.records, self.fault = {}, None

    def put(self, vm, seq, start, end, **fields):
        self.records[vm, seq] = (start, fields.get("ETIME", end and end + 10), history(vm, seq, start, end, **fields))

    def answer(self, request):
        (secret, *arguments), method = xmlrpc.client.loads(request.body)
        if self.fault:
            return 200, self.fault
        if secret != "ann:s3cret":
            reply = [False, f"[{method}] User couldn't be authenticated: {secret}", 256]
        elif method == "one.hostpool.info":
            reply = [True, HOSTS, 0]
        else:
            assert method == "one.vmpool.accounting"
            _, first, last = arguments
            chosen = [
                text
                for _, (start, end, text) in sorted(self.records.items())
                if (end > first or end == 0) and (last == -1 or start < last)
            ]
            reply = [True, accounting(*chosen), 0]
        return 200, xmlrpc.client.dumps((reply,), methodresponse=True).encode()


@pytest.fixture
def one(monkeypatch):
    monkeypatch.setenv("ONE", "ann:s3cret")
    mock = Frontend()
    with serving(mock.answer) as url:
        mock.source = {
            "name": "one",
            "type": "opennebula",
            "url": f"{url}/RPC2",
            "auth": {"env": "ONE"},
            "window": "15d",
        }
        yield mock


def test_records_that_touch_many_windows_are_counted_once(store, one):
    now = int(time.time())
    one.put(1, 0, now - 29 * DAY, now - 20 * DAY, received=100, ACTION=2)
    one.put(1, 1, now - 20 * DAY, now - DAY, received=250)
    one.put(2, 0, now - 400 * DAY, 0, received=70)
    outcome = harvest(store, one.source)
    assert (outcome.error, outcome.added) == (None, 3)
    first, second, running = store.jobs()
    assert_has(first, wall_s=9 * DAY - 100, net_rx_bytes=100, native_state="live-migrate", cpu_model="AMD EPYC 7302")
    assert_has(second, wall_s=19 * DAY - 100, net_rx_bytes=250, attempt=2)
    assert_has(running, ended_at=None, net_rx_bytes=None)
    assert 0 <= running["wall_s"] - (400 * DAY - 100) <= time.time() - now
    assert_has(*store.rows("FROM hosts"), host="hv1", cores=32, memory_bytes=2**30)

    again = harvest(store, one.source)
    assert (again.error, again.added, again.updated) == (None, 0, 0)

    one.put(2, 0, now - 400 * DAY, now - 20, received=90)
    assert harvest(store, one.source).added == 0
    assert_has(store.job("2"), state="completed", wall_s=400 * DAY - 120, net_rx_bytes=90)


def test_windows_shorter_than_the_records_change_nothing(store, one):
    now = int(time.time())
    start = now - 5 * DAY
    one.put(1, 0, start, start + DAY, received=100, ACTION=21, ETIME=start + DAY)
    one.put(1, 1, start + DAY, start + 2 * DAY, received=250, ACTION=25, ETIME=start + 3 * DAY, copy=in_state(8))
    snapshot = {"RSTIME": start + 3 * DAY, "ACTION": 50, "copy": in_state(3, 70)}
    one.put(1, 2, start + 3 * DAY, start + 3 * DAY + 600, ETIME=start + 4 * DAY, **snapshot)
    source = one.source | {"window": "10h", "since": datetime.fromtimestamp(start - 60, UTC).isoformat()}
    assert harvest(store, source).added == 3
    jobs = store.jobs()
    assert [(job["wall_s"], job["net_rx_bytes"]) for job in jobs] == [(DAY - 100, 100), (DAY - 100, 150), (0, None)]
    assert [job["started_at"].timestamp() - start for job in jobs] == [100, DAY + 100, 3 * DAY]

    again = harvest(store, source | {"overlap": "4d"})
    assert (again.error, again.added, again.updated, store.jobs()) == (None, 0, 0, jobs)


def test_a_boot_that_is_retried_runs_on_in_its_row(store, one):
    start = int(time.time()) - DAY
    one.put(1, 0, start, start + 105, ETIME=0, ACTION=0)
    harvest(store, one.source)
    assert_has(store.job(), state="unknown", ended_at=None, wall_s=None)
    one.put(1, 0, start, 0, ACTION=0)
    harvest(store, one.source | {"recount": "0.001s"})
    assert_has(store.job(), native_state="running", ended_at=None)
    assert store.job()["wall_s"] >= DAY - 100


def test_check_says_how_much_the_user_sees(store, one):
    start = int(time.time()) - DAY
    one.put(2, 0, start, 0)
    one.put(3, 0, start, start + 500, ETIME=0, ACTION=19)
    one.put(4, 1, start, 0, ACTION=19, copy=in_state(3, 70))
    one.put(5, 0, start, 0, RSTIME=0)
    assert "1 running VMs and 1 hosts" in check(store, one.source).message


def test_a_refused_login_is_an_error_without_the_password(store, one, monkeypatch):
    monkeypatch.setenv("ONE", "ann:wr0ng")
    error = harvest(store, one.source).error
    assert "couldn't be authenticated" in error
    assert "wr0ng" not in error


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (b"<html>Sunstone", "/RPC2"),
        (xmlrpc.client.dumps(xmlrpc.client.Fault(-506, "not defined")).encode(), "not defined"),
    ],
)
def test_other_replies_name_the_cause(store, one, reply, message):
    one.fault = reply
    assert message in check(store, one.source).message
