"""The examples in the manual."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]


def code_blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def transcript(page, heading=None):
    """Yield the steps that a page, or one section of it, shows: a file to write, or a command with its output.

    A YAML block is a file if its first line names one, as `# Save as cap.yaml` does.
    """
    text = (ROOT / page).read_text(encoding="utf-8")
    if heading:
        text = text.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    for language, block in re.findall(r"^```(yaml|console)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language == "console":
            for command, output in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block):
                yield Command(
                    shlex.split(command, comments=True), [line for line in output.splitlines() if line != "..."]
                )
        elif named := re.match(r"# (?:Save as|Add to) (\S+)\n", block):
            yield File(named[1], block)


class Command(NamedTuple):
    words: list[str]
    shown: list[str]


class File(NamedTuple):
    name: str
    text: str

    def add_to(self, folder):
        with (folder / self.name).open("a") as file:
            file.write(self.text)
