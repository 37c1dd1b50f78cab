"""Progress on a real pseudo-terminal, and JSON."""

import json
import os
import pty
import sys
import termios

import pandas as pd
import pytest

from gridharvest.cli.output.terminal import print_json, progress, remark

ERASE = "\r\x1b[K"


def shown_by(work, monkeypatch, term="xterm"):
    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (24, 40))
    with os.fdopen(device, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        patch.setenv("TERM", term)
        work()
        print("END", file=terminal, flush=True)
        shown = b""
        while b"END" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    return shown.decode().partition("END")[0]


def test_progress_keeps_to_one_line_and_is_gone_even_after_an_error(monkeypatch):
    def work():
        with pytest.raises(KeyboardInterrupt), progress("Importing") as show:
            show("5 jobs")
            remark("a note")
            show("x" * 100)
            raise KeyboardInterrupt

    lines = shown_by(work, monkeypatch).split(ERASE)
    assert lines == ["", "Importing ...", "Importing: 5 jobs ...", "a note\r\n", "Importing: " + "x" * 28, ""]


def test_a_dumb_terminal_gets_no_escape_codes(monkeypatch):
    def work():
        with progress("Importing") as show:
            show("5 jobs")
            remark("a note")

    assert shown_by(work, monkeypatch, "dumb") == "a note\r\n"


@pytest.mark.parametrize("rows", [0, 2000, 4001])
def test_a_long_table_is_one_json_document(capsys, rows):
    print_json(pd.DataFrame({"row": range(rows), "unknown": float("nan")}))
    expected = [{"row": row, "unknown": None} for row in range(rows)]
    assert capsys.readouterr().out == json.dumps(expected, indent=2) + "\n"
