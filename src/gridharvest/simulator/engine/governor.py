"""Hold the site just below a cap: rest idle nodes, slow jobs, interrupt them, and undo that when there is room.

`promises.py` lets no job start for which all of that would not be enough.
"""

import numpy as np

from gridharvest.simulator.engine.attempts import count_progress, end_attempt, schedule_end
from gridharvest.simulator.engine.budget_state import EVICTED, UNTOUCHED
from gridharvest.simulator.engine.compiling import compiled
from gridharvest.simulator.engine.heaps import discard
from gridharvest.simulator.engine.promises import stretch_under
from gridharvest.simulator.engine.state import REQUEUED, State
from gridharvest.simulator.engine.tables import NONE
from gridharvest.simulator.engine.window_draw import (
    count_draw,
    excess_w,
    leave_line,
    line_up,
    log_measure,
    next_measure,
    open_window,
    rest_nodes,
    spare_nodes,
    wake_nodes,
)


@compiled
def keep_to_cap(state: State) -> None:
    """In an open window, do the least that holds the cap with the jobs that are running now."""
    budget = state.budget
    if not budget.governor.is_open:
        return
    _rest_idle_nodes(state)
    while excess_w(state) > 0 and budget.next_to_ease.rows[0].turn:
        index = budget.next_to_ease.rows[1].item
        run = state.running.runs[index]
        measure = next_measure(state, run, 1)
        if measure == EVICTED:
            end_attempt(state, index, REQUEUED)
            budget.was_evicted[state.work.entries[run.entry].job] = True
            _rest_idle_nodes(state)
        else:
            _apply(state, index, measure)
    while budget.next_to_restore.rows[0].turn and state.clock.now >= budget.governor.settled_at:
        index = budget.next_to_restore.rows[1].item
        measure = next_measure(state, state.running.runs[index], -1)
        if _excess_under(state, index, measure) > 0:
            break
        _apply(state, index, measure)
    _log_nodes(state)


@compiled
def _rest_idle_nodes(state: State) -> None:
    """Rest as many idle nodes as the cap needs, and all of them while any job is eased."""
    budget = state.budget
    # Jobs try the first kinds first, and would have to wake them.
    for kind in range(len(budget.resting) - 1, -1, -1):
        count = spare_nodes(state, kind)
        if count > 0 and not budget.next_to_restore.rows[0].turn:
            rest_w = budget.fallbacks[open_window(state).first_fallback + kind].rest_w
            count = int(min(np.ceil(excess_w(state) / rest_w), count))
        if count > 0:
            rest_nodes(state, kind, count)


@compiled
def _excess_under(state: State, index: int, measure: int) -> float:
    """Return the excess that there would be if the run were under this measure."""
    run = state.running.runs[index]
    count_draw(state, run, run.measure, -1)
    count_draw(state, run, measure, 1)
    watts = excess_w(state)
    count_draw(state, run, measure, -1)
    count_draw(state, run, run.measure, 1)
    return watts


@compiled
def _apply(state: State, index: int, measure: int) -> None:
    """Slow, pause or restore a run from now on."""
    run = state.running.runs[index]
    log_measure(state, run)
    count_progress(state, run)
    leave_line(state, index)
    count_draw(state, run, run.measure, -1)
    count_draw(state, run, measure, 1)
    run.measure = measure
    run.stretch = stretch_under(state, open_window(state), run.entry, run.piece, measure)
    line_up(state, index)
    discard(state.running.ends, index)
    schedule_end(state, index)


@compiled
def _log_nodes(state: State) -> None:
    """Log what nodes have been saving, if that has changed."""
    governor = state.budget.governor
    present = state.budget.present
    kept = open_window(state).nodes - governor.fallen_back if governor.is_open and excess_w(state) > 0 else 0.0
    if present.watts == governor.relief_w and present.fallen_back == governor.fallen_back and present.kept == kept:
        return
    if state.clock.now > present.start and (present.watts or present.kept):
        saving = state.budget.savings[governor.savings]
        governor.savings += 1
        saving.job = NONE
        saving.start = present.start
        saving.end = state.clock.now
        saving.watts = present.watts
        saving.fallen_back = present.fallen_back
        saving.kept = present.kept
    present.start = state.clock.now
    present.watts = governor.relief_w
    present.fallen_back = governor.fallen_back
    present.kept = kept


@compiled
def pass_edges(state: State) -> None:
    """Close the windows that are over by now, and open the one that has begun."""
    governor = state.budget.governor
    windows = state.budget.windows
    now = state.clock.now
    while governor.window < len(windows) and windows[governor.window].end <= now:
        following = governor.window + 1
        # Where only the cap changes, nodes and jobs stay as they are.
        goes_on = following < len(windows) and windows[following].start <= now
        if governor.is_open and not (
            goes_on and windows[following].first_fallback == open_window(state).first_fallback
        ):
            _close(state)
        governor.window = following
    governor.next_edge = np.inf
    if governor.window < len(windows):
        window = windows[governor.window]
        if window.start <= now and not governor.is_open:
            _open(state)
        governor.next_edge = window.end if governor.is_open else window.start


@compiled
def _open(state: State) -> None:
    state.budget.governor.is_open = True
    for kind in range(len(state.budget.resting)):
        state.budget.resting[kind] = 0
    ends = state.running.ends
    for row in range(1, ends.rows[0].turn + 1):
        count_draw(state, state.running.runs[ends.rows[row].item], UNTOUCHED, 1)
        line_up(state, ends.rows[row].item)


@compiled
def _close(state: State) -> None:
    budget = state.budget
    governor = budget.governor
    while budget.next_to_restore.rows[0].turn:
        _apply(state, budget.next_to_restore.rows[1].item, UNTOUCHED)
    ends = state.running.ends
    for row in range(1, ends.rows[0].turn + 1):
        count_draw(state, state.running.runs[ends.rows[row].item], UNTOUCHED, -1)
        leave_line(state, ends.rows[row].item)
    for kind in range(len(budget.resting)):
        if budget.resting[kind]:
            budget.booted_at[kind] = wake_nodes(state, kind, budget.resting[kind])
    governor.is_open = False
    governor.jobs_w = governor.relief_w = governor.fallen_back = 0.0
    _log_nodes(state)


@compiled
def see_out_windows(state: State) -> None:
    """After the last job, go through the remaining windows, in which even the idle site may be above the cap."""
    while state.budget.governor.next_edge < np.inf:
        state.clock.now = state.budget.governor.next_edge
        pass_edges(state)
        keep_to_cap(state)
