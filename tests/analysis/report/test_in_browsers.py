"""The report and the sweep page, in Chromium and in Firefox."""

import csv
import io
import re
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest

from gridharvest.analysis.report.page import report
from gridharvest.analysis.sweeps.page import write_sweep_page
from tests.support import browsers
from tests.support.job_tables import load_jobs
from tests.support.shared import shared
from tests.support.store import Store
from tests.support.sweeps import RESPONSE_FIGURES, made_up_sweep

pytestmark = pytest.mark.long

MARKUP = ["<script>alert(1)</script>", "=1+1", "<b>`bold`</b> & %{x}", "</script><!--"]
JOB_POINTS = "#jobs .scatterlayer .point"
SHOWN_SITE = "#usage .choice > .blocks:not([hidden])"


@pytest.fixture(scope="module", params=[browsers.chromium, browsers.firefox])
def browser(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("browser")) as tab:
        yield tab


@pytest.fixture
def visit(browser):
    """The test fails on any error, dialog or blocked request in the page."""
    yield browser.open
    assert browser.js("window.trouble") == []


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


@pytest.fixture(scope="module")
def many_hosts(tmp_path_factory):
    """The slow host n29 ran fewest jobs. Run times span decades, and one is 0. Only one workload knows its memory."""
    store, rows = Store(tmp_path_factory.mktemp("hosts")), np.arange(899)
    host, work = rows % 30, rows // 30 % 3
    wall = 10.0 ** (2 + work) * np.where(host == 29, 1.6, 1) * np.random.default_rng(0).lognormal(0, 0.03, len(rows))
    jobs = {
        "host": [f"n{number}" for number in host],
        "workload": np.array(["short", "middling", "long"])[work],
        "wall_s": np.where(rows == 0, 0, wall),
        "max_rss_bytes": np.where(work == 0, 1e9, np.nan),
        "started_at": 1767225600 + 3000 * rows,
    }
    load_jobs(store, jobs | {"site": "north", "cpu_model": "AMD EPYC 9354", "cores": 1})
    return written(store)


def job_colours(page):
    (colours,) = page.each("#jobs .plot", "it.data.map(trace => [trace.name, trace.marker.color])")
    return dict(colours)


def test_filters_change_the_job_plot_but_no_colour(visit, odd_names):
    page = visit(odd_names)
    assert (len(page.texts(JOB_POINTS)), page.text("#jobs .xtitle")) == (240, "DB12 score")
    colours = job_colours(page)
    assert sorted(colours) == ["AMD EPYC 7551", "AMD EPYC 9354"]
    page.choose("[data-filter=cpu_model]", "AMD EPYC 9354")
    assert job_colours(page) == {"AMD EPYC 9354": colours["AMD EPYC 9354"]}
    for name, left in (("site", 40), ("host", 20), ("workload", 5), ("user_name", 5)):
        page.choose(f"[data-filter={name}]", MARKUP[0])
        assert len(page.texts(JOB_POINTS)) == left
    page.choose("[data-filter=user_name]", MARKUP[1])
    assert "Showing 0 of 240" in page.text("#jobs figcaption")
    assert page.text("#jobs .annotation-text") == "No jobs match all of these filters."


def test_an_empty_job_plot_names_the_missing_field(visit, many_hosts):
    page = visit(many_hosts)
    page.choose("[data-filter=workload]", "long")
    page.choose("[data-role=y]", "Peak RAM (GiB)")
    assert "These jobs have no value for Peak RAM (GiB)" in page.text("#jobs .annotation-text")


def test_a_slow_host_has_a_colour_of_its_own(visit, many_hosts):
    page = visit(many_hosts)
    page.choose("[data-role=colour]", "Host")
    colours = job_colours(page)
    assert colours.pop("n29") not in colours.values()


def test_a_log_axis_drops_no_job_and_keeps_its_ticks_until_the_zoom_is_reset(visit, many_hosts):
    page = visit(many_hosts)
    assert (page.each("[data-role=log]", "it.checked"), len(page.texts(JOB_POINTS))) == ([True], 899)
    whole = page.texts("#jobs .ytick text")
    x, y = page.centre_of("#jobs .nsewdrag")
    page.drag((x - 100, y - 60), (x + 100, y - 25))
    page.wait_for("!document.querySelector('#jobs .reset').hidden")
    zoomed = page.texts("#jobs .ytick text")
    assert len(set(zoomed)) >= 3 and zoomed != whole
    page.click("#jobs .reset")
    page.wait_for("document.querySelector('#jobs .plot').layout.yaxis.ticktext?.includes('1 min')")
    assert page.texts("#jobs .ytick text") == whole


def test_the_keyboard_reaches_each_job_and_each_charts_figures(visit, many_hosts):
    page = visit(many_hosts)
    assert set(page.each("figure:has(.plot)", "it.querySelectorAll('details tbody tr').length > 0")) == {True}
    page.press("#jobs summary", "Enter")
    first = page.texts("#jobs tbody tr")
    assert "n29" in first[0] and "long" in first[0]
    page.press("#jobs [data-step='1']", "Enter")
    assert page.text("#jobs .pager span") == "21 to 40 of 899"
    assert not set(first) & set(page.texts("#jobs tbody tr"))


def test_names_stay_text_in_tables_charts_and_hover(visit, odd_names):
    page = visit(odd_names)
    assert set(page.texts("#workloads td.name")) == set(page.texts("#workloads .ytick text")) == set(MARKUP)
    assert set(page.texts("#workloads details td:first-child")) == set(MARKUP)
    page.choose("[data-role=colour]", "Workload")
    assert sorted(page.texts("#jobs .legendtext")) == sorted(MARKUP)
    page.choose("[data-filter=workload]", MARKUP[0])
    assert MARKUP[0] in page.texts("#jobs tbody td")
    page.point_at(*page.centre_of(f"{JOB_POINTS}:nth-child(10)"))
    page.wait_for("document.querySelector('#jobs .hovertext')")
    details = page.text("#jobs .hovertext")
    assert f"Name: {MARKUP[0]}" in details and "Job: jobs.csv-" in details


def test_downloads_hold_no_formula(visit, odd_names):
    page = visit(odd_names)
    content = unquote(page.each("#workloads a[download]", "it.href")[0].partition(",")[2])
    rows = list(csv.DictReader(io.StringIO(content)))
    assert {row["workload"]: row["jobs"] for row in rows} == {name.replace("=", "'="): "60" for name in MARKUP}
    addresses = page.each("a[download]", "decodeURIComponent(it.href)")
    assert sum("'=1+1" in address for address in addresses) >= 4
    assert not any("=1+1" in address.replace("'=1+1", "") for address in addresses)


def test_the_site_menu_and_its_figures_agree_after_back(visit, odd_names):
    page = visit(odd_names)
    before = page.text(f"{SHOWN_SITE} .chosen")
    other = next(name for name in MARKUP[:2] if name != before)
    page.choose("#usage select", other)
    page.go("about:blank")
    page.back()
    page.wait_for("document.documentElement.dataset.ready")
    assert page.each("#usage select", "it.value") == page.texts(f"{SHOWN_SITE} .chosen") == [other]
    page.centre_of(f"{SHOWN_SITE} .plot")
    page.wait_for(f"document.querySelector('{SHOWN_SITE} .main-svg')")


def test_print_and_downloads_name_their_site(visit, store):
    jobs = {"site": ["north"] * 30 + ["south"] * 10, "cores": [1, 2] * 20, "wall_s": 600}
    load_jobs(store, jobs | {"started_at": 1767225600 + 3000 * np.arange(40)})
    page = visit(written(store))
    page.choose("#usage select", "south")
    assert "south-jobs-by-size.csv" in page.each(f"{SHOWN_SITE} a[download]", "it.download")
    on_paper = page.printed()
    assert re.search(r"Usage\s+south", on_paper) and "Jobs by size (south)" in on_paper


def test_the_dark_theme_reaches_the_charts(visit, many_hosts):
    def brightness(page, selector, style):
        return np.mean(list(map(int, re.findall(r"\d+", page.each(selector, f"getComputedStyle(it).{style}")[0]))))

    for dark in (False, True):
        page = visit(many_hosts, dark=dark)
        paper, ink = brightness(page, "figure", "backgroundColor"), brightness(page, "#jobs .ytick text", "fill")
        assert (paper < 64, ink > 192) == (dark, dark)


@pytest.mark.parametrize("log", ["swf/nasa-ipsc-1993.swf.gz", "dirac/lhcb-db12-2021-09.csv", "panda"])
def test_real_logs_fit_a_phone(visit, store, log):
    store.load(shared(f"data/{log}"))
    page = visit(written(store), width=375)
    assert page.js("document.documentElement.scrollWidth <= innerWidth && innerWidth <= 500")
    assert set(page.each("nav a", "it.getBoundingClientRect().right <= innerWidth")) == {True}
    assert len(page.texts("#findings li small")) == len(page.texts("#findings li")) > 0
    assert len(page.texts(JOB_POINTS)) > 250


def test_one_job_with_nothing_but_a_run_time(visit, store):
    load_jobs(store, {"wall_s": [60]})
    page = visit(written(store))
    assert len(page.texts(JOB_POINTS)) == 1
    assert "import-hosts" in page.text("#speed")


def test_a_sweep_plots_the_combination_whose_added_wait_is_negative(visit, tmp_path):
    write_sweep_page(made_up_sweep(["saving", "stop", "both"], **RESPONSE_FIGURES), tmp_path / "sweep.html")
    page = visit(tmp_path / "sweep.html")
    assert len(page.texts(".explorer .scatterlayer .point")) == 3
    assert page.each("[data-role=log]", "[it.checked, it.disabled]") == [[False, True]]
    assert set(page.texts("#trade-offs .xtitle")) == {"Saved overall (kWh)"}
    rings = page.each("#trade-offs .chart .plot", "[it.data.at(-1).x, it.data.at(-1).y]")
    assert rings[0] == [[pytest.approx(2)], [pytest.approx(-10)]]
