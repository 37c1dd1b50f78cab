import ast
import importlib
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

import gridharvest
from benchmarks.support.commands import COMMANDS as TIMED
from docs.reference import generate
from gridharvest.cli import commands
from gridharvest.cli.main import TASKS, main
from gridharvest.harvester.configuration.model import load_configuration
from tests.support.docs import ROOT, code_blocks

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
CONTEXT = click.Context(main)
COMMANDS = {name: main.get_command(CONTEXT, name) for name in main.list_commands(CONTEXT)}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))

# The manual of release 0.2.0 imported these, so they stay where they are.
RELEASED_IMPORTS = [
    ("gridharvest.adapters.contract", "Batch"),
    ("gridharvest.adapters.contract", "Format"),
    ("gridharvest.adapters.fetching.http", "Client"),
    ("gridharvest.adapters.fetching.settings", "Secret"),
    ("gridharvest.adapters.fetching.windows", "WindowedSource"),
    ("gridharvest.adapters.inputs", "Input"),
    ("gridharvest.adapters.lines", "read_lines"),
    ("gridharvest.analysis.demand_response.example", "summer_afternoon_cap"),
    ("gridharvest.analysis.performance.findings.summary", "perf_findings"),
    ("gridharvest.analysis.performance.model.fit", "fit_jobs"),
    ("gridharvest.analysis.report.html", "charts"),
    ("gridharvest.analysis.report.html.blocks", "Finding"),
    ("gridharvest.analysis.report.html.blocks", "Section"),
    ("gridharvest.analysis.report.html.shell", "write_page"),
    ("gridharvest.analysis.simulation.inputs", "Generate"),
    ("gridharvest.simulator.site_files", "read_site_file"),
]


def text_of(page):
    return page.read_text(encoding="utf-8")


def test_every_command_and_public_name_is_on_the_api_page():
    named = set(re.findall(r"`([\w-]+)`", text_of(ROOT / "docs/python-api.md")))
    assert {*COMMANDS, *gridharvest.__all__} - named == set()
    assert all(getattr(gridharvest, name).__doc__ for name in gridharvest.__all__)
    assert all(command.help for command in COMMANDS.values())


@pytest.mark.parametrize(("module", "name"), RELEASED_IMPORTS)
def test_what_the_released_manual_imported_still_imports(module, name):
    found = getattr(importlib.import_module(module), name)
    assert getattr(gridharvest, name, found) is found


def deep_imports(code):
    """Yield the module and the name of each import from below `gridharvest`."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("gridharvest."):
            yield from ((node.module, each.name) for each in node.names)
        elif isinstance(node, ast.Import):
            yield from ((each.name, None) for each in node.names if each.name.startswith("gridharvest."))


@each_page
def test_the_manual_imports_from_gridharvest_wherever_it_can(page):
    allowed = {(module, name) for module, name in RELEASED_IMPORTS if name not in gridharvest.__all__}
    assert {each for code in code_blocks(page, "python") for each in deep_imports(code)} <= allowed


@pytest.mark.parametrize(("name", "text"), generate.pages().items(), ids=list(generate.pages()))
def test_the_references_are_not_stale(name, text):
    assert text_of(generate.FOLDER / name) == text, "run python docs/reference/generate.py"


def test_the_help_lists_every_command_under_one_task():
    modules = {module.name.rstrip("_").replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)}
    assert sorted(name for names in TASKS.values() for name in names) == sorted(modules)
    assert set(re.findall(r"(?m)^  ([a-z][a-z-]+)  ", main.get_help(CONTEXT))) == modules


def test_every_command_is_in_the_benchmark():
    assert set(COMMANDS) <= {words.split()[0] for words, _ in TIMED.values()}


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(path), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@each_page
def test_commands_shown_have_the_options_shown(page):
    for name, rest in re.findall(r"^(?:\$ |uv run )?gridharvest ([a-z-]+)([^\n#|]*)", text_of(page), re.MULTILINE):
        if " --" in rest:
            known = {flag for option in COMMANDS[name].params for flag in (*option.opts, *option.secondary_opts)}
            assert set(re.findall(r" (--[a-z0-9-]+)", rest.partition(" -- ")[0])) <= known, (name, rest)


def test_every_configuration_shown_is_valid(tmp_path):
    examples = [block for page in PAGES for block in code_blocks(page, "yaml") if re.search(r"(?m)^sources:", block)]
    assert len(examples) > 10
    for example in examples:
        (tmp_path / "example.yaml").write_text(example)
        assert load_configuration(tmp_path / "example.yaml").sources


@pytest.mark.long
def test_the_python_example_runs(tmp_path):
    (example,) = code_blocks("docs/python-api.md", "python")
    result = subprocess.run([sys.executable, "-c", example], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert "north-a03" in result.stdout


def test_the_shell_completes_commands():
    words = {"_GRIDHARVEST_COMPLETE": "bash_complete", "COMP_WORDS": "gridharvest cal", "COMP_CWORD": "1"}
    command = Path(sys.executable).with_name("gridharvest")
    assert subprocess.check_output([command], env=os.environ | words, text=True) == "plain,calibrate\n"
