import json

import pytest

import gridharvest
from gridharvest.common.errors import InputError
from tests.adapters.openstack.samples import EVENTS, SERVERS, event, listing, server
from tests.support.shared import shared
from tests.support.store import assert_has, utc

DAY = 86400
LAUNCHED, TERMINATED = "OS-SRV-USG:launched_at", "OS-SRV-USG:terminated_at"


def test_fault_36_lifetime_counts_from_creation(store):
    store.load_text(listing(server("a", **{LAUNCHED: "2026-05-09T00:00:00.000000"})), timezone="Asia/Tokyo")
    assert_has(store.job(), kind="vm", job_name="vm-a", state="completed", started_at=utc("2026-05-01"), wait_s=None)
    assert_has(store.job(), ended_at=utc("2026-05-11"), wall_s=10 * DAY, cores=4, requested_memory_bytes=2**33)


def test_a_server_is_one_record_from_its_building_to_its_deletion(store):
    building = server("a", status="BUILD", **{LAUNCHED: None, TERMINATED: None})
    assert store.load_text(listing(building)).added == 0
    store.load_text(listing(server("a", status="ACTIVE", **{TERMINATED: None})))
    assert_has(store.job(), state="unknown", ended_at=None, wall_s=None)
    store.load_text(listing(server("a")))
    assert_has(store.job(), state="completed", wall_s=10 * DAY)


def test_without_a_microversion_the_size_is_unknown(store):
    store.load_text(json.dumps({"server": server("a", flavor={"id": "7"})}))
    assert_has(store.job(), cores=None, requested_memory_bytes=None, queue="7")


@pytest.mark.parametrize(
    ("specs", "gpus", "model"),
    [
        (None, None, None),
        ({"hw:cpu_policy": "dedicated"}, 0, None),
        ({"resources:VGPU": "1"}, 1, None),
        ({"pci_passthrough:alias": "a100:2"}, 2, "a100"),
        ({"pci_passthrough:alias": "T4:1, gpu-big:2"}, 3, None),
        ({"pci_passthrough:alias": "card:2"}, None, None),
    ],
)
def test_gpus_come_from_the_flavors_extra_specs(store, specs, gpus, model):
    store.load_text(listing(server("a", flavor={"vcpus": 4, "extra_specs": specs})))
    assert_has(store.job(), gpus=gpus, gpu_model=model, constraints=None)


def test_an_unreadable_memory_costs_only_itself(store):
    store.load_text(listing(server("a", flavor={"vcpus": 4, "ram": "8 GB"})))
    assert_has(store.job(), cores=4, requested_memory_bytes=None, wall_s=10 * DAY)
    assert json.loads(store.job()["extra"]) == {"unreadable": 'ram: cannot read "8 GB"'}


@pytest.mark.parametrize(
    ("documents", "jobs"),
    [
        ([{"servers": SERVERS[:1]}, {"servers": SERVERS[1:]}], 2),
        (SERVERS, 2),
        ([EVENTS[:2], EVENTS[2:]], 1),
        (EVENTS, 1),
    ],
    ids=["pages", "servers", "lists of events", "events"],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_appended_and_trimmed_json(store, documents, jobs, indent):
    summary = store.load_text("".join(f"{json.dumps(document, indent=indent)}\n" for document in documents))
    assert (summary.added, summary.rejected) == (jobs, 0)


def test_a_reject_keeps_no_user_data(store):
    store.load_text(listing(server("a"), server("b", created="May")))
    assert "s3cret" not in str(store.rows("FROM rejects") + store.jobs())


def test_a_listing_without_details_says_what_to_save(store):
    with pytest.raises(InputError, match="/servers/detail"):
        store.load_text(listing({"id": "a", "name": "vm"}))


def test_events_of_one_instance_may_span_files(store):
    first, last = store.folder / "1.json", store.folder / "2.json"
    first.write_text(json.dumps(EVENTS[:-1]))
    last.write_text(json.dumps(EVENTS[-1:]))
    assert [store.load(*files).added for files in ([first], [last], [first, last])] == [0, 1, 0]
    assert_has(store.job(), started_at=utc("2026-05-01 00:00:20"), wall_s=2 * DAY - 20, cores=2, user_name="ann")


def test_fault_36_in_events(store):
    store.load_text(
        json.dumps([event("exists", "a", 2), event("delete.end", "a", 11, launched_at="2026-05-09T00:00:00")])
    )
    assert store.job()["started_at"] == utc("2026-05-01 00:00:20")


def test_a_raw_notification_is_the_same_record_as_the_listed_server(store):
    store.load_text(listing(server("a")))
    payload = event("delete.end", "a", 11, created_at="2026-05-01 00:00:00+00:00", deleted_at="2026-05-11T00:00:00")
    raw = {"event_type": payload.pop("event_type"), "timestamp": payload.pop("generated"), "payload": payload}
    assert store.load_text(json.dumps([raw])).added == 0
    assert store.job()["wall_s"] == 10 * DAY


def test_every_real_event_is_accounted_for(store):
    summary = store.load(shared("data/openstack/events-2018-04.json.gz"))
    assert (summary.added, summary.rejected, summary.jobs + sum(summary.skipped.values())) == (46, 0, 2485)
    job = store.job("b2cb1247-b20d-4e95-975b-4942520745c2")
    assert_has(job, started_at=utc("2018-04-18 14:59:43"), wall_s=407, cores=1, group_name="zealous")


@pytest.mark.parametrize(
    ("fields", "model"),
    [
        ({"cpu_info": {"model": "EPYC-Rome"}}, "EPYC-Rome"),
        ({"cpu_info": '{"model": "EPYC-Rome"}'}, "EPYC-Rome"),
        ({"cpu_info": ""}, None),
        ({}, None),
    ],
)
def test_hypervisors_are_hosts_and_no_jobs(store, fields, model):
    with pytest.raises(InputError, match="gridharvest import-hosts"):
        store.load_text(json.dumps({"hypervisors": [{"hypervisor_hostname": "hv1", **fields}]}), name="hv.json")
    (host,) = gridharvest.import_hosts([store.folder / "hv.json"], store.path)
    assert (host.host, host.cpu_model, host.cores) == ("hv1", model, None)


def test_a_hypervisors_features(store):
    hypervisor = {"hypervisor_hostname": "hv1", "cpu_info": {"features": ["avx2", "svm"]}}
    (store.folder / "hv.json").write_text(json.dumps({"hypervisors": [hypervisor]}))
    (host,) = gridharvest.import_hosts([store.folder / "hv.json"], store.path)
    assert host.features == ("avx2", "svm")
