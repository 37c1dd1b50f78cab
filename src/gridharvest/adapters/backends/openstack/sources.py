"""An OpenStack cloud as a source."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain, islice
from typing import Annotated, Literal, Self

import msgspec
from pydantic import AfterValidator, model_validator

from gridharvest.adapters.backends.openstack.api import Cloud
from gridharvest.adapters.backends.openstack.clouds_file import Login, from_clouds_file
from gridharvest.adapters.backends.openstack.inventories import Hypervisor, as_hosts
from gridharvest.adapters.backends.openstack.missing_instances import InstanceTracker
from gridharvest.adapters.backends.openstack.records import from_server, instance_batch
from gridharvest.adapters.contract import Batch, Cursor, Host
from gridharvest.adapters.fetching.http import Client, server_address
from gridharvest.adapters.fetching.settings import Duration, Secret
from gridharvest.adapters.fetching.windows import FIRST_HARVEST, CloudSource
from gridharvest.adapters.source import Fetched
from gridharvest.common.errors import InputError
from gridharvest.common.yaml_files.reading import FilePath

_SERVERS = "/servers/detail"
_HYPERVISORS = "/os-hypervisors/detail"
_LOGIN_KEYS = (
    "auth_url",
    "username",
    "password",
    "project_name",
    "user_domain_name",
    "project_domain_name",
    "application_credential_id",
    "application_credential_secret",
)
_BATCH_SERVERS = 10_000


class OpenStackSource(CloudSource):
    """Nova's instances. The credential is a cloud of clouds.yaml, a password or an application credential."""

    example = """\
- name: cloud
  type: openstack
  auth_url: https://keystone.example.org:5000/v3   # or, from clouds.yaml, cloud: NAME
  application_credential_id: 0123456789abcdef
  application_credential_secret: {file: /etc/gridharvest/cloud.secret}
"""

    type: Literal["openstack"]
    cloud: str | None = None
    """A cloud in clouds.yaml."""
    clouds_file: FilePath | None = None
    """Where clouds.yaml is, if not where OpenStack's clients look."""
    auth_url: Annotated[str, AfterValidator(partial(server_address, schemes=("https", "http")))] | None = None
    """Keystone."""
    username: str | None = None
    """The user, for a login by password."""
    password: Secret | None = None
    """That user's password."""
    project_name: str | None = None
    """The project to log in to with a password."""
    user_domain_name: str | None = None
    """The user's domain."""
    project_domain_name: str | None = None
    """The project's domain."""
    application_credential_id: str | None = None
    """An application credential, in place of a user and password."""
    application_credential_secret: Secret | None = None
    """Its secret."""
    region: str | None = None
    """Needed if the catalog has Nova in several."""
    interface: Literal["public", "internal", "admin"] | None = None
    """Which of the catalog's compute endpoints to use."""
    ca: FilePath | None = None
    """A CA file or hashed folder."""
    all_projects: bool | None = None
    """Whether to read every project's instances. The default is to do so if the credential may."""
    window: Duration = timedelta(days=36500)
    """Nova lists every change since a time, so a shorter window only repeats work."""

    @model_validator(mode="after")
    def _one_credential(self) -> Self:
        ways = (
            ("cloud",),
            ("auth_url", "username", "password", "project_name"),
            ("auth_url", "application_credential_id", "application_credential_secret"),
        )
        given = {key for way in ways for key in way if getattr(self, key)}
        if given not in map(set, ways):
            raise ValueError("give exactly one of: " + "; ".join(", ".join(way) for way in ways))
        return self

    def check(self) -> str:
        with self._cloud() as cloud:
            scope = self._scope(cloud)
            next(cloud.pages(_SERVERS, "servers", {**scope, "limit": 1}), None)
            hosts = "with" if cloud.may_list(_HYPERVISORS, {}) else "without"
        projects = "all projects" if scope else f"only the project {cloud.project}"
        return f"Nova {cloud.microversion} lists {projects}, {hosts} hypervisors"

    def fetch(self, cursor: Cursor, now: datetime) -> Iterator[Fetched]:
        """Yield the instances that changed since the cursor, and those that an earlier listing may have left out.

        Any listing may have lacked a cell. So each recount asks again for the changes since `complete`, the last
        time at which no instance was missing. While one is missing, every harvest does.
        """
        tracker = InstanceTracker(cursor, now)
        counted = cursor.get("counted")
        for step in super().fetch(cursor, now):
            cursor = step.cursor
            yield replace(step, batches=tracker.noting(step.batches))
        if not cursor:
            return
        recounted = cursor["counted"] != counted
        complete = cursor.get("complete") or counted or (self.since or now - FIRST_HARVEST).isoformat()
        if tracker.missing or (recounted and counted):
            start = min(datetime.fromisoformat(complete), now) - self.overlap
            yield Fetched(tracker.noting(self.fetch_window(max(start, self.since or start), now)), cursor)
        gap = tracker.close(all_were_listed=recounted)
        if recounted and not tracker.missing:
            # Not `now`: a cell may have gone between the listings of this very harvest.
            complete = counted or now.isoformat()
        yield Fetched((), cursor | tracker.cursor | {"complete": complete}, gap)

    def fetch_window(self, start: datetime, end: datetime) -> Iterator[Batch]:
        # Only this filter shows deleted servers.
        return self._servers({"changes-since": f"{start.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"})

    def fetch_running(self, now: datetime) -> Iterator[Batch]:
        return self._servers({}, now)

    def inventory(self) -> list[Host]:
        with self._cloud() as cloud:
            if not cloud.may_list(_HYPERVISORS, {}):
                return []
            listed = list(chain.from_iterable(cloud.pages(_HYPERVISORS, "hypervisors", {})))
        try:
            return list(as_hosts(msgspec.convert(listed, list[Hypervisor])))
        except msgspec.ValidationError as error:
            raise InputError(f"{_HYPERVISORS}: {error}") from None

    def _servers(self, query: dict[str, str], now: datetime | None = None) -> Iterator[Batch]:
        with self._cloud() as cloud:
            servers = chain.from_iterable(cloud.pages(_SERVERS, "servers", self._scope(cloud) | query))
            instances = (from_server(place, server) for place, server in enumerate(servers, 1))
            while some := list(islice(instances, _BATCH_SERVERS)):
                for instance in some:
                    instance.user = cloud.name_of("user", instance.user)
                    instance.project = cloud.name_of("project", instance.project)
                yield instance_batch(some, [f"{self.name}:{_SERVERS}"], now)

    def _scope(self, cloud: Cloud) -> dict[str, str]:
        everyone = {"all_tenants": "1"}
        wanted = cloud.may_list(_SERVERS, everyone) if self.all_projects is None else self.all_projects
        return everyone if wanted else {}

    @contextmanager
    def _cloud(self) -> Iterator[Cloud]:
        # keystoneauth takes a while to import, and every command that reads the configuration imports this module.
        from gridharvest.adapters.backends.openstack.keystone import Keystone

        if self.cloud:
            login = from_clouds_file(self.cloud, self.clouds_file)
        else:
            given = {key: value for key in _LOGIN_KEYS if (value := getattr(self, key))}
            auth = {key: value.read() if isinstance(value, Secret) else value for key, value in given.items()}
            login = Login(f"source {self.name}", auth)
        login = replace(login, region=self.region or login.region, interface=self.interface or login.interface)
        with Client(self.timeout, self.ca or login.ca) as client:
            yield Cloud(client, Keystone(client, login))


SOURCES = [OpenStackSource]
