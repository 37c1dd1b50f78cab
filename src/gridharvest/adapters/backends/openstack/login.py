"""How to log in to Keystone: the keys of a cloud in clouds.yaml."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import yaml

from gridharvest.common.errors import InputError

_FOLDERS = ("~/.config/openstack", "/etc/openstack")


@dataclass(frozen=True, repr=False)
class Login:
    auth: dict[str, str]
    region: str | None = None
    interface: str | None = None
    ca: Path | None = None

    @property
    def keystone(self) -> str:
        return self.auth["auth_url"].rstrip("/").removesuffix("/v3") + "/v3"

    def request(self) -> dict[str, Any]:
        """Raises KeyError for a key that is missing."""
        auth = self.auth
        if "application_credential_secret" in auth:
            method = "application_credential"
            proof: dict[str, Any] = {"secret": auth["application_credential_secret"]}
            if "application_credential_name" in auth and "application_credential_id" not in auth:
                proof |= {"name": auth["application_credential_name"], "user": self._named("user", "username")}
            else:
                proof["id"] = auth["application_credential_id"]
            # The credential has its project, and Keystone refuses a scope beside it.
            return {"auth": {"identity": {"methods": [method], method: proof}}}
        user = self._named("user", "username") | {"password": auth["password"]}
        identity = {"methods": ["password"], "password": {"user": user}}
        return {"auth": {"identity": identity, "scope": {"project": self._named("project", "project_name")}}}

    def _named(self, kind: str, name_key: str) -> dict[str, Any]:
        if f"{kind}_id" in self.auth:
            return {"id": self.auth[f"{kind}_id"]}
        domains = (
            {field: self.auth[key]}
            for prefix in (f"{kind}_", "", "default_")
            for field in ("id", "name")
            if (key := f"{prefix}domain_{field}") in self.auth
        )
        return {"name": self.auth[name_key], "domain": next(domains, {"id": "default"})}


class _Cloud(msgspec.Struct):
    auth: dict[str, str] = {}
    region_name: str | None = None
    interface: str | None = None
    cacert: str | None = None


def from_clouds_file(cloud: str, path: Path | None) -> Login:
    """The cloud's entry, with the secrets of a secure.yaml in the same folder."""
    chosen = path or os.environ.get("OS_CLIENT_CONFIG_FILE")
    places = [Path(chosen)] if chosen else [Path(folder, "clouds.yaml").expanduser() for folder in (".", *_FOLDERS)]
    path = next((place for place in places if place.is_file()), None)
    if not path:
        raise InputError(f"no clouds file at {_listed(places)}")
    clouds = _clouds_in(path)
    if cloud not in clouds:
        raise InputError(f"{path}: no cloud {cloud!r}; it has {_listed(clouds)}")
    secure = path.with_name("secure.yaml")
    secrets = _clouds_in(secure).get(cloud, {}) if secure.is_file() else {}
    try:
        entry, hidden = msgspec.convert([clouds[cloud], secrets], list[_Cloud])
        ca = path.parent / Path(entry.cacert).expanduser() if entry.cacert else None
        login = Login(entry.auth | hidden.auth, entry.region_name, entry.interface, ca)
        _ = login.keystone, login.request()
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: cloud {cloud!r}: {error}") from None
    except KeyError as error:
        raise InputError(
            f"{path}: cloud {cloud!r} has no auth.{error.args[0]}; it needs a password or an application credential"
        ) from None
    return login


def _clouds_in(path: Path) -> dict[str, Any]:
    try:
        # Every value stays text: a password may look like a number.
        document = yaml.load(path.read_bytes(), yaml.BaseLoader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (yaml.YAMLError, RecursionError) as error:
        # PyYAML's own message quotes the line, which may be the password's.
        mark = getattr(error, "problem_mark", None)
        raise InputError(f"{path}{f', line {mark.line + 1}' if mark else ''}: not valid YAML") from None
    clouds = document.get("clouds") if isinstance(document, dict) else None
    return clouds if isinstance(clouds, dict) else {}


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items)) or "none"
