"""Log in to Keystone with keystoneauth's plugins, and find Nova in its catalog."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import requests
from keystoneauth1 import exceptions, loading, session
from keystoneauth1.identity.base import BaseIdentityPlugin

from gridharvest.adapters.backends.openstack.clouds_file import Login
from gridharvest.adapters.fetching.http import Client, server_address
from gridharvest.adapters.masking import conceal
from gridharvest.common.errors import InputError

# The plugins without a version in their name would first ask the server which versions it has.
_VERSION_3_TYPES = {"password": "v3password", "v2password": "v3password", "token": "v3token"}
_PROJECT_KEYS = ("project_id", "project_name", "trust_id")
_DOMAIN_SCOPE_KEYS = ("domain_id", "domain_name", "system_scope")


class Keystone:
    """A login to one project. `headers` authorize a request, and `user` and `project` are each an id and a name."""

    def __init__(self, client: Client, login: Login) -> None:
        if not login.auth.get("auth_url"):
            raise InputError(f"{login.origin} has no auth.auth_url")
        self.url = login.auth["auth_url"].rstrip("/").removesuffix("/v3") + "/v3"
        self._login = login
        self._plugin = _plugin(login, self.url)
        self._session = _Session(client, self.url)
        self.log_in()

    def log_in(self) -> None:
        """Get a new token. Raises `InputError`."""
        self._plugin.invalidate()
        with self._library_errors():
            self._access = self._plugin.get_access(self._session)
            self.headers = self._plugin.get_headers(self._session) or {}
            self.user = (str(self._access.user_id), str(self._access.username))
            self.project = (str(self._access.project_id), str(self._access.project_name))

    def compute_endpoint(self) -> str:
        """Return Nova's address in the login's region, which may be left out if there is only one."""
        region = self._login.region
        interface = (self._login.interface or "public").removesuffix("URL")
        with self._library_errors():
            endpoints = self._access.service_catalog.get_endpoint_data_list(service_type="compute", interface=interface)
            offered = {endpoint.region_name: str(endpoint.catalog_url).rstrip("/") for endpoint in endpoints}
        if region in offered:
            return offered[region]
        if not region and len(offered) == 1:
            return next(iter(offered.values()))
        regions = ", ".join(sorted(map(str, offered))) or "none"
        raise InputError(f"{self.url}: set region to one with a {interface} compute endpoint: {regions}")

    @contextmanager
    def _library_errors(self) -> Iterator[None]:
        try:
            yield
        # keystoneauth trusts a reply to have the shape that it expects.
        except (exceptions.InvalidResponse, LookupError, TypeError, ValueError, AttributeError, AssertionError):
            raise InputError(f"{self.url}: no token in the reply to the login; is this Keystone?") from None
        except exceptions.ClientException as error:
            raise InputError(f"{self.url}: {error}") from None


class _Session(session.Session):
    """Sends the plugins' requests through our client, which verifies, limits and masks, and follows no redirect."""

    def __init__(self, client: Client, keystone: str) -> None:
        super().__init__()
        self._client = client
        self._keystone = keystone

    def request(self, url: str, method: str, **options: Any) -> requests.Response:  # type: ignore[override]
        to_identity_provider = not url.startswith(f"{self._keystone}/")
        if to_identity_provider:
            try:
                server_address(url.partition("?")[0])
            except ValueError as error:
                raise InputError(f"the identity provider of {self._keystone}: {error}") from None
        content = {name: options[name] for name in ("headers", "params", "json", "data") if name in options}
        reply = self._client.request(
            method, url, auth=options.get("requests_auth"), grants_secret=to_identity_provider, **content
        )
        response = requests.Response()
        response.url = reply.origin
        response.status_code = reply.status
        response.headers = reply.headers
        response.raw = io.BytesIO(reply.content)
        return response


def _plugin(login: Login, url: str) -> BaseIdentityPlugin:
    """Return the plugin of the login's type, with its secrets concealed. Raises `InputError` for a mistake."""
    auth_type = _VERSION_3_TYPES.get(login.auth_type or "password", str(login.auth_type))
    if auth_type == "v3password" and "application_credential_secret" in login.auth:
        auth_type = "v3applicationcredential"
    auth = _with_scope(login, auth_type) | {"auth_url": url}
    try:
        loader: Any = loading.get_plugin_loader(auth_type)
        if not loader.available:
            raise InputError(f"{login.origin}: auth_type {auth_type} needs an extra of keystoneauth1 to be installed")
        plugin = loader.load_from_options(**_plugin_options(loader.get_options(), auth, login.origin))
    except exceptions.NoMatchingPlugin:
        raise InputError(f"{login.origin}: unknown auth_type {auth_type!r}") from None
    except (exceptions.ClientException, TypeError, ValueError) as error:
        raise InputError(f"{login.origin}: {error}") from None
    if not isinstance(plugin, BaseIdentityPlugin):
        raise InputError(f"{login.origin}: auth_type {auth_type} gives no token and no catalog")
    if getattr(plugin, "interactive_unscoped_auth", False) or auth.get("idp_otp_key"):
        raise InputError(f"{login.origin}: auth_type {auth_type} needs a person; use an application credential")
    return plugin


def _with_scope(login: Login, auth_type: str) -> dict[str, str]:
    """Return the login's keys with a project as the only scope, and with a domain for the user and the project."""
    auth = {key: value for key, value in login.auth.items() if value and key not in _DOMAIN_SCOPE_KEYS}
    if auth_type in ("v3applicationcredential", "v3oauth2clientcredential"):
        # The credential has its project, and Keystone refuses a scope beside it.
        auth = {key: value for key, value in auth.items() if key not in _PROJECT_KEYS}
    elif not auth.keys() & _PROJECT_KEYS:
        raise InputError(f"{login.origin} has no auth.project_name")
    for owner in ("user", "project"):
        keys = (f"{prefix}domain_{field}" for prefix in (f"{owner}_", "", "default_") for field in ("id", "name"))
        if key := next((key for key in keys if login.auth.get(key)), None):
            auth[f"{owner}_domain_{key.rpartition('_')[2]}"] = login.auth[key]
        else:
            auth[f"{owner}_domain_id"] = "default"
    return auth


def _plugin_options(options: list[loading.Opt], auth: dict[str, str], origin: str) -> dict[str, Any]:
    """Return those of `auth` that a plugin takes, under its names for them."""
    values = {}
    for option in options:
        key = option.name.replace("-", "_")
        if key in auth:
            values[option.dest] = option.type(auth[key])
            if option.secret:
                conceal(auth[key])
        elif option.required or option.prompt:
            raise InputError(f"{origin} has no auth.{key}")
    return values
