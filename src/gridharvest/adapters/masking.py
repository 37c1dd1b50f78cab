"""Keep the secrets that this process has used out of whatever a server or a command sends back."""

import html
import json
import mmap
import re
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from threading import Lock
from urllib.parse import quote, quote_plus

_SECRET_NAME = re.compile(
    r"(token|jwt|secret|passw(or)?d|authorization|_pass|_pwd|(api|access|secret)[-_]?key)$", re.IGNORECASE
)
# Variables such as USE_TOKEN=true hold a switch.
_SWITCH = re.compile(r"\d|true|false|yes|no|on|off", re.IGNORECASE)
_SCHEME = re.compile(r"^(bearer|basic) +", re.IGNORECASE)
# A server may quote a secret in part. This much of one is masked in a message.
_PART_CHARS = 12

# A daemon keeps getting new tokens, so the spellings that have gone unused the longest are forgotten.
_MOST_SPELLINGS = 512

_spellings: OrderedDict[str, None] = OrderedDict()
_lock = Lock()


def conceal(secret: str) -> None:
    """Have the secret masked from now on, also in the spellings of JSON, XML and URLs."""
    spellings = {
        secret,
        json.dumps(secret)[1:-1],
        json.dumps(secret)[1:-1].replace("/", r"\/"),
        html.escape(secret),
        html.escape(secret, quote=False),
        quote(secret, safe="", errors="replace"),
        quote_plus(secret, errors="replace"),
    }
    with _lock:
        for spelling in filter(None, spellings):
            _spellings[spelling] = None
            _spellings.move_to_end(spelling)
        while len(_spellings) > _MOST_SPELLINGS:
            _spellings.popitem(last=False)


def conceal_named(values: object) -> None:
    """Conceal the values whose names say that they are secrets, among headers, variables or nested fields."""
    for name, value in values.items() if isinstance(values, Mapping) else ():
        if not isinstance(value, str):
            conceal_named(value)
        elif _SECRET_NAME.search(name) and not _SWITCH.fullmatch(value):
            conceal(_SCHEME.sub("", value))


def masked(message: str) -> str:
    """Return the message with `***` for each secret, and for each long part of one."""
    hidden: set[int] = set()
    for secret in _known():
        if len(secret) < _PART_CHARS and not _is_unmistakable(secret):
            spans = [found.span() for found in re.finditer(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", message)]
        else:
            size = min(len(secret), _PART_CHARS)
            spans = [(at, at + size) for at in range(len(message) - size + 1) if message[at : at + size] in secret]
        for span in spans:
            hidden.update(range(*span))
    starred = "".join("*" if at in hidden else letter for at, letter in enumerate(message))
    return re.sub(r"\*{4,}", "***", starred)


def masked_reply(content: bytes) -> bytes:
    """Return a server's reply with `***` for each secret, before parsing can put one into a record or a message."""
    for secret in _in_records():
        content = content.replace(secret, b"***")
    return content


def mask_file(path: Path) -> None:
    """Overwrite each secret in the file with as many `*` as it has letters, so that aligned columns stay in place."""
    if not path.stat().st_size:
        return
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        for secret in _in_records():
            at = 0
            while (at := content.find(secret, at)) >= 0:
                content[at : at + len(secret)] = b"*" * len(secret)


def _known() -> list[str]:
    with _lock:
        return sorted(_spellings, key=len, reverse=True)


def _in_records() -> list[bytes]:
    return [secret.encode(errors="replace") for secret in _known() if _is_unmistakable(secret)]


def _is_unmistakable(secret: str) -> bool:
    """A password that is a plain word or number may also be a user's name or a time, which records must keep."""
    return len(secret) >= (16 if secret.isalpha() or secret.isdigit() else 8)
