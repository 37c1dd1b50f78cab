"""The daemon's rounds of forecasts, with stand-ins for Slurm's tools."""

import os
import time
from pathlib import Path

import pytest

from gridharvest.harvester.configuration.model import load_configuration
from gridharvest.harvester.configuration.scheduling import ForecastSettings
from gridharvest.harvester.daemon.forecast_rounds import ForecastRounds
from gridharvest.harvester.harvesting.harvester import Harvester
from gridharvest.harvester.harvesting.publisher import Pace, Publisher
from tests.support.daemons import PbsLog, configure_daemon, running_daemon, wait_for
from tests.support.fake_slurm import FakeSlurm, ended, running, waiting
from tests.support.sources import configure, harvest
from tests.support.stored_forecasts import load_forecasts, record

pytestmark = pytest.mark.long

NO_REST = "from gridharvest.harvester.daemon import forecast_rounds; forecast_rounds._REST_PER_BUSY_S = 0"


def outcomes(store):
    return {row["job_id"]: row["outcome"] for row in store.rows("FROM forecasts")}


def test_the_daemon_stores_each_waiting_jobs_forecast_once_and_sees_what_becomes_of_it(store):
    known, unknown = FakeSlurm(store.folder, "known"), FakeSlurm(store.folder, "unknown")
    sources = [known.show(running(1), waiting(2), waiting(3), ended=[ended(9)]), unknown.show(waiting(70))]
    configure_daemon(store, *sources, every="1s", forecasts={"every": "1s"})
    with running_daemon(store, before=NO_REST) as daemon:
        daemon.expect("cannot forecast", "import-rules", site="unknown")
        wait_for(lambda: outcomes(store) == {"2": "waiting", "3": "waiting"})
        now_s = int(time.time())
        known.show(running(2, start=now_s), ended=[ended(1), ended(3, "CANCELLED", "None", now_s)])
        wait_for(lambda: outcomes(store) == {"2": "started", "3": "cancelled"})
        daemon.expect("new forecasts", jobs=0)
    assert store.value("SELECT count(*) FROM forecasts") == 2
    assert len(daemon.events("cannot forecast")) == 1


def test_a_round_runs_at_a_low_priority_on_its_schedule_and_can_be_switched_off(store):
    harvest(store, FakeSlurm(store.folder).show())
    now = [0]
    rounds = ForecastRounds(Publisher(store.path, Pace(1e9, 0)), store.folder, lambda: now[0])
    children = Path(f"/proc/self/task/{os.getpid()}/children")
    earlier = set(children.read_text().split())

    def processes(at_s):
        now[0] = at_s
        rounds.advance(may_start=True)
        return set(children.read_text().split()) - earlier

    assert not processes(0)
    rounds.configure(ForecastSettings())
    (process,) = processes(0)
    wait_for(lambda: os.getpriority(os.PRIO_PROCESS, int(process)) == min(os.nice(0) + 10, 19))
    wait_for(lambda: not processes(200))
    assert [len(processes(at_s)) for at_s in (900, 1999, 2000)] == [0, 0, 1]
    rounds.configure(None)
    assert not processes(9000)


@pytest.mark.parametrize(("value", "every_s"), [("off", None), (False, None), ("on", 900), ({"every": "1h"}, 3600)])
def test_the_switch(store, value, every_s):
    settings = load_configuration(configure(store, daemon={"forecasts": value})).daemon.forecasts
    assert (settings and settings.every.total_seconds()) == every_s


def test_forecasts_wait_for_the_write_budget_and_share_a_harvests_publication(store):
    load_forecasts(store, [record(1)])
    log = PbsLog(store.folder)
    log.add()
    (source,) = load_configuration(configure(store, log.source)).chosen_sources()
    now = [0]
    harvester = Harvester(store.path, store.folder, Pace(1e9, 60, lambda: now[0]))
    publisher = harvester.publisher
    publisher.waiting_forecasts = [record(2)]
    publisher.publish_forecasts()
    assert (list(outcomes(store)), publisher.publications) == (["1"], 0)

    harvester.start(source)
    wait_for(lambda: harvester.advance(0.1) or not harvester.running)
    now[0] = 60
    harvester.advance(0)
    assert (sorted(outcomes(store)), len(store.jobs()), publisher.publications) == (["1", "2"], 1, 1)

    publisher.waiting_forecasts = [record(3)]
    now[0] = 120
    publisher.publish_forecasts()
    assert (len(outcomes(store)), publisher.publications, publisher.pace.allows()) == (3, 2, False)
