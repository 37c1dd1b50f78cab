"""Which jobs the caps, the licences and the arrays' limits hold back. A held job blocks nobody."""

DAY = 86_400


class Caps:
    def __init__(self, site):
        self.site = site
        self.caps = site.caps
        self.parents = {account.name: account.parent for account in site.accounts}

    def hold(self, request, running, waiting, now):
        """Return whether the job is held back now. `running` includes the suspended jobs."""
        job = request.job
        if job.array and sum(each.job.array == job.array for each in running) >= job.array[1]:
            return True
        if _exceeds(request, running, self.site.licences):
            return True
        for cap in self.caps:
            counter = self._counter(cap, request)
            if counter is None or not _in_force(cap, now):
                continue
            if job.qos in cap.waived_qos or request.queue in cap.waived_queues:
                continue
            if cap.at_most_s is not None and now >= job.submit + cap.at_most_s:
                continue
            backlog = (each for each in waiting if self._counter(cap, each) == counter)
            if cap.at_most_waiting and len(list(backlog)) > cap.at_most_waiting:
                continue
            if _exceeds(request, [each for each in running if self._counter(cap, each) == counter], cap.amounts):
                return True
        return False

    def lapses(self, request):
        """Return the waits after which a cap stops holding the job."""
        return [cap.at_most_s for cap in self.caps if cap.at_most_s is not None and self._counter(cap, request)]

    def switching_times(self):
        """Return when caps come into force or leave it, in the first three days."""
        times = []
        for cap in self.caps:
            edges = [day * DAY + hour * 3600 for hour in cap.hours or () for day in range(3)]
            edges += [each.timestamp() for each in (cap.since, cap.until) if each]
            times += [time for time in edges if _in_force(cap, time) != _in_force(cap, time - 0.01)]
        return times

    def _counter(self, cap, request):
        """Return with whose jobs the cap counts this one, or None if it does not count it."""
        labels = labels_of(request)
        accounts = [labels["group"]]
        while self.parents.get(accounts[-1]):
            accounts.append(self.parents[accounts[-1]])
        matches = (
            all(getattr(cap, name) in (None, labels[name]) for name in ("user", "queue", "qos", "gpu_model"))
            and cap.group in (None, *accounts)
            and (cap.min_cores or 1) <= request.cores <= (cap.max_cores or request.cores)
            and (cap.longer_than_s is None or request.job.given_limit > cap.longer_than_s)
        )
        return labels.get(cap.per, "site") if matches else None

    def told_apart(self, request):
        """Return all that some cap looks at in the job."""
        labels = [value for name, value in labels_of(request).items() if any(cap.depends_on(name) for cap in self.caps)]
        lengths = [request.job.given_limit > cap.longer_than_s for cap in self.caps if cap.longer_than_s is not None]
        names = {*self.site.licences, *(name for cap in self.caps for name in cap.amounts)}
        names |= {name for partition in self.site.partitions for name in partition.billing}
        return labels, lengths, request.job.array, {name: request.counted.get(name, 0) for name in names}


def labels_of(request):
    job = request.job
    return {
        "user": job.user,
        "group": job.account,
        "queue": request.queue,
        "qos": job.qos,
        "gpu_model": request.gpu_model,
    }


def _in_force(cap, now):
    if (cap.since and now < cap.since.timestamp()) or (cap.until and now >= cap.until.timestamp()):
        return False
    return not cap.hours or cap.hours[0] * 3600 <= now % DAY < cap.hours[1] * 3600


def _exceeds(request, others, amounts):
    """A job that needs more than a cap allows runs when none of that is in use. A cap of 0 jobs holds all."""
    for name, most in amounts.items():
        need = request.counted.get(name, 0)
        in_use = sum(each.counted.get(name, 0) for each in others)
        if need and in_use + need > most and (in_use or most == 0):
            return True
    return False
