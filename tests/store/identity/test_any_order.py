"""Whatever is done in whichever order, the store has exactly the true jobs that its sources brought."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import gridharvest
from tests.store.identity.world import FORMATS, OPTIONAL, STATE_THEIR_ZONE, ZONES, TrueJob, true_jobs
from tests.support.sources import configure
from tests.support.store import Store, utc

pytestmark = pytest.mark.long

clusters = st.sampled_from(sorted(ZONES))
formats = st.sampled_from(sorted(FORMATS))
left_out = st.sets(st.sampled_from(OPTIONAL), max_size=3)


@dataclass
class Dump:
    """A file, and what was said when it was read."""

    cluster: str
    format: str
    path: Path
    jobs: list[TrueJob]
    site_named: bool = False
    zone_named: bool = False
    read_at: int = 0

    @property
    def knows_zone(self):
        return self.zone_named or self.format in STATE_THEIR_ZONE


class AnyOrder(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = TemporaryDirectory()
        self.store = Store(Path(self.folder.name))
        self.truth = true_jobs()
        self.imported = []
        self.harvested = {}
        self.steps = 0

    def teardown(self):
        self.folder.cleanup()

    @initialize(format=formats, columns=left_out)
    def choose_how_the_sources_write(self, format, columns):
        self.log_format, self.log_columns = format, columns

    def jobs_of(self, cluster, format):
        return [job for job in self.truth if job.cluster == cluster and ("table" in format or not job.in_tables_only)]

    def is_undecidable(self, format, jobs, *, zone):
        """A corrected job that is also hours off may be another one. `test_doubts` has that case."""
        for dump in [*self.imported, *self.harvested.values()]:
            stated = [each in STATE_THEIR_ZONE for each in (format, dump.format)]
            known = [zone or stated[0], dump.knows_zone]
            versions = {*jobs, *dump.jobs}
            if any(stated) and not all(known) and len(versions) > len({job.minutes for job in versions}):
                return True
        return False

    def write(self, cluster, format, columns, jobs, name):
        (path := self.store.folder / name).write_text(FORMATS[format](jobs, columns))
        return Dump(cluster, format, path, jobs)

    def read(self, dump, *, site, zone):
        self.steps += 1
        dump.site_named |= site
        dump.zone_named |= zone
        dump.read_at = self.steps

    def load(self, dump, *, site, zone):
        if self.is_undecidable(dump.format, dump.jobs, zone=zone or dump.zone_named):
            return
        options = {"site": dump.cluster if site else None, "timezone": ZONES[dump.cluster] if zone else None}
        assert self.store.load(dump.path, **options).problems == []
        if dump not in self.imported:
            self.imported.append(dump)
        # A file keeps the options that it, or a copy of it, was given before.
        copies = [copy for copy in self.imported if copy.path.read_text() == dump.path.read_text()]
        site |= any(copy.site_named for copy in copies)
        zone |= any(copy.zone_named for copy in copies)
        for copy in copies:
            self.read(copy, site=site, zone=zone)

    @rule(
        cluster=clusters, format=formats, columns=left_out, missing=st.sets(st.sampled_from(["102", "103", "700"])),
        site=st.booleans(), zone=st.booleans(),
    )  # fmt: skip
    def import_a_new_file(self, cluster, format, columns, missing, site, zone):
        jobs = [job for job in self.jobs_of(cluster, format) if job.job_id not in missing]
        self.load(self.write(cluster, format, columns, jobs, f"dump-{self.steps}"), site=site, zone=zone)

    @precondition(lambda self: self.imported)
    @rule(data=st.data(), site=st.booleans(), zone=st.booleans())
    def import_a_file_again(self, data, site, zone):
        self.load(data.draw(st.sampled_from(self.imported)), site=site, zone=zone)

    def configuration(self, log):
        source = {"name": f"{log.cluster}-log", "type": "file", "path": str(log.path)}
        source |= {"site": log.cluster} if log.site_named else {}
        source |= {"timezone": ZONES[log.cluster]} if log.zone_named else {}
        return configure(self.store, source)

    @rule(cluster=clusters)
    def harvest(self, cluster):
        jobs, before = self.jobs_of(cluster, self.log_format), self.harvested.get(cluster)
        if self.is_undecidable(self.log_format, jobs, zone=bool(before and before.zone_named)):
            return
        if not before or before.jobs != jobs:
            log = self.harvested[cluster] = self.write(cluster, self.log_format, self.log_columns, jobs, cluster)
            self.read(log, site=bool(before and before.site_named), zone=bool(before and before.zone_named))
        (outcome,) = gridharvest.harvest(self.configuration(self.harvested[cluster]))
        assert (outcome.error, outcome.rejected) == (None, 0)

    @precondition(lambda self: self.harvested)
    @rule(data=st.data(), site=st.booleans(), zone=st.booleans())
    def reharvest(self, data, site, zone):
        log = self.harvested[data.draw(st.sampled_from(sorted(self.harvested)))]
        if self.is_undecidable(log.format, log.jobs, zone=zone or log.zone_named):
            return
        self.read(log, site=site, zone=zone)
        (outcome,) = gridharvest.reharvest(utc("2026-01-01"), utc("2028-01-01"), self.configuration(log))
        assert (outcome.error, outcome.rejected) == (None, 0)

    @rule(number=st.sampled_from([0, 1, 3, 5, 7]), what=st.sampled_from(["state", "end"]))
    def correct_a_job(self, number, what):
        if self.truth[number] == true_jobs()[number]:
            self.truth[number] = self.truth[number].corrected(what)

    @precondition(lambda self: self.imported or self.harvested)
    @rule(data=st.data())
    def remove_a_source(self, data):
        name = data.draw(st.sampled_from(["import"] * bool(self.imported) + sorted(self.harvested)))
        if name == "import":
            self.imported.clear()
        else:
            del self.harvested[name]
        gridharvest.remove_source(name if name == "import" else f"{name}-log", self.store.path)

    @invariant()
    def the_store_has_the_true_jobs(self):
        if not self.store.path.exists():
            return
        dumps = sorted([*self.imported, *self.harvested.values()], key=lambda dump: dump.read_at)
        newest = {job.minutes: job for dump in dumps for job in dump.jobs}
        rows = self.store.rows("FROM jobs ORDER BY time_limit_s")
        assert [row["time_limit_s"] / 60 for row in rows] == sorted(newest)
        for row in rows:
            job = newest[row["time_limit_s"] / 60]
            bringers = [dump for dump in dumps if job.minutes in [other.minutes for other in dump.jobs]]
            assert (row["state"], row["wall_s"], row["counted"]) == (job.state.lower(), job.wall_s, True)
            assert (row["site"] == job.cluster) == any(dump.site_named for dump in bringers)
            if any(dump.knows_zone for dump in bringers):
                assert row["ended_at"] == job.end
                assert row["started_at"] in (job.start, None)
                # A stated end does not show whether the clocks changed since another file's submission time.
                if not job.spans_a_clock_change or all(dump.knows_zone for dump in bringers):
                    assert row["submitted_at"] in (job.submit, None)


TestAnyOrder = AnyOrder.TestCase
# Each step writes a store, so shrinking a failure would take many minutes.
TestAnyOrder.settings = settings(max_examples=10, stateful_step_count=12, phases=[Phase.generate])
