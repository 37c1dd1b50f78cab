"""Keep count of the site's draw while a capped window is open: of the jobs as they are, and of the nodes at rest."""

from gridharvest.simulator.engine.budget_state import EVICTED, PAUSED, SLOWED, TOLERANCE_W, UNTOUCHED, CapWindow
from gridharvest.simulator.engine.compiling import compiled
from gridharvest.simulator.engine.heaps import discard, push
from gridharvest.simulator.engine.promises import fallback_of, family_index, kind_of, piece_w, place_of
from gridharvest.simulator.engine.state import NOW, Run, State
from gridharvest.simulator.engine.tables import NONE

# Jobs are eased by stages. Of those that are slowed, the ones that lose least by it go first.
_SENSITIVITY_STAGES = 10
_INTERRUPTING = _SENSITIVITY_STAGES + 1


@compiled
def open_window(state: State) -> CapWindow:
    return state.budget.windows[state.budget.governor.window]


@compiled
def excess_w(state: State) -> float:
    """Return by how much the site's draw is above the cap. It is not positive where the two are equal."""
    window = open_window(state)
    governor = state.budget.governor
    return window.idle_w + governor.jobs_w - governor.relief_w - window.cap_w - TOLERANCE_W


@compiled
def run_w(state: State, run: Run, measure: int) -> float:
    """Return what the run is expected to add to its nodes' idle draw under a measure."""
    watts = 0.0
    index = run.piece
    while index != NONE:
        watts += piece_w(state, open_window(state), run.entry, state.machine.pieces[index], measure)
        index = state.machine.pieces[index].next
    return watts


@compiled
def count_draw(state: State, run: Run, measure: int, sign: int) -> None:
    """Count the run, as it is under a measure, into the site's draw (1) or out of it (-1)."""
    governor = state.budget.governor
    governor.jobs_w += sign * run_w(state, run, measure)
    index = run.piece
    while index != NONE:
        piece = state.machine.pieces[index]
        saving = sign * piece.nodes * (measure != UNTOUCHED)
        if piece.slot != NONE:
            node = state.budget.shared[place_of(state, piece)]
            saved_before = node.jobs > 0 and node.untouched == 0
            node.jobs += sign
            node.untouched += sign * (measure == UNTOUCHED)
            saving = int(node.jobs > 0 and node.untouched == 0) - int(saved_before)
        fallback = fallback_of(state, open_window(state), piece)
        governor.relief_w += saving * fallback.saving_w
        governor.fallen_back += saving * fallback.saves * fallback.size
        index = piece.next


@compiled
def next_measure(state: State, run: Run, step: int) -> int:
    """Return the measure that is a step deeper (1) or milder (-1) than the run's, or NONE."""
    can_slow = run.most_done != UNTOUCHED and _has_saving_nodes(state, run)
    if step < 0:
        return NONE if run.measure == UNTOUCHED else SLOWED if run.measure == PAUSED and can_slow else UNTOUCHED
    if run.measure == UNTOUCHED and can_slow:
        return SLOWED
    return run.most_done if run.most_done >= PAUSED and run.measure < PAUSED else NONE


@compiled
def _has_saving_nodes(state: State, run: Run) -> bool:
    index = run.piece
    while index != NONE and not fallback_of(state, open_window(state), state.machine.pieces[index]).saves:
        index = state.machine.pieces[index].next
    return index != NONE


@compiled
def line_up(state: State, index: int) -> None:
    """Put the run in its places among those to ease and those to restore. At each stage narrow jobs go first."""
    budget = state.budget
    run = state.running.runs[index]
    job = state.work.entries[run.entry].job
    cores = float(state.queue.families[family_index(state, run.entry)].cores)
    deeper = next_measure(state, run, 1)
    if deeper != NONE:
        # An evicted job loses its work, so the latest to start goes first.
        push(budget.next_to_ease, index, _stage(state, run, deeper), -run.start if deeper == EVICTED else cores, job)
    if run.measure != UNTOUCHED:
        push(budget.next_to_restore, index, -_stage(state, run, run.measure), cores, job)


@compiled
def leave_line(state: State, index: int) -> None:
    discard(state.budget.next_to_ease, index)
    discard(state.budget.next_to_restore, index)


@compiled
def _stage(state: State, run: Run, measure: int) -> int:
    if measure >= PAUSED:
        return _INTERRUPTING
    stage = int(_SENSITIVITY_STAGES * state.budget.sensitivities[state.work.entries[run.entry].job])
    return stage + _INTERRUPTING + 1 if state.budget.consents[family_index(state, run.entry)].goes_last else stage


@compiled
def log_saving(state: State, job: int, start: float, end: float, watts: float) -> None:
    """Log watts that a job, or nodes for NONE, did not draw."""
    if end > start and watts:
        saving = state.budget.savings[state.budget.governor.savings]
        state.budget.governor.savings += 1
        saving.job = job
        saving.start = start
        saving.end = end
        saving.watts = watts


@compiled
def log_measure(state: State, run: Run) -> None:
    """Log what the run's measure has saved up to now."""
    if run.measure != UNTOUCHED:
        watts = run_w(state, run, UNTOUCHED) - run_w(state, run, run.measure)
        log_saving(state, state.work.entries[run.entry].job, run.counted_to, state.clock.now, watts)


@compiled
def spare_nodes(state: State, kind: int) -> int:
    """Return how many idle nodes of this kind may yet come to rest."""
    if not state.budget.fallbacks[open_window(state).first_fallback + kind].rest_w:
        return 0
    spare: int = state.machine.idle_of_kind[NOW, kind] - state.budget.resting[kind]
    return spare


@compiled
def rest_nodes(state: State, kind: int, count: int) -> None:
    """Stop so many idle nodes of a kind, or let them save."""
    governor = state.budget.governor
    fallback = state.budget.fallbacks[open_window(state).first_fallback + kind]
    now = state.clock.now
    state.budget.resting[kind] += count
    governor.relief_w += count * fallback.rest_w
    governor.fallen_back += count * fallback.size
    governor.settled_at = max(governor.settled_at, now + fallback.shutdown_s)
    log_saving(state, NONE, now, now + fallback.shutdown_s, -count * (fallback.rest_w + fallback.shutdown_w))


@compiled
def wake_nodes(state: State, kind: int, count: int) -> float:
    """Bring so many resting nodes of a kind back, and return when they are up. They stay among `Budget.resting`."""
    governor = state.budget.governor
    fallback = state.budget.fallbacks[open_window(state).first_fallback + kind]
    governor.relief_w -= count * fallback.rest_w
    governor.fallen_back -= count * fallback.size
    # A shutdown cannot be broken off.
    boots_at = max(state.clock.now, governor.settled_at) if fallback.shutdown_s else state.clock.now
    up_at = boots_at + fallback.boot_s
    log_saving(state, NONE, state.clock.now, boots_at, count * fallback.rest_w)
    log_saving(state, NONE, boots_at, up_at, -count * fallback.boot_w)
    governor.awake_at = max(governor.awake_at, up_at)
    return up_at


@compiled
def ready_at(state: State, run: Run, start: float) -> float:
    """Wake the nodes that a run has just taken, and return when it can start: at `start`, or when they are up."""
    budget = state.budget
    governor = budget.governor
    if not (governor.is_open or state.clock.now < governor.awake_at):
        return start
    up_at = state.clock.now
    index = run.piece
    while index != NONE:
        piece = state.machine.pieces[index]
        kind = kind_of(state, piece)
        woken = budget.resting[kind] - state.machine.idle_of_kind[NOW, kind]
        if woken > 0:
            budget.resting[kind] -= woken
            up_at = max(up_at, wake_nodes(state, kind, woken) if governor.is_open else budget.booted_at[kind])
        if piece.slot != NONE:
            node = budget.shared[place_of(state, piece)]
            up_at = node.ready_at = max(up_at, node.ready_at)
        index = piece.next
    if governor.is_open and excess_w(state) + run_w(state, run, UNTOUCHED) > 0:
        # It needs the power of idle nodes that have yet to shut down.
        for kind in range(len(budget.resting)):
            if spare_nodes(state, kind) > 0:
                shutdown_s = budget.fallbacks[open_window(state).first_fallback + kind].shutdown_s
                up_at = max(up_at, state.clock.now + shutdown_s)
    return max(start, up_at)
