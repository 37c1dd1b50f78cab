"""Limits on the production's network traffic."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from math import inf

from pydantic import ByteSize, TypeAdapter

from gridharvest.common.errors import AnalysisError

Rate = float | str
Bandwidth = Rate | Mapping[str | None, Rate]


@dataclass(frozen=True)
class BandwidthLimits:
    """Limits in bytes a second, on all sites together and on single ones."""

    total: float
    by_site: Mapping[str, float]

    @classmethod
    def of(cls, given: Bandwidth | None) -> "BandwidthLimits":
        """Read one rate for all sites together, or a rate by site, among which None stands for all together."""
        if given is None:
            return cls(inf, {})
        rates = given if isinstance(given, Mapping) else {None: given}
        by_site = {site: _bytes_per_s(rate) for site, rate in rates.items() if site is not None}
        return cls(_bytes_per_s(rates[None]) if None in rates else inf, by_site)

    def at(self, site: str) -> float:
        return min(self.total, self.by_site.get(site, inf))


def _bytes_per_s(rate: Rate) -> float:
    """Return a rate in bytes a second. A number is that already; text needs a unit, in which a small b means bits."""
    try:
        if isinstance(rate, str):
            size = re.sub(r"(?<!\d)b$", "bit", re.sub(r"(/s|ps)$", "", rate.strip()))
            value = float(TypeAdapter(ByteSize).validate_python(size)) if size.endswith(("B", "bit")) else 0
        else:
            value = float(rate)
    except (TypeError, ValueError):
        value = 0
    if not 0 < value < inf:
        raise AnalysisError(f"a bandwidth is a rate such as 10Gbit/s or 500MB/s, not {rate!r}")
    return value
