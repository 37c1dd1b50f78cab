"""Parse YAML into nodes, whose values are still text.

This imports no pydantic, since every command looks up the configured store.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import webencodings
import yaml

from gridharvest.common.yaml_files.values import TypedValues, folded

MAX_BYTES = 16 * 2**20
# Aliases can make a small file stand for billions of values.
MAX_VALUES = 2_000_000

# Text pasted from a web page may have no-break spaces in its indentation and after its keys.
_PASTED_SPACES = re.compile(r"(?m)(?:^|(?<=[-:]))[ \xa0]+")


def parse_file(path: Path) -> yaml.Node | None:
    """Return the file's root node, or None if it is empty. Call it within `reporting_faults`."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"larger than {MAX_BYTES >> 20} MiB")
    return parse_text(webencodings.decode(path.read_bytes(), "utf-8")[0])


def parse_text(text: str) -> yaml.Node | None:
    """Return the text's root node, or None if it is empty. Call it within `reporting_faults`."""
    text = _PASTED_SPACES.sub(lambda spaces: " " * len(spaces[0]), text)
    root: yaml.Node | None = yaml.compose(text, yaml.SafeLoader)
    if root is not None:
        _check_size(root)
    return root


def text_under(key: str, root: yaml.Node | None) -> str | None:
    """Return the text that a document has under one top-level key, whatever mistakes its other keys have."""
    if not isinstance(root, yaml.MappingNode):
        return None
    entries = [(name, value) for name, value in root.value if folded(str(name.value)) in (key, "<<")]
    schema = {"properties": {key: {"type": "string"}}}
    value = TypedValues(schema).of(yaml.MappingNode(root.tag, entries)).get(key)
    return value if isinstance(value, str) else None


@contextmanager
def reporting_faults(origin: object, error_class: type[Exception], *, lines: bool = True) -> Iterator[None]:
    """Turn a fault in parsing or typing into an `error_class` that names the `origin`, the line and the cause."""
    try:
        yield
    # The parser's own message quotes the line, which may hold a secret.
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark and lines else ""
        hint = " (indent with spaces, not tabs)" if "'\\t'" in str(error.problem) else ""
        raise error_class(f"{origin}{line}: {error.problem}{hint}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise error_class(f"{origin}: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise error_class(f"{origin}: nested too deeply") from None


def _check_size(root: yaml.Node) -> None:
    pending = [root]
    count = 0
    while pending:
        node = pending.pop()
        count += 1
        if count > MAX_VALUES:
            raise yaml.MarkedYAMLError(problem=f"more than {MAX_VALUES:,} values", problem_mark=root.start_mark)
        if isinstance(node, yaml.MappingNode):
            pending += [value for _, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            pending += node.value
