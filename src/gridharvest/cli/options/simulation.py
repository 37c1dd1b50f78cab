"""Options that `simulate`, `fewest-nodes` and `sweep` share."""

from collections import Counter
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from gridharvest.cli.options.common import FILE, Positive
from gridharvest.cli.options.selection import selection_options
from gridharvest.cli.options.store import store_option

demand_response_option = click.option(
    "--demand-response", type=FILE, help="A YAML file of power cuts, shifting, and the jobs that accept them."
)
policy_option = click.option(
    "--policy",
    help="fcfs, easy, conservative, sjf, multifactor, slurm, ORDER+BACKFILL or module:Class. Default: the site's.",
)


def job_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add the options that choose the store's jobs or generated ones.

    The command gets `connection`, `selection`, `generate`, `load` and `seed`. The first or the third is None.
    """

    @click.option("--generate", type=Positive(), metavar="DAYS", help="Synthetic jobs from the site file's work.")
    @click.option(
        "--load", type=Positive(), default=1, help="Multiplies the recorded or generated work: 1.3 is 30% more."
    )
    @click.option("--seed", type=click.IntRange(min=0), default=1, show_default=True, help="The seed of all draws.")
    @store_option
    @selection_options
    @wraps(function)
    def run(store: Path, **rest: Any) -> None:
        from gridharvest.analysis.jobs.selection import Selection
        from gridharvest.store.reading import connect

        if rest["generate"] is None:
            with connect(store) as connection:
                function(connection=connection, **rest)
        elif rest["selection"] != Selection():
            raise click.UsageError("--site, --since and the other filters choose the store's jobs, not generated ones")
        else:
            function(connection=None, **rest)

    return run


def what_if_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add the options of a what-if. The command gets `add`, `retire`, `settings`, `reruns`, `force` and `page`."""
    nodes: dict[str, Any] = {"multiple": True, "metavar": "TYPE=N", "callback": _nodes_by_type}
    options = [
        click.option("--add", help="Add so many nodes of a type, such as gpu_nodes=2. Repeatable.", **nodes),
        click.option("--retire", help="Take away so many nodes of a type. Repeatable.", **nodes),
        click.option(
            "--set",
            "settings",
            multiple=True,
            metavar="KEY=VALUE",
            callback=_value_by_key,
            help="Change a key of the site file, such as accounts.ml.shares=3 or qos.normal.limits.jobs=4. Repeatable.",
        ),
        click.option("--reruns", type=int, help="Perturbed reruns for the intervals; 0 for none.  [default: 5 to 20]"),
        click.option("--force", is_flag=True, help="Run a what-if that the model cannot answer."),
        click.option("--page", type=FILE, help="Write the what-if, with pictures, to this HTML file."),
    ]
    for option in reversed(options):
        function = option(function)
    return function


def _nodes_by_type(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, int]:
    numbers: Counter[str] = Counter()
    for text in texts:
        name, _, count = (part.strip() for part in text.rpartition("="))
        if not name or not count.removeprefix("+").isdecimal():
            raise click.BadParameter(f"{text!r} is not a node type and a number of nodes, such as gpu_nodes=2")
        numbers[name] += int(count)
    return dict(numbers)


def _value_by_key(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    settings = _typed(texts, "is not a setting and its value, such as accounts.ml.shares=3")
    for key, values in settings.items():
        if len(values) > 1:
            raise click.BadParameter(f"{key} has several values; write a list as [a,b], or try each with sweep --vary")
    return {key: values[0] for key, values in settings.items()}


def values_by_key(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[Any]]:
    """Return the values that each text of the form KEY=A,B lists."""
    return _typed(texts, "is not a setting and its values, such as accept.share=0.25,0.5")


def _typed(texts: tuple[str, ...], complaint: str) -> dict[str, list[Any]]:
    """Return the values of each key, read as the site file or the demand-response file would read them there."""
    if not texts:
        return {}
    import msgspec
    import yaml
    from pydantic import BaseModel, TypeAdapter

    from gridharvest.common.yaml_files.parsing import parse_text, reporting_faults
    from gridharvest.common.yaml_files.values import TypedValues
    from gridharvest.simulator.model.scenario import DemandResponse
    from gridharvest.simulator.model.site import Site

    class Work(BaseModel):
        load: float

    typed = TypedValues(TypeAdapter(Site | DemandResponse | Work).json_schema())
    settings: dict[str, list[Any]] = {}
    for text in texts:
        key, _, listed = (part.strip() for part in text.partition("="))
        mistake = f"{text!r} {complaint}"
        with reporting_faults(mistake, click.BadParameter, lines=False):
            nodes = parse_text(f"[{listed}]")
            if not isinstance(nodes, yaml.SequenceNode) or not nodes.value:
                raise click.BadParameter(mistake)
            values = [typed.of(node, key.split(".")) for node in nodes.value]
        # The values also label the results, so times become ISO 8601 text.
        settings.setdefault(key, []).extend(msgspec.to_builtins(values))
    return settings
