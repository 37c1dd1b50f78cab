"""How the daemon's forecasts of starts turned out."""

from collections.abc import Iterator

from prometheus_client.core import Metric

from gridharvest.analysis.forecasting.scores import forecast_scores
from gridharvest.analysis.metrics.labels import OTHER
from gridharvest.analysis.metrics.scope import Scope, gauge

_BY_WINDOW = {
    "judged_submissions": ("submissions", "Submissions whose forecast intervals ended in the window"),
    "coverage_ratio": ("coverage", "Share of them that started within their 80% interval"),
    "late_ratio": ("late", "Share of them that waited beyond their interval"),
    "median_error_seconds": ("median_error_s", "Median distance between their forecast and real starts"),
    "log_error": ("log_error", "Mean distance between the logarithms of their forecast and real waits"),
}


def forecast_figures(scope: Scope) -> Iterator[Metric]:
    """Yield the error and the coverage at each named site. They are of all its jobs, so a part of those has none."""
    if scope.selection.partial_by:
        return
    scores = forecast_scores(scope.connection, scope.selection, scope.at.timestamp())
    scores["site"] = scope.labels.of_sites(scores["site"])
    # Shares do not add up.
    scores = scores[scores["site"] != OTHER].drop_duplicates(["site", "window"])
    for name, (column, meaning) in _BY_WINDOW.items():
        yield gauge(f"forecast_{name}", meaning, scores, ["site", "window"], column)
    meaning = "Factor by which intervals are now widened, in log time"
    yield gauge("forecast_widening_ratio", meaning, scores.drop_duplicates("site"), ["site"], "widening")
