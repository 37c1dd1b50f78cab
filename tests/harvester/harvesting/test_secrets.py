"""A secret that a server or a command sends back reaches no output and no file. Servers and tools are scripted."""

import json
import xmlrpc.client
from urllib.parse import quote

import pytest

import gridharvest
from gridharvest.adapters import masking
from tests.support.daemons import configure_daemon, running_daemon
from tests.support.http_server import serving
from tests.support.sources import check, harvest

pytestmark = pytest.mark.long

TOKEN = "eyJhbGciOiJIUzI1NiJ9." + "".join(f"{number}Zq" for number in range(150)) + ".c2lnbmF0dXJl"
PASSWORD = 'Tr0ub4dor&"3/x'


@pytest.fixture(autouse=True)
def no_other_secrets():
    masking._spellings.clear()
    yield
    masking._spellings.clear()


def leaks(secret, text):
    return any(secret[at : at + 12] in text for at in range(len(secret) - 11))


def everything_written(store):
    files = [path.read_text(errors="replace") for path in store.folder.glob("jobs.duckdb*") if path.is_file()]
    rows = [store.rows(f"FROM {table}") for table in ("jobs", "job_readings", "rejects")]
    return str([files, rows, gridharvest.status(store.folder / "gridharvest.yaml")])


def secret_in(store, text):
    (path := store.folder / "secret").write_text(text)
    return {"file": str(path)}


def slurmrestd(store, url):
    return {"name": "s", "type": "slurmrestd", "url": url, "token": secret_in(store, f"SLURM_JWT={TOKEN}")}


def in_the_body(request):
    errors = [{"error": "Denied", "description": f"bad token {request.headers['X-SLURM-USER-TOKEN']}"}]
    return 401, json.dumps({"errors": errors}).encode()


def in_part(request):
    errors = [{"error": f"bad token {request.headers['X-SLURM-USER-TOKEN'][10:60]}..."}]
    return 200, json.dumps({"errors": errors}).encode()


def in_the_status_line(request):
    request.wfile.write(f"HTTP/1.0 403 bad token {request.headers['X-SLURM-USER-TOKEN']}\r\n\r\n".encode())


@pytest.mark.parametrize("answer", [in_the_body, in_part, in_the_status_line])
def test_a_token_in_an_error_is_masked(store, answer):
    with serving(answer) as url:
        messages = [check(store, slurmrestd(store, url)).message, harvest(store, slurmrestd(store, url)).error]
    assert all("bad token ***" in message for message in messages)
    assert not leaks(TOKEN, str(messages) + everything_written(store))


def test_the_daemons_log_has_no_token(store):
    with serving(in_the_body) as url:
        configure_daemon(store, slurmrestd(store, url))
        with running_daemon(store) as daemon:
            daemon.expect("harvest failed", "bad token ***")
    assert not leaks(TOKEN, "".join(daemon.lines))


@pytest.mark.parametrize("password", [PASSWORD, "swordfish"])
def test_a_password_in_a_refusal_is_masked(store, password):
    def answer(request):
        sent = xmlrpc.client.loads(request.body)[0][0]
        return 200, xmlrpc.client.dumps(([False, f"refused {sent}", 256],), methodresponse=True).encode()

    with serving(answer) as url:
        source = {"name": "s", "type": "opennebula", "url": url, "auth": secret_in(store, f"ana:{password}")}
        error = harvest(store, source).error
    assert ("refused" in error, password in error) == (True, False)


def test_a_password_from_a_clouds_file_is_masked(store):
    def answer(request):
        request.wfile.write(f"HTTP/1.0 401 wrong {quote(PASSWORD, safe='')}\r\n\r\n".encode())

    with serving(answer) as url:
        auth = {"auth_url": url, "username": "ana", "password": PASSWORD, "project_name": "p"}
        (clouds := store.folder / "clouds.yaml").write_text(json.dumps({"clouds": {"c": {"auth": auth}}}))
        message = check(store, {"name": "s", "type": "openstack", "cloud": "c", "clouds_file": str(clouds)}).message
    assert "wrong ***" in message


def sacct_that(store, script):
    (tool := store.folder / "sacct").write_text(f"#!/bin/sh\n{script}\n")
    tool.chmod(0o755)
    return {"name": "s", "type": "slurm", "tools": str(store.folder), "since": "2026-03-01", "window": "9000d"}


@pytest.mark.parametrize("inherited", [False, True])
def test_a_variable_that_a_tool_prints_is_masked(store, monkeypatch, inherited):
    source = sacct_that(store, 'echo "$SLURM_JWT refused by $SLURM_CONF_SERVER" >&2; exit 1')
    source["environment"] = {"SLURM_CONF_SERVER": "controller-01.example"}
    if inherited:
        monkeypatch.setenv("SLURM_JWT", TOKEN)
    else:
        source["environment"]["SLURM_JWT"] = TOKEN
    assert harvest(store, source).error.endswith(": *** refused by controller-01.example")


def test_a_secret_inside_records_reaches_neither_jobs_nor_rejects(store):
    table = [
        "JobID|JobName|State|User|Start|End|AllocCPUS",
        "1|run $SLURM_JWT|COMPLETED|swordfish|1773475800|1773479400|4",
        "2|run|COMPLETED|ana|$SLURM_JWT|$SLURM_JWT|4",
    ]
    source = sacct_that(store, "\n".join(f'echo "{line}"' for line in table))
    outcome = harvest(store, source | {"environment": {"SLURM_JWT": TOKEN, "DB_PASSWORD": "swordfish"}})
    assert (outcome.rejected, store.job("1")["user_name"]) == (1, "swordfish")
    assert not leaks(TOKEN, everything_written(store))
