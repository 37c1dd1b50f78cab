"""DIRAC's JobMonitoring service and DiracX as sources."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gridharvest.adapters.backends.dirac import queues, rules
from gridharvest.adapters.backends.dirac.configuration import unpacked
from gridharvest.adapters.backends.dirac.credentials import TokenFile, checked_certificate, default_ca, default_proxy
from gridharvest.adapters.backends.dirac.dips import Dips
from gridharvest.adapters.backends.dirac.diracx import Search
from gridharvest.adapters.backends.dirac.monitoring import Monitoring
from gridharvest.adapters.backends.dirac.records import job_batches
from gridharvest.adapters.contract import Batch, Cursor
from gridharvest.adapters.fetching.http import Client, server_address
from gridharvest.adapters.fetching.settings import Duration, Secret
from gridharvest.adapters.fetching.windows import WindowedSource
from gridharvest.adapters.rules import Listing
from gridharvest.adapters.source import QueueSource
from gridharvest.common.yaml_files.reading import FilePath

_Attribute = Literal["Site", "Owner", "OwnerGroup", "JobGroup", "JobType", "VO"]
_Values = Annotated[
    list[str], BeforeValidator(lambda value: value if isinstance(value, list) else [value]), Field(min_length=1)
]
_ServiceUrl = Annotated[str, AfterValidator(partial(server_address, schemes=("https", "dips")))]


def _with_path(url: str, usual_path: str) -> str:
    return url if urlsplit(url).path else f"{url}/{usual_path}"


class _GridSource(WindowedSource, QueueSource):
    url: str
    ca: FilePath | None = None
    """A CA file or hashed folder. For DIRAC the default is X509_CERT_DIR, else /etc/grid-security/certificates."""
    token: Secret | None = None
    """An access token that something else keeps fresh."""
    where: dict[_Attribute, _Values] = Field(default_factory=dict)
    """Only the jobs with these attributes, such as {Site: [LCG.Example.org]}."""
    retention: Duration | None = timedelta(days=7)
    """How long the server keeps users' finished jobs."""
    window: Duration = timedelta(days=36500)
    """Jobs are fetched in pages of ids, so a shorter window only repeats work."""

    @property
    def _conditions(self) -> dict[str, list[str]]:
        return {str(name): values for name, values in self.where.items()}


class DiracSource(_GridSource):
    """DIRAC 8 or 9."""

    example = """\
- name: grid
  type: dirac
  url: https://dirac.example.org:8443/WorkloadManagement/JobMonitoring   # or dips://...:9130/...
  # configuration_url: dips://dirac.example.org:9135/Configuration/Server   # for the sites' limits
  proxy: /run/gridharvest/proxy.pem
  ca: /etc/grid-security/certificates
"""

    type: Literal["dirac"]
    url: _ServiceUrl
    """The JobMonitoring service."""
    configuration_url: _ServiceUrl | None = None
    """The configuration service, from which each harvest fetches the sites' limits on running jobs."""
    proxy: FilePath | None = None
    """An X.509 proxy or certificate. The default is X509_USER_PROXY, else /tmp/x509up_u<uid>."""
    key: FilePath | None = None
    """The certificate's key, if it is in a file of its own."""
    group: str | None = None
    """The DIRAC group to act in, if the proxy has none; `hosts` for a host certificate."""

    @model_validator(mode="after")
    def _one_credential(self) -> Self:
        if self.token and self.proxy:
            raise ValueError("give either proxy or token")
        if self.token and any(url and url.startswith("dips") for url in (self.url, self.configuration_url)):
            raise ValueError("dips:// takes no token; give a proxy, or the service's https:// address")
        return self

    def check(self) -> str:
        since = datetime.now(UTC) - timedelta(hours=1)
        with self._monitoring() as monitoring:
            ids = monitoring.ids(self._conditions, since)
            monitoring.sample(ids, since)
        listed = f"JobMonitoring lists {len(ids)} jobs that finished in the last hour"
        if self.configuration_url:
            listed += f", and the configuration has {len(list(self.fetch_rules({}, since)))} of the sites"
        return f"{listed}. {monitoring.warning}" if monitoring.warning else listed

    def fetch_window(self, start: datetime, end: datetime) -> Iterator[Batch]:
        with self._monitoring() as monitoring:
            yield from job_batches(monitoring.jobs(self._conditions, start), self.url)
        if monitoring.warning:
            logging.getLogger(__name__).warning("%s: %s", self.name, monitoring.warning)

    def fetch_queue(self, now: datetime) -> Iterator[Batch]:
        with self._monitoring() as monitoring:
            yield queues.batch(monitoring.queue(self._conditions), self.url)

    def fetch_rules(self, cursor: Cursor, now: datetime) -> Iterator[Listing]:
        if not self.configuration_url:
            return
        url = _with_path(self.configuration_url, "Configuration/Server")
        with self._service(url) as call:
            # Every version is newer than "0".
            configuration = unpacked(call("getCompressedDataIfNewer", ["0"]), url)
        sites = self.where.get("Site")
        yield from (each for each in rules.read([configuration], "UTC", None) if not sites or each.site in sites)

    @contextmanager
    def _monitoring(self) -> Iterator[Monitoring]:
        url = _with_path(self.url, "WorkloadManagement/JobMonitoring")
        with self._service(url) as call:
            yield Monitoring(url, call)

    @contextmanager
    def _service(self, url: str) -> Iterator[Callable[[str, list[Any]], object]]:
        """Give a function that calls a method of the service at `url` with a list of arguments."""
        ca = self.ca or default_ca()
        proxy = self.proxy or default_proxy()
        certificate = None if self.token else checked_certificate(proxy, self.key or proxy)
        if certificate and url.startswith("dips"):
            yield Dips(url, self.timeout, ca, certificate, self.group).call
            return
        with Client(self.timeout, ca, certificate) as client:
            yield partial(self._post, client, url)

    def _post(self, client: Client, url: str, method: str, arguments: list[Any]) -> object:
        form = {"method": method, "args": json.dumps(arguments)}
        if self.group:
            form["extraCredentials"] = json.dumps(self.group)
        headers = {"Authorization": f"Bearer {self.token.read()}"} if self.token else {}
        reply = client.request("POST", url, data=form, headers=headers, accept=(501,))
        # HTTPS answers an unknown method with status 501. Callers expect the error that dips gives for it.
        return {"OK": False, "Message": f"Unknown method {method}"} if reply.status == 501 else reply.json()


class DiracxSource(_GridSource):
    """DiracX's job search."""

    example = """\
- name: gridx
  type: diracx
  url: https://diracx.example.org
  token_file: /var/lib/gridharvest/diracx.json   # from `dirac login`, and for this source alone
"""

    type: Literal["diracx"]
    url: Annotated[str, AfterValidator(server_address)]
    """The installation's address, without /api."""
    token_file: FilePath | None = None
    """What `dirac login` saves, or a bare refresh token. It is rewritten at each refresh."""
    client_id: str = "myDIRACClientID"
    """The installation's OAuth2 client id."""

    @model_validator(mode="after")
    def _one_credential(self) -> Self:
        if (self.token is None) == (self.token_file is None):
            raise ValueError("give either token_file or token")
        return self

    def check(self) -> str:
        with Client(self.timeout, self.ca) as client:
            if self._search(client).shows_several_owners():
                return "DiracX shows the jobs of several owners"
        return (
            "DiracX shows the jobs of at most one owner. Where GlobalJobsInfo is off, "
            "only a group with the JobAdministrator property sees other users' jobs"
        )

    def fetch_window(self, start: datetime, end: datetime) -> Iterator[Batch]:
        with Client(self.timeout, self.ca) as client:
            yield from job_batches(self._search(client).jobs(self._conditions, start, end), self.url)

    def fetch_queue(self, now: datetime) -> Iterator[Batch]:
        with Client(self.timeout, self.ca) as client:
            yield queues.batch(self._search(client).queue(self._conditions), self.url)

    def _search(self, client: Client) -> Search:
        url = self.url.removesuffix("/api")
        token = self.token
        if token:
            return Search(url, client, lambda refused: token.read())
        assert self.token_file
        return Search(url, client, TokenFile(self.token_file, url, self.client_id, self.timeout, self.ca).access_token)


SOURCES = [DiracSource, DiracxSource]
