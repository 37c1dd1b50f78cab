"""The reference in docs/site-file.md, made from the model. Renew it with `python -m tests.simulator.site_file_page`."""

import json

from gridharvest.simulator.model.site import Site
from tests.support.docs import ROOT

PAGE = ROOT / "docs/site-file.md"
MARK = "<!-- The rest is written by: python -m tests.simulator.site_file_page -->\n"
_SCHEMA = Site.model_json_schema()
# Each part of the model, with the heading of its table.
_HEADINGS = {
    "Site": "Top level",
    "Trust": "Trust",
    "NodeType": "Node type",
    "Power": "Power",
    "SavingState": "Saving state",
    "Transition": "Transition",
    "Load": "Load",
    "Partition": "Partition",
    "Qos": "QOS",
    "Account": "Account",
    "Limit": "Cap",
    "Scheduler": "Scheduler",
    "Weights": "Weights",
    "EarlierPriorities": "Earlier priorities",
    "Priority": "Priority",
    "Capacity": "Capacity",
    "Hold": "Hold",
    "Reservation": "Reservation",
    "Downtime": "Downtime",
    "Work": "Work",
    "WorkloadProfile": "Profile",
}
_KINDS = {"string": "text", "integer": "whole number", "number": "number", "boolean": "`true` or `false`"}


def renewed():
    """Return the page with its reference as the model has it now."""
    parts = {"Site": _SCHEMA, **_SCHEMA["$defs"]}
    tables = [_table(name, parts[name]) for name in sorted(parts, key=list(_HEADINGS).index)]
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + "".join(tables)


def _table(name, part):
    lines = ["", f"### {_HEADINGS[name]}", "", _one_line(part["description"]), ""]
    lines += ["| Key | Value | Default | Meaning |", "|---|---|---|---|"]
    for key, field in part["properties"].items():
        default = "required" if key in part.get("required", ()) else _default(field.get("default"))
        lines.append(f"| `{key}` | {_kind(field)} | {default} | {_one_line(field['description'])} |")
    return "\n".join(lines) + "\n"


def _one_line(text):
    return " ".join(text.split())


def _default(value):
    if isinstance(value, list):
        return f"all `{value[0]:g}`"
    return "" if value is None else "`" + json.dumps(value).strip('"').removesuffix(".0") + "`"


def _kind(field):
    if "$ref" in field:
        heading = _HEADINGS[field["$ref"].rpartition("/")[2]]
        return f"[{heading}](#{heading.lower().replace(' ', '-')})"
    if "anyOf" in field:
        return _kind(field["anyOf"][0])
    if "enum" in field:
        return ", ".join(f"`{word}`" for word in field["enum"])
    if "prefixItems" in field:
        return "two numbers"
    if field["type"] == "array":
        return f"list: {_kind(field['items'])}"
    if field["type"] == "object":
        return f"mapping: {_kind(field['additionalProperties'])}"
    return "time" if field.get("format") == "date-time" else _KINDS[field["type"]]


if __name__ == "__main__":
    PAGE.write_text(renewed(), encoding="utf-8")
