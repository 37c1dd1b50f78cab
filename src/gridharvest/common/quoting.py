"""Write Python values into SQL so that they stay values."""

import json
from collections.abc import Iterable, Mapping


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


def text_columns(names: Iterable[str]) -> str:
    """SQL for a struct with these members of the JSON in `text`, each as text. It is NULL if that is no object."""
    return f"try(from_json(text, {literal(json.dumps(dict.fromkeys(names, 'VARCHAR')))}))"
