"""Read what a job asks of its nodes' features, such as `ib&(epyc|xeon)`."""

import re
from collections.abc import Collection

# A count after a name, as in `fast*2`, is dropped: every node of the job must then have the feature.
_TOKEN = re.compile(r"[&,|()\[\]]|([^\s&,|()\[\]*]+)(?:\*\d+)?")


def has_features(expression: str, features: Collection[str]) -> bool:
    """Return whether a node with these features meets the expression, whatever their letter case.

    `&` or a comma means and, and `|` means or. As in Slurm they are read from left to right, but for brackets.
    """
    present = {feature.lower() for feature in features}
    enclosing: list[tuple[bool, str]] = []
    met = True
    operator = "&"
    for token in _TOKEN.finditer(expression.lower()):
        if token[0] in "&,|":
            operator = token[0]
            continue
        if token[0] in "([":
            enclosing.append((met, operator))
            met, operator = True, "&"
            continue
        if token[1]:
            value = token[1] in present
        else:
            value = met
            met, operator = enclosing.pop() if enclosing else (True, "&")
        met = met or value if operator == "|" else met and value
    return met
