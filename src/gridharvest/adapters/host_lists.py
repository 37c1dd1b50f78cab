"""Lists of hosts with ranges, as schedulers and people write them."""

import re

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

MAX_HOSTS = 250_000


def expand_hosts(ranges: str) -> list[str]:
    """Return the names in a host list such as `wn[001-120]`. Raises ValueError if it is none, or is too long."""
    too_many = ValueError(f"{ranges[:60]!r} names more than {MAX_HOSTS:,} hosts")
    # NodeSet would spell out a huge range before it could be counted.
    bracketed = "".join(re.findall(r"\[.*?\]", ranges))
    if any(int(last) - int(first) > MAX_HOSTS for first, last in re.findall(r"(\d+)-(\d+)", bracketed)):
        raise too_many
    with_commas = re.sub(r"[\s;]+", ",", ranges.strip()).replace(",,", ",")
    try:
        hosts = NodeSet(with_commas, resolver=RESOLVER_NOGROUP)
        if len(hosts) > MAX_HOSTS:
            raise too_many
    except NodeSetException as error:
        raise ValueError(f"not a host list such as wn[001-120]: {error}") from None
    return list(hosts)
