"""The report's accounts, energy and outages. Every expected figure is worked out by hand."""

import html
import re

import pytest

import gridharvest
from gridharvest.analysis.accounting.usage import usage
from tests.support.books import configure, job, load
from tests.support.docs import code_blocks

pytestmark = pytest.mark.long

CONFIGURATION = """
currency: EUR
sites: {north: {timezone: Europe/Berlin}}
rates: [{per_core_hour: 0.5}]
budgets: [{account: physics, core_hours: 100}, {account: geology, site: south, cost: 7}]
energy: [{pue: 1.5, carbon: 200}]
power: [{cores: 16, idle_w: 100, busy_w: 400, gpu_w: 300}]
"""
NODES = """\
NodeName=c1 Arch=x86_64 CoresPerSocket=8
   CPUAlloc=0 CPUTot=16
   Gres=(null)
   RealMemory=65536 AllocMem=0 Sockets=2 Boards=1
   State=IDLE ThreadsPerCore=1 TmpDisk=0 Weight=1

NodeName=g1 Arch=x86_64 CoresPerSocket=8
   CPUAlloc=0 CPUTot=16
   Gres=gpu:a100:2
   RealMemory=65536 AllocMem=0 Sockets=2 Boards=1
   State=IDLE ThreadsPerCore=1 TmpDisk=0 Weight=1
"""
EVENTS = "Cluster|NodeName|TimeStart|TimeEnd|State\nnorth|c1|2026-03-02T12:00:00|2026-04-01T00:00:00|DOWN\n"


@pytest.fixture
def north(store):
    """Two days. c1 is shared for 10 hours, used alone for 10 and down for the last 12; g1 has no readings."""
    configure(store, CONFIGURATION)
    load(
        store,
        job(1, 0, 10, kwh=4),
        job(2, 0, 10, kwh=4, account="biology", user="bob"),
        job(3, 20, 30, kwh=2),
        job(4, 0, 48, cores=4, nodes="g1", tres="gres/gpu=1,gres/gpu:a100=1", account="biology", user="bob"),
        site="north",
        timezone="Europe/Berlin",
    )
    for name, text in (("nodes.txt", NODES), ("events.txt", EVENTS)):
        (store.folder / name).write_text(text)
    files = [store.folder / "nodes.txt", store.folder / "events.txt"]
    gridharvest.import_rules(files, store.path, site="north", timezone="Europe/Berlin")
    return store


def written(store, **options):
    """The findings, and the page's words with one space between them."""
    with store.connect() as connection:
        result = gridharvest.report(connection, out=store.folder / "report.html", validate=False, **options)
    page = result.out.read_text(encoding="utf-8").partition("<footer>")[0]
    return " ".join(result.findings), " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def test_the_page_has_each_accounts_hours_energy_and_cost_and_the_outages(north):
    findings, page = written(north)
    assert "The jobs used 25.2 kWh (15.9% apportioned and 76.2% estimated), which emitted 7.56 kg of CO₂." in findings
    assert "The account physics has used 160 core-hours of the 100 allocated to it." in findings
    assert "north GPUs 2026-03-01 2026-03-02 96 50%" in page
    assert "Outages took 12 node-hours, on 1 node." in findings
    assert "biology 2 272 48 21.2 6.36 136 19.2" in page
    assert "physics 4 2 2 0 6 1.2" in page
    assert "a100 48 100%" in page
    assert "north Cores 2026-03-01 2026-03-02 1,536 28.1% 12.5% 59.4%" in page
    assert "2026-03-01 288 2026-03-02 144" in page


def test_a_period_cuts_through_jobs_as_in_usage(north):
    period = {"since": "2026-02-28", "until": "2026-03-02"}
    _, page = written(north, **period)
    with north.connect() as connection:
        assert usage(connection, **period).total["core_hours"] == pytest.approx(288)
    assert re.search("Core-hours 288 |288 Core-hours", page)
    assert "Outages took" not in page


def test_a_shared_page_names_no_account(north):
    findings, page = written(north, pseudonymize=True)
    assert "account-1 2 272" in page
    assert not re.search("physics|biology|geology", findings + (north.folder / "report.html").read_text("utf-8"))


def test_a_page_on_one_site_has_no_other_sites_allocations(north):
    assert "geology" in written(north)[1]
    assert "geology" not in written(north, site="north")[1]


def test_what_is_missing_is_said(store):
    load(store, job(1), job(2, nodes="c2", kwh=1))
    findings, page = written(store)
    assert "The jobs used 1 kWh (measured). Energy leaves out the 50% of the run time" in findings
    assert "For CO₂, give carbon under energy" in page


@pytest.mark.parametrize("page", ["docs/energy.md", "docs/configuration.md"])
def test_the_manuals_figures_are_accepted(store, page):
    examples = [text for text in code_blocks(page, "yaml") if re.search("^(energy|rates):", text, re.MULTILINE)]
    assert examples
    for text in examples:
        configure(store, text)
