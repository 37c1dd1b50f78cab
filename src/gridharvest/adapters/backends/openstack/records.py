"""What a Nova instance's fields mean, whether they come from the API, a saved listing or notifications."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import msgspec
import pyarrow as pa

from gridharvest.adapters.contract import UNFINISHED, Batch
from gridharvest.adapters.sql.local_time import utc_instant, utc_text
from gridharvest.common.quoting import literal

_GPU_RESOURCE = re.compile(r"resources[\w-]*:(VGPU|PGPU|CUSTOM_\w*GPU\w*)")
_OTHER_DEVICE = re.compile(r"accel:device_profile|resources[\w-]*:CUSTOM_\w+")
# The operator names the aliases, so only a telling name shows that a device is a GPU.
_GPU_ALIAS = re.compile(
    r"gpu|nvidia|tesla|quadro|[rg]tx|radeon|instinct"
    r"|(?<![a-z])([abhkpv][12]00|[al]40|a10|a16|a30|[lt]4|mi\d{2,3})(?!\d)",
    re.IGNORECASE,
)


class Instance(msgspec.Struct, omit_defaults=True):
    """What is kept of an instance. Nothing else is, since its user data and metadata may hold secrets."""

    position: int
    id: Any = None
    name: Any = None
    status: Any = None
    user: Any = None
    project: Any = None
    host: Any = None
    flavor: Any = None
    vcpus: Any = None
    ram_mb: Any = None
    gpus: int | None = None
    gpu_model: str | None = None
    traits: str | None = None
    zone: Any = None
    fault: Any = None
    created: Any = None
    launched: Any = None
    terminated: Any = None
    updated: Any = None
    problem: str | None = None
    skipped: str | None = None
    records: int | None = None


def from_server(position: int, server: object) -> Instance:
    """Return the instance that one entry of Nova's /servers/detail describes."""
    if not isinstance(server, dict):
        return Instance(position, problem="not a server")
    flavor, fault = (part if isinstance(part := server.get(key), dict) else {} for key in ("flavor", "fault"))
    # A policy may hide the extra specs.
    specs = flavor.get("extra_specs")
    gpus, gpu_model = gpus_of(specs) if isinstance(specs, dict) else (None, None)
    return Instance(
        position,
        id=server.get("id"),
        name=server.get("name"),
        status=server.get("status"),
        user=server.get("user_id"),
        project=server.get("tenant_id") or server.get("project_id"),
        host=server.get("OS-EXT-SRV-ATTR:hypervisor_hostname") or server.get("OS-EXT-SRV-ATTR:host"),
        # Since microversion 2.47 a server carries a copy of its flavor, which outlives the flavor itself.
        flavor=flavor.get("original_name") or flavor.get("id"),
        vcpus=flavor.get("vcpus"),
        ram_mb=flavor.get("ram"),
        gpus=gpus,
        gpu_model=gpu_model,
        traits=traits_of(specs) if isinstance(specs, dict) else None,
        zone=server.get("OS-EXT-AZ:availability_zone"),
        fault=fault.get("message"),
        created=server.get("created"),
        launched=server.get("OS-SRV-USG:launched_at"),
        terminated=server.get("OS-SRV-USG:terminated_at"),
        updated=server.get("updated"),
        problem=None if server.get("created") else "no creation time; save the reply of /servers/detail",
    )


def gpus_of(specs: Mapping[str, object]) -> tuple[int | None, str | None]:
    """Return how many GPUs a flavor's extra specs ask for, and their PCI alias if there is just one.

    The count is None if some device may or may not be a GPU.
    """
    counts = []
    aliases = set()
    for key, value in specs.items():
        if _GPU_RESOURCE.fullmatch(key):
            counts.append(str(value))
        elif _OTHER_DEVICE.fullmatch(key):
            return None, None
    for request in filter(None, str(specs.get("pci_passthrough:alias", "")).split(",")):
        alias, _, count = request.partition(":")
        if not _GPU_ALIAS.search(alias):
            return None, None
        aliases.add(alias.strip())
        counts.append(count)
    if not all(re.fullmatch(r"\s*[0-9]{1,6}\s*", count) for count in counts):
        return None, None
    return sum(map(int, counts)), aliases.pop() if len(aliases) == 1 else None


def traits_of(specs: Mapping[str, object]) -> str:
    """Return the traits that a host must have or lack, as `trait:NAME=required`."""
    return ",".join(sorted(f"{key}={value}" for key, value in specs.items() if re.match(r"trait[\w-]*:", key)))


_TEXTS = [name for name in Instance.__struct_fields__ if name != "position"]


def instance_batch(instances: Sequence[Instance], origins: Sequence[str], now: datetime | None = None) -> Batch:
    """Return the instances as a batch. One that still exists is counted up to `now`, or else has no lifetime."""
    columns = {name: [getattr(instance, name) for instance in instances] for name in _TEXTS}
    columns["now"] = [now] * len(instances)
    table = pa.table(
        {"position": pa.array([instance.position for instance in instances], pa.int64())}
        | {
            name: pa.array([None if value in (None, "") else str(value) for value in values], pa.string())
            for name, values in columns.items()
        }
    )
    query = f"""
        SELECT position, problem, records, id AS job_id, 'vm' AS kind,
            json_object('id', id, 'name', name, 'status', status, 'created', created) AS raw,
            -- A record with no start must never gain one, or it would be stored twice.
            coalesce(skipped, CASE WHEN launched IS NULL AND NOT has_ended THEN {literal(UNFINISHED)} END) AS skipped,
            CASE
                WHEN NOT has_ended THEN 'unknown'
                WHEN launched IS NOT NULL THEN 'completed'
                WHEN status = 'ERROR' OR fault IS NOT NULL THEN 'failed'
                -- Deleted before it started. Nova no longer says whether it had failed.
                ELSE 'unknown'
            END AS state,
            status AS native_state, CASE WHEN launched IS NULL THEN fault END AS failure_reason,
            "user" AS user_name, project AS group_name, flavor AS queue, name AS job_name, host,
            {utc_text("created")} AS submitted_at,
            -- A resize, rebuild, evacuation or unshelving resets launched_at.
            CASE WHEN launched IS NOT NULL THEN {utc_text("created")} END AS started_at,
            CASE WHEN has_ended THEN {utc_text("coalesce(terminated, updated)")} END AS ended_at,
            NULL::DOUBLE AS wait_s,
            CASE WHEN launched IS NOT NULL AND last_seen IS NOT NULL
                THEN greatest(0, epoch(last_seen) - epoch({utc_instant("created")})) END AS wall_s,
            vcpus AS cores, nullif(try_cast(ram_mb AS DOUBLE), 0) * {2**20} AS requested_memory_bytes,
            gpus, gpu_model, traits AS constraints,
            CASE WHEN try_cast(ram_mb AS DOUBLE) IS NULL THEN unreadable('ram', ram_mb) END AS flaw,
            without_nulls(json_object('availability_zone', zone)) AS extra
        FROM (
            SELECT *, coalesce(status = 'DELETED' OR status = 'ERROR' AND launched IS NULL, false) AS has_ended,
                {utc_instant("CASE WHEN has_ended THEN coalesce(terminated, updated) ELSE now END")} AS last_seen
            FROM instances
        )"""
    return Batch("openstack", query, {"instances": table}, origins)
