"""DEncode, the serialization that DIRAC's dips protocol uses."""

import re
from datetime import date, datetime, time
from typing import Any

MAX_DEPTH = 32
# A float's exponent has a sign, which tells its `e` from the closing one.
_FLOAT = re.compile(rb"([^e]+(?:e[-+]\d+)?)e")
_TIME_TYPES: dict[bytes, Any] = {b"a": datetime, b"d": date, b"t": time}
# DEncode does not tell bytes from text. The configuration service sends zlib's output, which begins so.
_COMPRESSED = b"x\xda"
_STRING, _DICT, _END = b"sde"


def encode(value: object) -> bytes:
    """Return `value` as DEncode. Only the types that a request needs are known."""
    match value:
        case None:
            return b"n"
        case bool():
            return b"b%d" % value
        case int():
            return b"i%de" % value
        case str():
            return b"s%d:%s" % (len(value.encode()), value.encode())
        case list():
            return b"l%se" % b"".join(map(encode, value))
        case dict():
            return b"d%se" % b"".join(encode(key) + encode(item) for key, item in value.items())
    raise TypeError(f"cannot encode a {type(value).__name__}")


def decode(data: bytes) -> Any:
    """Return the value in `data`, with tuples as lists and times as text.

    Raises `ValueError` for anything but one whole value.
    """
    try:
        value, end = _value_at(data, 0, 0)
    except (IndexError, KeyError, TypeError, OverflowError) as error:
        raise ValueError("not DEncode, or cut short") from error
    if end != len(data):
        raise ValueError("not one DEncode value")
    return value


def _text_unless_compressed(content: bytes) -> str | bytes:
    text = content.decode(errors="replace")
    return content if content.startswith(_COMPRESSED) and text.encode() != content else text


def _value_at(data: bytes, start: int, depth: int) -> tuple[Any, int]:
    """Return the value that begins at `start`, and the index after it."""
    kind = data[start]
    place = start + 1
    if kind == _STRING or kind == ord("u"):
        colon = data.index(b":", place)
        end = colon + 1 + abs(int(data[place:colon]))
        return _text_unless_compressed(data[colon + 1 : end]), end
    if kind in b"iI":
        end = data.index(b"e", place)
        return int(data[place:end]), end + 1
    if depth > MAX_DEPTH:
        raise ValueError("nested too deeply")
    if kind in b"dlt":
        items = []
        while data[place] != _END:
            item, place = _value_at(data, place, depth + 1)
            items.append(item)
        return dict(zip(items[::2], items[1::2], strict=True)) if kind == _DICT else items, place + 1
    if kind == ord("n"):
        return None, place
    if kind == ord("b"):
        return data[place] != ord("0"), place + 1
    if kind == ord("z"):
        parts, end = _value_at(data, place + 1, depth + 1)
        return str(_TIME_TYPES[data[place : place + 1]](*parts)), end
    if kind == ord("f") and (number := _FLOAT.match(data, place)):
        return float(number[1]), number.end()
    raise ValueError(f"not DEncode at byte {start}")
