import json
import re
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest

from gridharvest import Selection
from gridharvest.analysis.report.page import report
from gridharvest.common.errors import AnalysisError
from tests.support.job_tables import load_jobs

pytestmark = pytest.mark.long


def page_of(store, selection=None, **options):
    """The page without the charting library."""
    with store.connect() as connection:
        out = report(connection, selection or Selection(), out=store.folder / "pages" / "r.html", **options).out
    return unquote(out.read_text(encoding="utf-8").partition("<footer>")[0])


def test_the_page_opens_with_the_planted_findings(store):
    host = np.arange(1200) % 12
    wall = (
        np.where(host < 6, 1000, 2000) / np.where(host == 3, 0.7, 1) * np.random.default_rng(0).lognormal(0, 0.02, 1200)
    )
    jobs = {"host": [f"n{number}" for number in host], "cpu_model": np.where(host < 6, "New CPU", "Old CPU")}
    load_jobs(store, {**jobs, "workload": "mc", "wall_s": wall, "time_limit_s": 86400, "cores": 1})
    findings = " ".join(json.loads(store.cli("report", "--out", "out.html", "--json").stdout)["findings"])
    speed, low, high = map(
        float, re.search(r"CPU is (\S+) times as fast \(95% from (\S+) to (\S+); 600 jobs", findings).groups()
    )
    assert low < speed < high and max(speed, 1 / speed) == pytest.approx(2, rel=0.08)
    assert re.search(r"n3 runs at 0\.(69|70)\d* of their speed \(95% from \S+ to \S+; 100 jobs\)", findings)
    assert "Workload mc asks for 24 h, where 40 min would do and kill an expected" in findings
    assert re.search(r"<li class=urgent><span>1 node", (store.folder / "out.html").read_text(encoding="utf-8"))


def test_pseudonyms_leave_no_name_anywhere(store):
    users = ["zyxwalker", "/DC=org/CN=Quentin Oakhurst", "vbrill@example.org"] * 10
    jobs = {
        "user_name": users,
        "group_name": users,
        "job_name": "private-title",
        "workload": ["/home/ZyxWalker/fit", "user.oakhurst.ttbar", "vbrill_md"] * 10,
        "host": "zyxwalker-vm",
        "wall_s": range(100, 130),
        "cores": 1,
    }
    load_jobs(store, jobs)
    secrets = ["zyxwalker", "quentin", "oakhurst", "vbrill", "private-title"]
    plain, shared = page_of(store).lower(), page_of(store, pseudonymize=True).lower()
    assert [secret for secret in secrets if secret in plain] == secrets
    assert [secret for secret in secrets if secret in shared] == []
    assert re.search(r"user\.anon-\d\.ttbar", shared)


@pytest.mark.parametrize(
    ("user", "label", "part"),
    [
        ("maria.garcia", "garcia_md", "garcia"),
        ("mgarcia", "GarciaFit", "garcia"),
        ("mariagarcia", "md-garcia", "garcia"),
        ("QuentinOakhurst7", "runoakhurst", "oakhurst"),
        ("josé_muñoz@example.org", "munoz_md", "munoz"),
        ("LAB\\xu.wei", "md_xu_2", "_xu_"),
        ("1234", "/home/oakhurst/fit", "oakhurst"),
    ],
)
def test_pseudonyms_leave_no_part_of_a_name(store, user, label, part):
    jobs = {"user_name": user, "job_name": label, "group_name": label, "host": label, "cores": 1, "wall_s": [60, 70]}
    load_jobs(store, jobs | {"job_id": [f"{label}-1", f"{label}-2"], "workload": [label, "plain"]})
    page = page_of(store, pseudonymize=True).lower()
    assert (part in page_of(store).lower(), part in page, "plain" in page) == (True, False, True)


def test_pseudonyms_cover_sites_named_after_a_user(store):
    sites = np.array(["garcia-ws", "north"] * 200)
    wall = np.where(sites == "north", 1000, 2000) + np.arange(400)
    jobs = {"site": sites, "host": [f"n{job % 8}" for job in range(400)], "workload": "mc", "wall_s": wall, "cores": 1}
    load_jobs(store, jobs | {"user_name": "maria.garcia", "started_at": 1767225600 + 600 * np.arange(400)})
    for selection in (Selection(), Selection("garcia-ws")):
        page = page_of(store, selection, pseudonymize=True)
        assert ("garcia" in page.lower(), "anon-1-ws" in page) == (False, True)


def test_pseudonyms_cover_the_notes_on_speeds(store):
    rows = np.arange(800)
    heavy, fast = rows // 2 % 2, rows % 2
    wall = np.where(heavy, 9000, 900) / (1 + fast) * np.random.default_rng(0).lognormal(0, 0.05, len(rows))
    jobs = {"cpu_model": np.where(fast, "New CPU", "Old CPU"), "host": [f"n{row % 10}" for row in rows], "wall_s": wall}
    load_jobs(store, jobs | {"user_name": "maria.garcia", "workload": "garcia_md", "cores": 1})
    assert "compared apart in garcia_md" in page_of(store)
    assert "garcia" not in page_of(store, pseudonymize=True)


def test_synthetic_sites_are_labelled(store):
    load_jobs(store, {"site": ["synthetic-a", "real"], "wall_s": 60})
    assert "Partly synthetic data: the figures include 1 made-up job at synthetic-a" in page_of(store)
    assert "Synthetic data: every site" in page_of(store, Selection("synthetic-a"))
    assert "ynthetic" not in page_of(store, Selection("real"))


@pytest.mark.parametrize(
    "jobs",
    [
        {"state": "cancelled", "submitted_at": ["2026-07-01T00:00Z"]},
        {"site": [None, "a"] * 20, "started_at": "2026-07-01T00:00Z", "wall_s": 0, "cores": 0, "workload": "w"},
        {"kind": ["vm", "pilot"] * 9, "ended_at": "2026-07-01T00:00Z", "wall_s": 9e6, "cores": 4, "host": "h"},
        {"started_at": ["1970-01-01T00:00:01Z", "2026-07-01T00:00Z"], "wall_s": 5, "cpu_model": "X", "db12": 9},
        {"state": "failed", "wall_s": [5] * 40, "workload": "w", "site": "a", "user_name": "u"},
    ],
)
def test_thin_stores_give_a_page_with_no_stray_unknowns(store, jobs):
    load_jobs(store, jobs)
    text = re.sub(r"<(script|style).*?</\1>|<[^>]*>", " ", page_of(store, pseudonymize=True), flags=re.DOTALL)
    assert "Data coverage" in text
    assert not re.search(r"\b(nan|NaT|inf|None(?! found| among))\b", text)


def test_many_long_distinct_names_keep_the_page_small(store):
    names = [f"{number:x}-{'q' * 900}x" for number in range(12000)]
    load_jobs(store, pd.DataFrame(dict.fromkeys(("job_name", "user_name", "host"), names)).assign(wall_s=60, cores=1))
    page_of(store)
    assert (store.folder / "pages" / "r.html").stat().st_size < 10e6


def test_the_store_is_never_overwritten(store):
    load_jobs(store, {"wall_s": [60]})
    with store.connect() as connection, pytest.raises(AnalysisError, match="is the store"):
        report(connection, out=store.path)


def test_a_page_on_some_of_the_jobs_says_so_in_one_banner(store):
    load_jobs(store, {"user_name": ["ann", "bob"] * 100, "wall_s": 60, "cores": 1})
    banners = re.findall(r'class="banner"[^>]*>([^<]*)', page_of(store, Selection(user="ann"), full=True))
    assert banners == ["These jobs were chosen by user: they are not the whole load."]
