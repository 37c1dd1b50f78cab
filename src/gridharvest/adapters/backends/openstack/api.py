"""A conversation with Keystone and Nova."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from urllib.parse import quote

import msgspec

from gridharvest.adapters.backends.openstack.login import Login
from gridharvest.adapters.fetching.http import Client, Reply
from gridharvest.common.errors import InputError

# The last one whose hypervisors have their CPU, cores and memory.
MICROVERSION = "2.87"


class _Named(msgspec.Struct):
    id: str
    name: str


class _Endpoint(msgspec.Struct):
    interface: str
    url: str
    region_id: str | None = None


class _Service(msgspec.Struct):
    type: str
    endpoints: list[_Endpoint]


class _Token(msgspec.Struct):
    user: _Named
    project: _Named
    catalog: list[_Service] = []


class Cloud:
    def __init__(self, client: Client, login: Login) -> None:
        self._client, self._login = client, login
        self.microversion = MICROVERSION
        token = self._log_in()
        self.project = token.project.name
        self._nova = self._compute_endpoint(token)
        self._names = {("user", token.user.id): token.user.name, ("project", token.project.id): token.project.name}
        self._hidden: set[str] = set()

    def may_list(self, path: str, query: Mapping[str, object]) -> bool:
        return self._get(self._nova + path, {**query, "limit": 1}, accept=(403,)).status != 403

    def pages(self, path: str, key: str, query: Mapping[str, object]) -> Iterator[list[dict[str, Any]]]:
        """The link to the next page is not followed: behind a proxy it may name another host."""
        markers: set[str] = set()
        while True:
            reply = self._get(self._nova + path, query)
            page = reply.json(dict[str, list[dict[str, Any]]])
            if key not in page:
                raise InputError(f"{reply.origin}: the reply lists no {key}")
            if not page[key]:
                return
            yield page[key]
            if not any(link.get("rel") == "next" for link in page.get(f"{key}_links", ())):
                return
            marker = str(page[key][-1].get("id"))
            if marker in markers:
                raise InputError(f"{reply.origin}: the same page came twice")
            markers.add(marker)
            query = {**query, "marker": marker}

    def name_of(self, kind: str, id: str | None) -> str | None:
        """A user's or project's name; its id if it is gone or may not be read."""
        if id and (kind, id) not in self._names and kind not in self._hidden:
            reply = self._get(f"{self._login.keystone}/{kind}s/{quote(str(id), safe='')}", {}, accept=(403, 404))
            if reply.status == 403:
                self._hidden.add(kind)
            self._names[kind, id] = reply.json(dict[str, _Named])[kind].name if reply.status == 200 else id
        return self._names.get((kind, id or ""), id)

    def _log_in(self) -> _Token:
        reply = self._client.request("POST", f"{self._login.keystone}/auth/tokens", json=self._login.request())
        self._token: str = reply.headers.get("X-Subject-Token", "")
        token: _Token | None = reply.json(dict[str, _Token]).get("token")
        if not token or not self._token:
            raise InputError(f"{reply.origin}: no token in the reply; is this Keystone?")
        return token

    def _compute_endpoint(self, token: _Token) -> str:
        region, interface = self._login.region, (self._login.interface or "public").removesuffix("URL")
        offered = {
            endpoint.region_id: endpoint.url.rstrip("/")
            for service in token.catalog
            for endpoint in service.endpoints
            if service.type == "compute" and endpoint.interface == interface
        }
        if region in offered or (not region and len(offered) == 1):
            return offered.get(region) or next(iter(offered.values()))
        regions = ", ".join(sorted(map(str, offered))) or "none"
        raise InputError(f"{self._login.keystone}: set region to one with a {interface} compute endpoint: {regions}")

    def _get(self, url: str, query: Mapping[str, object], accept: Collection[int] = ()) -> Reply:
        def send(*also: int) -> Reply:
            headers = {"X-Auth-Token": self._token, "OpenStack-API-Version": f"compute {self.microversion}"}
            return self._client.request("GET", url, params=query, headers=headers, accept=(*accept, *also))

        reply = send(401, 406)
        if reply.status == 401:  # a token lasts an hour
            self._log_in()
        elif reply.status != 406:
            return reply
        elif newest := re.search(rb"maximum is (2\.\d+)", reply.content):
            self.microversion = newest[1].decode()
        return send()
