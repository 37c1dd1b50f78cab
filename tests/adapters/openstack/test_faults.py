"""What the real cloud will not show on demand, against a mock."""

import json
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

import pytest

from gridharvest.adapters.backends.openstack.sources import OpenStackSource
from tests.adapters.openstack.samples import server
from tests.support.http_server import serving
from tests.support.sources import check, harvest


class Cloud:
    def __init__(self):
        self.logins, self.oldest_token, self.newest, self.regions, self.links = 0, 1, 100, ["one"], []
        self.list = lambda changes_since: [server("a")]

    def answer(self, request):
        path = urlsplit(request.path).path
        if path == "/v3/auth/tokens":
            self.logins += 1
            endpoints = [
                {"interface": "public", "region_id": name, "url": f"{self.url}/{name}"} for name in self.regions
            ]
            token = {"user": {"id": "u1", "name": "ann"}, "project": {"id": "p1", "name": "physics"}}
            token["expires_at"] = "2100-01-01T00:00:00Z"
            token["catalog"] = [{"type": "compute", "endpoints": endpoints}]
            return 201, json.dumps({"token": token}).encode(), {"X-Subject-Token": self.logins}
        if int(request.headers["X-Auth-Token"]) < self.oldest_token:
            return 401, b"{}"
        if int(request.headers["OpenStack-API-Version"].partition(".")[2]) > self.newest:
            return 406, b'{"computeFault": {"message": "Minimum is 2.1 and maximum is 2.%d."}}' % self.newest
        if path == "/one/servers/detail":
            (changes_since,) = parse_qs(urlsplit(request.path).query).get("changes-since", [None])
            return 200, json.dumps({"servers": self.list(changes_since), "servers_links": self.links}).encode()
        return 403, b"{}"


@pytest.fixture
def cloud(monkeypatch):
    monkeypatch.setenv("SECRET", "s3cret")
    mock = Cloud()
    with serving(mock.answer) as mock.url:
        credential = {"application_credential_id": "1", "application_credential_secret": {"env": "SECRET"}}
        mock.source = {"name": "cloud", "type": "openstack", "auth_url": mock.url, **credential}
        yield mock


def test_an_expired_token_is_renewed(store, cloud):
    cloud.oldest_token = 2
    assert check(store, cloud.source).ok
    assert cloud.logins == 2


def test_an_older_cloud_gets_its_own_newest_microversion(store, cloud):
    cloud.newest = 79
    assert "Nova 2.79" in check(store, cloud.source).message


def test_several_regions_need_a_choice(store, cloud):
    cloud.regions = ["two", "one"]
    assert "one, two" in check(store, cloud.source).message
    assert check(store, cloud.source | {"region": "one"}).ok


def test_paging_that_never_ends_is_an_error(store, cloud):
    cloud.links = [{"rel": "next", "href": f"{cloud.url}/elsewhere"}]
    assert "same page" in harvest(store, cloud.source).error


class Cell:
    """The cloud's one cell, harvested on a clock that counts minutes."""

    ORIGIN = datetime(2026, 5, 1, tzinfo=UTC)

    def __init__(self, cloud):
        self.source, self.cursor = OpenStackSource(**cloud.source), {}
        self.servers, self.is_down, self.has_stubs, self.asked = {}, False, False, []
        cloud.list = self.list

    def stamp(self, minute):
        return f"{self.ORIGIN + timedelta(minutes=minute):%FT%TZ}"

    def put(self, id, status, minute):
        self.servers[id] = server(id, status=status, updated=self.stamp(minute))

    def list(self, changes_since):
        self.asked.append(changes_since)
        existing = [server for server in self.servers.values() if server["status"] != "DELETED"]
        if self.is_down:
            stubs = [{"id": server["id"], "status": "UNKNOWN", "created": server["created"]} for server in existing]
            return stubs if self.has_stubs and not changes_since else []
        if changes_since:
            return [server for server in self.servers.values() if server["updated"] >= changes_since]
        return existing

    def harvest(self, *minutes):
        """The ids that came as deleted, and the gaps."""
        deleted, gaps = set(), []
        for minute in minutes:
            for step in self.source.fetch(self.cursor, self.ORIGIN + timedelta(minutes=minute)):
                for batch in step.batches:
                    deleted |= {
                        row["id"] for row in batch.tables["instances"].to_pylist() if row["status"] == "DELETED"
                    }
                self.cursor = json.loads(json.dumps(step.cursor))
                gaps += filter(None, [step.gap])
        return deleted, gaps


@pytest.mark.parametrize(
    ("outage", "afterwards"),
    [((10, 30, 50), (55, 60)), ((50, 100, 200, 300, 400), (401,))],
    ids=["between two recounts", "over several recounts"],
)
def test_what_happened_while_a_cell_was_left_out_comes_afterwards(cloud, outage, afterwards):
    cell = Cell(cloud)
    cell.put("old", "ACTIVE", -100)
    cell.harvest(0)
    cell.is_down = True
    cell.put("old", "DELETED", 5)
    cell.put("brief", "DELETED", 6)
    assert cell.harvest(*outage) == (set(), [])
    cell.is_down = False
    assert cell.harvest(*afterwards) == ({"old", "brief"}, [])

    cell.harvest(1000, 1100, 1200)
    cell.asked.clear()
    cell.harvest(1201)
    assert list(filter(None, cell.asked)) == [cell.stamp(1170)]


def test_a_first_harvest_knows_a_missing_cell_by_its_stubs(cloud):
    cell = Cell(cloud)
    cell.put("running", "ACTIVE", -5000)
    cell.put("over", "DELETED", -4000)
    cell.is_down = cell.has_stubs = True
    cell.harvest(0, 100)
    cell.is_down = False
    assert cell.harvest(101) == ({"over"}, [])


def test_an_instance_that_never_comes_back_is_one_gap(cloud):
    cell = Cell(cloud)
    cell.put("archived", "ACTIVE", -100)
    cell.harvest(0)
    cell.servers.clear()
    assert cell.harvest(60, 6 * 1440) == (set(), [])
    (gap,) = cell.harvest(8 * 1440, 9 * 1440, 20 * 1440)[1]
    assert "archived" in gap
