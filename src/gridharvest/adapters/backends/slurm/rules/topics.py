"""Hand the entries of each topic to their reader, whether Slurm printed them as text or as JSON."""

from collections.abc import Iterator

from gridharvest.adapters.backends.slurm.rules import accounting, controller
from gridharvest.adapters.backends.slurm.rules.entries import Entry
from gridharvest.adapters.rules import Listing
from gridharvest.common.errors import InputError


def topic_listings(origin: str, topic: str, entries: list[Entry], zone: str, cluster: str | None) -> Iterator[Listing]:
    """Yield the listings in the `entries` of one topic. Of several clusters' rows, only those of `cluster` are read."""
    match topic:
        case "scheduler":
            if "SelectType" not in entries[0]:
                raise entries[0].missing("SelectType")
            yield controller.scheduler_listing(entries[0])
            yield controller.licences_of_settings(entries[0])
        case "nodes":
            yield controller.node_listing(origin, entries)
        case "partitions":
            yield controller.partition_listing(origin, entries)
        case "licences":
            yield controller.licence_listing(origin, entries)
        case "reservations":
            yield controller.reservation_listing(origin, entries, zone)
        case "qos":
            yield accounting.qos_listing(origin, entries)
        case "accounts":
            rows = _of_cluster(origin, entries, cluster)
            if not rows:
                which = f" of the cluster {cluster}" if cluster else ""
                raise InputError(f"{origin}: it lists no associations{which}")
            yield accounting.account_listing(origin, rows)
        case "outages":
            yield accounting.outage_listing(origin, _of_cluster(origin, entries, cluster), zone)


def _of_cluster(origin: str, rows: list[Entry], cluster: str | None) -> list[Entry]:
    clusters = sorted({name for row in rows if (name := row.text("Cluster"))})
    if cluster is None and len(clusters) > 1:
        advice = "choose one with --cluster, or with `cluster` in a source"
        raise InputError(f"{origin}: it lists the clusters {', '.join(clusters)}; {advice}")
    return [row for row in rows if cluster is None or (row.text("Cluster") or cluster).lower() == cluster.lower()]
