"""Turn YAML nodes into values of the types that a JSON Schema asks for.

YAML's own rules guess a type from the spelling: 0123 is 83, 13:00 is 780 and NO is false. Here the key decides, and a
value that it leaves open stays text for pydantic to read.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import yaml

from gridharvest.common.instants import parse_instant

Schema = dict[str, Any]

_YAML_TAG = "tag:yaml.org,2002:"


def folded(word: str) -> str:
    """Return the word in the form in which keys are compared: `idle_w` for `Idle_W`, `idle-w` and `idle w`."""
    return re.sub(r"[-\s]+", "_", word.strip().casefold())


class TypedValues:
    """Reads nodes by one schema. Raises `yaml.MarkedYAMLError` for a repeated key or a value with two meanings."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema

    def of(self, node: yaml.Node, path: Sequence[str] = ()) -> Any:
        """Return the node as plain values. It is the whole document, or the value under the keys in `path`."""
        forms = list(self._forms([self._schema]))
        for step in path:
            forms = list(self._forms_under(step, forms))
        return self._value(node, forms)

    def _forms_under(self, step: str, forms: list[Schema]) -> Iterator[Schema]:
        """In a list, a step is either a key of every item, or else the name or number of one item."""
        for form in forms:
            items = list(self._forms([form.get("items")]))
            yield from list(self._forms_under(step, items)) or items
            yield from self._forms([form.get("properties", {}).get(step, form.get("additionalProperties"))])

    def _forms(self, schemas: Iterable[Schema | bool | None]) -> Iterator[Schema]:
        """Yield the forms that a value may have: the schemas, with references followed and unions taken apart."""
        for schema in schemas:
            if not isinstance(schema, dict):
                continue
            if "$ref" in schema:
                yield from self._forms([self._schema["$defs"][schema["$ref"].rpartition("/")[2]]])
            elif members := schema.get("anyOf", schema.get("oneOf")):
                yield from self._forms(members)
            else:
                yield schema

    def _value(self, node: yaml.Node, schemas: Iterable[Schema | bool | None]) -> Any:
        forms = list(self._forms(schemas))
        if not node.tag.startswith(_YAML_TAG) or "/" in node.tag:
            raise _fault(node, "tags are not read; put quotes around a value that begins with !")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, forms)
        if isinstance(node, yaml.SequenceNode):
            items = [item for form in forms for item in (form.get("items"), *form.get("prefixItems", ()))]
            return [self._value(item, items) for item in node.value]
        return None if node.tag == f"{_YAML_TAG}null" else _scalar(node, forms)

    def _mapping(self, node: yaml.Node, forms: list[Schema]) -> dict[Any, Any]:
        names = {name.casefold(): name for form in forms for name in form.get("properties", ())}
        key_forms = list(self._forms(form.get("propertyNames") for form in forms))
        merged: dict[Any, Any] = {}
        own: dict[Any, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _fault(key, "a key must be a single word; put quotes around a value that begins with {")
            if key.tag == f"{_YAML_TAG}merge":
                for other in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(other, yaml.MappingNode):
                        raise _fault(key, "<< takes keys with their values, such as <<: *defaults")
                    merged = self._mapping(other, forms) | merged
                continue
            name = names.get(folded(key.value)) or _scalar(key, key_forms)
            if name in own:
                raise _fault(key, f"the key {key.value} appears twice")
            schemas = (form.get("properties", {}).get(name, form.get("additionalProperties")) for form in forms)
            own[name] = self._value(value, schemas)
        return merged | own


def _scalar(node: yaml.Node, forms: list[Schema]) -> Any:
    text: str = node.value
    if "\N{REPLACEMENT CHARACTER}" in text:
        raise _fault(node, "a character cannot be read; save the file as UTF-8")
    for form in forms:
        for word in form.get("enum", [form["const"]] if "const" in form else []):
            if folded(str(word)) == folded(text):
                return word
    kinds = {form.get("format", form.get("type")) for form in forms}
    if "string" in kinds:
        return text
    if "date-time" in kinds:
        try:
            return parse_instant(text)
        except ValueError as error:
            raise _fault(node, str(error)) from None
    if "boolean" in kinds and folded(text) in ("true", "false"):
        return folded(text) == "true"
    return _number(node, whole="number" not in kinds) if kinds & {"number", "integer"} else text


def _number(node: yaml.Node, whole: bool) -> float | str:
    text: str = node.value.strip().replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}[{',.' if whole else ','}]\d{{3}}", text):
        raise _fault(node, f"{text} may have a decimal mark or a thousands mark; write numbers as 1234 or 1234.5")
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text.replace(",", "."))
    return str(node.value)


def _fault(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
