"""A dry run must foresee every change, since a harvest that it finds empty is never fetched again."""

from datetime import UTC, datetime

import duckdb
import pytest

from gridharvest.adapters.contract import Host, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.registry import recognise
from gridharvest.store.derived.hardware import hosts_have_changed, observe_hosts
from gridharvest.store.dry_run import dry_run
from gridharvest.store.merging import merge, preview_merge
from gridharvest.store.publication import publishing
from gridharvest.store.reading import connect_without_lock
from gridharvest.store.staging import stage

pytestmark = pytest.mark.long

HEADER = "JobID|User|State|Submit|Start|End|AllocCPUS\n"
JOB = "1|ana|COMPLETED|2026-01-01T10:00:00|2026-01-01T10:01:00|2026-01-01T11:00:00|4\n"
OTHER_JOB = JOB.replace("1|", "2|", 1)
BROKEN = "3|ana|COMPLETED\n"
SWF = """\
; Computer: north
; MaxProcs: {cores}
; UnixStartTime: 1700000000
1 0 5 60 4 -1 -1 4 90 -1 1 1 1 -1 1 -1 -1 -1
"""


def staged(store, text, source="log"):
    file = Input("log", text.encode())
    options = ReadOptions(source=source)
    return list(stage(recognise(file).read([file], options), options, store.folder))


@pytest.mark.parametrize(
    ("first", "second", "source", "changes"),
    [
        pytest.param(HEADER + JOB, HEADER + JOB, "log", False, id="the same job"),
        pytest.param(HEADER + JOB, HEADER + JOB + JOB, "log", False, id="the same job twice"),
        pytest.param(HEADER + JOB, HEADER + JOB.replace("|4", "|"), "log", False, id="fewer values"),
        pytest.param(HEADER + JOB + BROKEN, HEADER + JOB + BROKEN, "log", False, id="the same reject"),
        pytest.param(SWF.format(cores=8), SWF.format(cores=8), "log", False, id="the same header"),
        pytest.param(HEADER + JOB, HEADER + JOB + OTHER_JOB, "log", True, id="a new job"),
        pytest.param(HEADER + JOB, HEADER + JOB.replace("COMPLETED", "FAILED"), "log", True, id="a correction"),
        pytest.param(HEADER + JOB, HEADER + JOB, "copy", True, id="a second source"),
        pytest.param(HEADER + JOB, HEADER + JOB + BROKEN, "log", True, id="a new reject"),
        pytest.param(SWF.format(cores=8), SWF.format(cores=16), "log", True, id="a new header"),
    ],
)
def test_a_preview_agrees_with_the_merge(store, first, second, source, changes):
    with publishing(store.path) as draft:
        merge(draft, staged(store, first))
    batches = staged(store, second, source)
    with connect_without_lock(store.path) as connection:
        preview = preview_merge(connection, batches)
    with publishing(store.path) as draft:
        merged = merge(draft, batches)
    assert draft.changed == changes
    assert preview == (None if changes else merged)


@pytest.mark.parametrize(
    ("seen", "changes"),
    [
        (Host("wn1", cores=8), False),
        (Host("wn1"), False),
        (Host("wn1", cores=16), True),
        (Host("wn1", cores=8, gpus=2), True),
        (Host("wn2", cores=8), True),
    ],
)
def test_a_change_of_hardware_is_foreseen(store, seen, changes):
    now = datetime.now(UTC)
    with publishing(store.path) as draft:
        observe_hosts(draft, "log", [Host("wn1", cores=8)], now)
    foreseen = dry_run(store.path, lambda connection: hosts_have_changed(connection, "log", [seen]))
    with publishing(store.path) as draft:
        observe_hosts(draft, "log", [seen], now)
    assert foreseen is draft.changed is changes


def test_a_missing_or_outdated_store_gets_no_answer(store):
    assert dry_run(store.path, lambda connection: "answer") is None
    store.load_text(HEADER + JOB)
    assert dry_run(store.path, lambda connection: "answer") == "answer"
    with duckdb.connect(store.path) as client:
        client.execute("DROP VIEW usage_daily")
    assert dry_run(store.path, lambda connection: "answer") is None
