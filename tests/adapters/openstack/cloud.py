"""The real cloud of tests/servers/openstack, driven with plain requests."""

import time

import requests

from tests.support.running_server import SERVERS, addresses

PASSWORD_FILE = SERVERS / "openstack/etc/password"
ANY_IMAGE = "11111111-2222-4333-8444-555555555555"


class User:
    def __init__(self, name, project):
        self.keystone = addresses("openstack")["auth_url"]
        self.headers = {"OpenStack-API-Version": "compute 2.87"}
        domain = {"domain": {"id": "default"}}
        user = {"name": name, "password": PASSWORD_FILE.read_text().strip(), **domain}
        identity = {"methods": ["password"], "password": {"user": user}}
        auth = {"identity": identity, "scope": {"project": {"name": project, **domain}}}
        reply = self.call("POST", f"{self.keystone}/auth/tokens", auth=auth)
        self.headers["X-Auth-Token"] = reply.headers["X-Subject-Token"]
        token = reply.json()["token"]
        self.id = token["user"]["id"]
        self.nova = next(service for service in token["catalog"] if service["type"] == "compute")["endpoints"][0]["url"]

    def call(self, method, path, **body):
        url = path if "://" in path else self.nova + path
        reply = requests.request(method, url, json=body or None, headers=self.headers, timeout=120)
        assert reply.ok, reply.text
        return reply

    def server(self, name):
        """Deleted or not; None while Nova does not list it yet."""
        query = f"all_tenants=1&changes-since=2020-01-01T00:00:00Z&name=^{name}$"
        (server,) = self.call("GET", f"/servers/detail?{query}").json()["servers"] or [None]
        return server

    def wait_for(self, name, status):
        deadline = time.monotonic() + 240
        while not (server := self.server(name)) or server["status"] != status or server["OS-EXT-STS:task_state"]:
            assert time.monotonic() < deadline, server
            assert not server or server["status"] != "ERROR" or status in ("ERROR", "DELETED"), server
            time.sleep(0.3)
        return server

    def boot(self, name, flavor):
        server = {"name": name, "flavorRef": flavor, "imageRef": ANY_IMAGE, "networks": "none"}
        return self.call("POST", "/servers", server=server).json()["server"]["id"]
