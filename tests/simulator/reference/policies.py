"""The backfill rules, and the main pass with its preemption."""

import math
from collections import Counter
from itertools import count, pairwise

from tests.simulator.reference.nodes import in_use, without_cores
from tests.simulator.reference.requests import STAGE_AFTER


class NoBackfill:
    """Jobs start in order. The other rules build on this main pass."""

    by_node = False
    stops_lines = True
    is_scheduling = False
    passes_due = ()
    """When the passes are that the policy has put off."""

    def __init__(self, scheduler):
        self.scheduler = scheduler

    def schedule(self):
        self.is_scheduling = True
        self.make_passes()
        self.is_scheduling = False

    def make_passes(self):
        self.start_in_order()

    def start_in_order(self, only_preemptors=False):
        """The first job of a line that finds no room stops the line, and keeps later jobs off its partition's nodes."""
        scheduler = self.scheduler
        stopped_lines = set()
        kept_nodes = set()
        for request in scheduler.in_order():
            if request.line in stopped_lines or not scheduler.may_start(request):
                continue
            if only_preemptors and not any(self.eviction(request, other) for other in self.possible_victims()):
                continue

            def until(node, request=request, kept_nodes=kept_nodes):
                return -math.inf if node in kept_nodes and not request.reservation else math.inf

            if plan := scheduler.place(request, scheduler.holdings(), until):
                scheduler.start(request, plan)
            elif not scheduler.place(request, []):
                # Its nodes are closed, so it holds nobody up.
                continue
            elif self.preempt_for(request, until):
                return self.start_in_order(only_preemptors)
            elif self.stops_lines:
                stopped_lines.add(request.line)
                kept_nodes |= set() if request.reservation else request.partition_nodes
        return None

    def possible_victims(self):
        """Return a partition and a QOS for each pair that the site has."""
        site = self.scheduler.site
        return [(partition, qos) for partition in site.partitions or [None] for qos in [*site.qos, None]]

    def level(self, request):
        """Return the job's partition and its QOS, either of which may be None."""
        return request.partition, next((qos for qos in self.scheduler.site.qos if qos.name == request.job.qos), None)

    def eviction(self, request, victims_level):
        """Return how the job may preempt one with this partition and QOS, or None."""
        partition, qos = self.level(request)
        victims_partition, victims_qos = victims_level
        lead = partition.tier - victims_partition.tier if partition else 0
        if lead > 0 and victims_partition.preempt_mode:
            return victims_partition.preempt_mode
        if lead >= 0 and qos and victims_qos and victims_qos.name in qos.preempts:
            return victims_qos.preempt_mode
        return None

    def preempt_for(self, request, until):
        """Take victims off their nodes until the job fits, spare those that still fit beside it, and start it."""
        scheduler = self.scheduler
        modes = {each: self.eviction(request, self.level(each.request)) for each in scheduler.running}
        candidates = [
            each
            for each in modes
            if modes[each] and each.dispatched < scheduler.now < each.end and set(each.holding) & request.usable
        ]

        def victims_order(attempt):
            partition, qos = self.level(attempt.request)
            return (
                partition.tier if partition else 1,
                qos.priority if qos else 0,
                len(attempt.holding),
                attempt.request.job.number,
            )

        def holdings_without(victims):
            gone = [each.holding for each in victims]
            kept = [without_cores(each.holding) for each in victims if modes[each] == "suspend"]
            return kept + [holding for holding in scheduler.holdings() if not any(holding is each for each in gone)]

        victims = []
        for candidate in sorted(candidates, key=victims_order):
            victims.append(candidate)
            if plan := scheduler.place(request, holdings_without(victims), until):
                break
        else:
            return False
        for victim in victims[::-1]:
            others = [each for each in victims if each is not victim]
            holdings = [plan, *holdings_without(others)]
            if (
                not scheduler.is_overfull(holdings)
                and sum(each["asked"] for each in in_use(holdings).values()) <= scheduler.usable
            ):
                victims = others
        for victim in victims:
            scheduler.stop(victim, STAGE_AFTER[modes[victim]])
        scheduler.start(request, plan)
        return True

    def is_like(self, one, other):
        """Like jobs differ only in priority and length, as far as any rule of the site can tell."""
        scheduler = self.scheduler

        def traits(request):
            job = request.job
            compared = {
                "weighted": (job.user, job.account, job.qos),
                "multifactor": scheduler.settings.priority.fair_share_s and job.user,
            }
            shape = request.cores, request.memory, request.nodes, request.even, request.whole_nodes, request.resources
            is_sized = scheduler.priority.order == "weighted" and scheduler.site.ever_weighs("size")
            labels = (
                compared.get(scheduler.priority.order),
                scheduler.site.preempt_modes and job.qos,
                scheduler.caps.told_apart(request),
            )
            return request.line, request.usable, shape, request.task_cores, is_sized and request.size, labels

        return traits(one) == traits(other)

    def closing_limits(self, request):
        """Return the limits up to which a job may use each node that will close."""
        scheduler = self.scheduler
        seconds = [
            (
                scheduler.machine.open_until(request, node, scheduler.now, scheduler.start_time) - scheduler.start_time,
                node,
            )
            for node in scheduler.machine.nodes
        ]
        return [left * speed for left, node in seconds for speed in (node.type.speed, scheduler.machine.slowest)]


class Greedy(NoBackfill):
    """Whatever has room starts, in order."""

    stops_lines = False


class Easy(NoBackfill):
    """In each line, the first job that finds no room gets a reservation, which no later job may delay."""

    def make_passes(self):
        scheduler = self.scheduler
        self.start_in_order(only_preemptors=True)
        shadows = {}
        passed = []
        for request in scheduler.in_order():
            if not scheduler.may_start(request):
                continue
            if not any(self.waits_behind(request, earlier, shadows) for earlier in passed):
                plan = scheduler.place(request, scheduler.holdings())
                if plan and not any(self.delays(request, plan, *each) for each in shadows.items()):
                    scheduler.start(request, plan)
                    continue
                if not plan and all(head.line != request.line for head in shadows) and scheduler.place(request, []):
                    ends = sorted(attempt.expected_end for attempt in scheduler.running)
                    shadows[request] = next(
                        (end for end in ends if scheduler.place(request, scheduler.holdings(end))), math.inf
                    )
            passed.append(request)

    def delays(self, request, plan, head, shadow):
        """Return whether the plan would leave a line's `head` no room at `shadow`, the time at which it could start."""
        scheduler = self.scheduler
        outlasts = request.job.limit > (shadow - scheduler.start_time) * min(node.type.speed for node in plan)
        return outlasts and not scheduler.place(head, [plan, *scheduler.holdings(shadow)])

    def waits_behind(self, request, earlier, shadows):
        """A job overtakes a like one only if it ends before a reservation or closing that the other would meet."""
        scheduler = self.scheduler
        if not (self.is_like(request, earlier) and scheduler.may_start(earlier)):
            return False
        limits = self.closing_limits(earlier)
        if plan := scheduler.place(earlier, scheduler.holdings()):
            limits += [
                (shadow - scheduler.start_time) * min(node.type.speed for node in plan) for shadow in shadows.values()
            ]
        return not any(request.job.limit <= limit < earlier.job.limit for limit in limits)


class Conservative(NoBackfill):
    """The first jobs of each area get bookings of its cores and other resources, which only ever move earlier."""

    def __init__(self, scheduler):
        super().__init__(scheduler)
        self.bookings = {}
        self.line_up = []
        self.seen = set()

    def make_passes(self):
        scheduler = self.scheduler
        self.start_in_order(only_preemptors=True)
        changed = any(scheduler.before < time <= scheduler.now for time in scheduler.planned_times())
        for attempt in scheduler.attempts:
            job = attempt.request.job
            if attempt not in self.seen:
                self.bookings[job] = attempt.request, scheduler.now, attempt.expected_end
            if attempt.over and (attempt, "over") not in self.seen:
                changed |= self.bookings.pop(job)[2] > scheduler.now
            self.seen |= {attempt, (attempt, "over")} if attempt.over else {attempt}

        sent_back = []
        for job in list(self.line_up):
            request, start, _ = self.bookings[job]
            if changed or start < scheduler.now:
                self.book(request)
            if not self.honour(job, sent_back):
                changed = True
                if (job, scheduler.now) not in self.seen:
                    scheduler.wake = scheduler.now
                self.seen.add((job, scheduler.now))
        while request := self.next_to_book(sent_back):
            request.job.stage = "booked"
            self.line_up.append(request.job)
            self.book(request)
            self.honour(request.job, sent_back)

    def next_to_book(self, sent_back):
        """A job whose nodes are closed gets no booking."""
        scheduler = self.scheduler
        for request in (each for each in scheduler.in_order() if scheduler.place(each, [])):
            booked = [job for job in self.line_up if self.area(self.bookings[job][0]) == self.area(request)]
            waits_behind = any(
                not any(request.job.limit <= limit < other.job.limit for limit in self.closing_limits(other))
                for other in sent_back
                if self.is_like(request, other)
            )
            if (
                len(booked) < (self.scheduler.settings.backfill_depth or 200)
                and not waits_behind
                and self.scheduler.may_start(request)
            ):
                return request
        return None

    def honour(self, job, sent_back):
        """Start a job whose booking is due. Return False if a cap or a closing sends it back to the queue."""
        scheduler = self.scheduler
        request, start, _ = self.bookings[job]
        if start > scheduler.now:
            scheduler.wake = min(scheduler.wake, start)
        elif scheduler.is_held(request) or not scheduler.place(request, []):
            job.stage = "waiting"
            sent_back += scheduler.requests[job]
            self.line_up.remove(job)
            del self.bookings[job]
        elif plan := scheduler.place(request, scheduler.holdings()):
            scheduler.start(request, plan)
            self.seen.add(scheduler.attempts[-1])
            self.line_up.remove(job)
        return job.stage != "waiting"

    def book(self, request):
        """Give the job its earliest booking in any of its partitions. On a tie it stays where it is."""
        job = request.job
        self.bookings.pop(job, None)
        length = self.scheduler.settings.dispatch_delay_s + job.limit / self.scheduler.machine.slowest
        others = [each for each in self.scheduler.requests[job] if self.scheduler.place(each, [])]
        request = min([request, *others], key=lambda each: self.earliest(each, length))
        start = self.earliest(request, length)
        self.bookings[job] = request, start, start + length

    def earliest(self, request, length):
        """Return the first time from which the job's area has room for it, beside the bookings, for so long."""
        scheduler = self.scheduler
        times = sorted(
            {
                scheduler.now,
                math.inf,
                *(time for _, *span in self.bookings.values() for time in span if time > scheduler.now),
            }
        )

        def has_room(area, time):
            stock = sum((node.has for node in area), Counter())
            stock["cores"] = min(stock["cores"], scheduler.usable)
            others = [each for each, start, end in self.bookings.values() if start <= time < end]
            booked = sum(
                (Counter(each.resources, cores=each.cores) for each in others if area in self.areas(each)), Counter()
            )
            needs = Counter(request.resources, cores=request.cores)
            # A job that needs more than the area has gets it to itself.
            return all(booked[name] <= max(stock[name] - needs[name], 0) for name in needs)

        full = [span for span in pairwise(times) if not all(has_room(area, span[0]) for area in self.areas(request))]
        return next(time for time in times if not any(start < time + length and time < end for start, end in full))

    def area(self, request):
        """Return the nodes of its partition, or those of them that its reservation has."""
        return request.partition_nodes & frozenset(getattr(request.reservation, "nodes", request.partition_nodes))

    def areas(self, request):
        """A booking counts in its own area, and in each partition that has all of those nodes."""
        scheduler = self.scheduler
        named = [(each.name, each.nodes) for each in scheduler.site.partitions]
        named = named or [(queue, None) for each in scheduler.site.nodes for queue in [None, *(each.queues or ())]]
        partitions = [
            frozenset(node for node in scheduler.machine.named(nodes) if name in (node.type.queues or [name]))
            for name, nodes in named
        ]
        return {self.area(request), *(nodes for nodes in partitions if nodes >= self.area(request))}


class Periodic(NoBackfill):
    """Slurm's: a main pass soon after each change, and a backfill pass at the next multiple of the interval."""

    by_node = True
    main_due = backfill_due = math.inf
    last_main = -math.inf

    @property
    def passes_due(self):
        return self.main_due, self.backfill_due

    def make_passes(self):
        scheduler = self.scheduler
        settings = scheduler.settings
        now = scheduler.now
        if scheduler.has_changed and scheduler.queue and self.main_due == math.inf:
            self.main_due = max(now + settings.main_pass_delay_s, self.last_main + settings.main_pass_gap_s)
        if self.main_due <= now:
            self.main_due = math.inf
            self.last_main = now
            self.start_in_order()
        if scheduler.has_changed and scheduler.queue and self.backfill_due == math.inf:
            self.backfill_due = math.ceil(now / settings.backfill_interval_s) * settings.backfill_interval_s
            finished = [each.end for each in scheduler.attempts if each.over and each.outcome == "finished"]
            if self.backfill_due in finished:
                self.backfill_due += settings.backfill_interval_s
        if self.backfill_due <= now:
            self.backfill_due = math.inf
            self.backfill()

    def backfill(self):
        """Each of the first jobs starts if it meets no booking, and otherwise books whole nodes."""
        scheduler = self.scheduler
        bookings = []

        def first_booking(node):
            return min((start for booked, start, _ in bookings if booked is node), default=math.inf)

        depth = scheduler.settings.backfill_depth or 500
        for request in [each for each in scheduler.in_order() if scheduler.may_start(each)][:depth]:
            if not scheduler.may_start(request):
                continue
            if plan := scheduler.place(request, scheduler.holdings(), first_booking):
                scheduler.start(request, plan)
            elif self.preempt_for(request, first_booking):
                return self.backfill()
            else:
                bookings += self.first_booking_found(request, bookings)
        return None

    def first_booking_found(self, request, bookings):
        """Return each node that the job books, with the start and end, or none if it has no room within the window."""
        scheduler = self.scheduler
        limit = request.job.limit
        resolution = scheduler.settings.backfill_resolution_s
        ends = [each.expected_end for each in scheduler.running] + [end for *_, end in bookings]
        ends += [each.end for each in scheduler.machine.reservations if each.known_from <= scheduler.now]
        own = request.reservation
        if own and scheduler.start_time < own.start:
            return []
        ends = [end for end in ends if not (own and scheduler.start_time < own.end <= end)]
        horizon = scheduler.now + scheduler.settings.backfill_window_s
        put_off_until = -math.inf
        for time in sorted({scheduler.start_time, *(end for end in ends if scheduler.start_time < end <= horizon)}):
            plan = time >= put_off_until and self.plan_at(request, time, bookings)
            if plan and time > put_off_until:
                put_off_until = self.end_of_batch(request, time)
            if plan and time == put_off_until:
                speeds = {node: node.type.speed if request.nodes == 1 else scheduler.machine.slowest for node in plan}
                start = math.floor(time / resolution) * resolution
                return [
                    (node, start, math.ceil((time + limit / speeds[node]) / resolution) * resolution) for node in plan
                ]
        return []

    def plan_at(self, request, time, bookings):
        """Return the nodes that the job could have then, beside the bookings and the jobs that it cannot preempt."""
        scheduler = self.scheduler
        limit = request.job.limit

        def is_open(node, speed):
            meets = any(node is other and start < time + limit / speed and time < end for other, start, end in bookings)
            closes = scheduler.machine.open_until(request, node, scheduler.now, time)
            return not meets and limit <= (closes - time) * speed

        holdings = [without_cores(each.holding) for each in scheduler.suspended]
        for attempt in (each for each in scheduler.running if each.expected_end > time):
            mode = self.eviction(request, self.level(attempt.request))
            if mode in (None, "suspend"):
                holdings.append(without_cores(attempt.holding) if mode else attempt.holding)
        return scheduler.machine.spread(request, scheduler.machine.nodes, in_use(holdings), is_open)

    def end_of_batch(self, request, time):
        """Slurm tries the ends of the jobs in the way in batches, which reach 30 s, 60 s, 120 s... beyond the first."""
        scheduler = self.scheduler
        ends = [
            each.expected_end
            for each in scheduler.running
            if set(each.holding) & request.usable and not self.eviction(request, self.level(each.request))
        ]
        if time == scheduler.start_time or time not in ends:
            return time
        origin = (min(ends) // 30 + 1) * 30
        reach = next(30 * 2**doublings for doublings in count() if origin + 30 * 2**doublings >= time)
        return max(end for end in ends if end <= origin + reach)


POLICIES = {"none": NoBackfill, "greedy": Greedy, "easy": Easy, "conservative": Conservative, "periodic": Periodic}
