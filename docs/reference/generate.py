"""Write the pages of this folder from the code that they describe: uv run python docs/reference/generate.py"""

import inspect
import json
import re
from datetime import timedelta
from pathlib import Path
from typing import Any

import click
from pydantic import TypeAdapter

from gridharvest.cli.main import TASKS, main
from gridharvest.harvester.configuration.model import Configuration, source_types
from gridharvest.simulator.model.site import Site

Schema = dict[str, Any]

FOLDER = Path(__file__).parent
_WRITTEN_BY = "<!-- Written by docs/reference/generate.py. Change the code's descriptions, not this page. -->"
# Each part of a model, with the heading of its table.
_SITE_HEADINGS = {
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
_CONFIGURATION_HEADINGS = {
    "Configuration": "Top level",
    "SiteSettings": "Site",
    "Capacity": "Capacity",
    "HostRule": "Hosts",
    "WorkloadRule": "Workload",
    "Rate": "Rate",
    "Budget": "Budget",
    "EnergyFactors": "Energy",
    "PowerFigures": "Power",
    "DaemonSettings": "Daemon",
    "FigureSettings": "Site figures",
    "ForecastSettings": "Forecasts",
    "Refresh": "Refreshed file",
    "Secret": "Secret",
    "Ssh": "Ssh",
    "Source": "Every source",
    **{source.__name__: f"Type {name}" for name, source in source_types().items()},
}
_KINDS = {"string": "text", "integer": "whole number", "number": "number", "boolean": "`true` or `false`"}
_FORMATS = {"date-time": "time", "duration": "duration", "path": "path"}
_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_FILTER = r"--(not-\w+|site|user|group|queue|workload|since|until)( NAME| DATE|$)"


def pages() -> dict[str, str]:
    """Return the text of each page, by its file's name."""
    return {"commands.md": _commands(), "configuration.md": _configuration(), "site-file.md": _site_file()}


def _site_file() -> str:
    schema = Site.model_json_schema()
    opening = (
        "This page lists every key of a site file. [Site files](../site-file.md) explains them with an example, and "
        "`gridharvest calibrate --schema` prints the same as a JSON Schema for your editor."
    )
    return _page("Site file reference", opening, _tables({"Site": schema, **schema["$defs"]}, _SITE_HEADINGS))


def _configuration() -> str:
    schema = Configuration.model_json_schema()
    parts = {"Configuration": schema, **schema["$defs"]}
    sources = [parts[source.__name__] for source in source_types().values()]
    shared = {
        key: field
        for key, field in sources[0]["properties"].items()
        if all(source["properties"].get(key) == field for source in sources)
    }
    for source in sources:
        source["properties"] = {key: field for key, field in source["properties"].items() if key not in shared}
        source["description"] = f"With `type: {source['properties'].pop('type')['const']}`, a source also takes these."
    parts["Source"] = {
        "description": "Each source has a `type`, which is one of those below, and takes these keys.",
        "properties": shared,
        "required": ["name"],
    }
    opening = (
        "This page lists every key of `gridharvest.yaml`. [Configuration](../configuration.md) explains them with "
        "examples, and [Sources](../sources.md) has a page for each back end."
    )
    return _page("Configuration reference", opening, _tables(parts, _CONFIGURATION_HEADINGS))


def _page(title: str, opening: str, lines: list[str]) -> str:
    return "\n".join([_WRITTEN_BY, "", f"# {title}", "", opening, *lines]) + "\n"


def _tables(parts: dict[str, Schema], headings: dict[str, str]) -> list[str]:
    lines = []
    for name in sorted(parts, key=list(headings).index):
        part = parts[name]
        lines += ["", f"## {headings[name]}", "", _one_line(part["description"]), ""]
        lines += ["| Key | Value | Default | Meaning |", "|---|---|---|---|"]
        for key, field in part["properties"].items():
            default = "required" if key in part.get("required", ()) else _default(field)
            lines.append(f"| `{key}` | {_kind(field, headings)} | {default} | {_one_line(field['description'])} |")
    return lines


def _one_line(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")


def _default(field: Schema) -> str:
    value = field.get("default")
    if value in (None, []) or isinstance(value, dict):
        return ""
    if isinstance(value, list):
        return f"all `{value[0]:g}`"
    if _kind(field, {}) == "duration":
        seconds = TypeAdapter(timedelta).validate_python(value).total_seconds()
        return next(f"`{seconds / size:g}{unit}`" for unit, size in _UNITS.items() if seconds % size == 0)
    return "`" + json.dumps(value).strip('"').removesuffix(".0") + "`"


def _kind(field: Schema, headings: dict[str, str]) -> str:
    if "$ref" in field or "discriminator" in field:
        heading = headings[field.get("$ref", "Source").rpartition("/")[2]]
        return f"[{heading}](#{heading.lower().replace(' ', '-')})"
    if "anyOf" in field:
        return " or ".join(_kind(each, headings) for each in field["anyOf"] if each.get("type") != "null")
    if "enum" in field:
        return ", ".join(f"`{word}`" for word in field["enum"])
    if "prefixItems" in field:
        return "two numbers"
    if field["type"] == "array":
        return f"list: {_kind(field['items'], headings)}"
    if field["type"] == "object":
        (values,) = field.get("patternProperties", {}).values() or [field["additionalProperties"]]
        return f"mapping: {_kind(values, headings)}"
    return _FORMATS.get(field.get("format", ""), _KINDS[field["type"]])


def _commands() -> str:
    context = click.Context(main, info_name="gridharvest")
    lines = []
    for task, names in TASKS.items():
        lines += ["", f"## {task}"]
        for name in names:
            lines += _command(click.Context(main.get_command(context, name), context, name))
    opening = (
        "This page lists every command with its options, as `gridharvest COMMAND --help` does. A command exits with 0 "
        "if it succeeded, with 1 if its input or a source was at fault, and with 2 if it was called wrongly."
    )
    return _page("Command reference", opening, lines)


def _command(context: click.Context) -> list[str]:
    command = context.command
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    paragraphs = [" ".join(text.split()) for text in inspect.cleandoc(command.help).split("\n\n")]
    lines = ["", f"### {context.info_name}", "", f"`{usage}`", "", " ".join(paragraphs)]
    records = [record for option in command.params if (record := option.get_help_record(context))]
    own = [(flags, text) for flags, text in records if not re.match(_FILTER, flags)]
    has_filters = any(flags == "--not-staff" for flags, _ in records)
    lines += ["", "| Option | Meaning |", "|---|---|"]
    lines += [f"| `{_one_line(flags)}` | {_one_line(text)} |" for flags, text in (own if has_filters else records)]
    return [*lines, "", "It also takes the [filters](../selections.md)."] if has_filters else lines


if __name__ == "__main__":
    for file, text in pages().items():
        (FOLDER / file).write_text(text, encoding="utf-8")
