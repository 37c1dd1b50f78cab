"""Turn ClassAds in their long form, a `Name = value` on each line, into a table with a row for each ad."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridharvest.adapters.contract import ORIGIN_STRIDE
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import read_lines
from gridharvest.adapters.parsing.arrays import text_buffers, to_arrow, to_numpy

BANNER = "***"
# Two outputs quote attributes but hold no ads in the long form: a job's event log, and `-af:l`.
EVENT = r"\d{3} \(\d+\.\d+\.\d+\) "
LABELLED_LINE = r"\w+ = [^\s\"]+,?[ \t]+\w+ = "
# A line's kind is the index of its attribute among the wanted names, or one of these.
_OTHER = -1
_BLANK = -2
_BANNER = -3
# Ads are so long that planning a query for one chunk of them takes longer than running it.
_CHUNKS_AT_ONCE = 4


@dataclass
class Ads:
    """An Arrow stream with a row for each ad in some chunks of lines. The thread that reads the stream does the work.

    For each of `names` it has the text after the "=", or NULL; the last of a repeated name wins. It also has
    `position`, `first_line`, `banner` (the line that closes the ad), `id_lines` (how many lines give the first of
    `names`), and `cut_short`, which is 1 if the ads above have a banner and this one has none.
    """

    names: Sequence[str]
    origins: list[str]
    # Each with the line after it: a long input is cut just before a banner, which belongs to the ad above it.
    chunks: list[tuple[pa.Table, pa.Array | None]] = field(default_factory=list)
    _tables: list[pa.Table] = field(default_factory=list)

    @property
    def schema(self) -> pa.Schema:
        texts = [(name, pa.string()) for name in (*self.names, "first_line", "banner")]
        return pa.schema(texts + [(name, pa.int64()) for name in ("position", "id_lines", "cut_short")])

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table().__arrow_c_stream__(requested_schema)

    def table(self) -> pa.Table:
        while self.chunks:
            lines, next_line = self.chunks.pop(0)
            self._tables.append(pa.Table.from_arrays(_pivot(lines, self.names, next_line), schema=self.schema))
        return pa.concat_tables(self._tables)


def read_ads(inputs: Sequence[Input], names: Sequence[str]) -> Iterator[Ads]:
    """Yield the ads of `inputs` in parts, with the attributes `names`. As in HTCondor, letter case does not matter."""
    ads = None
    for lines, following in pairwise(chain(read_lines(inputs, _closes_ad), [None])):
        assert lines
        next_line = None
        if following and following.origins[0] == lines.origins[-1]:
            last = lines.table["position"][-1].as_py()
            first = following.table["position"][0].as_py()
            if first == last % ORIGIN_STRIDE + 1:
                next_line = _take(following.table["text"].chunk(0), np.zeros(1, np.int64))
        ads = ads or Ads(names, lines.origins)
        ads.chunks.append((lines.table, next_line))
        if len(ads.chunks) == _CHUNKS_AT_ONCE or not following or following.origins != ads.origins:
            yield ads
            ads = None


def _closes_ad(line: str) -> bool:
    return line.startswith(BANNER) or not line.strip()


def _pivot(lines: pa.Table, names: Sequence[str], next_line: pa.Array | None) -> list[pa.Array]:
    """Return the columns of `Ads`, in the order of its schema."""
    texts = lines["text"].chunk(0)
    positions = to_numpy(lines["position"].chunk(0))
    keys, halves = _cut_at_equals(texts)
    kinds = _kinds(keys, names)

    # Number the ads. A blank line, a banner or a new input ends one.
    closes = kinds <= _BLANK
    origins = positions // ORIGIN_STRIDE
    joins_above = np.concatenate([[False], ~closes[:-1] & (origins[1:] == origins[:-1])])
    opens = ~closes & ~joins_above
    firsts = np.flatnonzero(opens)
    ad_of_line = np.cumsum(opens, dtype=np.int32) - 1

    # For each name and ad, the place of its value in `halves`.
    values = np.full((len(names), len(firsts)), -1)
    used = np.flatnonzero(kinds >= 0)
    values[kinds[used], ad_of_line[used]] = 2 * used + 1

    # Give each ad the banner below it.
    all_banners = np.flatnonzero(kinds == _BANNER)
    closing = all_banners[joins_above[all_banners]]
    banner_lines = np.full(len(firsts), -1)
    banner_lines[ad_of_line[closing]] = closing
    banners = _take(texts, banner_lines)
    last_banner = np.full(origins[-1] + 1, len(kinds))
    last_banner[origins[all_banners]] = all_banners
    cut_short = firsts > last_banner[origins[firsts]]
    if next_line is not None and not closes[-1]:
        banners = pa.concat_arrays([banners[:-1], next_line])
        cut_short[-1] = False

    columns = [_take(halves, places) for places in values]
    id_lines = np.bincount(ad_of_line[kinds == 0], minlength=len(firsts))
    return [*columns, _take(texts, firsts), banners, *map(to_arrow, (positions[firsts], id_lines, cut_short))]


def _cut_at_equals(texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return each line up to and including its first "=", and an array with both halves of each line in turn."""
    offsets, data = text_buffers(texts)
    equals = to_numpy(pc.find_substring(texts, "="))
    bounds = np.empty(2 * len(texts) + 1, np.int32)
    bounds[::2] = offsets
    bounds[1::2] = np.where(equals < 0, offsets[1:], offsets[:-1] + equals + 1)
    halves = pa.Array.from_buffers(pa.string(), 2 * len(texts), [None, pa.py_buffer(bounds), data])
    return halves.take(to_arrow(np.arange(0, len(halves), 2))), halves


def _kinds(keys: pa.Array, names: Sequence[str]) -> np.ndarray:
    """Return each line's kind, from its text up to the "="."""
    indices = {name.lower(): index for index, name in enumerate(names)}

    def kind(key: str) -> int:
        if _closes_ad(key):
            return _BANNER if key.startswith(BANNER) else _BLANK
        return indices.get(key[:-1].strip().lower(), _OTHER) if key.endswith("=") else _OTHER

    # A million lines have only a few hundred names between them.
    encoded = keys.dictionary_encode()
    kinds: np.ndarray = np.array([kind(key) for key in encoded.dictionary.to_pylist()], np.int16)
    return kinds.take(to_numpy(encoded.indices))


def _take(texts: pa.Array, places: np.ndarray) -> pa.Array:
    """Return the texts at `places`, with NULL where a place is negative."""
    valid = pa.py_buffer(np.packbits(places >= 0, bitorder="little"))
    return texts.take(pa.Array.from_buffers(pa.int64(), len(places), [valid, to_arrow(places).buffers()[1]]))
