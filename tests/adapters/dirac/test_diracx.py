"""Against a mock of DiracX, written from the source of 0.7.0."""

import json
import operator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from urllib.parse import parse_qs, urlsplit

import pytest

from gridharvest.adapters.backends.dirac import diracx as search
from gridharvest.adapters.backends.dirac.sources import DiracxSource
from tests.adapters.dirac.jobs import LOG, at, job, rescheduled
from tests.support.http_server import serving
from tests.support.queue_rows import harvested_jobs
from tests.support.sources import check, harvest
from tests.support.store import assert_has

OPERATORS = {"gt": operator.gt, "lt": operator.lt, "neq": operator.ne, "in": lambda value, values: value in values}
LOG_KEYS = ("Status", "MinorStatus", "ApplicationStatus", "StatusTime", "Source")


class Diracx:
    def __init__(self, file):
        self.file, self.jobs = file, []
        self.issued, self.refreshes, self.on_disk = 0, [], []
        self.up, self.rotates, self.refresh_fault, self.lifetime = True, True, None, 1200
        self.after_search = lambda: None

    def answer(self, request):
        address = urlsplit(request.path)
        if not self.up:
            return 403, b""
        if address.path == "/api/auth/token":
            return self.refresh(parse_qs(request.body.decode()))
        if address.path != "/api/jobs/search":
            return 200, b"{}"
        self.on_disk.append(self.file.read_text())
        if request.headers["Authorization"] != f"Bearer access-{self.issued}":
            return 401, b""
        return self.search(json.loads(request.body), int(parse_qs(address.query)["per_page"][0]))

    def refresh(self, form):
        assert (form["grant_type"], form["client_id"]) == (["refresh_token"], ["myDIRACClientID"])
        (token,) = form["refresh_token"]
        self.refreshes.append(token)
        if token in self.file.read_text() or token != f"refresh-{self.issued if self.rotates else 0}":
            return 401, b""
        self.issued += 1
        if self.refresh_fault:
            return self.refresh_fault()
        granted = {"access_token": f"access-{self.issued}", "expires_in": self.lifetime}
        return 200, json.dumps(granted | {"refresh_token": f"refresh-{self.issued}" if self.rotates else None}).encode()

    def search(self, body, size):
        def meets(job, condition):
            value = job[condition["parameter"]]
            value = f"{value:%F %T}" if isinstance(value, datetime) else value
            return OPERATORS[condition["operator"]](value, condition.get("values", condition.get("value")))

        found = [job for job in self.jobs if all(meets(job, condition) for condition in body["search"])]
        if "LoggingInfo" in (body["parameters"] or ()):
            log = [dict(zip(LOG_KEYS, record, strict=True)) for record in LOG]
            found = [{"JobID": job["JobID"], "LoggingInfo": log} for job in found]
        text = json.dumps(found[:size], default=lambda time: f"{time:%FT%TZ}")
        self.after_search()
        return 206 if len(found) > size else 200, text.encode()


@pytest.fixture
def diracx(tmp_path):
    mock = Diracx(tmp_path / "credentials.json")
    mock.file.write_text("refresh-0\n")
    with serving(mock.answer) as url:
        mock.source = {"name": "x", "type": "diracx", "url": url, "token_file": str(mock.file)}
        yield mock


def test_the_queue_is_paged_too_and_a_restarted_job_has_its_last_start(store, diracx, monkeypatch):
    monkeypatch.setattr(search, "JOBS_PER_PAGE", 2)
    diracx.jobs = [job(1), *(job(number, Status="Waiting") for number in (2, 3)), rescheduled(4, Status="Running")]
    live = harvested_jobs(store, diracx.source)
    assert {number: row["state"] for number, row in live.items()} == {"2": "waiting", "3": "waiting", "4": "running"}
    assert_has(live["4"], submitted_at=at(2000), started_at=at(3000))


@pytest.mark.long
def test_jobs_are_paged_by_id_so_that_none_is_lost_as_others_go(store, diracx, monkeypatch):
    monkeypatch.setattr(search, "JOBS_PER_PAGE", 2)
    diracx.jobs = [job(1), job(2), job(3), job(4, Status="Running"), rescheduled(5), job(6, Site="LCG.C.example")]
    source = diracx.source | {"since": at(0).isoformat(), "overlap": "2d", "where": {"Site": "LCG.A.example"}}
    diracx.after_search = lambda: diracx.jobs[0].update(Status="Waiting")
    outcome = harvest(store, source | {"watch_queue": False})
    assert (outcome.error, outcome.added) == (None, 5)
    assert_has(store.job("3"), backend="dirac", state="completed", submitted_at=at(0), started_at=at(100))
    assert_has(store.job("3"), wall_s=1000, cpu_s=None, cores=None, cpu_model=None, user_name="ann")
    assert store.rows("SELECT site, started_at, wall_s FROM jobs WHERE job_id = '5' ORDER BY 2") == [
        {"site": "LCG.B.example", "started_at": at(100), "wall_s": 1000},
        {"site": "LCG.A.example", "started_at": at(3000), "wall_s": 500},
    ]
    again = harvest(store, source)
    assert (again.jobs, again.added, again.updated, diracx.refreshes) == (4, 0, 0, ["refresh-0"])


def test_check_tells_when_only_one_owners_jobs_are_shown(store, diracx):
    diracx.jobs = [job(1), job(2)]
    assert "JobAdministrator" in check(store, diracx.source).message
    diracx.jobs.append(job(3, Owner="bob"))
    assert check(store, diracx.source).message == "DiracX shows the jobs of several owners"


@pytest.mark.long
def test_attempts_that_span_windows_are_stored_once_and_whole(store, diracx):
    diracx.jobs = [job(1), rescheduled(2)]
    source = diracx.source | {"since": at(0).isoformat(), "window": "1100s", "overlap": "2d"}
    assert harvest(store, source).added == 3
    runs = [(job["started_at"], job["ended_at"], job["wall_s"]) for job in store.jobs()]
    assert runs == [(at(100), at(1100), 1000), (at(100), at(1100), 1000), (at(3000), at(3500), 500)]
    again = harvest(store, source | {"window": "3000s"})
    assert (again.jobs, again.added, again.updated) == (3, 0, 0)


def test_the_rotated_token_is_on_disk_before_the_first_search(store, diracx):
    diracx.lifetime = 0
    assert [check(store, diracx.source).ok for _ in range(2)] == [True, True]
    assert diracx.refreshes == ["refresh-0", "refresh-1"]
    assert [json.loads(text)["refresh_token"] for text in diracx.on_disk] == ["refresh-1", "refresh-2"]
    assert diracx.file.stat().st_mode & 0o077 == 0


def test_readers_of_one_file_share_one_refresh(diracx):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: DiracxSource(**diracx.source).check(), range(6)))
    assert diracx.refreshes == ["refresh-0"]


@pytest.mark.parametrize("fault", [(503, b""), (200, b"<html>"), None], ids=["busy", "garbled", "lost"])
def test_a_failed_refresh_is_never_repeated(store, diracx, fault):
    diracx.refresh_fault = lambda: fault
    for _ in range(2):
        error = harvest(store, diracx.source).error
        assert "dirac login" in error
        assert "refresh-0" not in error
    assert diracx.refreshes == ["refresh-0"]


def test_a_server_that_is_out_of_service_does_not_cost_the_token(store, diracx):
    diracx.up = False
    assert not check(store, diracx.source).ok
    diracx.up = True
    assert check(store, diracx.source).ok


def test_a_refused_access_token_is_replaced(store, diracx):
    diracx.file.write_text(json.dumps({"access_token": "old", "refresh_token": "refresh-0", "expires_on": 2**40}))
    assert check(store, diracx.source).ok
    assert diracx.refreshes == ["refresh-0"]


def test_a_token_that_does_not_rotate_is_kept(store, diracx):
    diracx.rotates, diracx.lifetime = False, 0
    assert [check(store, diracx.source).ok for _ in range(2)] == [True, True]
    assert diracx.refreshes == ["refresh-0", "refresh-0"]


def test_a_linked_file_is_rewritten_where_it_is(store, diracx):
    link = store.folder / "link"
    link.symlink_to(diracx.file)
    assert check(store, diracx.source | {"token_file": str(link)}).ok
    assert link.is_symlink()
    assert "refresh-1" in diracx.file.read_text()
