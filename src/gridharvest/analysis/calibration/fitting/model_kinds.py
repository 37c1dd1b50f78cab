"""The kinds of model that can be fitted to a log's waits, from the plainest to the one that names single users."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from enum import Enum
from typing import NamedTuple

from gridharvest.analysis.calibration.fitting.candidate_rules import cause_knobs
from gridharvest.analysis.calibration.fitting.greedy_search import GreedySearch
from gridharvest.analysis.calibration.history import History
from gridharvest.simulator.model.site import Site


class Causes(Enum):
    """What a model may use to explain the waits, in words. Each may also use what those before it do."""

    NONE = "plain EASY"
    MACHINE = "EASY with fitted dispatch and placement"
    RULES = "fitted rules"
    USERS = "fitted rules and caps on single users"


class Kind(NamedTuple):
    causes: Causes
    has_holds: bool = False

    def __str__(self) -> str:
        return self.causes.value + (", with random holds" if self.has_holds else "")


PLAIN = Kind(Causes.NONE)


def fitted_models(real: History, site: Site, count_run: Callable[[], None]) -> Iterator[tuple[Kind, Site]]:
    """Yield each kind with the site fitted as such, the plainest first. The search goes no further than is read."""
    yield PLAIN, site
    search = GreedySearch(real, site, count_run)
    unfitted = search.best
    causes = cause_knobs(real, site)

    search.turn([knob for knob in causes if knob.of_machine], match_distribution=True)
    yield from _with_and_without_holds(Causes.MACHINE, search, real)

    # Whole nodes or a slow start could take the credit for a rule, so the rules are sought afresh.
    search.best = unfitted
    search.turn(knob for knob in causes if knob.early)
    search.turn_best_first([knob for knob in causes if knob.name not in search.best.choices])
    # A cause that helps only now, and at a second try, needs twice the gain.
    again = [knob for knob in causes if knob.name != "policy" and search.shows_promise(knob)]
    search.turn([replace(knob, needs_gain=2 * knob.needs_gain) for knob in again], match_distribution=True)
    yield from _with_and_without_holds(Causes.RULES, search, real)

    if not site.scheduler.limits:
        search.fit_user_caps()
        yield from _with_and_without_holds(Causes.USERS, search, real)


def _with_and_without_holds(causes: Causes, search: GreedySearch, real: History) -> Iterator[tuple[Kind, Site]]:
    site = search.site
    yield Kind(causes), site
    if not real.knows_eligibility:
        if holds := search.best_holds():
            site = site.model_copy(update={"scheduler": site.scheduler.model_copy(update={"holds": holds})})
        yield Kind(causes, has_holds=True), site
