"""`init` on machines with and without a batch system. tests/test_journeys.py has it on a real Slurm."""

import re

import pytest
import yaml

from gridharvest.harvester.configuration.model import load_configuration, source_types
from tests.support.batch_servers import fake_tool, require_running
from tests.support.running_server import SERVERS
from tests.support.samples import all_samples
from tests.support.store import run_cli


@pytest.fixture(autouse=True)
def tools(tmp_path, monkeypatch):
    """A machine in Paris with no batch system. Returns the one folder on its PATH."""
    (folder := tmp_path / "bin").mkdir()
    (folder / "env").symlink_to("/usr/bin/env")
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("TZ", "Europe/Paris")
    monkeypatch.setattr("tzlocal.unix._cache_tz_name", None)
    for name in ("SGE_ROOT", "PBS_HOME", "PBS_CONF_FILE", "LSF_ENVDIR"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    return folder


def written(folder):
    return yaml.safe_load((folder / "gridharvest.yaml").read_text())


def test_the_template_is_valid_as_written_and_with_every_example_in_use(tmp_path):
    assert run_cli("init", cwd=tmp_path).returncode == 0
    assert run_cli("check", cwd=tmp_path).returncode == 0
    assert "exists already" in run_cli("init", cwd=tmp_path).stderr

    path = tmp_path / "gridharvest.yaml"
    path.write_text(re.sub(r"(?m)^# ", "", path.read_text()))
    settings = load_configuration(path)
    assert {source.type for source in settings.sources} == set(source_types())
    assert (len(settings.sites), len(settings.hosts), len(settings.workloads)) == (1, 1, 1)


def test_with_no_batch_system_there_is_nothing_to_harvest(tmp_path):
    result = run_cli("init", "--harvest", cwd=tmp_path)
    assert (result.returncode, written(tmp_path)["sources"]) == (1, None)
    assert "nothing to harvest" in result.stderr


def test_a_batch_system_that_does_not_answer_is_only_a_comment(tmp_path, tools):
    fake_tool(tools, "sacct", "echo 'Slurm accounting storage is disabled' >&2; exit 1")
    assert "accounting storage is disabled" in run_cli("init", cwd=tmp_path).stdout
    assert written(tmp_path)["sources"] is None
    assert run_cli("check", cwd=tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("kind", "log", "site", "variables"),
    [
        ("sge", "sge/cell/common/accounting", "sge", {"SGE_ROOT": "sge"}),
        ("pbs", "pbs/server_priv/accounting/20260101", "pbs", {"PBS_CONF_FILE": "settings/pbs.conf", "PBS_HOME": None}),
        ("lsf", "work/west/logdir/lsb.acct", "west", {"LSF_ENVDIR": "settings"}),
    ],
)
def test_a_log_is_found_where_its_system_says_and_harvested(store, monkeypatch, kind, log, site, variables):
    sample = next(sample for sample in all_samples() if sample.format == kind)
    (path := store.folder / log).parent.mkdir(parents=True)
    path.write_bytes(sample.data)
    (settings := store.folder / "settings").mkdir()
    (settings / "pbs.conf").write_text(f"PBS_EXEC=/opt/pbs\nPBS_HOME={store.folder}/pbs\n")
    (settings / "lsf.conf").write_text(f'#LSB_SHAREDIR=/old\nLSB_SHAREDIR="{store.folder}/work"\n')
    monkeypatch.setenv("SGE_CELL", "cell")
    for name, value in variables.items():
        monkeypatch.setenv(name, str(store.folder / value) if value else "")

    result = run_cli("init", "--harvest", cwd=store.folder)
    assert result.returncode == 0, result.stderr
    assert written(store.folder)["sites"] == {site: {"timezone": "Europe/Paris"}}
    assert store.rows("SELECT site, count(*) AS jobs FROM jobs GROUP BY site") == [{"site": site, "jobs": sample.jobs}]


@pytest.mark.server
def test_a_real_pool_is_found_and_stays_reachable_without_this_shells_path(tmp_path, monkeypatch):
    require_running("htcondor", "root/pool/run/master.pid")
    monkeypatch.setenv("PATH", f"{SERVERS}/htcondor/bin:/usr/sbin:/usr/bin")
    monkeypatch.setattr(source_types()["slurm"], "on_this_host", tuple)
    assert "Found htcondor, the site htcondor" in run_cli("init", cwd=tmp_path).stdout
    monkeypatch.setenv("PATH", "/usr/sbin:/usr/bin")
    assert "htcondor: ok" in run_cli("check", cwd=tmp_path).stdout
