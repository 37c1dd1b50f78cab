"""Read a YAML file that a person wrote into a pydantic model, with errors that name line, key and fix.

Site and scenario files use this, and so does the harvester's configuration.
"""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import AfterValidator, BaseModel, ValidationError, ValidationInfo

from gridharvest.common.yaml_files.parsing import parse_file, reporting_faults
from gridharvest.common.yaml_files.values import Schema, TypedValues, folded

# In place of pydantic's messages, which speak of Python's types.
_PLAIN_WORDS = {
    **dict.fromkeys(("list_type", "tuple_type"), "write a list, such as [a, b]"),
    **dict.fromkeys(("dict_type", "model_type"), "write keys with their values, as `key: value` with a space"),
    "float_parsing": "write a number such as 1234.5, with no unit",
    "int_parsing": "write a whole number such as 1234, with no unit",
}

Model = TypeVar("Model", bound=BaseModel)


def _from_the_files_folder(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return (folder / path.expanduser()).absolute()


FilePath = Annotated[Path, AfterValidator(_from_the_files_folder)]
"""A model's field that names a file. A relative path starts from the YAML file's folder, and becomes absolute."""


def load_model(path: Path, model: type[Model], error_class: type[Exception]) -> Model:
    """Return the file's content as a `model`, or raise `error_class` with the line and key of each fault."""
    with reporting_faults(path, error_class):
        root = parse_file(path)
        if root is None:
            raise ValueError("the file is empty")
        values = TypedValues(_schema(model)).of(root)
        try:
            return model.model_validate(values, context={"folder": path.parent})
        except ValidationError as error:
            faults = error.errors()[:10]
    keys = _known_keys(model)
    raise error_class("\n".join(f"{path}, {_explain(fault, root, keys)}" for fault in faults))


@cache
def _schema(model: type[BaseModel]) -> Schema:
    return model.model_json_schema()


def _known_keys(model: type[BaseModel]) -> list[str]:
    parts = [_schema(model), *_schema(model).get("$defs", {}).values()]
    return sorted({key for part in parts for key in part.get("properties", {})})


def _explain(fault: Mapping[str, Any], root: yaml.Node, known_keys: Sequence[str]) -> str:
    """Return one of pydantic's faults in plain words, after its line and key in the file."""
    node = root
    line = root.start_mark.line
    path = ""
    # Steps that are not in the file are the names of a union's members, or the missing key.
    for step in fault["loc"]:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            node = node.value[step]
            path += f"[{step}]"
            line = node.start_mark.line
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if folded(key.value) == folded(str(step)):
                    node = value
                    line = key.start_mark.line
                    path += f".{step}"
                    break

    message = _PLAIN_WORDS.get(fault["type"]) or re.sub(r"^Value error, ", "", fault["msg"])
    if fault["type"] == "missing":
        message = f"the key {fault['loc'][-1]} is missing"
    elif fault["type"] == "extra_forbidden":
        typed = str(fault["loc"][-1])
        close = get_close_matches(typed.lower(), [key for key in known_keys if key != typed], n=1)
        message = "unknown key" + "".join(f"; did you mean {key}?" for key in close)
        if typed.isdigit():
            message += "; between { and } a comma ends the value, so write numbers as 1234.5"
    elif fault["input"] is None:
        message = "has no value"
    return f"line {line + 1}: {path.lstrip('.') + ': ' if path else ''}{message}"
