"""Add the endpoints, projects and users: catalog.py NOVA_URL PLACEMENT_URL. All users share one password."""

import os
import sys

import requests

KEYSTONE, PASSWORD = os.environ["OS_AUTH_URL"], os.environ["OS_PASSWORD"]
session = requests.Session()


def call(method, path, body=None):
    reply = session.request(method, f"{KEYSTONE}/{path}", json=body, timeout=120)
    reply.raise_for_status()
    return reply


def create(kind, **fields):
    return call("POST", f"{kind}s", {kind: fields}).json()[kind]["id"]


admin = {"name": "admin", "domain": {"id": "default"}}
identity = {"methods": ["password"], "password": {"user": admin | {"password": PASSWORD}}}
login = call("POST", "auth/tokens", {"auth": {"identity": identity, "scope": {"project": admin}}})
session.headers["X-Auth-Token"] = login.headers["X-Subject-Token"]

for name, kind, url in [("nova", "compute", sys.argv[1]), ("placement", "placement", sys.argv[2])]:
    service = create("service", name=name, type=kind)
    for interface in ("public", "internal"):
        create("endpoint", service_id=service, interface=interface, url=url, region_id="RegionOne")
roles = {role["name"]: role["id"] for role in call("GET", "roles").json()["roles"]}
projects = {name: create("project", name=name, domain_id="default") for name in ("physics", "biology")}
for name, project, role in [
    ("alice", "physics", "member"),
    ("bob", "biology", "member"),
    ("reader", "physics", "reader"),
]:
    user = create("user", name=name, domain_id="default", password=PASSWORD)
    call("PUT", f"projects/{projects[project]}/users/{user}/roles/{roles[role]}")
