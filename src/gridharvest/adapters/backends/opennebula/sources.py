"""OpenNebula's XML-RPC interface as a source."""

import xmlrpc.client
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Annotated, Literal

from defusedxml.ElementTree import ParseError, fromstring
from pydantic import AfterValidator

from gridharvest.adapters.backends.opennebula.documents import text
from gridharvest.adapters.backends.opennebula.formats import history_batches, history_records
from gridharvest.adapters.backends.opennebula.inventories import read_hosts
from gridharvest.adapters.backends.opennebula.life_cycle import Phase, Record, may_be_idle, with_phase_and_traffic
from gridharvest.adapters.contract import Batch, Host
from gridharvest.adapters.fetching.http import Client, server_address
from gridharvest.adapters.fetching.settings import Duration, Secret
from gridharvest.adapters.fetching.windows import CloudSource
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.masking import conceal, masked
from gridharvest.common.errors import InputError
from gridharvest.common.yaml_files.reading import FilePath

_ALL_VISIBLE = -2
_OPEN_ENDED = -1
# How long before a record its predecessor is looked for.
_LOOK_BACK_S = 3600
_Key = tuple[str, int]


def _key(record: Record) -> _Key:
    return record["OID"], record["SEQ"]


class OpenNebulaSource(CloudSource):
    """Harvests the accounting history and the hosts over XML-RPC."""

    example = """\
- name: nebula
  type: opennebula
  url: https://frontend.example.org:2633/RPC2
  auth: {file: /etc/gridharvest/one_auth}   # user:password or user:token
"""

    type: Literal["opennebula"]
    url: Annotated[str, AfterValidator(partial(server_address, schemes=("https", "http")))]
    """The XML-RPC endpoint."""
    auth: Secret
    """`user:password` or `user:token`, as in ~/.one/one_auth."""
    ca: FilePath | None = None
    """A CA file or hashed folder."""
    window: Duration = timedelta(days=7)
    """The longest period asked for at once. The server has no paging."""

    def check(self) -> str:
        running = sum(1 for _ in self._running(datetime.now(UTC)))
        return f"OpenNebula shows this user {running} running VMs and {len(self.inventory())} hosts"

    def fetch_window(self, start: datetime, end: datetime) -> Iterator[Batch]:
        # Both of the server's bounds are strict.
        first = int(start.timestamp()) - 1
        last = int(end.timestamp()) + 1
        records = list(self._history(_ALL_VISIBLE, first, last))
        present = set(map(_key, records))
        earlier = [other for record in records for other in self._missing_predecessor(record, present, last)]
        measured = with_phase_and_traffic(sorted(earlier + records, key=lambda record: record["SEQ"] or 0))
        yield from history_batches((record for record in measured if _key(record) in present), self.url, current=True)

    def fetch_running(self, now: datetime) -> Iterator[Batch]:
        return history_batches(self._running(now), self.url, now, current=True)

    def inventory(self) -> list[Host]:
        return list(read_hosts(self._call("one.hostpool.info")))

    def _running(self, now: datetime) -> Iterator[Record]:
        """Return the records of the VMs that run at `now`. A powered-off VM's record is open too, but is left out."""
        records = with_phase_and_traffic(self._history(_ALL_VISIBLE, int(now.timestamp()), _OPEN_ENDED))
        return (record for record in records if record.get("PHASE") == Phase.RUNNING and record["RSTIME"] != "0")

    def _missing_predecessor(self, record: Record, present: set[_Key], window_end: int) -> list[Record]:
        """Fetch the record before this one if it is needed and not `present`, and return it in a list.

        It tells whether the VM was off, and has the counters for a record that closes in this window.
        """
        try:
            key = (record["OID"], record["SEQ"] - 1)
            owner = int(record["UID"])
            began = int(record["STIME"])
            ended = int(record["ETIME"])
        except (TypeError, ValueError):
            return []
        has_traffic = record["RX"] is not None and 0 < began <= ended <= window_end
        if not record["SEQ"] or key in present or not (has_traffic or may_be_idle(record)):
            return []
        return [other for other in self._history(owner, began - _LOOK_BACK_S, began + 1) if _key(other) == key]

    def _history(self, owner: int, start: int, end: int) -> Iterator[Record]:
        yield from history_records(self._call("one.vmpool.accounting", owner, start, end))

    def _call(self, method: str, *arguments: int) -> Input:
        """Call `method` and return the XML document in its reply. Raises `InputError` if the server refuses."""
        secret = self.auth.read()
        conceal(secret.partition(":")[2])
        body = xmlrpc.client.dumps((secret, *arguments), method).encode()
        with Client(self.timeout, self.ca) as client:
            reply = client.request("POST", self.url, data=body, headers={"Content-Type": "text/xml"})
        try:
            response = fromstring(reply.content)
        except (ParseError, ValueError):
            raise InputError(f"{reply.origin}: not an XML-RPC reply; the address usually ends in /RPC2") from None
        values = [
            "".join(value.itertext()).strip() for value in response.findall("params/param/value/array/data/value")
        ]
        # A refusal arrives with HTTP status 200.
        if len(values) < 2 or values[0] != "1":
            cause = values[1] if len(values) > 1 else text(response, "fault//string") or "not an XML-RPC reply"
            raise InputError(f"{reply.origin}: {masked(cause)[:300]}")
        return Input(self.url, values[1].encode())


SOURCES = [OpenNebulaSource]
