"""Print what a harvest did."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from gridharvest.cli.output.terminal import print_json, remark

if TYPE_CHECKING:
    from gridharvest.harvester.harvesting.source_state import Outcome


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
