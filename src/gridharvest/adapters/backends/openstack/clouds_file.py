"""Read a cloud's login from clouds.yaml, the file that OpenStack's own clients use."""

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
    """How to log in. `auth` and `auth_type` are those of clouds.yaml, and messages call the place `origin`."""

    origin: str
    auth: dict[str, str]
    auth_type: str | None = None
    region: str | None = None
    interface: str | None = None
    ca: Path | None = None


class _Cloud(msgspec.Struct):
    auth: dict[str, str] = {}
    auth_type: str | None = None
    region_name: str | None = None
    interface: str | None = None
    cacert: str | None = None


def from_clouds_file(cloud: str, path: Path | None) -> Login:
    """Return the cloud's login, with the secrets of a secure.yaml in the same folder."""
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
    origin = f"{path}: cloud {cloud!r}"
    try:
        entry, hidden = msgspec.convert([clouds[cloud], secrets], list[_Cloud])
    except msgspec.ValidationError as error:
        raise InputError(f"{origin}: {error}") from None
    ca = path.parent / Path(entry.cacert).expanduser() if entry.cacert else None
    auth_type = hidden.auth_type or entry.auth_type
    return Login(origin, entry.auth | hidden.auth, auth_type, entry.region_name, entry.interface, ca)


def _clouds_in(path: Path) -> dict[str, Any]:
    try:
        # Not our own reader, which tidies and refuses: a password must stay as it is, even `null` or 0010.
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
