"""Put together records that a line break in a name, comment or command spread over several lines."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridharvest.adapters.backends.slurm.layout import Layout
from gridharvest.adapters.contract import ORIGIN_STRIDE
from gridharvest.adapters.parsing.arrays import count_in_each, matches, to_numpy

# A script passed to --wrap can be long; few of its lines hold the delimiter.
_MOST_LINES = 500
_MOST_TRIES = 8
# With fewer delimiters than this, a line may well be a shell pipeline.
_FEWEST_DELIMITERS = 3


def rejoin(lines: pa.Table, layout: Layout) -> pa.Table:
    """`lines` has `position` and `text`. A record that is put together has the position of its first line."""
    lines = _join_broken_records(lines, layout)
    return _join_last_field(lines, layout) if layout.ends_in_long_text else lines


def _join_last_field(lines: pa.Table, layout: Layout) -> pa.Table:
    """The first line of such a record looks whole, so all that does not open another record belongs to it."""
    texts, positions = lines["text"].chunk(0), to_numpy(lines["position"].chunk(0))
    opens = matches(texts, layout.opening_pattern())
    opens |= np.diff(positions // ORIGIN_STRIDE, prepend=-1) > 0
    if opens.all():
        return lines
    # A line with all the fields is a record, though its id be unreadable.
    opens |= count_in_each(texts, layout.delimiter) >= max(len(layout.fields) - 1, _FEWEST_DELIMITERS)
    firsts = np.flatnonzero(opens)
    groups = pa.ListArray.from_arrays(np.append(firsts, len(texts)), texts)
    return pa.table({"position": positions[firsts], "text": pc.utf8_rtrim(pc.binary_join(groups, "\n"), "\n")})


def _join_broken_records(lines: pa.Table, layout: Layout) -> pa.Table:
    texts = lines["text"].chunk(0)
    delimiters = count_in_each(texts, layout.delimiter)
    needed = len(layout.fields) - 1
    if not ((delimiters > 0) & (delimiters < needed)).any():
        return lines

    whole = delimiters == needed
    long = np.flatnonzero(delimiters > needed)
    whole[long] = matches(texts.take(long), layout.pattern())
    wholes_before, delimiters_so_far = np.cumsum(whole), np.cumsum(delimiters)
    positions = lines["position"].to_numpy()

    firsts = np.flatnonzero(~whole & (delimiters > 0))
    reached = delimiters_so_far[firsts] - delimiters[firsts] + needed
    lasts = np.maximum(firsts + 1, np.searchsorted(delimiters_so_far, reached))
    joined: dict[int, tuple[int, str]] = {}
    for _ in range(_MOST_TRIES):
        inside = lasts < len(texts)
        firsts, lasts = firsts[inside], lasts[inside]
        open_run = (wholes_before[lasts] == wholes_before[firsts]) & (
            positions[lasts] - positions[firsts] <= _MOST_LINES
        )
        firsts, lasts = firsts[open_run], lasts[open_run]
        spans = pa.ListViewArray.from_arrays(firsts, lasts - firsts + 1, texts)
        offsets = np.concatenate([[0], np.cumsum(lasts - firsts + 1)])
        candidates = pc.binary_join(pa.ListArray.from_arrays(offsets, spans.flatten()), "\n")
        fits = matches(candidates, layout.pattern())
        found = zip(lasts[fits].tolist(), candidates.filter(fits).to_pylist(), strict=True)
        joined.update(zip(firsts[fits].tolist(), found, strict=True))
        firsts, lasts = firsts[~fits], lasts[~fits]
        lasts = np.searchsorted(delimiters_so_far, delimiters_so_far[lasts] + 1)

    keep, starts = np.ones(len(texts), bool), np.zeros(len(texts), bool)
    records = []
    for first, (last, text) in sorted(joined.items()):
        if keep[first]:
            keep[first + 1 : last + 1], starts[first] = False, True
            records.append(text)
    texts = pc.replace_with_mask(texts, pa.array(starts), pa.array(records, pa.string()))
    return pa.table({"position": positions, "text": texts}).filter(keep)
