"""HTTP for every source: verified TLS, retries, and bounds on a reply's time and size."""

import time
from collections.abc import Collection, Sequence
from datetime import timedelta
from pathlib import Path
from types import TracebackType
from typing import Any, Self
from urllib.parse import urlsplit

import msgspec
import requests
import urllib3
from requests.adapters import HTTPAdapter

from gridharvest.adapters.masking import conceal_named, masked_reply
from gridharvest.common.errors import InputError

MAX_REPLY_BYTES = 512 * 2**20
_BLOCK_BYTES = 2**20
_HINTS = {401: " (the credential is missing, wrong or expired)", 403: " (the credential lacks the right)"}

# Sources only read, so any method may be repeated; a caller that must not repeat says so.
_RETRIES = urllib3.Retry(
    total=4,
    read=1,
    other=0,
    backoff_factor=0.5,
    status_forcelist=(429, 500, 502, 503, 504),
    allowed_methods=None,
    raise_on_status=False,
    retry_after_max=120,
)


def server_address(url: str, schemes: Sequence[str] = ("https",)) -> str:
    """Return the setting `url` without a final slash. Raises `ValueError` unless it has one of `schemes`.

    Plain HTTP, which shows the credential to the network, is always allowed on loopback.
    """
    address = urlsplit(url.strip().rstrip("/"))
    if address.username or address.query:
        raise ValueError("a secret does not belong in the address; leave out user:password@ and ?...")
    on_loopback = address.scheme == "http" and address.hostname in ("localhost", "127.0.0.1", "::1")
    if not address.hostname or address.port == 0 or not (address.scheme in schemes or on_loopback):
        raise ValueError(f"the address must start with {' or '.join(f'{scheme}://' for scheme in schemes)}")
    return address.geturl()


class Reply(msgspec.Struct):
    """A server's whole answer. `origin` is the address without credentials and query, which is safe to show."""

    origin: str
    status: int
    headers: Any
    content: bytes

    def json(self, shape: Any = Any) -> Any:
        """Return the content decoded as `shape`. Raises `InputError` if it is not such JSON."""
        try:
            return msgspec.json.decode(self.content, type=shape)
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
            raise InputError(f"{self.origin}: not the JSON expected: {error}") from None


class Client:
    """An HTTP session whose requests each take at most `timeout`.

    `ca` is a bundle file or a hashed folder such as /etc/grid-security/certificates. `certificate` is the path of the
    client's certificate, or the paths of it and its key.
    """

    def __init__(
        self,
        timeout: timedelta,
        ca: Path | None = None,
        certificate: str | tuple[str, str] | None = None,
        *,
        retry: bool = True,
    ) -> None:
        self._timeout_s = timeout.total_seconds()
        # Given with each request, since REQUESTS_CA_BUNDLE would overrule the session's.
        self._tls: dict[str, Any] = {"verify": str(ca) if ca else True, "cert": certificate}
        self._session = requests.Session()
        # Without an `auth`, an entry in ~/.netrc would replace the caller's Authorization header.
        self._session.auth = lambda request: request
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=_RETRIES if retry else 0))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._session.close()

    def request(
        self, method: str, url: str, *, accept: Collection[int] = (), grants_secret: bool = False, **options: Any
    ) -> Reply:
        """Send a request and return the reply. Raises `InputError` unless its status is 2xx or in `accept`.

        `options` go to `requests`. Redirects are not followed: they would carry tokens to another host. Secrets in the
        reply are masked, unless the request is one that `grants_secret`.
        """
        address = urlsplit(url)
        origin = f"{address.scheme}://{address.netloc.rpartition('@')[2]}{address.path}"
        conceal_named(options)
        try:
            with self._session.request(
                method, url, stream=True, timeout=self._timeout_s, allow_redirects=False, **self._tls, **options
            ) as response:
                reply = Reply(origin, response.status_code, response.headers, self._read(response, origin))
        except (OSError, urllib3.exceptions.HTTPError) as error:
            # The outer errors quote the whole address.
            cause = getattr(error.args[0], "reason", None) if error.args else None
            raise InputError(f"{origin}: {cause or error}") from None
        if not grants_secret:
            reply.content = masked_reply(reply.content)
        if reply.status // 100 != 2 and reply.status not in accept:
            raise InputError(f"{origin}: HTTP {reply.status} {response.reason}{_HINTS.get(reply.status, '')}")
        return reply

    def _read(self, response: requests.Response, origin: str) -> bytes:
        deadline = time.monotonic() + self._timeout_s
        blocks = []
        size = 0
        # read1 returns whatever has come, so a server that trickles still meets the deadline.
        while block := response.raw.read1(_BLOCK_BYTES, decode_content=True):
            blocks.append(block)
            size += len(block)
            if size > MAX_REPLY_BYTES:
                raise InputError(f"{origin}: a reply over {MAX_REPLY_BYTES >> 20} MiB; use a shorter window")
            if time.monotonic() > deadline:
                raise InputError(f"{origin}: the reply took more than {self._timeout_s:g} s")
        return b"".join(blocks)
