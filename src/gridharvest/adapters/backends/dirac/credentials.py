"""Find and check the X.509 proxy for DIRAC, and keep DiracX's OAuth2 tokens fresh in their file."""

import os
import ssl
import tempfile
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
from filelock import FileLock

from gridharvest.adapters.fetching.http import Client
from gridharvest.common.atomic_files import replace_durably
from gridharvest.common.errors import InputError

_GRID_CA_FOLDER = Path("/etc/grid-security/certificates")

_EARLY_S = 60
_LOG_IN = "run `dirac login` with DIRACX_CREDENTIALS_PATH set to this file"


def default_proxy() -> Path:
    """Return the path at which grid tools keep the user's proxy."""
    return Path(os.environ.get("X509_USER_PROXY") or f"/tmp/x509up_u{os.getuid()}")


def default_ca() -> Path | None:
    """Return the folder of the grid's certificate authorities, or None if this machine has none."""
    if folder := os.environ.get("X509_CERT_DIR"):
        return Path(folder)
    return _GRID_CA_FOLDER if _GRID_CA_FOLDER.is_dir() else None


def checked_certificate(certificate: Path, key: Path) -> tuple[str, str]:
    """Return both paths as text. Raises `InputError` if the certificate has expired or the key cannot be used.

    Unchecked, an expired proxy would get a bare TLS alert, and OpenSSL would prompt for a pass phrase.
    """
    from cryptography import x509

    try:
        expiry = min(link.not_valid_after_utc for link in x509.load_pem_x509_certificates(certificate.read_bytes()))
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(certificate, key, password="")
    except (ValueError, ssl.SSLError):
        raise InputError(f"{certificate}: not a PEM certificate with a matching key that has no pass phrase") from None
    except OSError as error:
        raise InputError(f"{error.filename or key}: {error.strerror}; make a proxy with dirac-proxy-init") from None
    if expiry < datetime.now(UTC):
        raise InputError(f"{certificate}: expired at {expiry:%Y-%m-%d %H:%M} UTC; renew it")
    return str(certificate), str(key)


class _Saved(msgspec.Struct):
    """The layout that `dirac login` writes."""

    access_token: str = ""
    refresh_token: str | None = None
    expires_on: float = 0


class _Granted(msgspec.Struct):
    access_token: str
    expires_in: float = 0
    refresh_token: str | None = None


@dataclass(frozen=True)
class TokenFile:
    """The file that holds the OAuth2 tokens for the DiracX at `url`.

    A refresh revokes the refresh token that it uses, and a revoked one that is used again revokes all of its owner's.
    So a refresh token leaves the file before it is sent, and is never sent twice.
    """

    path: Path
    url: str
    client_id: str
    timeout: timedelta
    ca: Path | None

    def access_token(self, refused: str | None = None) -> str:
        """Return an access token, after a refresh if the saved one has expired or is the one that was `refused`."""
        # Replacing a link would leave the spent token in the file behind it.
        path = self.path.resolve()
        try:
            path.stat()
            with FileLock(f"{path}.lock", timeout=2 * self.timeout.total_seconds()):
                saved = _load(path)
                if saved.access_token in ("", refused) or saved.expires_on < time.time():
                    saved = self._refresh(path, saved.refresh_token)
        except OSError as error:
            raise InputError(f"{self.path}: cannot read and rewrite the token file: {error}") from None
        if not saved.access_token.isprintable():
            raise InputError(f"{self.path}: the access token is damaged; {_LOG_IN}")
        return saved.access_token

    def _refresh(self, path: Path, refresh_token: str | None) -> _Saved:
        if not refresh_token:
            raise InputError(f"{path}: no refresh token is left, as happens after a failed refresh; {_LOG_IN}")
        # A server that is down must not cost the token.
        with Client(self.timeout, self.ca) as client:
            client.request("GET", f"{self.url}/.well-known/openid-configuration", accept=(404,))
        _save(path, _Saved())
        form = {"grant_type": "refresh_token", "client_id": self.client_id, "refresh_token": refresh_token}
        try:
            with Client(self.timeout, self.ca, retry=False) as client:
                reply = client.request("POST", f"{self.url}/api/auth/token", data=form, grants_secret=True)
                granted: _Granted = reply.json(_Granted)
        except InputError as error:
            raise InputError(f"{error}. The refresh token in {path} may be spent and was removed; {_LOG_IN}") from None
        # A token from DIRAC's legacy exchange is not rotated.
        expires_on = int(time.time() + granted.expires_in - _EARLY_S)
        saved = _Saved(granted.access_token, granted.refresh_token or refresh_token, expires_on)
        _save(path, saved)
        return saved


def _load(path: Path) -> _Saved:
    text = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    try:
        return msgspec.json.decode(text, type=_Saved) if text.startswith("{") else _Saved(refresh_token=text)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: not a DiracX credentials file ({error}); {_LOG_IN}") from None


def _save(path: Path, saved: _Saved) -> None:
    """Replace the file, durably, with one that only its owner can read."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as file:
        file.write(msgspec.json.encode(saved))
    replace_durably(Path(file.name), path)
