"""Read a YAML file that a person wrote into a pydantic model, with errors that name line, key and fix.

Site and scenario files use this, and so does the harvester's configuration.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import webencodings
import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

MAX_BYTES = 16 * 2**20
# Aliases can make a small file stand for billions of values.
MAX_VALUES = 2_000_000

Model = TypeVar("Model", bound=BaseModel)


def load_model(path: Path, model: type[Model], error_class: type[Exception]) -> Model:
    """Validators find the file's folder as `info.context["folder"]`, to resolve relative paths."""
    if path.stat().st_size > MAX_BYTES:
        raise error_class(f"{path}: larger than {MAX_BYTES >> 20} MiB")
    try:
        loader = yaml.SafeLoader(webencodings.decode(path.read_bytes(), "utf-8")[0])
        root = loader.get_single_node()
        if root is None:
            raise error_class(f"{path}: the file is empty")
        _check_nodes(root)
        return model.model_validate(loader.construct_document(root), context={"folder": path.parent})
    except ValidationError as error:
        assert root is not None
        keys = _known_keys(model)
        raise error_class(
            "\n".join(f"{path}, {_explain(fault, root, keys)}" for fault in error.errors()[:10])
        ) from None
    # The parser's own message quotes the line, which may hold a secret.
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " (indent with spaces, not tabs)" if "'\\t'" in str(error.problem) else ""
        raise error_class(f"{path}{line}: {error.problem}{hint}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise error_class(f"{path}: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise error_class(f"{path}: nested too deeply") from None


def _check_nodes(root: yaml.Node) -> None:
    """Refuse repeated keys, of which YAML would silently keep the last, and unbounded aliases."""
    for count, node in enumerate(_walk(root)):
        if count > MAX_VALUES:
            raise yaml.MarkedYAMLError(problem=f"more than {MAX_VALUES:,} values", problem_mark=root.start_mark)
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value} appears twice", problem_mark=key.start_mark)
            seen.add(key.value if isinstance(key, yaml.ScalarNode) else None)


def _walk(root: yaml.Node) -> Iterator[yaml.Node]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, yaml.MappingNode):
            pending += [value for _, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            pending += node.value


def _known_keys(model: type[BaseModel]) -> list[str]:
    schema = model.model_json_schema()
    parts: list[dict[str, Any]] = [schema, *schema.get("$defs", {}).values()]
    return sorted({key for part in parts for key in part.get("properties", {})})


def _explain(fault: ErrorDetails, root: yaml.Node, known_keys: Sequence[str]) -> str:
    node, line, path = root, root.start_mark.line, ""
    # Steps that are not in the file are the names of a union's members, or the missing key.
    for step in fault["loc"]:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            node, path = node.value[step], f"{path}[{step}]"
            line = node.start_mark.line
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if key.value == str(step):
                    node, line, path = value, key.start_mark.line, f"{path}.{step}"
                    break

    message = re.sub(r"^Value error, ", "", fault["msg"])
    if fault["type"] == "missing":
        message = f"the key {fault['loc'][-1]} is missing"
    elif fault["type"] == "extra_forbidden":
        typed = str(fault["loc"][-1])
        close = get_close_matches(typed.lower(), [key for key in known_keys if key != typed], n=1)
        message = "unknown key" + "".join(f"; did you mean {key}?" for key in close)
    return f"line {line + 1}: {path.lstrip('.') + ': ' if path else ''}{message}"
