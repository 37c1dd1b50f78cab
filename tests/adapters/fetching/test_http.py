import gzip
import time
from contextlib import suppress
from datetime import timedelta

import pytest

from gridharvest.adapters.fetching import http
from gridharvest.common.errors import InputError
from tests.support.http_server import serving

pytestmark = pytest.mark.long


def get(url, seconds=30, **options):
    with http.Client(timedelta(seconds=seconds), **options) as client:
        return client.request("GET", url)


def test_a_busy_server_is_asked_again():
    replies = [(429, b"", {"Retry-After": 0}), (503, b""), (200, gzip.compress(b"[1]"), {"Content-Encoding": "gzip"})]
    with serving(lambda request: replies.pop(0)) as url:
        assert get(url).json() == [1]


@pytest.mark.parametrize(("status", "message"), [(401, "expired"), (302, "HTTP 302"), (200, "not the JSON")])
def test_errors_name_the_cause_and_no_secret(status, message):
    with (
        serving(lambda request: (status, b"<html>s3cret", {"Location": "/"})) as url,
        pytest.raises(InputError, match=message) as caught,
    ):
        get(url.replace("//", "//me:s3cret@") + "/jobs?token=s3cret").json()
    assert "s3cret" not in str(caught.value)


def test_a_server_that_is_gone_shows_no_secret():
    with serving(lambda request: None) as url:
        pass
    with pytest.raises(InputError, match="refused") as caught:
        get(url + "/?token=s3cret", retry=False)
    assert "s3cret" not in str(caught.value)


def test_a_trickling_reply_meets_the_deadline():
    def trickle(request):
        request.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        with suppress(OSError):
            for _ in range(600):
                request.wfile.write(b" ")
                time.sleep(0.05)

    with serving(trickle) as url, pytest.raises(InputError, match=r"took more than 2 s|timed out"):
        get(url, seconds=2)


def test_an_oversized_reply_is_refused_even_when_compressed(monkeypatch):
    monkeypatch.setattr(http, "MAX_REPLY_BYTES", 2**20)
    bomb = (200, gzip.compress(bytes(2**24)), {"Content-Encoding": "gzip"})
    with serving(lambda request: bomb) as url, pytest.raises(InputError, match="over 1 MiB"):
        get(url)


def test_netrc_does_not_replace_a_token(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password other\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    echo = serving(lambda request: (200, request.headers["Authorization"].encode()))
    with echo as url, http.Client(timedelta(seconds=30)) as client:
        assert client.request("GET", url, headers={"Authorization": "Bearer t"}).content == b"Bearer t"
