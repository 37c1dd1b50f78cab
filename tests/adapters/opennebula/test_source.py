"""Against a mock of OpenNebula's XML-RPC interface, with the selection rule of its `dump_acct`."""

import time
import xmlrpc.client

import pytest

from tests.adapters.opennebula.samples import HOSTS, accounting, history
from tests.support.http_server import serving
from tests.support.sources import check, harvest
from tests.support.store import assert_has

DAY = 86400


class Frontend:
    def __init__(self):
        self.records, self.fault = {}, None

    def put(self, vm, seq, start, end, **fields):
        self.records[vm, seq] = (start, end and end + 10, history(vm, seq, start, end, **fields))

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
    assert_has(second, wall_s=19 * DAY - 100, net_rx_bytes=150, attempt=2)
    assert_has(running, ended_at=None, net_rx_bytes=None)
    assert 0 <= running["wall_s"] - (400 * DAY - 100) <= time.time() - now
    assert_has(*store.rows("FROM hosts"), host="hv1", cores=32, memory_bytes=2**30)

    again = harvest(store, one.source)
    assert (again.error, again.added, again.updated) == (None, 0, 0)

    one.put(2, 0, now - 400 * DAY, now - 20, received=90)
    assert harvest(store, one.source).added == 0
    assert_has(store.job("2"), state="completed", wall_s=400 * DAY - 120, net_rx_bytes=90)


def test_check_says_how_much_the_user_sees(store, one):
    one.put(2, 0, int(time.time()) - DAY, 0)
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
