"""Against Keystone and Nova themselves. Nova's pages hold five servers, so every listing is paged."""

import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from uuid import uuid4

import pytest
import yaml

from tests.adapters.openstack.cloud import PASSWORD_FILE, User
from tests.support.running_server import addresses
from tests.support.sources import check, harvest
from tests.support.store import assert_has, utc

pytestmark = pytest.mark.server
# Owner, flavor, and the status after booting.
HISTORIES = {
    "running": ("alice", "doomed", "ACTIVE"),
    "resized": ("alice", "small", "ACTIVE"),
    "deleted": ("alice", "large", "ACTIVE"),
    "stopped": ("bob", "small", "ACTIVE"),
    "unshelved": ("bob", "small", "ACTIVE"),
    "never-started": ("bob", "too-big", "ERROR"),
}
GPU_SPECS = {"resources:VGPU": "2", "trait:HW_CPU_X86_AVX2": "required"}
PROJECTS = {"alice": "physics", "bob": "biology", "reader": "physics", "admin": "admin"}


def source(user="admin", **settings):
    login = {"username": user, "project_name": PROJECTS[user], "password": {"file": str(PASSWORD_FILE)}}
    return {"name": "cloud", "type": "openstack", "auth_url": addresses("openstack")["auth_url"], **login, **settings}


def tagged(store, tag):
    rows = store.rows(f"FROM jobs WHERE starts_with(job_name, '{tag}')")
    jobs = {row["job_name"].removeprefix(tag): row for row in rows}
    assert len(jobs) == len(rows)
    return jobs


def check_every_field(cloud, jobs):
    assert jobs.keys() == HISTORIES.keys()
    for history, job in jobs.items():
        said, owner = cloud.admin.server(cloud.tag + history), HISTORIES[history][0]
        assert_has(job, job_id=said["id"], kind="vm", site="cloud", user_name=owner, group_name=PROJECTS[owner])
        assert_has(job, native_state=said["status"], submitted_at=utc(said["created"]), cores=said["flavor"]["vcpus"])
        assert_has(job, requested_memory_bytes=said["flavor"]["ram"] * 2**20, queue=said["flavor"]["original_name"])
        assert_has(job, host=said["OS-EXT-SRV-ATTR:hypervisor_hostname"], cpu_s=None, max_rss_bytes=None)
        if history == "never-started":
            assert_has(job, state="failed", started_at=None, wall_s=None)
            assert_has(job, gpus=2, constraints="trait:HW_CPU_X86_AVX2=required")
            continue
        assert_has(job, started_at=utc(said["created"]), cpu_model="Nehalem", gpus=0)
        if history in ("resized", "unshelved"):
            assert utc(said["OS-SRV-USG:launched_at"]) > utc(cloud.booted[history]["OS-SRV-USG:launched_at"])
        if said["status"] == "DELETED":
            end = utc(said["OS-SRV-USG:terminated_at"])
            assert_has(job, state="completed", ended_at=end, wall_s=(end - job["started_at"]).total_seconds())
        else:
            assert_has(job, state="unknown", ended_at=None)
            assert cloud.ready <= job["started_at"] + timedelta(seconds=job["wall_s"]) <= datetime.now(UTC)


@pytest.fixture
def cloud():
    tag, admin = f"{uuid4().hex[:8]}-", User("admin", "admin")
    users = {name: User(name, PROJECTS[name]) for name in ("alice", "bob")}
    for name, vcpus in {"small": 1, "large": 4, "doomed": 2, "too-big": 9000}.items():
        flavor = {"id": tag + name, "name": tag + name, "vcpus": vcpus, "ram": 512 * min(vcpus, 4), "disk": 1}
        admin.call("POST", "/flavors", flavor=flavor)
    admin.call("POST", f"/flavors/{tag}too-big/os-extra_specs", extra_specs=GPU_SPECS)
    ids = {name: users[owner].boot(tag + name, tag + flavor) for name, (owner, flavor, _) in HISTORIES.items()}
    booted = {name: admin.wait_for(tag + name, status) for name, (*_, status) in HISTORIES.items()}
    time.sleep(1.1)  # so that a second launch has another time

    def act(name, action, argument, status):
        admin.call("POST", f"/servers/{ids[name]}/action", **{action: argument})
        admin.wait_for(tag + name, status)

    def delete(name):
        admin.call("DELETE", f"/servers/{ids[name]}")
        admin.wait_for(tag + name, "DELETED")

    act("stopped", "os-stop", None, "SHUTOFF")
    act("resized", "resize", {"flavorRef": tag + "large"}, "VERIFY_RESIZE")
    act("resized", "confirmResize", None, "ACTIVE")
    act("unshelved", "shelve", None, "SHELVED_OFFLOADED")
    act("unshelved", "unshelve", None, "ACTIVE")
    delete("deleted")
    admin.call("DELETE", f"/flavors/{tag}doomed")
    return SimpleNamespace(tag=tag, admin=admin, booted=booted, delete=delete, ready=datetime.now(UTC))


def test_instances_through_their_lives(store, cloud, tmp_path_factory):
    # The overlap must not reach past `since`, to servers that earlier runs left.
    recent = source(since=(cloud.ready - timedelta(minutes=10)).isoformat(), overlap="9m")
    outcome = harvest(store, recent)
    assert (outcome.error, outcome.rejected) == (None, 0)
    check_every_field(cloud, tagged(store, cloud.tag))
    (said,) = cloud.admin.call("GET", "/os-hypervisors/detail").json()["hypervisors"]
    assert_has(*store.rows("FROM hosts"), cores=said["vcpus"], memory_bytes=said["memory_mb"] * 2**20)

    before = tagged(store, cloud.tag)
    again = harvest(store, recent)
    assert (again.error, again.added) == (None, 0)
    assert tagged(store, cloud.tag) == before

    # Fault 37: one server has not changed in the period asked for, and its flavor is gone.
    time.sleep(1.1)
    other = type(store)(tmp_path_factory.mktemp("reader"))
    assert harvest(other, source("reader", since=datetime.now(UTC).isoformat())).error is None
    seen = tagged(other, cloud.tag)
    assert seen.keys() == {"running", "resized"}
    assert_has(seen["running"], cores=2, group_name="physics", host=None, started_at=before["running"]["started_at"])

    for name in HISTORIES.keys() - {"deleted", "running"}:
        cloud.delete(name)
    outcome = harvest(store, recent | {"recount": "1s"})
    assert (outcome.error, outcome.added) == (None, 0)
    check_every_field(cloud, tagged(store, cloud.tag))
    assert tagged(store, cloud.tag)["running"]["wall_s"] > before["running"]["wall_s"]
    cloud.delete("running")


def test_an_instance_that_outlasts_windows_and_harvests_is_stored_once(store):
    name, admin = f"{uuid4().hex[:8]}-long", User("admin", "admin")
    admin.call("POST", "/flavors", flavor={"id": name, "name": name, "vcpus": 2, "ram": 512, "disk": 1})
    short = source(since=datetime.now(UTC).isoformat(), window="2s", overlap="1s", recount="1s")
    id = admin.boot(name, name)
    admin.wait_for(name, "ACTIVE")
    for _ in range(2):
        time.sleep(2)
        assert harvest(store, short).error is None
        assert store.job(id)["ended_at"] is None
    admin.call("DELETE", f"/servers/{id}")
    said = admin.wait_for(name, "DELETED")
    admin.call("DELETE", f"/flavors/{name}")
    start, end = utc(said["created"]), utc(said["OS-SRV-USG:terminated_at"])
    for _ in range(2):
        assert harvest(store, short).error is None
        assert_has(store.job(id), state="completed", started_at=start, ended_at=end, cores=2)
        assert store.job(id)["wall_s"] == (end - start).total_seconds()


def test_check_tells_what_the_credential_may_see(store):
    assert check(store, source()).message == "Nova 2.87 lists all projects, with hypervisors"
    assert check(store, source("reader")).message == "Nova 2.87 lists only the project physics, without hypervisors"
    assert "lacks the right" in check(store, source("reader", all_projects=True)).message


def test_a_wrong_password_is_an_error(store, monkeypatch):
    monkeypatch.setenv("WRONG", "wr0ng")
    assert "HTTP 401" in harvest(store, source(password={"env": "WRONG"})).error


def test_an_application_credential_and_clouds_yaml(store, monkeypatch):
    reader = User("reader", "physics")
    url = f"{reader.keystone}/users/{reader.id}/application_credentials"
    made = reader.call("POST", url, application_credential={"name": uuid4().hex}).json()["application_credential"]
    monkeypatch.setenv("SECRET", made["secret"])
    by_credential = {"auth_url": reader.keystone.removesuffix("/v3"), "application_credential_id": made["id"]}
    by_password = {"auth_url": reader.keystone, "username": "admin", "project_name": "admin", "domain_name": "Default"}
    clouds = {
        "credential": {"auth": by_credential | {"application_credential_secret": made["secret"]}},
        "token": {
            "auth_type": "token",
            "auth": {"auth_url": reader.keystone, "token": reader.headers["X-Auth-Token"], "project_name": "physics"},
        },
        "password": {"auth": by_password, "region_name": "RegionOne", "interface": "internal"},
    }
    (store.folder / "clouds.yaml").write_text(yaml.safe_dump({"clouds": clouds}))
    secrets = {"password": {"auth": {"password": PASSWORD_FILE.read_text().strip()}}}
    (store.folder / "secure.yaml").write_text(yaml.safe_dump({"clouds": secrets}))
    for settings, words in [
        (by_credential | {"application_credential_secret": {"env": "SECRET"}}, "project physics"),
        ({"cloud": "credential", "clouds_file": "clouds.yaml"}, "project physics"),
        ({"cloud": "token", "clouds_file": "clouds.yaml"}, "project physics"),
        ({"cloud": "password", "clouds_file": "clouds.yaml"}, "all projects"),
    ]:
        assert words in check(store, {"name": "cloud", "type": "openstack", **settings}).message
    reader.call("DELETE", f"{url}/{made['id']}")
