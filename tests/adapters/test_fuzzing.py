"""Seeded damage to every format's samples. A longer run: GRIDHARVEST_FUZZ=500 pytest <this file>"""

import gzip
import os
import random
import re
import resource
import subprocess
import sys

import pytest

from gridharvest.adapters.contract import ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.registry import recognise
from gridharvest.common.errors import InputError
from gridharvest.store.merging import merge
from gridharvest.store.publication import publishing
from gridharvest.store.staging import stage
from tests.support.samples import all_samples

pytestmark = pytest.mark.long

ROUNDS = int(os.environ.get("GRIDHARVEST_FUZZ", "2"))
# Each round damages many copies and reads them together, since planning a query costs more than running it.
COPIES = 12
AWKWARD = [
    *(b"", b"-1", b"0", b"-0", b"1e999", b"1e18", b"nan", b"inf", b"9" * 19, b"9" * 40, b"2147483648", b"0x10"),
    *(b"\0", b"\xff\xfe", "é٣💥".encode(), b"\r", b"\n", b"\t", b"'", b'"', b"\\", b"\\ud800", b"%s{}", b"null"),
    *(b"|", b";", b":", b",", b"=", b"[", b"]", b"{", b"<", b"&", b"[]", b"{}", b"true", b"[" * 3000, b"a" * 70000),
    *(
        b"n[1-999999999]",
        b"n[9-1]",
        b"9999-99-99T99:99:99",
        b"0000-01-01T00:00:00",
        b"99999999999:00:00",
        b"1*99999999999",
    ),
]


def damage(data, chance):
    for _ in range(chance.randint(1, 3)):
        first = chance.randrange(len(data) + 1)
        last = first + chance.choice([0, 1, 1, 5, 50])
        words = list(re.finditer(chance.choice([rb"\d+", rb"[\w.:-]+", rb'"[^"]*"']), data))
        kind = chance.randrange(10)
        if kind < 6 and words:
            first, last = chance.choice(words).span()
        new = {7: data[first:last] * 3, 8: chance.randbytes(last - first)}.get(kind, chance.choice(AWKWARD))
        data = data[:first] if kind == 9 and chance.random() < 0.3 else data[:first] + new + data[last:]
    return data


def batches_of(inputs, name, options):
    """A reader may refuse a whole input. Once it has made a batch, a bad record must not cost the others."""
    groups = {}
    for source in inputs:
        try:
            groups.setdefault(recognise(source, name), []).append(source)
        except InputError:
            continue
    for format, group in groups.items():
        try:
            yield from list(format.read(group, options))
        except InputError:
            for source in group if len(group) > 1 else ():
                yield from batches_of([source], name, options)


@pytest.mark.parametrize("sample", all_samples(), ids=lambda sample: sample.name)
def test_damaged_input_is_read_rejected_or_refused(store, sample):
    options, staged, crashes = ReadOptions(timezone="Europe/Berlin"), [], []
    for seed in range(ROUNDS):
        chance = random.Random(f"{sample.name} {seed}")
        inputs = [Input(f"copy-{number}", damage(sample.data, chance)) for number in range(COPIES)]
        try:
            staged += stage(batches_of(inputs, sample.format, options), options, store.folder)
        except Exception as error:
            crashes.append(f"seed {seed}: {type(error).__name__}: {str(error)[:200]}")
    assert not crashes, "\n".join(crashes)
    with publishing(store.path) as draft:
        merge(draft, staged)
    assert all(row["reason"] for row in store.rows("FROM rejects"))


@pytest.mark.parametrize(
    ("start", "filler", "message"),
    [
        (b"; Version: 2.2\n; MaxProcs: 4\n", b"1", "expands more than"),
        (b"job_id,wall_s\n1,", b"1", "expands more than"),
        (b'{"meta": {"slurm": {}}, "jobs": [{"job_id": 1, "name": "', b"a", "expands more than"),
        (b"PAR1", b"\0", "expands more than"),
    ],
    ids=["swf", "csv", "json", "parquet"],
)
def test_a_small_archive_of_2_gb_is_refused_within_little_memory_and_time(store, start, filler, message):
    (archive := store.folder / "bomb.gz").write_bytes(gzip.compress(start) + gzip.compress(filler * 2**24) * 128)
    command = [sys.executable, "-m", "gridharvest", "import", archive, "--store", store.path]

    def limits():
        resource.setrlimit(resource.RLIMIT_DATA, (1200 * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=limits, check=False)
    assert (result.returncode, message in result.stderr, "Traceback" in result.stderr) == (1, True, False), (
        result.stderr
    )
