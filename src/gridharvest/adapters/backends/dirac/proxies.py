"""Where grid credentials are by convention, and whether they can still be used."""

import os
import ssl
from datetime import UTC, datetime
from pathlib import Path

from gridharvest.common.errors import InputError

_GRID_CA_FOLDER = Path("/etc/grid-security/certificates")


def usual_proxy() -> Path:
    return Path(os.environ.get("X509_USER_PROXY") or f"/tmp/x509up_u{os.getuid()}")


def usual_ca() -> Path | None:
    if folder := os.environ.get("X509_CERT_DIR"):
        return Path(folder)
    return _GRID_CA_FOLDER if _GRID_CA_FOLDER.is_dir() else None


def usable(certificate: Path, key: Path) -> tuple[str, str]:
    """A server answers an expired proxy with a bare TLS alert, and OpenSSL would prompt for a pass phrase."""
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
