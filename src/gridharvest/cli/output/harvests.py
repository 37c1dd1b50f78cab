"""Print what a harvest did."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gridharvest.cli.output.terminal import print_json, progress, remark

if TYPE_CHECKING:
    from gridharvest.harvester.harvesting.source_state import Outcome


def harvest_and_report(
    configuration: Path, store: Path | None = None, sources: tuple[str, ...] = (), as_json: bool = False
) -> None:
    """Harvest once with progress shown, and print the outcomes."""
    from gridharvest.harvester.harvesting.one_pass import harvest

    with progress("Harvesting") as show:
        outcomes = harvest(
            configuration, store, sources=sources, progress=lambda name, jobs: show(f"{name}, {jobs:,} jobs")
        )
    if not outcomes:
        remark(f"{configuration} has no sources; its sites, hosts and workloads were applied.")
    report_outcomes(outcomes, as_json)


def report_outcomes(outcomes: Sequence["Outcome"], as_json: bool) -> None:
    """Print each source's counts, gaps, warnings and error. Exit with 1 if a source failed."""
    if as_json:
        print_json(outcomes)
    for outcome in outcomes:
        if not as_json:
            counts = f"{outcome.added:,} added, {outcome.updated:,} updated, {outcome.rejected:,} rejected"
            click.echo(f"{outcome.source}: {counts}")
        for gap in outcome.gaps:
            remark(f"{outcome.source}: gap: {gap}")
        for warning in outcome.warnings:
            remark(f"{outcome.source}: warning: {warning}")
        if outcome.error:
            remark(f"{outcome.source}: FAILED: {outcome.error}")
    if any(outcome.error for outcome in outcomes):
        raise SystemExit(1)
