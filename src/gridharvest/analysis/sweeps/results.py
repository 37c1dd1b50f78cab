"""What a sweep gives: its runs, their means, and which combinations are best."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Sweep:
    """The results of `sweep`."""

    site: str
    varied: list[str]
    runs: pd.DataFrame
    """One row for each run: the varied settings, `replicate` (1, 2, ...), and every figure."""
    summary: pd.DataFrame
    """One row for each combination and `figure`: `mean`, and `low` to `high`, its 95% interval over the seeds."""
    synthetic: bool
    resumed: int
    """Runs that were taken from the journal."""
    notes: list[str]
    store: Path | None = None
    """Where the jobs came from. Files of the results are no more open than it."""
    submitted: tuple[datetime, datetime] | None = None
    """When the first and the last job were submitted; None if the jobs are generated or have no dates."""
    aim: str = "energy_j"
    """The figure by which combinations are ranked."""
    best: list[dict[str, Any]] = field(default_factory=list)
    """The settings and the main figures' means of the best combination: one, or one for each load and set of prices."""
    front: list[dict[str, Any]] = field(default_factory=list)
    """Likewise, the trade-off front: the combinations that no other beats on the aim and on the delays at once."""
    findings: list[str] = field(default_factory=list)
    """The ranking in words."""
