"""The package installs and runs outside the checkout, as a newcomer would install it."""

import os
import shutil
import subprocess

import pytest

from tests.support.docs import ROOT
from tests.support.shared import unavailable

pytestmark = [
    pytest.mark.skipif(os.environ.get("CI") != "true", reason="downloads every dependency; set CI=true to run it"),
    pytest.mark.timeout(1800),
]


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


@pytest.mark.parametrize(
    ("installer", "origin", "version"),
    [("uv", "wheel", "3.11"), ("uv", "git", "3.13"), ("pip", "wheel", "3.13"), ("pip", "git", "3.11")],
)
def test_an_installed_copy_runs_the_demo(tmp_path, installer, origin, version):
    if not shutil.which("uv"):
        unavailable("uv is not on the PATH")
    package = f"git+file://{ROOT}"
    if origin == "wheel":
        run("uv", "build", "--wheel", "--out-dir", tmp_path, cwd=ROOT)
        (package,) = tmp_path.glob("*.whl")

    tools = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "env/bin")}
    if installer == "uv":
        run("uv", "tool", "install", "--python", version, package, cwd=tmp_path, env=os.environ | tools)
    else:
        run("uv", "venv", "--seed", "--python", version, "env", cwd=tmp_path)
        run("env/bin/python", "-m", "pip", "install", "--no-compile", package, cwd=tmp_path)

    command = tmp_path / "env/bin/gridharvest"
    assert "version" in run(command, "--version")
    run(command, "demo", "--out", "demo", cwd=tmp_path)
    assert (tmp_path / "demo/report.html").exists()
    for folder in ("env", "tools"):
        shutil.rmtree(tmp_path / folder, ignore_errors=True)
