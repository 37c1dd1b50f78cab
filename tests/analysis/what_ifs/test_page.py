"""The page of a what-if, in a browser."""

import pytest

import gridharvest
from tests.support import browsers
from tests.support.replays import job, load_jobs, small_site

MARKUP = "<b>x</b><script>alert(1)</script>"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with browsers.chromium(tmp_path_factory.mktemp("browser")) as tab:
        yield tab


@pytest.mark.long
def test_the_page_draws_every_grouping_and_keeps_names_as_text(store, browser):
    load_jobs(store, *(job(str(n), n, queue=MARKUP, group_name=f"group{n}") for n in range(30)), job("w", 0, cores=3))
    with store.connect() as connection:
        result = gridharvest.simulate(connection, small_site(3, trust={"verdict": MARKUP}), retire={"n": 1}, load=1.5)
    gridharvest.write_what_if_page(result, store.folder / "page.html")
    page = browser.open(store.folder / "page.html")
    assert page.js("trouble") == []
    assert len(page.each("#account .blocks:not([hidden]) .barlayer .point", "1")) == 2 * 12
    assert all(page.each(f"#{by} .errorbar", "1") for by in ("partition", "account", "size"))
    assert MARKUP in page.text("#partition td")
    assert MARKUP in page.text("#trust")
    assert "can never run after the change" in page.text("#findings")
    assert "Synthetic data" in page.text("body")


def test_a_run_with_nothing_to_compare_has_no_page(store):
    load_jobs(store, job("1", 0))
    with store.connect() as connection, pytest.raises(gridharvest.AnalysisError, match="needs a what-if"):
        gridharvest.write_what_if_page(gridharvest.simulate(connection, small_site()), store.folder / "page.html")
