"""One canonical name per CPU model, however it is spelled."""

import re
from collections.abc import Callable
from functools import cache

_TRADEMARKS = re.compile(r"\((?:R|TM)\)|[®™]", re.IGNORECASE)
# Names are matched without spaces, since older DIRAC releases strip them.
_FILLER = re.compile(r"\s|_|cpu|processor|@.*|\d\.\d+ghz")

_FAMILIES: list[tuple[str, Callable[[re.Match[str]], str]]] = [
    (
        r"(?:intel)?(?:xeon)?(e[357]|d|w)-(\d{4}[a-uw-z]{0,2})-?(?:0|(v\d))?",
        lambda found: f"Intel Xeon {found[1].upper()}-{found[2].upper()} {found[3] or ''}",
    ),
    (
        r"(?:intel)?(?:xeon)?(bronze|silver|gold|platinum|max|phi)-?(\d{4}[a-z+]{0,3})",
        lambda found: f"Intel Xeon {found[1].title()} {found[2].upper()}",
    ),
    (r"(?:intel)?xeon([elxw]?\d{4}[ep]?)", lambda found: f"Intel Xeon {found[1].upper()}"),
    (
        r"(?:intel)?core(i[3579])-?(\d{3,5}[a-z]{0,2})",
        lambda found: f"Intel Core {found[1]}-{found[2].upper()}",
    ),
    (
        r"(?:amd)?epyc-?(\d[\da-z]{2}\d[a-z]{0,2}|\d\df\d)(?:\d+-?cores?)?",
        lambda found: f"AMD EPYC {found[1].upper()}",
    ),
    (
        r"(?:\w+-core)?(?:amd)?opteron-?(\d{3,4})(he|se|ee)?",
        lambda found: f"AMD Opteron {found[1]} {(found[2] or '').upper()}",
    ),
    (
        r"(?:amd)?ryzen([3579]|threadripper)(pro)?(\d{4}(?:x3d|[a-z]{0,2}))(?:\d+-?cores?|with.*)?",
        lambda found: f"AMD Ryzen {found[1].title()} {'PRO ' if found[2] else ''}{found[3].upper()}",
    ),
    # What a hypervisor shows its guests: a generation, and which flaws are patched.
    (
        r"intel(?:(?:core|xeon)\(([a-z]+)[^)]*\)|([a-z]+)\(virtual\))",
        lambda found: f"Intel {(found[1] or found[2]).title()} (virtual)",
    ),
    (
        r"amdepyc(?:-([a-z]+)(?:-v\d)?)?(?:\(withibpb\))?|amdepyc([a-z]*)\(virtual\)",
        lambda found: " ".join(["AMD EPYC", *(name.title() for name in found.groups() if name), "(virtual)"]),
    ),
]


@cache
def canonical_cpu_name(raw: str) -> str:
    """Return the one name of a CPU model, such as 'AMD EPYC 7742' for 'epyc7742'.

    A name of no known family keeps its own spelling, without trademarks and doubled spaces.
    """
    plain = " ".join(_TRADEMARKS.sub("", raw).split())
    squashed = _FILLER.sub("", plain.lower())
    for pattern, spell in _FAMILIES:
        if found := re.fullmatch(pattern, squashed):
            return spell(found).strip()
    return plain or raw
