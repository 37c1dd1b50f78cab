import configparser
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from gridharvest.harvester.configuration.model import load_configuration
from gridharvest.harvester.configuration.scheduling import DaemonSettings
from tests.support.daemons import Daemon, PbsLog, configure_daemon
from tests.support.docs import ROOT, code_blocks
from tests.support.shared import unavailable

UNIT = (
    (ROOT / "packaging/gridharvest.service")
    .read_text()
    .replace("/opt/gridharvest/bin", str(Path(sys.executable).parent))
)


def test_systemd_finds_no_fault_in_it(tmp_path):
    if not shutil.which("systemd-analyze"):
        unavailable("systemd-analyze is missing")
    (unit := tmp_path / "gridharvest.service").write_text(UNIT)
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True, check=False)
    assert (result.returncode, "gridharvest" in result.stdout + result.stderr) == (0, False), result.stderr


def test_its_commands_start_reload_and_stop_the_daemon(store):
    settings = configparser.ConfigParser(strict=False, interpolation=None)
    settings.read_string(UNIT)
    service = settings["Service"]
    assert "GRIDHARVEST_CONFIG=" in UNIT
    environment = os.environ | {"GRIDHARVEST_CONFIG": str(configure_daemon(store, PbsLog(store.folder).source))}
    with subprocess.Popen(shlex.split(service["ExecStart"]), env=environment, stderr=-1, text=True) as process:
        try:
            (daemon := Daemon(process)).expect("started")
            subprocess.run(shlex.split(service["ExecReload"].replace("$MAINPID", str(process.pid))), check=True)
            daemon.expect("reloaded")
            assert daemon.stop() == 0
        finally:
            process.kill()


def test_the_manuals_configuration_is_valid_and_fits_the_unit(tmp_path):
    (file := tmp_path / "gridharvest.yaml").write_text(code_blocks("docs/operations.md", "yaml")[0])
    settings = load_configuration(file)
    assert f"WorkingDirectory={settings.store.parent}\n" in UNIT
    assert settings.daemon.model_copy(update={"reports": (), "site_files": ()}) == DaemonSettings()
