import signal
from datetime import UTC, datetime, timedelta

import pytest
import requests

from gridharvest import HarvesterError
from gridharvest.harvester.configuration.model import load_configuration
from gridharvest.harvester.configuration.scheduling import FigureSettings
from gridharvest.harvester.daemon.site_figures import SiteFigures
from tests.support.daemons import PbsLog, configure_daemon, running_daemon, wait_for
from tests.support.job_tables import load_jobs
from tests.support.prometheus import series


def add_job(store, name):
    end = datetime.now(UTC) - timedelta(minutes=1)
    load_jobs(store, [{"site": "north", "user_name": "okonkwo", "cores": 1, "wall_s": 60, "ended_at": end}], name)


@pytest.mark.long
def test_figures_follow_the_store_at_a_pace_and_are_withheld_once_stale(store):
    now = 0
    figures = SiteFigures(store.path, store.folder, clock=lambda: now)
    figures.configure(FigureSettings())

    def starts_a_run():
        figures.advance(may_start=True)
        return bool(list(store.folder.glob("site-figures.prom.work-*")))

    def finish():
        wait_for(lambda: not starts_a_run())
        return series(figures.text().decode(), "queue_ended_jobs", "site", window="1h", outcome="completed")

    def health():
        return [family.samples[0].value for family in figures.collect()]

    assert not starts_a_run()
    add_job(store, "first.csv")
    assert starts_a_run()
    now = 2
    assert finish() == {"north": 1}

    add_job(store, "second.csv")
    now = 19
    assert not starts_a_run()
    now = 20
    assert starts_a_run()
    assert finish() == {"north": 2}
    now = 319
    assert not starts_a_run()

    store.path.write_text("damaged")
    assert starts_a_run()
    assert (finish(), health()) == ({"north": 2}, [1, 1])
    assert not starts_a_run()
    now = 20 + 1800
    assert (figures.text(), health()) == (b"", [0, 1])


@pytest.mark.long
def test_a_reload_takes_users_off_the_page_at_once_and_counters_never_fall(store):
    add_job(store, "first.csv")
    log = PbsLog(store.folder)
    log.add(2)
    configure_daemon(store, log.source, site_figures={"users": True, "most_names": 5, "most_sites": 3})
    with running_daemon(store) as daemon:
        url = daemon.events("listening")[0]["url"] + "/metrics"
        daemon.expect("new site figures")
        assert 'user="okonkwo"' in requests.get(url, timeout=60).text
        assert store.cli("remove-user", "ana", "--yes").returncode == 0
        configure_daemon(store, log.source, site_figures="on")
        daemon.process.send_signal(signal.SIGHUP)
        daemon.expect("reloaded")
        page = requests.get(url, timeout=60).text
        assert "okonkwo" not in page
        assert series(page, "jobs_added_total", "source") == {"pbs": 2}
    assert not list(store.folder.glob("*.work-*"))


@pytest.mark.parametrize("value", [False, "off", "No"])
def test_they_can_be_turned_off(store, value):
    assert load_configuration(configure_daemon(store, site_figures=value)).daemon.site_figures is None


def test_a_wrong_setting_is_refused(store):
    with pytest.raises(HarvesterError, match="most_names"):
        load_configuration(configure_daemon(store, site_figures={"most_names": 0}))
