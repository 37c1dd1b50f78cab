"""kill -9 at seeded moments while a log grows and rotates. The long run: GRIDHARVEST_KILLS=200 pytest -s <this file>"""

import gzip
import multiprocessing
import os
import random
import time
from collections import Counter

import duckdb
import pytest

import gridharvest
from gridharvest.harvester.daemon.service import daemon
from gridharvest.store.publication import SPARE_FROM_BYTES, publishing
from tests.support.daemons import PbsLog, configure_daemon, pbs_line, wait_for

pytestmark = pytest.mark.long

KILLS = int(os.environ.get("GRIDHARVEST_KILLS", "10"))


class BusyLog(PbsLog):
    """Writes may end inside a line. Rotation is by renaming or by copying and truncating, with compression or not."""

    def __init__(self, folder, chance):
        super().__init__(folder)
        self.chance, self.rest, self.rotations = chance, "", 0

    def grow(self):
        count = self.chance.randint(1, 30)
        text = self.rest + "".join(pbs_line(self.jobs + number) for number in range(count))
        self.jobs += count
        if self.chance.random() < 0.2:
            self.write(text)
            self.rest = ""
            self.rotate()
        else:
            cut = len(text) - self.chance.randrange(100)
            self.write(text[:cut])
            self.rest = text[cut:]

    def rotate(self):
        self.rotations += 1
        old = self.path.with_name(f"{self.path.name}.{self.rotations}")
        if self.chance.random() < 0.5:
            self.path.rename(old)
        else:
            old.write_bytes(self.path.read_bytes())
        self.path.write_text("")
        if self.chance.random() < 0.5:
            old.with_name(f"{old.name}.gz").write_bytes(gzip.compress(old.read_bytes()))
            old.unlink()


@pytest.mark.timeout(600 + 20 * KILLS)
def test_the_store_always_opens_and_ends_with_exactly_the_records_written(store):
    chance = random.Random(4)
    log = BusyLog(store.folder, chance)
    configuration = configure_daemon(store, log.source, every="0.05s", listen="off")
    with publishing(store.path) as draft:
        # Large enough for the spare copy to be in use.
        draft.connection.execute(f"CREATE TABLE ballast AS SELECT hash(range) FROM range({SPARE_FROM_BYTES // 8})")
    # Forked from a process that has the imports behind it, so that the kills land in real work.
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([daemon.__module__])

    def drafts():
        return set(store.folder.glob("jobs.duckdb.work-*/work/draft.duckdb"))

    stored, moments = 0, Counter()
    for _ in range(KILLS):
        # The first publication finds no spare after a kill; the second does.
        moment = chance.choice(["any", "first publication", "second publication", "just published"])
        seen, version = drafts(), store.path.stat().st_ino
        process = processes.Process(target=daemon, args=(configuration,))
        process.start()

        def grown_until(condition):
            log.grow()
            wait_for(condition, interval_s=0.002)

        try:
            if moment != "any":
                grown_until(lambda seen=seen: drafts() - seen)
            if moment in ("second publication", "just published"):
                grown_until(lambda version=version: store.path.stat().st_ino != version)
            if moment == "second publication":
                seen = drafts()
                grown_until(lambda seen=seen: drafts() - seen)
            log.grow()
            time.sleep(chance.uniform(0, {"any": 1, "just published": 0.01}.get(moment, 0.3)))
            assert process.is_alive()
        finally:
            process.kill()
            process.join()
        moments[moment] += 1
        with duckdb.connect(store.path, read_only=True) as connection:
            jobs, ids = connection.sql("SELECT count(*), count(DISTINCT job_id) FROM jobs").fetchall()[0]
        assert stored <= jobs == ids <= log.jobs
        stored = jobs

    log.write(log.rest)
    assert gridharvest.harvest(configuration)[0].error is None
    found = store.rows("SELECT job_id, wall_s FROM jobs")
    assert sorted(int(job["job_id"].split(".")[0]) for job in found) == list(range(log.jobs))
    assert ({job["wall_s"] for job in found}, store.rows("FROM rejects")) == ({600}, [])
    assert stored > 0
    assert not drafts()
    print(f"{KILLS} kills {dict(moments)}, {log.rotations} rotations, {log.jobs} jobs; gaps:", store.rows("FROM gaps"))
