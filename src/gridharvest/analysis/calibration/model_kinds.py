"""The kinds of model that can be fitted to a log's waits, from the plainest to the one that names single users."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from gridharvest.analysis.calibration.candidate_rules import cause_knobs
from gridharvest.analysis.calibration.greedy_search import GreedySearch
from gridharvest.analysis.calibration.history import History
from gridharvest.simulator.model.site import Site


class Kind(NamedTuple):
    """What a model may use to explain the waits."""

    causes: str
    """`none`, `machine`, `rules` or `users`. Each may use what those before it do."""
    holds: float
    """The share that it keeps of the random holds that fit best. Waiting of unknown cause often does not recur."""

    def __str__(self) -> str:
        return _CAUSES[self.causes] + {0: "", 0.5: ", with half of the holds", 1: ", with holds"}[self.holds]


PLAIN = Kind("none", 0)
_CAUSES = {
    "none": "plain EASY",
    "machine": "EASY on a fitted machine",
    "rules": "fitted rules",
    "users": "fitted rules and caps on single users",
}


def fitted_models(real: History, site: Site, count_run: Callable[[], None]) -> Iterator[tuple[Kind, Site]]:
    """Yield each kind with the site fitted as such, the plainest first. The search goes no further than is read."""
    yield PLAIN, site
    search = GreedySearch(real, site, count_run)
    unfitted = search.best
    causes = cause_knobs(real, site)

    search.turn([knob for knob in causes if knob.of_machine], match_distribution=True)
    yield from _with_and_without_holds("machine", search, real)

    # A smaller machine would take the credit for caps, so the rules are sought afresh.
    search.best = unfitted
    search.turn(knob for knob in causes if knob.early)
    search.turn_best_first([knob for knob in causes if knob.name not in search.best.choices])
    # A cause that helps only now, and at a second try, needs twice the gain.
    again = [replace(knob, needs_gain=2 * knob.needs_gain) for knob in causes if knob.name != "policy"]
    search.turn(again, match_distribution=True)
    yield from _with_and_without_holds("rules", search, real)

    if not site.scheduler.limits:
        search.fit_user_caps()
        yield from _with_and_without_holds("users", search, real)


def _with_and_without_holds(causes: str, search: GreedySearch, real: History) -> Iterator[tuple[Kind, Site]]:
    without = search.best
    yield Kind(causes, 0), search.site
    if real.knows_eligibility:
        return
    search.turn(search.hold_knobs, match_distribution=True)
    site = search.site
    search.best = without
    halved = [hold.model_copy(update={"share": hold.share / 2}) for hold in site.scheduler.holds]
    scheduler = site.scheduler.model_copy(update={"holds": halved}) if halved else site.scheduler
    yield Kind(causes, 0.5), site.model_copy(update={"scheduler": scheduler})
    yield Kind(causes, 1), site
