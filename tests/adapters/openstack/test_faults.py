"""What the real cloud will not show on demand, against a mock."""

import json
from urllib.parse import urlsplit

import pytest

from gridharvest.adapters.backends.openstack.login import from_clouds_file
from gridharvest.adapters.errors import InputError
from tests.adapters.openstack.samples import listing, server
from tests.support.http_server import serving
from tests.support.sources import check, harvest


class Cloud:
    def __init__(self):
        self.logins, self.oldest_token, self.newest, self.regions, self.links = 0, 1, 100, ["one"], []

    def answer(self, request):
        path = urlsplit(request.path).path
        if path == "/v3/auth/tokens":
            self.logins += 1
            endpoints = [
                {"interface": "public", "region_id": name, "url": f"{self.url}/{name}"} for name in self.regions
            ]
            token = {"user": {"id": "u1", "name": "ann"}, "project": {"id": "p1", "name": "physics"}}
            token["catalog"] = [{"type": "compute", "endpoints": endpoints}]
            return 201, json.dumps({"token": token}).encode(), {"X-Subject-Token": self.logins}
        if int(request.headers["X-Auth-Token"]) < self.oldest_token:
            return 401, b"{}"
        if int(request.headers["OpenStack-API-Version"].partition(".")[2]) > self.newest:
            return 406, b'{"computeFault": {"message": "Minimum is 2.1 and maximum is 2.%d."}}' % self.newest
        if path == "/one/servers/detail":
            return 200, json.dumps(json.loads(listing(server("a"))) | {"servers_links": self.links}).encode()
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


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('clouds:\n  c:\n    auth:\n      password: "s3cret\n', "not valid YAML"),
        ("clouds:\n  c:\n    auth: {password: s3cret, auth_url: x, username: ann}\n", "no auth.project_name"),
        ("clouds:\n  d: {}\n", "no cloud 'c'; it has d"),
        ("clouds:\n  c:\n    auth: s3cret\n", "auth"),
    ],
)
def test_a_mistake_in_clouds_yaml_is_named_without_its_secret(tmp_path, text, message):
    (tmp_path / "clouds.yaml").write_text(text)
    with pytest.raises(InputError, match=message) as caught:
        from_clouds_file("c", tmp_path / "clouds.yaml")
    assert "s3cret" not in str(caught.value)


def test_a_password_that_looks_like_a_number_stays_as_typed(tmp_path):
    (tmp_path / "clouds.yaml").write_text(
        "clouds: {c: {auth: {password: 0010, auth_url: x, user_id: 1, project_id: 2}}}"
    )
    identity = from_clouds_file("c", tmp_path / "clouds.yaml").request()["auth"]["identity"]
    assert identity["password"]["user"] == {"id": "1", "password": "0010"}
