"""What happens at each instant: jobs end, the site changes, jobs arrive, and then the policy starts some."""

import math
from dataclasses import dataclass

from tests.simulator.reference.caps import Caps
from tests.simulator.reference.nodes import Machine, busy_cores, in_use, without_cores
from tests.simulator.reference.priority import Priority
from tests.simulator.reference.requests import STAGE_AFTER, read_job, read_requests


@dataclass(eq=False)
class Attempt:
    """An unbroken span in which a job runs. `holding` says by node what it holds."""

    request: object
    holding: dict
    dispatched: float
    start: float
    end: float
    expected_end: float
    over: bool = False
    outcome: str = "finished"
    left: tuple = ()
    """Once it is suspended, the seconds that remain of its run time and of its limit."""


class Scheduler:
    """`policy` is a class from `policies`. `end_order` sorts the jobs that stop at one instant, which is left open."""

    def __init__(self, jobs, site, order, policy, initial=None, end_order=None):
        self.site = site
        self.settings = site.scheduler
        self.machine = Machine(site, policy.by_node or self.settings.by_node or bool(site.preempt_modes))
        self.priority = Priority(site, self.machine, order, initial)
        self.caps = Caps(site)
        self.jobs = [read_job(jobs, number, site) for number in range(len(jobs))]
        self.requests = {job: read_requests(jobs, job, site, self.machine) for job in self.jobs}
        self.policy = policy(self)
        self.initial = initial
        self.end_order = end_order or (lambda attempt: 0)
        self.attempts = []
        self.suspended = []
        self.now = initial.at_s if initial else 0
        self.before = -math.inf
        self.wake = math.inf
        self.turns = 0
        self.has_changed = True

    def run(self):
        """Return every attempt."""
        while self.now < math.inf:
            if self.wake <= self.now:
                self.wake = math.inf
            # A pass that was due finds the jobs that end at its instant still on their nodes.
            done = [each for each in self.running if each.end <= self.now and self.now not in self.policy.passes_due]
            for attempt in sorted(done, key=self.end_order):
                self.stop(attempt, "finished")
            self._clear_nodes()
            if self.initial and self.before == -math.inf:
                self._carry_over()
            self._resume()
            self._admit()
            self.policy.schedule()
            next_change = self._next_change()
            self.before = self.now
            self.now = min([next_change, *self.policy.passes_due]) if self._has_work() else math.inf
            self.has_changed = self.now == next_change
        return self.attempts

    # Time

    def _has_work(self):
        return any(job.stage not in ("finished", "cancelled", "unfit") for job in self.jobs)

    def _next_change(self):
        times = [attempt.end for attempt in self.running] + self.planned_times()
        times += [job.ready for job in self.jobs if job.stage in ("unsubmitted", "requeued", "dependent", "running")]
        times += [
            job.ready for job in self.jobs if self.initial and job.number in (each.job for each in self.initial.running)
        ]
        times += [each.job.submit + lapse for each in self.queue for lapse in self.caps.lapses(each)]
        if any(attempt.end <= self.now for attempt in self.running):
            return self.now
        time = min([math.inf, self.wake, *(time for time in times if time > self.now)])
        if self.priority.order == "weighted" and self.queue and self.running:
            period = self.settings.weights.period_s
            time = min(time, (math.floor(self.now / period) + 1) * period)
        return time

    def planned_times(self):
        """Return every time at which the site changes by itself."""
        machine = self.machine
        times = [step.since.timestamp() for step in self.settings.capacity if step.since] + self.caps.switching_times()
        times += [each.until.timestamp() for each in self.site.earlier_priorities if self.priority.order == "weighted"]
        for start, end in (span for each in self.site.nodes for span in machine.closed_spans(each)):
            times += [start - max(self.settings.drain_s, machine.delay), start - machine.delay, end]
        for each in machine.reservations + machine.outages:
            times += [each.known_from, each.start - machine.delay, each.end]
            times += [each.start] if each.running_jobs != "finish" else []
        return times

    @property
    def start_time(self):
        return self.now + self.settings.dispatch_delay_s

    @property
    def usable(self):
        """The most cores that may be busy."""
        steps = [step for step in self.settings.capacity if not step.since or step.since.timestamp() <= self.now]
        return max(round(steps[-1].share * self.site.cores), 1) if steps else self.site.cores

    # What there is

    @property
    def running(self):
        return [attempt for attempt in self.attempts if not attempt.over]

    @property
    def queue(self):
        return [request for job in self.jobs if job.stage == "waiting" for request in self.requests[job]]

    def in_order(self):
        return sorted(self.queue, key=lambda request: self.priority.sort_key(request, self.now, self.attempts))

    def holdings(self, at=-math.inf):
        """Return what each job holds now, or is expected to hold at a later time."""
        kept = [without_cores(attempt.holding) for attempt in self.suspended]
        return kept + [attempt.holding for attempt in self.running if attempt.expected_end > at]

    def is_held(self, request):
        running = [attempt.request for attempt in self.running + self.suspended]
        return self.caps.hold(request, running, self.queue, self.now)

    def may_start(self, request):
        return request.job.stage == "waiting" and not self.is_held(request)

    def place(self, request, holdings, until=lambda node: math.inf):
        """Return the plan on which the job could start now beside these holdings, if it leaves each node `until`."""

        def is_open(node, speed):
            closes = min(self.machine.open_until(request, node, self.now, self.start_time), until(node))
            return request.job.limit <= (closes - self.start_time) * speed

        return self.machine.place(request, holdings, is_open) if self.within_capacity(request, holdings) else None

    def within_capacity(self, request, holdings):
        """A job that is wider than the usable share of the site runs alone."""
        return min(request.cores, self.usable) <= self.usable - busy_cores(holdings)

    def is_overfull(self, holdings):
        used = in_use(holdings)
        return any(used[node][name] > amount for node in used for name, amount in node.has.items())

    # A job's life

    def start(self, request, plan, start=None, done=0):
        """A job runs at the speed of its slowest node."""
        speed = min(node.type.speed for node in plan)
        job = request.job
        self._begin(
            request,
            plan,
            self.start_time if start is None else start,
            (job.work - done) / speed,
            (job.limit - done) / speed,
        )
        self.machine.note_slots(plan, self.holdings())

    def _begin(self, request, holding, start, seconds, limit):
        request.job.stage = "running"
        self.priority.meet(request.job, self.now)
        self.attempts.append(Attempt(request, holding, self.now, start, start + seconds, start + limit))

    def stop(self, attempt, outcome):
        job = attempt.request.job
        since = max(self.now, attempt.start)
        attempt.left = attempt.end - since, attempt.expected_end - since
        attempt.start = min(attempt.start, self.now)
        attempt.end = self.now
        attempt.over = True
        attempt.outcome = outcome
        self._leave(job, outcome)
        if outcome == "suspended":
            self.suspended.append(attempt)
        self.machine.note_slots(attempt.holding, self.holdings())

    def _leave(self, job, stage):
        """Put the job in this stage. If it is over for good, release those that depend on it."""
        job.stage = stage
        if stage == "requeued":
            job.ready = self.now + self.settings.requeue_delay_s
            if job.ready == self.now:
                self._repeat_instant()
        elif stage != "suspended":
            for other in (each for each in self.jobs if job.number in each.after):
                other.after = [number for number in other.after if number != job.number]
                if other.stage == "dependent" and not other.after:
                    other.stage = "requeued"
                    other.ready = self.now
                    self._repeat_instant()

    def _repeat_instant(self):
        """A job that becomes ready while the policy is at work joins the queue in a second round of this instant."""
        if self.policy.is_scheduling:
            self.wake = self.now

    def _clear_nodes(self):
        """An outage that begins now stops the running and suspended jobs on its nodes."""
        for outage in sorted(self.machine.outages, key=lambda each: each.start):
            if outage.running_jobs == "finish" or not self.before < outage.start <= self.now:
                continue
            stage = STAGE_AFTER[outage.running_jobs]
            for attempt in sorted(self.running, key=self.end_order):
                if attempt.end > self.now and set(attempt.holding) & set(outage.nodes):
                    self.stop(attempt, stage)
            for attempt in [each for each in self.suspended if set(each.holding) & set(outage.nodes)]:
                self.suspended.remove(attempt)
                self._leave(attempt.request.job, stage)

    def _carry_over(self):
        """A job that is running at first gets its own nodes, or else any. If none have room, it waits."""
        for number, start, hosts in sorted(self.initial.running, key=lambda each: (each.start_s, each.job)):
            job = self.jobs[number]
            for request in self.requests[job][:1]:
                own = self.machine.named(hosts) if hosts and self.machine.by_node else []
                plan = self.machine.place(request, self.holdings(), lambda node, _, own=own: node in own)
                plan = plan or self.machine.place(request, self.holdings(), lambda *_: True)
                if plan and self.within_capacity(request, self.holdings()):
                    self.start(request, plan, self.now, (self.now - start) * job.limit / job.given_limit)

    def _resume(self):
        """A suspended job goes on, on its own nodes, as soon as its cores are free again."""
        for attempt in list(self.suspended):
            cores = {node: {"cores": amounts["cores"]} for node, amounts in attempt.holding.items()}
            if self.within_capacity(attempt.request, self.holdings()) and not self.is_overfull(
                [*self.holdings(), cores]
            ):
                self.suspended.remove(attempt)
                self._begin(attempt.request, attempt.holding, self.now, *attempt.left)

    def _admit(self):
        """A job joins the queue once its begin time has come and the jobs that it depends on are over."""
        while due := [job for job in self.jobs if job.stage in ("unsubmitted", "requeued") and job.ready <= self.now]:
            job = min(due, key=lambda job: (job.ready, job.number))
            if job.stage == "unsubmitted" and job.after:
                job.stage = "dependent"
                continue
            self.requests[job] = [each for each in self.requests[job] if self.machine.place(each, [], lambda *_: True)]
            if not self.requests[job]:
                self._leave(job, "unfit")
                continue
            self.turns += 1
            job.stage = "waiting"
            job.eligible = job.ready
            job.turn = self.turns
            self.priority.meet(job, self.now)
