"""One canonical name per CPU model, however it is spelled."""

import re


def canonical_cpu_name(raw: str) -> str:
    return " ".join(re.sub(r"\((?:R|TM)\)|\bCPU\b|@.*", " ", raw, flags=re.IGNORECASE).split()) or raw
