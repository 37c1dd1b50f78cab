"""Look up what a server with a given CPU draws, among SPECpower_ssj2008 results."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median, median_high
from typing import NamedTuple

_USUAL_CHIPS = 2
_FOR_ONE_SOCKET = re.compile(r"EPYC \w+P$|Xeon E3?-")
# Vendors add the clock rate, and remarks in brackets or after a comma.
_REMARKS = re.compile(r"\((?!R\)|TM\)).*|[,@].*|[\d.]+ *GHz|\b(?:CPU|Processor)\b", re.IGNORECASE)


def without_remarks(cpu_name: str) -> str:
    """Return a CPU's name with no clock rate or other additions: 'AMD EPYC 7601' for 'AMD EPYC 7601 2.20 GHz'."""
    return " ".join(_REMARKS.sub("", cpu_name).split())


class ServerResult(NamedTuple):
    """One measured server. `cores` and `threads` are those of one chip."""

    chips: int
    cores: float
    threads: float
    idle_w: float
    busy_w: float


class ServerPower(NamedTuple):
    """What a whole node of `cores` cores is taken to draw, going by so many `results`."""

    idle_w: float
    busy_w: float
    cores: float
    chips: float
    results: int


@dataclass(frozen=True)
class SpecPower:
    """Results by canonical CPU model. `read_specpower` reads them from a file."""

    models: Mapping[str, Sequence[ServerResult]]

    def lookup(self, cpu_model: str | None, cores: int | None = None) -> ServerPower | None:
        """Return the median draw of the model's servers, scaled to a node's chips, or None if it has no result.

        Servers with as many chips as the node count alone, if there are any. Batch systems often count threads as
        cores, so `cores` are threads if they would otherwise need more chips than a usual node has. Without `cores`,
        the node is such a usual one.
        """
        if cpu_model is None or not (results := self.models.get(without_remarks(cpu_model))):
            return None
        usual_chips = 1 if _FOR_ONE_SOCKET.search(cpu_model) else _USUAL_CHIPS
        chip_cores = median(each.cores for each in results)
        node_cores = cores or usual_chips * chip_cores
        chips = node_cores / chip_cores
        if chips > usual_chips:
            chips = node_cores / median_high(each.threads for each in results)
        alike = [each for each in results if each.chips == chips] or results
        return ServerPower(
            idle_w=chips * median(each.idle_w / each.chips for each in alike),
            busy_w=chips * median(each.busy_w / each.chips for each in alike),
            cores=node_cores,
            chips=chips,
            results=len(alike),
        )
