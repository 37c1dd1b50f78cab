"""The reservations and outages that a site has declared."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta

from gridharvest.analysis.calibration.declared.nodes import DeclaredNodes
from gridharvest.analysis.calibration.declared.parts import declared_part
from gridharvest.analysis.calibration.declared.rules import DeclaredRules
from gridharvest.simulator.model.rules import Downtime, Reservation


def declared_reservations(rules: DeclaredRules, nodes: DeclaredNodes) -> list[Reservation]:
    """Return the reservations that touch the jobs' period, each as it was last listed."""
    versions = defaultdict(list)
    for listed in rules["reservation"]:
        versions[datetime.fromisoformat(listed["starts_at"]), listed["reservation"]].append(listed)
    reservations = []
    uses: Counter[str] = Counter()
    for (start, name), (*earlier, latest) in sorted(versions.items(), reverse=True):
        end = datetime.fromisoformat(latest["ends_at"])
        end = min(end, latest["valid_to"] or end)
        hosts = nodes.listed(latest["hosts"])
        if hosts and _touches_jobs(rules, start, end):
            uses[name] += 1
            unique = f"{name}-{uses[name]}" if uses[name] > 1 else name
            first_seen = [*earlier, latest][0]["valid_from"]
            known_from = first_seen and min(first_seen, start)
            reservations.append(
                declared_part(Reservation, name=unique, start=start, end=end, nodes=hosts, known_from=known_from)
            )
    return reservations[::-1]


def declared_downtime(rules: DeclaredRules, nodes: DeclaredNodes) -> list[Downtime]:
    """Return the outages that touch the jobs' period. One that has not ended lasts until just after the last job."""
    hosts_by_span = defaultdict(list)
    for outage in rules["outage"]:
        start = datetime.fromisoformat(outage["starts_at"])
        open_end = (rules.last or start) + timedelta(seconds=1)
        end = datetime.fromisoformat(outage["ends_at"]) if "ends_at" in outage else open_end
        if outage["host"] in nodes and _touches_jobs(rules, start, end):
            hosts_by_span[start, end].append(outage["host"])
    # Jobs that a failure killed are replayed as short as they were, so running jobs are left to finish.
    return [
        Downtime(start=start, end=end, nodes=nodes.listed(hosts))
        for (start, end), hosts in sorted(hosts_by_span.items())
    ]


def _touches_jobs(rules: DeclaredRules, start: datetime, end: datetime) -> bool:
    """Return whether the span is not empty, and ends after the first job. A what-if may run on past the last one."""
    return start < end and (rules.first is None or end > rules.first)
