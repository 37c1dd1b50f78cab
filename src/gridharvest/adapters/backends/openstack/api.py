"""Requests to Nova, and to Keystone for names."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import msgspec

from gridharvest.adapters.fetching.http import Client, Reply
from gridharvest.common.errors import InputError

if TYPE_CHECKING:
    from gridharvest.adapters.backends.openstack.keystone import Keystone

# The last one whose hypervisors have their CPU, cores and memory.
MICROVERSION = "2.87"


class _Named(msgspec.Struct):
    id: str
    name: str


class Cloud:
    """Reads Nova's listings, and the names of users and projects."""

    def __init__(self, client: Client, keystone: "Keystone") -> None:
        self._client = client
        self._keystone = keystone
        self._nova = keystone.compute_endpoint()
        self.microversion = MICROVERSION
        user_id, user_name = keystone.user
        project_id, self.project = keystone.project
        self._names = {("user", user_id): user_name, ("project", project_id): self.project}
        self._hidden: set[str] = set()

    def may_list(self, path: str, query: Mapping[str, object]) -> bool:
        """Return whether Nova's policy lets this login make the listing."""
        return self._get(self._nova + path, {**query, "limit": 1}, accept=(403,)).status != 403

    def pages(self, path: str, key: str, query: Mapping[str, object]) -> Iterator[list[dict[str, Any]]]:
        """Yield each page's entries. The link to the next page is not followed, since it may name another host."""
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
        """Return a user's or project's name, or its id if it is gone or may not be read."""
        if id and (kind, id) not in self._names and kind not in self._hidden:
            reply = self._get(f"{self._keystone.url}/{kind}s/{quote(str(id), safe='')}", {}, accept=(403, 404))
            if reply.status == 403:
                self._hidden.add(kind)
            self._names[kind, id] = reply.json(dict[str, _Named])[kind].name if reply.status == 200 else id
        return self._names.get((kind, id or ""), id)

    def _get(self, url: str, query: Mapping[str, object], accept: Collection[int] = ()) -> Reply:
        def send(*also: int) -> Reply:
            headers = {**self._keystone.headers, "OpenStack-API-Version": f"compute {self.microversion}"}
            return self._client.request("GET", url, params=query, headers=headers, accept=(*accept, *also))

        reply = send(401, 406)
        if reply.status == 401:  # a token lasts an hour
            self._keystone.log_in()
        elif reply.status != 406:
            return reply
        elif newest := re.search(rb"maximum is (2\.\d+)", reply.content):
            self.microversion = newest[1].decode()
        return send()
