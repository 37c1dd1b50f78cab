import csv

import numpy as np
import pandas as pd
import pytest

from gridharvest.analysis.report.page import report
from tests.support.job_tables import load_jobs
from tests.support.shared import shared
from tests.support.store import Store

MARKUP = ["<script>alert(1)</script>", "=1+1", "<b>`bold`</b> & %{x}", "</script><!--"]


def written(store, **options):
    with store.connect() as connection:
        return report(connection, out=store.folder / "report.html", **options).out


@pytest.fixture(scope="module")
def odd_names(tmp_path_factory):
    """Every name of a job, workload, user, host and site is markup or a formula."""
    store, rows = Store(tmp_path_factory.mktemp("odd")), np.arange(240)
    names, fast = np.array(MARKUP), rows % 3 == 0
    jobs = {
        **dict.fromkeys(("job_name", "workload", "user_name"), names[rows % 4]),
        "host": names[rows // 60],
        "site": names[rows // 120],
        "cpu_model": np.where(fast, "AMD EPYC 9354", "AMD EPYC 7551"),
        "db12": np.where(fast, 30, 15) + rows / 100,
        "wall_s": np.where(fast, 1000, 2000) * np.random.default_rng(0).lognormal(0, 0.05, 240),
        "started_at": pd.date_range("2026-07-01", periods=240, freq="h", tz="UTC"),
        "cores": 1,
    }
    load_jobs(store, jobs)
    return written(store)


def test_filters_and_colours_change_the_scatter_plot(visit, odd_names):
    page = visit(odd_names)
    points, legend = page.locator("#jobs .scatterlayer .point"), page.locator("#jobs .legendtext")
    assert (points.count(), page.text_content("#jobs .xtitle")) == (240, "DB12 score")
    assert sorted(legend.all_text_contents()) == ["AMD EPYC 7551", "AMD EPYC 9354"]
    page.select_option("[data-filter=cpu_model]", label="AMD EPYC 9354")
    assert points.count() == 80
    for name, left in (("site", 40), ("host", 20), ("workload", 5), ("user_name", 5)):
        page.select_option(f"[data-filter={name}]", label=MARKUP[0])
        assert points.count() == left
    page.select_option("[data-filter=user_name]", label=MARKUP[1])
    assert "Showing 0 of 240" in page.text_content("#jobs figcaption")


def test_names_stay_text_in_tables_charts_and_hover(visit, odd_names):
    page = visit(odd_names)
    assert sorted(page.locator("#workloads table").first.locator("td.name").all_text_contents()) == sorted(MARKUP)
    assert sorted(page.locator("#workloads .ytick text").all_text_contents()) == sorted(MARKUP)
    page.select_option("[data-role=colour]", "workload")
    assert sorted(page.locator("#jobs .legendtext").all_text_contents()) == sorted(MARKUP)
    page.select_option("[data-filter=workload]", label=MARKUP[0])
    page.locator("#jobs .plot").scroll_into_view_if_needed()
    page.locator("#jobs .scatterlayer .point").nth(10).hover(force=True)
    details = page.text_content("#jobs .hovertext")
    assert f"Name: {MARKUP[0]}" in details and "Job: jobs.csv-" in details


def test_downloads_hold_no_formula(visit, odd_names):
    page = visit(odd_names)
    with page.expect_download() as download:
        page.locator("#workloads a[download]").first.click()
    with download.value.path().open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["workload"]: row["jobs"] for row in rows} == {name.replace("=", "'="): "60" for name in MARKUP}
    addresses = page.eval_on_selector_all("a[download]", "links => links.map(link => decodeURIComponent(link.href))")
    assert sum("'=1+1" in address for address in addresses) >= 4
    assert not any("=1+1" in address.replace("'=1+1", "") for address in addresses)


def test_the_site_menu_switches_the_usage(visit, odd_names):
    page = visit(odd_names)
    before = page.inner_text("#usage .bullets:visible")
    page.select_option("#usage select", label=MARKUP[1])
    assert page.inner_text("#usage .bullets:visible") != before
    page.locator("#usage .plot:visible").first.scroll_into_view_if_needed()
    page.wait_for_selector("#usage .blocks .blocks:not([hidden]) .main-svg")


@pytest.mark.parametrize("log", ["swf/nasa-ipsc-1993.swf.gz", "dirac/lhcb-db12-2021-09.csv", "panda"])
def test_real_logs_fit_a_phone(visit, store, log):
    store.load(shared(f"data/{log}"))
    page = visit(written(store), width=375)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert page.locator("#findings li").count() >= 2
    assert page.locator("#jobs .scatterlayer .point").count() > 250


def test_one_job_with_nothing_but_a_run_time(visit, store):
    load_jobs(store, {"wall_s": [60]})
    page = visit(written(store))
    assert page.locator("#jobs .scatterlayer .point").count() == 1
    assert "import-hosts" in page.text_content("#speed")


def test_the_simulator_is_checked_where_waits_are_known(visit, store):
    submitted = np.sort(np.random.default_rng(0).integers(0, 450_000, 400))
    starts = np.maximum.accumulate(submitted - 1000 * np.arange(400)) + 1000 * np.arange(400)
    times = {
        name: pd.to_datetime(1.78e9 + at, unit="s", utc=True)
        for name, at in (("submitted_at", submitted), ("started_at", starts))
    }
    load_jobs(store, {**times, "wall_s": 1000, "cores": 1})
    page = visit(written(store))
    assert {"Real", "Calibrated", "Plain EASY", "No queue"} <= set(
        page.locator("#simulator .legendtext").all_text_contents()
    )
    assert page.locator("#simulator tbody tr").first.locator("td").all_text_contents()[3] == "1.00"
    assert "the calibrated simulator" not in written(store, validate=False).read_text()
