"""The four backfill rules, and the main pass with its preemption."""

import math
from collections import Counter
from itertools import pairwise

from tests.simulator.reference.nodes import in_use, without_cores


class NoBackfill:
    by_node = False
    is_scheduling = False

    def __init__(self, scheduler):
        self.s = scheduler

    def schedule(self):
        self.is_scheduling = True
        self.make_passes()
        self.is_scheduling = False

    def make_passes(self):
        self.start_in_order()

    def start_in_order(self, only_preemptors=False):
        """The first job of a line that finds no room stops the line, and keeps later jobs off its partition's nodes."""
        s = self.s
        stopped_lines, kept_nodes = set(), set()
        for request in s.in_order():
            if request.line in stopped_lines or not s.may_start(request):
                continue
            if only_preemptors and not any(self.eviction(request, other) for other in self.possible_victims()):
                continue

            def until(node, request=request, kept_nodes=kept_nodes):
                return -math.inf if node in kept_nodes and not request.reservation else math.inf

            if plan := s.place(request, s.holdings(), until):
                s.start(request, plan)
            elif not s.place(request, []):
                # Its nodes are closed, so it holds nobody up.
                continue
            elif self.preempt_for(request, until):
                return self.start_in_order(only_preemptors)
            else:
                stopped_lines.add(request.line)
                kept_nodes |= set() if request.reservation else request.partition_nodes
        return None

    def possible_victims(self):
        """Return a partition and a QOS for each pair that the site has."""
        site = self.s.site
        return [(partition, qos) for partition in site.partitions or [None] for qos in [*site.qos, None]]

    def level(self, request):
        return request.partition, next((qos for qos in self.s.site.qos if qos.name == request.job.qos), None)

    def eviction(self, request, victims_level):
        """Return how the job may preempt one with this partition and QOS, or None."""
        (partition, qos), (victims_partition, victims_qos) = self.level(request), victims_level
        lead = partition.tier - victims_partition.tier if partition else 0
        if lead > 0 and victims_partition.preempt_mode:
            return victims_partition.preempt_mode
        return (
            victims_qos.preempt_mode if lead >= 0 and qos and victims_qos and victims_qos.name in qos.preempts else None
        )

    def preempt_for(self, request, until):
        """Take victims off their nodes until the job fits, spare those that still fit beside it, and start it."""
        s = self.s
        modes = {each: self.eviction(request, self.level(each.request)) for each in reversed(s.running)}
        candidates = [
            each for each in modes if modes[each] and each.dispatched < s.now and set(each.holding) & request.usable
        ]

        def victims_order(attempt):
            partition, qos = self.level(attempt.request)
            return partition.tier if partition else 1, qos.priority if qos else 0, len(attempt.holding)

        def holdings_without(victims):
            gone = [each.holding for each in victims]
            kept = [without_cores(each.holding) for each in victims if modes[each] == "suspend"]
            return kept + [holding for holding in s.holdings() if not any(holding is each for each in gone)]

        victims = []
        # Of victims that are otherwise equal, the one that started last goes first.
        for candidate in sorted(candidates, key=victims_order):
            victims.append(candidate)
            if plan := s.place(request, holdings_without(victims), until):
                break
        else:
            return False
        for victim in victims[::-1]:
            others = [each for each in victims if each is not victim]
            holdings = [plan, *holdings_without(others)]
            if not s.is_overfull(holdings) and sum(each["asked"] for each in in_use(holdings).values()) <= s.usable:
                victims = others
        for victim in victims:
            s.stop(victim, {"requeue": "requeued", "cancel": "cancelled", "suspend": "suspended"}[modes[victim]])
        s.start(request, plan)
        return True

    def is_like(self, one, other):
        """Like jobs differ only in priority and length, as far as any rule of the site can tell."""
        s = self.s

        def traits(request):
            job = request.job
            compared = {
                "weighted": (job.user, job.account, job.qos),
                "multifactor": s.settings.priority.fair_share_s and job.user,
            }
            shape = request.cores, request.memory, request.nodes, request.even, request.whole_nodes, request.resources
            labels = compared.get(s.priority.order), s.site.preempt_modes and job.qos, s.caps.told_apart(request)
            return request.line, request.usable, shape, labels

        return traits(one) == traits(other)

    def closing_limits(self, request):
        """Return the limits up to which a job may use each node that will close."""
        s = self.s
        seconds = [
            (s.machine.open_until(request, node, s.now, s.start_time) - s.start_time, node) for node in s.machine.nodes
        ]
        return [left * speed for left, node in seconds for speed in (node.type.speed, s.machine.slowest)]


class Easy(NoBackfill):
    """In each line, the first job that finds no room gets a reservation, which no later job may delay."""

    def make_passes(self):
        s = self.s
        self.start_in_order(only_preemptors=True)
        shadows = {}
        passed = []
        for request in s.in_order():
            if not s.may_start(request):
                continue
            if not any(self.waits_behind(request, earlier, shadows) for earlier in passed):
                plan = s.place(request, s.holdings())
                if plan and not any(self.delays(request, plan, *each) for each in shadows.items()):
                    s.start(request, plan)
                    continue
                if not plan and all(head.line != request.line for head in shadows) and s.place(request, []):
                    ends = sorted(attempt.expected_end for attempt in s.running)
                    shadows[request] = next((end for end in ends if s.place(request, s.holdings(end))), math.inf)
            passed.append(request)

    def delays(self, request, plan, head, shadow):
        s = self.s
        outlasts = request.job.limit > (shadow - s.start_time) * min(node.type.speed for node in plan)
        return outlasts and not s.place(head, [plan, *s.holdings(shadow)])

    def waits_behind(self, request, earlier, shadows):
        """A job overtakes a like one only if it ends before a reservation or closing that the other would meet."""
        s = self.s
        if not (self.is_like(request, earlier) and s.may_start(earlier)):
            return False
        limits = self.closing_limits(earlier)
        if plan := s.place(earlier, s.holdings()):
            limits += [(shadow - s.start_time) * min(node.type.speed for node in plan) for shadow in shadows.values()]
        return not any(request.job.limit <= limit < earlier.job.limit for limit in limits)


class Conservative(NoBackfill):
    """The first jobs of each area get bookings of its cores and other resources, which only ever move earlier."""

    def __init__(self, scheduler):
        super().__init__(scheduler)
        self.bookings = {}
        self.line_up = []
        self.seen = set()

    def make_passes(self):
        s = self.s
        self.start_in_order(only_preemptors=True)
        changed = any(s.before < time <= s.now for time in s.planned_times())
        for attempt in s.attempts:
            job = attempt.request.job
            if attempt not in self.seen:
                self.bookings[job] = attempt.request, s.now, attempt.expected_end
            if attempt.over and (attempt, "over") not in self.seen:
                changed |= self.bookings.pop(job)[2] > s.now
            self.seen |= {attempt, (attempt, "over")} if attempt.over else {attempt}

        sent_back = []
        for job in list(self.line_up):
            request, start, _ = self.bookings[job]
            if changed or start < s.now:
                self.book(request)
            if not self.honour(job, sent_back):
                changed, s.wake = True, s.now
        while request := self.next_to_book(sent_back):
            request.job.stage = "booked"
            self.line_up.append(request.job)
            self.book(request)
            self.honour(request.job, sent_back)

    def next_to_book(self, sent_back):
        """A job that no node is open for, before the site's downtime or the end of its service, gets no booking."""
        s = self.s
        longest = max(
            (s.machine.closes_at(node.type, s.now) - s.start_time) * node.type.speed for node in s.machine.nodes
        )
        for request in (each for each in s.in_order() if each.job.limit <= longest):
            booked = [job for job in self.line_up if self.area(self.bookings[job][0]) == self.area(request)]
            waits_behind = any(
                not any(request.job.limit <= limit < other.job.limit for limit in self.closing_limits(other))
                for other in sent_back
                if self.is_like(request, other)
            )
            if len(booked) < (self.s.settings.backfill_depth or 200) and not waits_behind and self.s.may_start(request):
                return request
        return None

    def honour(self, job, sent_back):
        """Start a job whose booking is due. Return False if a cap or a closing sends it back to the queue."""
        s = self.s
        request, start, _ = self.bookings[job]
        if start > s.now:
            s.wake = min(s.wake, start)
        elif s.is_held(request) or not s.place(request, []):
            job.stage = "waiting"
            sent_back += s.requests[job]
            self.line_up.remove(job)
            del self.bookings[job]
        elif plan := s.place(request, s.holdings()):
            s.start(request, plan)
            self.seen.add(s.attempts[-1])
            self.line_up.remove(job)
        return job.stage != "waiting"

    def book(self, request):
        job = request.job
        self.bookings.pop(job, None)
        length = self.s.settings.dispatch_delay_s + job.limit / self.s.machine.slowest
        start, _, request = min(
            (self.earliest(each, length), place, each) for place, each in enumerate([request, *self.s.requests[job]])
        )
        self.bookings[job] = request, start, start + length

    def earliest(self, request, length):
        s = self.s
        times = sorted(
            {s.now, math.inf, *(time for _, *span in self.bookings.values() for time in span if time > s.now)}
        )

        def has_room(area, time):
            stock = sum((node.has for node in area), Counter())
            stock["cores"] = min(stock["cores"], s.usable)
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
        s = self.s
        named = [(each.name, each.nodes) for each in s.site.partitions]
        named = named or [(queue, None) for each in s.site.nodes for queue in [None, *(each.queues or ())]]
        partitions = [
            frozenset(node for node in s.machine.named(nodes) if name in (node.type.queues or [name]))
            for name, nodes in named
        ]
        return {self.area(request), *(nodes for nodes in partitions if nodes >= self.area(request))}


class Periodic(NoBackfill):
    """Slurm's: the main pass at every instant, and a backfill pass at the next multiple of the interval."""

    by_node = True
    due = math.inf

    def make_passes(self):
        s = self.s
        self.start_in_order()
        if self.due == math.inf and s.queue:
            self.due = math.ceil(s.now / s.settings.backfill_interval_s) * s.settings.backfill_interval_s
        if self.due <= s.now:
            self.due = math.inf
            self.backfill()
        s.wake = min(s.wake, self.due)

    def backfill(self):
        """Each of the first jobs starts if it meets no booking, and otherwise books whole nodes."""
        s = self.s
        bookings = []

        def first_booking(node):
            return min((start for booked, start, _ in bookings if booked is node), default=math.inf)

        for request in [each for each in s.in_order() if s.may_start(each)][: s.settings.backfill_depth or 500]:
            if not s.may_start(request):
                continue
            plan = s.place(request, s.holdings(), first_booking)
            if plan:
                s.start(request, plan)
            else:
                bookings += self.earliest_booking(request, bookings)

    def earliest_booking(self, request, bookings):
        s = self.s
        limit = request.job.limit
        resolution = s.settings.backfill_resolution_s
        ends = [each.expected_end for each in s.running] + [end for *_, end in bookings]
        ends += [each.end for each in s.machine.reservations if each.known_from <= s.now]
        own = request.reservation
        if own and s.start_time < own.start:
            return []
        ends = [end for end in ends if not (own and s.start_time < own.end <= end)]
        for time in sorted(
            {s.start_time, *(end for end in ends if s.start_time < end <= s.now + s.settings.backfill_window_s)}
        ):

            def is_open(node, speed, time=time):
                meets = any(
                    node is other and start < time + limit / speed and time < end for other, start, end in bookings
                )
                return not meets and limit <= (s.machine.open_until(request, node, s.now, time) - time) * speed

            if plan := s.machine.spread(request, s.machine.nodes, in_use(s.holdings(time)), is_open):
                speeds = {node: node.type.speed if request.nodes == 1 else s.machine.slowest for node in plan}
                start = math.floor(time / resolution) * resolution
                return [
                    (node, start, math.ceil((time + limit / speeds[node]) / resolution) * resolution) for node in plan
                ]
        return []


POLICIES = {"none": NoBackfill, "easy": Easy, "conservative": Conservative, "periodic": Periodic}
