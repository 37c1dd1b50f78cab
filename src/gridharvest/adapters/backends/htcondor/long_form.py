"""Normalize job ads in the long form: history, epoch and per-job files, and `condor_history -long`."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from gridharvest.adapters.backends.htcondor.ads import BANNER, read_ads
from gridharvest.adapters.backends.htcondor.records import ATTRIBUTES, TEXTS, job_records
from gridharvest.adapters.contract import ORIGIN_STRIDE, Batch, ReadOptions
from gridharvest.adapters.inputs import Input

_JOB_ATTRIBUTE = re.compile(r'(?im)(?:^|\r)(?:(?:ClusterId|JobStatus|QDate) *= *\d|GlobalJobId *= *")')
# A job's event log quotes such attributes too.
EVENT = r"\d{3} \(\d+\.\d+\.\d+\) "
# As `-af:l` prints an ad.
LABELLED_LINE = r"\w+ = [^\s\"]+,?[ \t]+\w+ = "
_NO_ADS = re.compile(rf"^{EVENT}|\A{LABELLED_LINE}", re.MULTILINE)
_PREAMBLE_LINES = 50
_MACHINE = re.compile(r'^MyType = "(?:Machine|Slot)"', re.MULTILINE)


def recognises(source: Input) -> bool:
    head = source.head
    return bool(_JOB_ATTRIBUTE.search(head)) and not _NO_ADS.search(head) and not _MACHINE.search(head)


def read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for ads in read_ads(inputs, ATTRIBUTES):
        yield Batch("htcondor", _query(), {"ads": ads}, ads.lines.origins)


def whole_ads(data: bytes) -> int:
    """The length of `data` up to its last banner or blank line."""
    data = data[: data.rfind(b"\n") + 1]
    last = max(data.rfind(mark) for mark in (b"\n" + BANNER.encode(), b"\n\n", b"\n\r\n"))
    return data.index(b"\n", last + 1) + 1 if last >= 0 else 0


@cache
def _query() -> str:
    # In this form a backslash escapes only a quote.
    unquoted = r"""CASE WHEN starts_with(ltrim({0}), '"') THEN nullif(replace(trim({0})[2:-2], '\"', '"'), '') END"""
    texts = ", ".join(f"{unquoted.format(name)} AS {name}" for name in TEXTS)
    return job_records(rf"""
        SELECT * REPLACE ({texts}), before(first_line, '=') AS opening,
            nullif(regexp_extract(banner, '^\*+ ([A-Z]+) ', 1), '') AS ad_type,
            CASE
                WHEN cut_short = 1 THEN 'cut short: no *** line closes this ad'
                WHEN id_lines > 1 THEN id_lines || ' jobs run together, with no blank or *** line between them'
            END AS problem, NULL::VARCHAR AS flaw
        FROM ads
        -- A site's message may come before the first ad.
        WHERE position % {ORIGIN_STRIDE} > {_PREAMBLE_LINES} OR regexp_matches(first_line, '^\s*\w+\s*=')
            OR coalesce(ads.ClusterId, ads.GlobalJobId, ads.JobStatus) IS NOT NULL""")
