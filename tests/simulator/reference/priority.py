"""Which waiting job goes first."""

import math
from collections import defaultdict

from gridharvest.simulator.model.rules import EarlierPriorities

PRESENT = EarlierPriorities(until=0)


class Priority:
    def __init__(self, site, machine, order, initial):
        self.site = site
        self.order = order
        self.weights = site.scheduler.weights
        self.nodes = len(machine.nodes)
        self.parents = {account.name: account.parent for account in site.accounts}
        self.listed = {(each.name, user): shares for each in site.accounts for user, shares in each.users.items()}
        self.listed |= {(None, user): shares for user, shares in (site.users or {}).items()}
        self.past = list(initial.usage) if initial else []
        self.known_since = dict.fromkeys(
            [*self.listed, *(self.member(each.group, each.user) for each in self.past)], -math.inf
        )
        self.tick = None
        self.earlier = PRESENT
        self.factors = {}

    def member(self, group, user):
        """Return the account in which a job counts, and its user. None is the top of the tree."""
        return (group if self.site.users is None or group in self.parents else None), user

    def meet(self, job, now):
        """Let the job's user take part in fair share from the next period on."""
        self.known_since.setdefault(self.member(job.account, job.user), now)

    def sort_key(self, request, now, attempts):
        """Jobs in a reservation go first, then those of higher tiers, then the highest priority, then the earliest."""
        job = request.job
        tier = request.partition.tier if request.partition else 1
        tie = job.turn if self.order == "weighted" and self.site.ever_weighs("age") else job.number
        return not request.reservation, -tier, -getattr(self, self.order)(request, now, attempts), tie, request.position

    def submission(self, request, now, attempts):
        return -request.job.submit

    def shortest(self, request, now, attempts):
        return -request.job.given_limit

    def multifactor(self, request, now, attempts):
        """Each factor is worth so many seconds of waiting. Fair share counts work once it has ended."""
        factors = self.site.scheduler.priority
        done = [(each.user, each.at_s, each.amount) for each in self.past]
        done += [
            (each.request.job.user, each.end, each.request.cores * (each.end - each.start))
            for each in attempts
            if each.over
        ]
        decayed = [(user, amount * 2 ** ((time - now) / factors.half_life_s)) for user, time, amount in done]
        total = sum(amount for _, amount in decayed)
        share = sum(amount for user, amount in decayed if user == request.job.user) / total if total else 0
        head_start = factors.queues.get(request.queue, 0) + factors.size_s * request.cores / self.site.cores
        return head_start - request.job.submit - factors.length * request.job.given_limit - factors.fair_share_s * share

    def weighted(self, request, now, attempts):
        """Slurm's sum of weights times factors. Age and fair share are those of the end of the last period."""
        earlier = next((each for each in self.site.earlier_priorities if now < each.until.timestamp()), PRESENT)
        weights = self.weights.model_copy(update=earlier.weights)
        job = request.job
        tick = math.floor(now / weights.period_s) * weights.period_s
        if (tick, earlier) != (self.tick, self.earlier):
            self.tick = tick
            self.earlier = earlier
            self.factors = self._fair_share_factors(attempts)
        cores, nodes = request.size
        size = (nodes / self.nodes + cores / self.site.cores) / 2
        qos = {each.name: each.priority for each in self.site.qos} | earlier.qos
        partitions = {each.name: each.priority for each in self.site.partitions} | earlier.partitions
        return (
            weights.age * min(max(tick - job.eligible, 0) / weights.max_age_s, 1)
            # Someone new ranks first until the period ends.
            + weights.fair_share * self.factors.get(self.member(job.account, job.user), 1)
            + weights.size * (1 - size if weights.favor_small else size)
            + weights.qos * qos.get(job.qos, 0) / (max(qos.values(), default=0) or 1)
            + weights.partition * partitions.get(request.queue, 0) / (max(partitions.values(), default=0) or 1)
        )

    def _fair_share_factors(self, attempts):
        members = [member for member, since in self.known_since.items() if since < self.tick]
        tree = self._branch(None, 1, members, self._usage(attempts))
        return dict(
            _classic(tree, tree["usage"], 1, None)
            if self.weights.formula == "classic"
            else _fair_tree(tree, len(members))
        )

    def _usage(self, attempts):
        """What a job is billed for in a period decays from the end of that period, even while the job runs on."""
        period = self.weights.period_s
        half_life = self.weights.half_life_s or math.inf
        # Only ratios of usage matter, so a long run scales it all down to keep it finite.
        scale = max(math.floor(self.tick / half_life) - 500, 0)
        usage = defaultdict(float)
        for each in self.past:
            usage[self.member(each.group, each.user)] += each.amount * 2 ** (each.at_s / half_life - scale)
        for number in range(1, round(self.tick / period) + 1):
            billed = defaultdict(float)
            for each in attempts:
                seconds = min(each.end, number * period) - max(each.dispatched, (number - 1) * period)
                member = self.member(each.request.job.account, each.request.job.user)
                billed[member] += max(seconds, 0) * self._billing(each.request)
            for member, amount in billed.items():
                usage[member] += amount * 2 ** (number * period / half_life - scale)
        return usage

    def _billing(self, request):
        amounts = request.counted | {"memory_gib": request.counted["memory"] / 2**30}
        rates = request.partition.billing if request.partition else {"cores": 1}
        factor = next((qos.usage_factor for qos in self.site.qos if qos.name == request.job.qos), 1)
        # A job pays the mean rate of the GPUs that it may get.
        models = [node.type.gpu_model for node in request.usable for _ in range(node.has["gpus"])]
        by_model = sum(rates.get(f"gpus:{model}", 0) for model in models) / (len(models) or 1) * amounts["gpus"]
        return factor * (sum(rate * amounts.get(name, 0) for name, rate in rates.items()) + by_model)

    def _branch(self, account, shares, members, usage):
        """Return an account with its users and then its accounts, each in order of name. None is the root."""
        users = sorted((member for member in members if member[0] == account), key=lambda member: member[1] or "")
        earlier = self.earlier.account_users.get(account, {}) if account else self.earlier.users
        of_users = self.listed | {(account, user): each for user, each in earlier.items()}
        children = [{"member": each, "shares": of_users.get(each, 1), "usage": usage[each]} for each in users]
        listed = {each.name: each.shares for each in self.site.accounts} | self.earlier.accounts
        for name in sorted({*listed, *(name for name, _ in members if name)}):
            if self.parents.get(name) == account:
                children.append(self._branch(name, listed.get(name, 1), members, usage))
        return {"shares": shares, "usage": sum(child["usage"] for child in children), "children": children}


def _fair_tree(tree, users):
    """Yield each member's rank over the number of users. All below a better account rank above all below a worse."""
    rank = users
    for met, (member, is_tied) in enumerate(_best_first(tree, False)):
        rank = rank if is_tied else users - met
        yield member, rank / users


def _best_first(account, is_tied):
    def standing(child):
        return child["shares"] and (child["shares"] / child["usage"] if child["usage"] else math.inf)

    children = sorted(account["children"], key=lambda child: -standing(child))
    for place, child in enumerate(children):
        is_tied = standing(child) == standing(children[place - 1]) if place else is_tied
        yield from [(child["member"], is_tied)] if "member" in child else _best_first(child, is_tied)


def _classic(account, total, portion, effective):
    """Yield each member's 2 ** -(effective usage / portion of the shares). Usage is drawn towards the parent's."""
    all_shares = sum(child["shares"] for child in account["children"])
    for child in account["children"]:
        fraction = child["shares"] and child["shares"] / all_shares
        used = child["usage"] / total if total else 0
        own = used if effective is None else used + (effective - used) * fraction
        if "member" in child:
            yield child["member"], 2 ** (-own / (portion * fraction)) if portion * fraction else 0
        else:
            yield from _classic(child, total, portion * fraction, own)
