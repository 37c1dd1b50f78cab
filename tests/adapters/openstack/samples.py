import json

from tests.support.samples import Sample


def server(id, **fields):
    return {
        **{"id": id, "name": f"vm-{id}", "status": "DELETED", "tenant_id": "p1", "user_id": "u1"},
        **{"created": "2026-05-01T00:00:00Z", "updated": "2026-05-11T00:00:01Z"},
        "flavor": {"vcpus": 4, "ram": 8192, "original_name": "large"},
        "OS-SRV-USG:launched_at": "2026-05-01T00:00:20.000000",
        "OS-SRV-USG:terminated_at": "2026-05-11T00:00:00.000000",
        "OS-EXT-SRV-ATTR:hypervisor_hostname": "hv1.example.org",
        "OS-EXT-SRV-ATTR:user_data": "s3cret",
        **fields,
    }


def event(step, id, day, **traits):
    return {
        **{"event_type": f"compute.instance.{step}", "generated": f"2026-05-{day:02}T00:00:01.5", "instance_id": id},
        **{"launched_at": "2026-05-01T00:00:20", "vcpus": "2", "memory_mb": "1024", "user_name": "ann", "host": "hv1"},
        **traits,
    }


def listing(*servers):
    return json.dumps({"servers": servers}, indent=1)


SERVERS = [server("a"), server("b")]
EVENTS = [
    {"event_type": "volume.create.end", "host": {"any": "shape"}},
    event("create.end", "a", 1, launched_at="2026-05-01T00:00:19.7"),
    event("exists", "a", 2),
    event("exists", "b", 2),
    event("delete.end", "a", 3, deleted_at="2026-05-03T00:00:00"),
]
SAMPLES = [
    Sample("openstack-servers", "openstack", listing(*SERVERS), 2, listing(*SERVERS, server("c", created="May")), 3),
    Sample("openstack-events", "openstack", json.dumps(EVENTS, indent=1), 1, json.dumps([*EVENTS, 7]), 6),
]
