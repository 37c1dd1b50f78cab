"""Results as JSON."""

from typing import Any

import msgspec


def as_json(document: Any) -> bytes:
    """Encode a document that may hold dataclasses, data frames and NumPy values. NaN becomes null."""
    return msgspec.json.encode(document, enc_hook=_plain)


def as_records(frame: Any) -> list[dict[str, Any]]:
    """Return a data frame's rows as dictionaries, with None for what is unknown."""
    names = list(frame.columns)
    columns = [_values(column) for _, column in frame.items()]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _values(column: Any) -> list[Any]:
    values = column.to_numpy(dtype=object, copy=True)
    values[column.isna().to_numpy()] = None
    return list(values.tolist())


def _plain(value: Any) -> Any:
    if hasattr(value, "columns"):
        return as_records(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    text = value.isoformat() if hasattr(value, "isoformat") else str(value)
    return None if text in ("<NA>", "NaT") else text
