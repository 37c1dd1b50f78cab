"""sacct's default output: columns of fixed widths, in which a value that is too long ends in a plus."""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise

import pyarrow as pa
import pyarrow.compute as pc

from gridharvest.adapters.lines import MAX_LINE_CHARS

DELIMITER = "\t"
_RULE = re.compile(r"-+( -+)+ *")
# Any other field is 10 wide.
_DEFAULT_WIDTHS = {
    6: "uid gid",
    7: "associd",
    8: "exitcode nnodes ntasks reqcpus reqnodes maxpages",
    9: "user group layout",
    12: "jobid jobidraw maxdiskread",
    14: "comment consumedenergy avediskread avediskwrite tresusageinave tresusageinmax tresusageintot",
    15: "nodelist derivedexitcode admincomment systemcomment tresusageoutave tresusageoutmax tresusageouttot",
    17: "consumedenergyraw",
    19: "submit eligible start end constraints flags",
    20: "reservation submitline workdir",
    22: "reason",
}


def widths_of_rule(line: str) -> tuple[int, ...]:
    """Return the columns' widths if `line` is the row of dashes below a header, and otherwise an empty tuple."""
    return tuple(map(len, line.split())) if _RULE.fullmatch(line) else ()


def default_width(field: str) -> int:
    """Return the width that sacct gives `field`, whose name is in lower case, unless it is told another."""
    return next((width for width, fields in _DEFAULT_WIDTHS.items() if field in fields.split()), 10)


def with_tabs(texts: pa.Array, widths: Sequence[int]) -> pa.Array:
    """Return the lines with a tab between their cells and no padding. A line that does not fit is unchanged."""
    # sacct counts bytes, and may cut within a character.
    data = pc.replace_substring(texts, "\ufffd+", "?+").view(pa.binary())
    ends = list(accumulate(width + 1 for width in widths))
    gaps = [*(pc.binary_slice(data, end - 1, end) for end in ends), pc.binary_slice(data, ends[-1], MAX_LINE_CHARS)]
    has_gaps = pc.match_substring_regex(pc.binary_join_element_wise(*gaps, b""), "^ *$")
    fits = pc.and_not(has_gaps, pc.match_substring(data, DELIMITER))
    fitting = data.filter(fits)
    cells = (
        pc.ascii_trim_whitespace(pc.binary_slice(fitting, start, end).view(pa.string()))
        for start, end in pairwise([0, *ends])
    )
    return pc.replace_with_mask(texts, fits, pc.binary_join_element_wise(*cells, DELIMITER))
