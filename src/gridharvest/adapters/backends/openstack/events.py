"""Fold Nova's notifications, raw or flattened by Ceilometer, into the instances that they tell of."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec

from gridharvest.adapters.backends.openstack.records import Instance
from gridharvest.adapters.contract import ORIGIN_STRIDE
from gridharvest.common.instants import utc_by_default

_PREFIX = "compute.instance."
# An odd value in one of these must not cost the instance.
_Text = Any


class _Traits(msgspec.Struct, gc=False):
    instance_id: str | None = None
    display_name: _Text = None
    user_id: _Text = None
    user_name: _Text = None
    tenant_id: _Text = None
    project_name: _Text = None
    host: _Text = None
    node: _Text = None
    availability_zone: _Text = None
    instance_type: _Text = None
    vcpus: _Text = None
    memory_mb: _Text = None
    created_at: str | None = None
    launched_at: str | None = None
    deleted_at: str | None = None
    terminated_at: str | None = None


class _Event(_Traits):
    event_type: str = ""
    generated: str | None = None
    timestamp: str | None = None
    payload: msgspec.Raw = msgspec.Raw()


class _Kind(msgspec.Struct):
    event_type: str


@dataclass
class _History:
    first_launch: datetime | None = None
    failed: bool = False
    # More than one where files overlap.
    deletions: list[Instance] = field(default_factory=list)


class Instances:
    """Collects notifications, and then yields an instance for each deletion and counts of the other events."""

    def __init__(self) -> None:
        self._histories: dict[str, _History] = {}
        # By instance, or by None for other resources, and by file.
        self._counts: Counter[tuple[str | None, int]] = Counter()
        self._broken: list[Instance] = []

    def add(self, position: int, text: msgspec.Raw) -> None:
        """Take in one notification's JSON. One that cannot be read becomes a rejected record."""
        try:
            kind = msgspec.json.decode(text, type=_Kind).event_type
            instance = self._add(position, msgspec.json.decode(text, type=_Event)) if kind.startswith(_PREFIX) else None
        except (ValueError, OverflowError, msgspec.DecodeError) as error:
            self._broken.append(Instance(position, problem=f"not a readable notification: {error}"))
        else:
            self._counts[instance, position // ORIGIN_STRIDE] += 1

    def _add(self, position: int, event: _Event) -> str:
        traits = msgspec.json.decode(event.payload, type=_Traits) if event.payload else event
        if not traits.instance_id:
            raise ValueError("no instance_id")
        step = event.event_type.removeprefix(_PREFIX)
        # Only create.end has the launch time before the database rounded it.
        launch = _second(traits.launched_at) if step != "create.end" else None
        history = self._histories.setdefault(traits.instance_id, _History())
        history.first_launch = min(filter(None, (history.first_launch, launch)), default=None)
        history.failed |= step == "create.error"
        if step == "delete.end":
            deletion = Instance(
                position,
                id=traits.instance_id,
                name=traits.display_name,
                status="DELETED",
                user=traits.user_name or traits.user_id,
                project=traits.project_name or traits.tenant_id,
                host=traits.node or traits.host,
                flavor=traits.instance_type,
                vcpus=traits.vcpus,
                ram_mb=traits.memory_mb,
                zone=traits.availability_zone,
                created=traits.created_at,
                terminated=traits.terminated_at or traits.deleted_at or event.generated or event.timestamp,
            )
            history.deletions.append(deletion)
        return traits.instance_id

    def __iter__(self) -> Iterator[Instance]:
        yield from self._broken
        left_out: Counter[tuple[str, int]] = Counter()
        for history in self._histories.values():
            for deletion in history.deletions:
                left_out["other events of deleted instances", deletion.position // ORIGIN_STRIDE] -= 1
                yield msgspec.structs.replace(
                    deletion,
                    created=deletion.created or history.first_launch,
                    launched=history.first_launch,
                    fault="the instance could not be created" if history.failed else None,
                )
        for (instance, origin), count in self._counts.items():
            if instance is None:
                reason = "events of volumes, images and other resources"
            elif self._histories[instance].deletions:
                reason = "other events of deleted instances"
            else:
                reason = "events of instances that are not yet deleted"
            left_out[reason, origin] += count
        for (reason, origin), count in (+left_out).items():
            yield Instance(origin * ORIGIN_STRIDE, skipped=reason, records=count)


def _second(text: str | None) -> datetime | None:
    return utc_by_default(datetime.fromisoformat(text).replace(microsecond=0)) if text else None
