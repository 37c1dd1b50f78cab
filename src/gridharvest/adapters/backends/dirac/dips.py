"""DIRAC's own RPC protocol: length-prefixed messages over TLS, one connection for each call."""

import re
import socket
import ssl
import time
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from gridharvest.adapters.backends.dirac import dencode
from gridharvest.adapters.fetching.http import MAX_REPLY_BYTES
from gridharvest.common.errors import InputError

DEFAULT_PORT = 9130
# `dka` marks a keep-alive message.
_HEADER = re.compile(rb"(dka)?(\d{1,12}):")
_LONGEST_HEADER = 16
_RETRY_PAUSES_S = (0.5, 1)


class Channel:
    """Sends and receives the messages of one connection, all within one `timeout`."""

    def __init__(self, connection: socket.socket, timeout: timedelta) -> None:
        self._connection = connection
        self._deadline = time.monotonic() + timeout.total_seconds()
        self._buffer = bytearray()

    def send(self, value: object) -> None:
        # Version 8 writes DEncode and version 9 JSON, but both read DEncode.
        payload = dencode.encode({"OK": True, "Value": value})
        self._connection.sendall(b"%d:%s" % (len(payload), payload))

    def receive(self) -> Any:
        """Return the next message that is not a keep-alive."""
        while True:
            while not (header := _HEADER.match(bytes(self._buffer[:_LONGEST_HEADER]))):
                if len(self._buffer) >= _LONGEST_HEADER:
                    raise ValueError("not a dips service; is it https://?")
                self._read_more()
            end = header.end() + int(header[2])
            if end > MAX_REPLY_BYTES:
                raise ValueError(f"a reply over {MAX_REPLY_BYTES >> 20} MiB")
            while len(self._buffer) < end:
                self._read_more()
            payload = bytes(self._buffer[header.end() : end])
            del self._buffer[:end]
            if not header[1]:
                return msgspec.json.decode(payload) if payload.startswith(b"{") else dencode.decode(payload)

    def _read_more(self) -> None:
        self._connection.settimeout(max(self._deadline - time.monotonic(), 0.001))
        block = self._connection.recv(2**16)
        if time.monotonic() > self._deadline:
            raise TimeoutError("timed out")
        if not block:
            raise ConnectionResetError("the service closed the connection; is it dips://, and the certificate valid?")
        self._buffer += block


@dataclass(frozen=True)
class Dips:
    """A client for one dips:// service. `certificate` names the files of the certificate and of its key."""

    url: str
    timeout: timedelta
    ca: Path | None
    certificate: tuple[str, str]
    group: str | None

    def call(self, method: str, arguments: list[Any]) -> Any:
        """Return DIRAC's reply, with its `OK` still to be checked. A broken connection is tried twice more."""
        try:
            for pause_s in _RETRY_PAUSES_S:
                try:
                    return self._exchange(method, arguments)
                except ConnectionError:
                    time.sleep(pause_s)
            return self._exchange(method, arguments)
        except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
            raise InputError(f"{self.url}: {error}") from None

    @cached_property
    def _context(self) -> ssl.SSLContext:
        folder = self.ca if self.ca and self.ca.is_dir() else None
        context = ssl.create_default_context(cafile=None if folder else self.ca, capath=folder)
        context.load_cert_chain(*self.certificate)
        return context

    def _exchange(self, method: str, arguments: list[Any]) -> Any:
        address = urlsplit(self.url)
        peer = (address.hostname, address.port or DEFAULT_PORT)
        with (
            socket.create_connection(peer, self.timeout.total_seconds()) as plain,
            self._context.wrap_socket(plain, server_hostname=address.hostname) as connection,
        ):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            channel = Channel(connection, self.timeout)
            # JobMonitoring ignores the set-up and the VO that follow its name, and the client's version.
            channel.send(
                [[address.path.strip("/"), "None", "unknown"], ["RPC", method], self.group or "", "gridharvest"]
            )
            acceptance = channel.receive()
            if not isinstance(acceptance, dict) or not acceptance.get("OK"):
                return acceptance
            channel.send(arguments)
            return channel.receive()
