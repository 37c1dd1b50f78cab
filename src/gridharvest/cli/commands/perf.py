from typing import Any

import click

from gridharvest.cli.options.common import FILE, json_option
from gridharvest.cli.options.selection import analysis_options
from gridharvest.cli.output.terminal import print_json, progress, remark

_VIEWS = ("per_workload", "over_time", "benchmarks", "findings")
# The views with which an option has no meaning.
_NOT_WITH = {
    "reference": ("benchmarks", "findings"),
    "scores": ("per_workload", "over_time", "findings"),
}


@click.command("perf", short_help="Measure how fast each CPU, GPU, host or site is.")
@click.option(
    "--by",
    type=click.Choice(["cpu_model", "gpu_model", "host", "site"]),
    default="cpu_model",
    show_default=True,
    help="What to compare.",
)
@click.option("--reference", metavar="NAME", help="The model, host or site whose speed is 1.0.")
@click.option(
    "--time",
    type=click.Choice(["auto", "cpu", "wall"]),
    default="auto",
    help="Which time to measure by.  [default: CPU time where a job has it]",
)
@click.option("--per-workload", is_flag=True, help="Speeds on each of the 20 largest workloads.")
@click.option("--over-time", type=click.Choice(["day", "week", "month"]), help="Speeds in each such period.")
@click.option("--benchmarks", is_flag=True, help="Compare the speeds with DB12 and HS23 scores.")
@click.option("--scores", type=FILE, help="Compare with this CSV of per-core scores: the --by column, db12, hs23.")
@click.option("--findings", is_flag=True, help="Slow nodes, changes of speed, black holes, two-speed models.")
@json_option
@analysis_options
def command(connection: Any, selection: Any, by: str, time: str, as_json: bool, **options: Any) -> None:
    """Measure how fast each CPU model, GPU model, host or site is, from the jobs that ran.

    Speed is per core or GPU, on the selected jobs' mix of work, and higher is faster.
    Rows compare only within a group.
    """
    view = _chosen_view(options)
    if by == "gpu_model" and view in ("findings", "benchmarks"):
        raise click.UsageError(f"--{view} is about CPUs, and does not go with --by gpu_model")
    from gridharvest.analysis.jobs.synthetic import SYNTHETIC_NOTE, has_synthetic_jobs
    from gridharvest.analysis.performance.model.fit import fit_jobs
    from gridharvest.analysis.performance.speeds import perf
    from gridharvest.cli.output.speeds import print_findings, print_frame, remarks

    scores = None
    if options["scores"]:
        from gridharvest.harvester.user_files.inventories import read_scores

        scores = read_scores(options["scores"], by)
    with progress("Measuring") as show:
        dated = view in ("over_time", "findings")
        fit = fit_jobs(connection, selection, time, with_times=dated, gpus=by == "gpu_model", progress=show)
        show("comparing")
        reference = options["reference"]
        speeds = perf(connection, selection, by, reference=reference, fit=fit)
        result: Any = speeds.table
        if view == "findings":
            from gridharvest.analysis.performance.findings.summary import perf_findings

            result = perf_findings(connection, selection, fit=fit)
        elif view == "benchmarks":
            from gridharvest.analysis.performance.benchmark_scores import compare_benchmarks

            result = compare_benchmarks(connection, selection, by, scores=scores, fit=fit)
        elif view:
            from gridharvest.analysis.performance.breakdowns import perf_by_workload, perf_over_time

            if view == "over_time":
                result = perf_over_time(connection, selection, by, period=options[view], reference=reference, fit=fit)
            else:
                result = perf_by_workload(connection, selection, by, reference=reference, fit=fit)

    if as_json:
        print_json(result)
    elif view == "findings":
        print_findings(result)
    else:
        print_frame(result)
    left_out = fit.sample.left_out if view == "findings" else speeds.left_out
    for line in remarks(speeds, left_out, view, nothing=view != "findings" and result.empty):
        remark(line)
    if has_synthetic_jobs(connection, selection):
        remark(SYNTHETIC_NOTE)


def _chosen_view(options: dict[str, Any]) -> str | None:
    """Return the view that the options ask for, or None for the plain speeds. Options that clash are refused."""

    def flag(name: str) -> str:
        return "--" + name.replace("_", "-")

    views = [name for name in _VIEWS if options[name]]
    if len(views) > 1:
        raise click.UsageError(f"{flag(views[0])} does not go with {flag(views[1])}")
    if not views:
        return "benchmarks" if options["scores"] else None
    (view,) = views
    for name, others in _NOT_WITH.items():
        if options[name] and view in others:
            raise click.UsageError(f"{flag(name)} does not go with {flag(view)}")
    return view
