"""The shipped rules and dashboard, against Debian's Prometheus as it scrapes a real daemon."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path
from string import Template

import pytest
import requests
import yaml

from tests.support.daemons import PbsLog, running_daemon, wait_for
from tests.support.docs import ROOT
from tests.support.fake_slurm import FakeSlurm, waiting
from tests.support.job_tables import load_jobs
from tests.support.prometheus import PACKAGED, promtool, running_prometheus
from tests.support.recent_jobs import troubled_week
from tests.support.sources import configure
from tests.support.store import Store
from tests.support.stored_forecasts import NOW, load_forecasts, record

pytestmark = pytest.mark.server

CASES = Path(__file__).with_name("alert_cases.yml")
GROUPS = yaml.safe_load((PACKAGED / "gridharvest-alerts.yml").read_text())["groups"]
RULES = {rule["alert"]: rule["expr"] for group in GROUPS for rule in group["rules"]}
DASHBOARD = json.loads((ROOT / "packaging/grafana/gridharvest.json").read_text())
VARIABLES = {variable["name"]: variable for variable in DASHBOARD["templating"]["list"]}
PANELS = [panel for panel in DASHBOARD["panels"] if panel["type"] not in ("row", "text")]


@pytest.fixture(scope="module")
def scraped(tmp_path_factory):
    """The daemon's page of metrics, and the API of a Prometheus that has scraped it a few times."""
    store = Store(tmp_path_factory.mktemp("dashboards"))
    load_jobs(store, troubled_week(datetime.now(UTC)))
    # Each of these jobs waited 600 s.
    jobs = store.rows(
        f"SELECT site, job_id, {NOW.timestamp()} - epoch(submitted_at) AS ago_s FROM jobs WHERE host = 'hole'"
    )
    made = [record(submission=n, waits_s=(0, 60, 700 if n < 10 else 120), **job) for n, job in enumerate(jobs)]
    load_forecasts(store, made, seen_at=datetime.now(UTC))
    log = PbsLog(store.folder)
    log.add(3)
    books = {"rates": [{"per_core_hour": 0.01}], "energy": [{"pue": 1.2, "carbon": 300}]}
    slurm = FakeSlurm(store.folder, site="north").show(waiting(1), waiting(2))
    configure(store, log.source, slurm, daemon={"listen": "127.0.0.1:0"}, **books)
    with running_daemon(store) as daemon:
        url = daemon.events("listening")[0]["url"]
        with running_prometheus(store.folder / "prometheus", url.removeprefix("http://")) as call:
            daemon.expect("new site figures")
            wait_for(lambda: call("query", query="sum_over_time(gridharvest_figures_up[5m]) >= 3")["result"])
            yield requests.get(f"{url}/metrics", timeout=60).text, call


def ask(call, target, **variables):
    """Run a panel's query as Grafana would: at an instant, or over a range."""
    query = Template(target["expr"]).substitute(variables)
    if target["instant"]:
        return call("query", query=query)["result"]
    now = datetime.now(UTC).timestamp()
    return call("query_range", query=query, start=now - 60, end=now, step=1)["result"]


def test_promtool_accepts_the_configuration_and_each_rule_fires_when_it_should():
    promtool("check", "config", PACKAGED / "prometheus.yml")
    promtool("check", "rules", "--lint-fatal", PACKAGED / "gridharvest-alerts.yml")
    promtool("test", "rules", CASES)
    assert set(re.findall(r"Gridharvest\w+", CASES.read_text())) == set(RULES)


def test_the_page_is_well_formed_and_names_nobody(scraped):
    page, _ = scraped
    promtool("check", "metrics", text=page)
    assert not re.search("garcia|okonkwo", page)


def test_the_manual_lists_every_metric_and_alert(scraped):
    page, _ = scraped
    manual = (ROOT / "docs/dashboards.md").read_text() + (ROOT / "docs/operations.md").read_text()
    assert {*re.findall(r"(?m)^gridharvest_(\w+)", page), *RULES} - set(re.findall(r"`(\w+)`", manual)) == set()


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_each_panel_has_data_and_the_labels_of_its_legend(scraped, panel):
    _, call = scraped
    (target,) = panel["targets"]
    for window in VARIABLES["window"]["query"].split(","):
        for site in (VARIABLES["site"]["allValue"], "north"):
            found = ask(call, target, window=window, site=site)
            assert found
            for each in found:
                assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= set(each["metric"])
                assert (each.get("value") or each["values"][-1])[1] not in ("NaN", "+Inf")


def test_the_headline_figures_and_the_menu_of_sites(scraped):
    _, call = scraped
    jobs = troubled_week(datetime.now(UTC))
    right = {
        "Core-hours in $window": sum(4 * (job["ended_at"] - job["started_at"]).seconds for job in jobs) / 3600,
        "Jobs ended in $window": len(jobs),
        "Failed in $window": 40 / len(jobs),
        "Slow hosts": 1,
        "Sources down": 0,
    }
    targets = {panel["title"]: panel["targets"][0] for panel in PANELS}
    shown = {title: ask(call, targets[title], window="7d", site="north") for title in right}
    assert {title: float(found["value"][1]) for title, (found,) in shown.items()} == pytest.approx(right)
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", VARIABLES["site"]["query"]).groups()
    assert call(f"label/{label}/values", **{"match[]": metric}) == ["north", "pbs"]


def test_the_rules_read_series_that_exist_and_see_the_planted_faults(scraped):
    _, call = scraped
    for selector in set(re.findall(r"\b(?:gridharvest_\w+|up)(?:{[^}]*})?", " ".join(RULES.values()))):
        assert call("query", query=selector)["result"], selector
    raised = {name for name, expression in RULES.items() if call("query", query=expression)["result"]}
    assert raised == {
        "GridharvestManyFailures",
        "GridharvestBlackHole",
        "GridharvestSlowHost",
        "GridharvestForecastsMiss",
    }
    (firing,) = wait_for(lambda: [alert for alert in call("alerts")["alerts"] if alert["state"] == "firing"])
    assert firing["annotations"]["summary"] == "hole at north has failed 40 jobs as soon as they started."
