"""Random small sites with every feature, and synthetic jobs for them.

Times are small whole numbers, so that much happens at the same instant. Weights are not, so that priorities that
differ on paper never tie.
"""

import math
from random import Random

from gridharvest.simulator.jobs import InitialState, Jobs, PastUsage, RunningJob
from gridharvest.simulator.model.site import Site

GIB = 2**30
USERS = ["ann", "bob", "cy", None]
ACCOUNTS = ["physics", "optics", "biology", "unlisted", None]
QOS = ["high", "normal", "low", "unlisted", None]
FEATURES = (
    *("types", "speeds", "memory", "gpus", "features", "licences", "partitions", "qos", "preemption", "accounts"),
    *("caps", "reservations", "downtime", "service", "capacity", "delay", "shapes", "chains", "arrays", "initial"),
    "history",
)


class Draw(Random):
    """Draws one case. Each of `FEATURES` is on with the chance `share`, or `always`."""

    def __init__(self, seed, share, always=()):
        super().__init__(seed)
        self.on = {feature for feature in FEATURES if self.random() < share} | set(always)

    def some(self, feature, make, most=3):
        return [make(index) for index in range(self.randint(1, most))] if feature in self.on else []

    def one(self, feature, *choices):
        """Return one of the choices, or the first if the feature is off."""
        return self.choice(choices) if feature in self.on else choices[0]

    def site(self):
        nodes = [self._node_type(index) for index in range(self.one("types", 1, 2, 3))]
        self.names = [f"{each['name']}-{number + 1}" for each in nodes for number in range(each["count"])]
        self.type_names = [each["name"] for each in nodes]
        site = Site(
            name="random",
            synthetic=True,
            nodes=nodes,
            licences={"matlab": 3} if "licences" in self.on else {},
            partitions=self.some("partitions", self._partition),
            qos=self._qos() if "qos" in self.on else [],
            accounts=self._accounts() if "accounts" in self.on else [],
            users=self.one("accounts", None, None, {}, {"bob": 3}),
            reservations=self.some("reservations", self._reservation, 2),
            downtime=self.some("downtime", self._downtime),
            scheduler=self._scheduler(),
        )
        earlier = self.some("history", lambda index: self._earlier_priorities(site, 30 * index + 20))
        return Site.model_validate({**dict(site), "earlier_priorities": earlier})

    def _earlier_priorities(self, site, until):
        def changed(names):
            return {name: self.choice([0, 1, 1]) * self.uniform(1, 900) for name in names if self.random() < 0.5}

        return {
            "until": until,
            "weights": changed(["age", "fair_share", "size", "qos", "partition"]),
            "qos": changed(each.name for each in site.qos),
            "partitions": changed(each.name for each in site.partitions),
            "accounts": changed(each.name for each in site.accounts),
            "account_users": {each.name: changed(each.users) for each in site.accounts},
            "users": changed(site.users or ()),
        }

    def _node_type(self, index):
        placement = self.choice(["shared"] * 5 + ["whole", "pooled"])
        has_devices = placement != "pooled" and "gpus" in self.on
        return {
            "name": f"type{index}",
            "count": self.randint(2, 5),
            "cores": self.choice([1, 4, 4, 6, 8]),
            "placement": placement,
            "memory_gib": self.one("memory", None, 8, 8, 14),
            "speed": self.one("speeds", 1, 0.5, 2),
            "weight": self.one("speeds", 1, 1, 2),
            "gpus": self.choice([0, 2, 4]) if has_devices else 0,
            "gpu_model": self.choice([None, "a100", "h100"]),
            "resources": {"disk": 3} if has_devices and self.random() < 0.5 else {},
            "features": self.one("features", [], ["ib"], ["ib", "epyc"]),
            "queues": self.one("types", None, None, None, ["p0", "p1"]),
            "since": self.one("service", None, None, 30),
            "until": self.one("service", None, None, 150),
        }

    def _nodes(self):
        return self.choice(
            [None, [self.choice(self.type_names)], self.sample(self.names, 2), self.choices(self.names, k=6)]
        )

    def _partition(self, index):
        return {
            "name": f"p{index}",
            "nodes": self._nodes(),
            "tier": self.choice([1, 1, 2]),
            "priority": self.choice([1, 3]),
            "whole_nodes": self.one("shapes", False, False, False, True),
            "preempt_mode": self.one("preemption", None, "requeue", "cancel", "suspend"),
            "billing": self.choice([{"cores": 1}, {"cores": 1, "memory_gib": 0.25, "gpus": 4, "gpus:a100": 8}]),
            "limits": [{"cores": 10}] if "caps" in self.on and self.random() < 0.3 else [],
        }

    def _qos(self):
        preempts = self.one("preemption", [], ["low"], ["low", "normal"])
        return [
            {"name": "high", "priority": 10, "preempts": preempts, "usage_factor": 2},
            {"name": "normal", "priority": 3, "default": True, "preempt_mode": self.choice(["requeue", "suspend"])},
            {"name": "low", "preempt_mode": self.choice(["requeue", "cancel", "suspend"]), "usage_factor": 0.5},
        ]

    def _accounts(self):
        return [
            {"name": "science", "shares": 3, "limits": [{"cores": 12}] if "caps" in self.on else []},
            {"name": "physics", "parent": "science", "shares": 2, "users": {"ann": 2, "idle": 1}},
            {"name": "optics", "parent": "physics", "shares": self.choice([0, 1])},
            {"name": "biology", "users": {"bob": 1, "cy": 3}},
        ]

    def _span(self):
        start = self.randint(5, 150)
        return {"start": start, "end": start + self.randint(5, 60), "nodes": self._nodes()}

    def _reservation(self, index):
        return {"name": f"r{index}", **self._span(), "known_from": self.choice([None, 20])}

    def _downtime(self, _):
        return {**self._span(), "running_jobs": self.choice(["finish", "finish", "requeue", "cancel"])}

    def _cap(self, _):
        whom = [{}, {"user": "ann"}, {"group": "physics"}, {"queue": "p0"}, {"qos": "normal"}, {"gpu_model": "a100"}]
        whom += [{"min_cores": 3}, {"max_cores": 2}, {"longer_than_s": 25}]
        what = [{"jobs": 2}, {"jobs": 1}, {"cores": 6}, {"gpus": 3}, {"nodes": 3}, {"memory_gib": 10}]
        when = [{}, {}, {}, {"at_most_s": 20}, {"at_most_waiting": 4}, {"hours": [1 / 128, 1 / 32]}]
        waived = self.one("qos", {}, {}, {"waived_qos": ["high", "low"]}, {"waived_queues": ["p1"]})
        dates = self.one("history", {}, {}, {"since": 40}, {"until": 70}, {"since": 20, "until": 90})
        per = self.choice(["site", "user", "user", "group", "queue", "qos"])
        return {"per": per, **self.choice(whom), **self.choice(what), **self.choice(when), **dates, **waived}

    def _scheduler(self):
        def weight():
            return self.choice([0, 1, 1, 1]) * self.uniform(100, 1000)

        return {
            "by_node": self.one("shapes", False, False, True),
            "dispatch_delay_s": self.one("delay", 0, 0, 2),
            "requeue_delay_s": self.choice([0, 7]),
            "drain_s": self.choice([0, 30]),
            "backfill_depth": self.choice([None, 3, 8]),
            "backfill_interval_s": self.choice([1, 4, 10]),
            "backfill_window_s": self.choice([20, 1000]),
            "backfill_resolution_s": self.choice([1, 8]),
            "main_pass_delay_s": self.one("delay", 0, 0, 1),
            "main_pass_gap_s": self.one("delay", 0, 0, 3),
            "capacity": self.one("capacity", [], [{"share": 0.7}], [{"share": 0.5}, {"since": 60, "share": 0.9}]),
            "limits": self.some("caps", self._cap),
            "priority": {
                "queues": {"p1": weight() / 30},
                "size_s": weight() / 10,
                "length": weight() / 1000,
                "fair_share_s": weight() / 5,
                "half_life_s": self.choice([40 * math.e, 10**4 * math.e]),
            },
            "weights": {
                **{name: weight() for name in ("age", "fair_share", "size", "qos", "partition")},
                "max_age_s": self.choice([32, 1024]),
                "favor_small": self.random() < 0.3,
                "formula": self.choice(["fair_tree", "classic"]),
                "half_life_s": self.choice([0, 40 * math.e]),
                "period_s": self.choice([8, 20]),
            },
        }

    def jobs(self, count=60):
        def column(feature, *choices):
            return [self.one(feature, *choices) for _ in range(count)]

        submit_s = [0, *sorted(self.randint(0, 2 * count) for _ in range(count - 1))]
        run_s = [self.randint(1, 30) for _ in range(count)]
        cores = self.choices([1, 1, 2, 2, 3, 4, 4, 8, 11], k=count)
        per_core = self.choice([[0, GIB, 2 * GIB], range(GIB // 2, 3 * GIB, GIB // 32)])
        chained = [job for job in range(1, count) if self.one("chains", False, False, False, True)]
        return Jobs.of(
            submit_s,
            run_s,
            cores,
            limit_s=[each + self.choice([0, 0, 5, 40]) for each in run_s],
            memory_bytes=[each * self.choice(per_core) for each in cores],
            speed=column("speeds", math.nan, 1, 2),
            user=self.choices(USERS, k=count),
            group=column("accounts", "physics", *ACCOUNTS),
            qos=column("qos", None, *QOS),
            queue=column("partitions", None, "p0", "p0", "p1", "p2", "p1,p0")
            if self.random() < 0.8
            else ["p0"] * count,
            gpus=column("gpus", 0, 0, 0, 0, 1, 3, 6),
            gpu_model=column("gpus", None, None, "a100"),
            features=column("features", None, None, None, "ib", "ib&epyc", "epyc|xeon"),
            resources={"disk": column("gpus", 0, 0, 0, 0, 0, 2), "matlab": column("licences", 0, 0, 0, 1, 2, 4)},
            nodes=column("shapes", 0, 0, 0, 1, 2, 3),
            task_cores=column("shapes", 0, 0, 1, 2),
            asked_cores=column("shapes", 0, 0, 0, 1),
            asked_nodes=column("shapes", 0, 0, 0, 1),
            even=column("shapes", False, True),
            whole_nodes=column("shapes", False, False, False, False, True),
            reservation=column("reservations", *[None] * 6, "r0"),
            begin_s=[each + self.one("chains", *[math.nan] * 5, 15) for each in submit_s],
            depends_on=[(job, self.randrange(job)) for job in chained for _ in range(self.randint(1, 2))],
            array=column("arrays", None, None, "a", "b"),
            array_limit=2,
        )

    def initial(self, jobs, at_s=25):
        if "initial" not in self.on:
            return None
        running = [
            RunningJob(job, start_s, self.choice([(), self.sample(self.names, 2)]))
            for job in range(len(jobs))
            if (start_s := jobs.submit_s[job] + self.randint(0, 10)) <= at_s < start_s + jobs.run_s[job]
        ]
        usage = [PastUsage(self.choice(USERS), self.choice(ACCOUNTS), -50, self.uniform(1, 500)) for _ in range(3)]
        return InitialState(at_s, running, usage)
