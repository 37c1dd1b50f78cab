"""What the real service of version 8 does not send on demand."""

import socket
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridharvest.adapters.backends.dirac import dencode
from gridharvest.adapters.backends.dirac.dips import Channel

pytestmark = pytest.mark.long

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


def received(data, *, close=True):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(data)
        if close:
            theirs.close()
        return Channel(ours, timedelta(seconds=60 if close else 0.1)).receive()


@given(VALUES)
def test_values_come_back_as_they_were(value):
    assert dencode.decode(dencode.encode(value)) == value


@pytest.mark.parametrize("data", [b"", b"ls9:abe", b"li1e", b"di1ee", b"dlei1ee", b"zati1ee", b"nn", b"x", b"l" * 9999])
def test_damaged_data_is_a_value_error(data):
    with pytest.raises(ValueError):
        dencode.decode(data)


def test_keep_alives_are_passed_over_and_version_9_speaks_json():
    assert received(b'dka2:de12:{"OK": true}') == {"OK": True}


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", ValueError, "https://"),
        (b"999999999999:", ValueError, "over 512 MiB"),
        (b"20:ds2:OK", ConnectionError, "closed"),
    ],
)
def test_a_wrong_reply_names_the_cause(data, error, message):
    with pytest.raises(error, match=message):
        received(data)


def test_a_silent_service_meets_the_deadline():
    with pytest.raises(TimeoutError):
        received(b"20:d", close=False)
