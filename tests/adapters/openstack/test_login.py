"""The logins of clouds.yaml, against a mock of Keystone and of an identity provider."""

import json
import logging
from base64 import b64encode

import pytest

from tests.support.http_server import serving
from tests.support.sources import check

ACCESS_TOKEN = "access-0123456789"
CLIENT_SECRET = "client-0123456789"
PASSWORD = "{auth_url: URL, username: ann, password: s3cret, project_name: physics}"
FEDERATED = "auth_url: URL, identity_provider: egi, protocol: openid, project_name: physics"
CLIENT = f"client_id: us, client_secret: {CLIENT_SECRET}, discovery_endpoint: URL/idp"


class Servers:
    def __init__(self):
        self.requests = {}
        self.replies = {}

    def answer(self, request):
        path = request.path.partition("?")[0]
        self.requests[path] = request
        token = {"user": {"id": "u", "name": "ann"}, "expires_at": "2100-01-01T00:00:00Z", "methods": []}
        nova = {"type": "compute", "endpoints": [{"interface": "public", "url": f"{self.url}/nova"}]}
        scoped = token | {"project": {"id": "p", "name": "physics"}, "catalog": [nova]}
        documents = {
            "/idp": {"token_endpoint": f"{self.url}/idp/token"},
            "/idp/token": {"access_token": ACCESS_TOKEN},
            "/v3/OS-FEDERATION/identity_providers/egi/protocols/openid/auth": {"token": token},
            "/v3/auth/tokens": {"token": scoped},
        }
        body = json.dumps(documents.get(path, {"servers": []})).encode()
        return self.replies.get(path, (200, body, {"X-Subject-Token": f"token-from-{path}"}))

    @property
    def login(self):
        return json.loads(self.requests["/v3/auth/tokens"].body)["auth"]


@pytest.fixture
def servers(store):
    mock = Servers()

    def check_cloud(entry):
        (store.folder / "clouds.yaml").write_text(f"clouds:\n  c: {entry}\n".replace("URL", mock.url))
        return check(store, {"name": "cloud", "type": "openstack", "cloud": "c", "clouds_file": "clouds.yaml"})

    mock.check = check_cloud
    with serving(mock.answer) as mock.url:
        yield mock


@pytest.mark.parametrize(
    ("auth_type", "keys"),
    [
        ("v3oidcaccesstoken", f"access_token: {ACCESS_TOKEN}"),
        ("v3oidcclientcredentials", CLIENT),
        ("v3oidcpassword", f"{CLIENT}, username: ann, password: s3cret"),
    ],
)
def test_a_federated_login_reaches_nova_and_logs_no_secret(servers, caplog, auth_type, keys):
    caplog.set_level(logging.DEBUG)
    # The second login gets an access token that is masked by then.
    for _ in range(2):
        assert servers.check(f"{{auth_type: {auth_type}, auth: {{{FEDERATED}, {keys}}}}}").ok
    federation = next(request for path, request in servers.requests.items() if "FEDERATION" in path)
    assert federation.headers["Authorization"] == f"Bearer {ACCESS_TOKEN}"
    assert servers.login["scope"] == {"project": {"name": "physics", "domain": {"id": "default"}}}
    assert servers.requests["/nova/servers/detail"].headers["X-Auth-Token"] == "token-from-/v3/auth/tokens"
    if "client_id" in keys:
        sent = servers.requests["/idp/token"].headers["Authorization"]
        assert sent == "Basic " + b64encode(f"us:{CLIENT_SECRET}".encode()).decode()
    assert not [secret for secret in (ACCESS_TOKEN, CLIENT_SECRET, "s3cret", "token-from") if secret in caplog.text]


def test_an_identity_provider_needs_tls(servers):
    # The scheme alone is wrong, so that even a broken guard would reach nothing but the mock.
    address = servers.url.replace("http:", "ftp:")
    servers.replies["/idp"] = (200, json.dumps({"token_endpoint": f"{address}/idp/token"}).encode())
    message = servers.check(f"{{auth_type: v3oidcclientcredentials, auth: {{{FEDERATED}, {CLIENT}}}}}").message
    assert "must start with https://" in message


def test_a_login_follows_no_redirect(servers):
    servers.replies["/v3/auth/tokens"] = (307, b"", {"Location": f"{servers.url}/elsewhere"})
    assert "HTTP 307" in servers.check(f"{{auth: {PASSWORD}}}").message
    assert "/elsewhere" not in servers.requests


@pytest.mark.parametrize("body", [b"<html>", b"[]", b"7", b'{"token": {}}', b'{"token": 1}'])
@pytest.mark.parametrize("headers", [{}, {"X-Subject-Token": "t"}])
def test_another_server_is_named_as_such(servers, body, headers):
    servers.replies["/v3/auth/tokens"] = (200, body, headers)
    assert "is this Keystone?" in servers.check(f"{{auth: {PASSWORD}}}").message


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('{auth: {password: "s3cret', "not valid YAML"),
        ("{auth: {password: s3cret, auth_url: URL, username: ann}}", "no auth.project_name"),
        ("{auth: {project_name: p, auth_url: URL, username: ann}}", "no auth.password"),
        ("{auth: {password: s3cret}}", "no auth.auth_url"),
        ("{auth: s3cret}", "auth"),
        (f"{{auth_type: pasword, auth: {PASSWORD}}}", "unknown auth_type 'pasword'"),
        (f"{{auth_type: none, auth: {PASSWORD}}}", "no token and no catalog"),
        (f"{{auth_type: v3oidcaccesstoken, auth: {{{FEDERATED}}}}}", "no auth.access_token"),
        (f"{{auth_type: v3oidcdeviceauthz, auth: {{{FEDERATED}, {CLIENT}}}}}", "needs a person"),
        (f"{{auth_type: v3websso, auth: {{{FEDERATED}}}}}", "needs a person"),
    ],
)
def test_a_mistake_is_named_without_its_secret_and_before_any_request(servers, entry, message):
    said = servers.check(entry).message
    assert message in said
    assert "s3cret" not in said
    assert not servers.requests


def test_a_missing_cloud_is_named_with_those_there_are(store):
    (store.folder / "clouds.yaml").write_text("clouds: {d: {}}")
    source = {"name": "cloud", "type": "openstack", "cloud": "c", "clouds_file": "clouds.yaml"}
    assert "no cloud 'c'; it has d" in check(store, source).message


def test_a_password_that_looks_like_a_number_stays_as_typed(servers):
    servers.check("{auth: {password: 0010, auth_url: URL, user_id: 1, project_id: 2}}")
    assert servers.login["identity"]["password"]["user"] == {"id": "1", "password": "0010"}


def test_an_application_credential_is_sent_without_a_scope(servers):
    credential = "application_credential_name: n, application_credential_secret: s3cret, username: ann"
    assert servers.check(f"{{auth: {{auth_url: URL, {credential}, project_name: p, domain_name: Lab}}}}").ok
    assert "scope" not in servers.login
    assert servers.login["identity"]["application_credential"]["user"] == {"name": "ann", "domain": {"name": "Lab"}}
