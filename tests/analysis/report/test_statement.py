"""The page of `report --user` and `report --group`."""

import csv
import html
import io
import json
import re
from importlib.resources import files
from urllib.parse import unquote

import pytest

import gridharvest
from gridharvest import AnalysisError
from tests.support import browsers
from tests.support.books import configure
from tests.support.job_tables import load_jobs
from tests.support.shared import shared
from tests.support.store import Store

GIB = 2**30
STYLESHEET = unquote(files("gridharvest.analysis.report.html").joinpath("assets/page.css").read_text().strip())
TREE = """Cluster|Account|ParentName|User|Share
north|root|||1
north| faculty-x|root||1
north|  optics-x|faculty-x||1
north|  quarks-x|faculty-x||1
north| herbs-x|root||1
"""
CONFIGURATION = """
sources: []
sites: {north: {timezone: Europe/Berlin}}
currency: EUR
rates: [{per_core_hour: 0.5}]
budgets:
  - {account: optics-x, core_hours: 1000, valid_from: 2026-01-01, valid_to: 2027-01-01}
  - {account: optics-x, core_hours: 77, valid_from: 2025-01-01, valid_to: 2026-01-01}
  - {account: quarks-x, cost: 100}
  - {account: herbs-x, cost: 5000}
  - {account: faculty-x, cost: 9000}
energy: [{pue: 1.5, carbon: 200}]
"""
WORK = [
    ("annika", "optics-x", "lenses"),
    ("annika", "quarks-x", "gluons"),
    ("boris", "optics-x", "mirrors"),
    ("boris", "herbs-x", "thyme"),
    ("celeste", "herbs-x", "<script>alert(1)</script>"),
]
NAMES = ("user_name", "group_name", "job_id", "job_name", "workload")


@pytest.fixture(scope="module")
def centre(tmp_path_factory):
    """Each kind of work is ten jobs of 8 cores, 2 of them busy, on one node. The last runs an hour in each month."""
    store = Store(tmp_path_factory.mktemp("centre"))
    starts = [f"2026-06-{day}T10:00+02:00" for day in range(11, 20)] + ["2026-06-30T23:00+02:00"]
    common = {"wall_s": 7200, "cores": 8, "cpu_s": 14400, "wait_s": 600, "time_limit_s": 86400, "queue": "main"}
    common |= {"requested_memory_bytes": 16 * GIB, "max_rss_bytes": GIB, "energy_j": 3.6e6, "host": "n1"}
    jobs = [
        common
        | dict(zip(NAMES, (user, account, f"{900 + kind}00{place}", f"named-{workload}", workload), strict=True))
        | {"started_at": start}
        for kind, (user, account, workload) in enumerate(WORK)
        for place, start in enumerate(starts)
    ]
    load_jobs(store, jobs, site="north")
    (store.folder / "tree.txt").write_text(TREE)
    gridharvest.import_rules([store.folder / "tree.txt"], store.path, site="north")
    configure(store, CONFIGURATION)
    return store


def statement(store, **options):
    """What was written, and the whole file with its escapes and embedded downloads decoded."""
    with store.connect() as connection:
        written = gridharvest.report(connection, out=store.folder / "statement.html", **options)
    return written, html.unescape(unquote(written.out.read_text(encoding="utf-8")))


def download(written, title):
    (address,) = re.findall(rf'href="data:[^,]*,([^"]*)" aria-label="{title} as CSV', written.out.read_text("utf-8"))
    return list(csv.DictReader(io.StringIO(unquote(address))))


def names_of(store, condition, columns=NAMES):
    rows = store.rows(f"SELECT {', '.join(columns)} FROM jobs WHERE {condition}")
    return {name for row in rows for name in row.values()}


@pytest.mark.parametrize(
    ("options", "own", "above"),
    [
        ({"user": "annika"}, "user_name = 'annika'", {"faculty-x"}),
        ({"user": "celeste", "group": "*"}, "user_name = 'celeste'", {"faculty-x"}),
        ({"group": "optics-x"}, "group_name = 'optics-x'", {"faculty-x"}),
        ({"group": "faculty-x"}, "group_name <> 'herbs-x'", set()),
        ({"user": "boris", "group": "herbs-x"}, "workload = 'thyme'", {"faculty-x"}),
        ({"group": "optics-x", "not_user": "boris"}, "workload = 'lenses'", {"faculty-x"}),
    ],
    ids=str,
)
def test_a_statement_names_nobody_else(centre, options, own, above):
    others = names_of(centre, "true") - names_of(centre, own) | above
    assert len(others) > 20
    written, page = statement(centre, **options)
    assert [name for name in others if name.lower() in (page + " ".join(written.findings)).lower()] == []
    # The same search finds the holder's own names, and nothing is encoded in a way that it cannot see through.
    assert all(name in page for name in names_of(centre, own, ("user_name", "group_name", "workload")))
    assert any(name in page for name in names_of(centre, own, ["job_id"]))
    assert "base64" not in page


def test_no_statement_of_a_real_centre_names_anybody_else(store):
    folder = shared("servers/slurm/captures/centre")
    store.load(folder / "sacct-centre.txt", site="centre")
    rules = [
        "sacctmgr-assoc-tree",
        "scontrol-node",
        "scontrol-partition",
        "scontrol-reservation",
    ]
    gridharvest.import_rules([folder / f"{name}.txt" for name in rules], store.path, site="centre")
    worded = ("user_name", "group_name", "job_name", "workload")
    for subject in ("user", "group"):
        for name in names_of(store, "true", [f"{subject}_name"]):
            own = f"{subject}_name = '{name}'"
            others = names_of(store, "true", worded) - names_of(store, own, worded) | {"science", "engineering"}
            written, page = statement(store, **{subject: name})
            # The stylesheet, the same in every page, has a class that is called like a workload here.
            assert others & set(re.findall(r"\w+", page.replace(STYLESHEET, "").lower())) == set(), name
            assert {row["job_id"] for row in download(written, "Jobs that wasted most")} <= names_of(store, own)


def test_the_figures_on_paper(centre):
    written, _ = statement(centre, user="annika", since="2026-01-01")
    assert written.jobs == 20
    assert written.findings[:7] == [
        "20 jobs ended. The work took 320 core-hours. It cost 160.00 EUR.",
        "Account optics-x has 680.00 left of its 1,000.00 core-hours up to 2026-12-31.",
        "Account quarks-x has 20.00 left of its 100.00 EUR.",
        "20 jobs wasted 120 of 160 EUR (75%).",
        *(
            f"Workload {name} wasted 60 EUR. Ask instead for 2 cores, not 8; 1.25 GiB, not 16 GiB; 8 h, not 24 h."
            for name in ("gluons", "lenses")
        ),
        "The jobs drew 20 kWh (measured), which emitted 6 kg of CO2.",
    ]
    months = [(row["month"], row["core_hours"], row["cost"]) for row in download(written, "By month")]
    assert months == [("2026-07", "16", "8"), ("2026-06", "304", "152")]
    assert [(row["jobs"], row["median_wait_s"]) for row in download(written, "Waits by queue")] == [("20", "600")]


def test_a_month_in_which_a_job_only_ran_on(centre):
    written, page = statement(centre, user="celeste", since="2026-07-01", until="2026-08-01")
    assert written.findings[0] == "1 job ended. The work took 8 core-hours. It cost 4.00 EUR."
    assert "No job that was submitted in this period" in page


def test_pseudonyms_hide_whose_statement_it_is(centre):
    written, page = statement(centre, group="faculty-x", pseudonymize=True)
    assert not re.search("annika|boris|faculty-x|optics-x|quarks-x|named-", page + " ".join(written.findings))
    assert {row["user"] for row in download(written, "By user")} == {"anon-1", "anon-2"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"user": "nobody"}, "no user 'nobody'"),
        ({"user": "annika", "since": "2030-01-01"}, "ran in that period"),
        ({"user": "annika", "validate": True}, "--full"),
    ],
    ids=str,
)
def test_mistakes_are_named(centre, options, message):
    with pytest.raises(AnalysisError, match=message):
        statement(centre, **options)


def test_records_with_almost_nothing_give_no_figure_that_they_lack(store):
    load_jobs(store, {"user_name": ["ann", "ann"], "wall_s": [60, None]})
    written, page = statement(store, user="ann")
    assert written.findings == ["2 jobs ended."]
    assert not re.search(r"\b(nan|None|NaT)\b", page.partition("<main>")[2].partition("</main>")[0])


def test_a_total_that_some_jobs_lack_is_a_lower_bound(store):
    jobs = {"user_name": "ann", "queue": ["a", "b"], "energy_j": [3.6e6, None], "started_at": "2026-07-01T00:00Z"}
    load_jobs(store, jobs | {"wall_s": 3600, "cores": 1})
    configure(store, "sources: []\nrates: [{queue: a, per_core_hour: 2}]\nenergy: [{pue: 1, carbon: 500}]")
    assert statement(store, user="ann")[0].findings == [
        "2 jobs ended. The work took 2 core-hours. It cost at least 2.00.",
        "The jobs drew at least 1 kWh (measured), which emitted at least 0.5 kg of CO2.",
    ]


def test_the_command_goes_by_rates_that_were_just_edited(store):
    load_jobs(
        store, {"user_name": ["ann"], "wall_s": 3600, "cores": 4, "cpu_s": 3600, "started_at": "2026-07-01T00:00Z"}
    )
    configuration = store.folder / "gridharvest.yaml"
    configuration.write_text("sources: []\ncurrency: EUR\nrates: [{per_core_hour: 2}]\n")
    assert (
        "1 job wasted 6 of 8 EUR (75%)."
        in json.loads(store.cli("report", "--user", "ann", "--json").stdout)["findings"]
    )
    configuration.write_text("sources: []\ncurrency: EUR\nrates: [{per_core_hour: 3}]\n")
    assert store.cli("waste").stdout.startswith("1 job wasted 9 of 12 EUR (75%).")


def test_in_a_browser_it_fits_a_phone_and_text_stays_text(centre, tmp_path):
    written, _ = statement(centre, group="herbs-x")
    assert written.out.stat().st_size < 100_000
    with browsers.chromium(tmp_path) as tab:
        tab.open(written.out, width=390)
        assert tab.js("window.trouble") == []
        assert tab.js("document.documentElement.dataset.ready") == "true"
        assert tab.js("document.documentElement.scrollWidth") <= 390
        assert "<script>alert(1)</script>" in tab.texts("#waste td")
        july, june = tab.each("#usage .bar div", "it.getBoundingClientRect().width")
        assert july / june == pytest.approx(16 / 304, abs=0.01)
