"""Write Python values into SQL so that they stay values."""

from collections.abc import Mapping


def literal(value: str | None) -> str:
    if value is None:
        return "NULL::VARCHAR"
    return "'" + value.replace("'", "''").replace("\0", "") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def lookup(expression: str, meanings: Mapping[str, str], default: str = "NULL") -> str:
    """SQL that translates the text `expression`; `default` is SQL too."""
    if not meanings:
        return default
    cases = " ".join(f"WHEN {literal(key)} THEN {literal(value)}" for key, value in meanings.items())
    return f"CASE {expression} {cases} ELSE {default} END"
