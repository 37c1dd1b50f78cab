import json
import sys
from datetime import timedelta

import psutil
import pytest
from pydantic import ValidationError

from gridharvest.adapters.backends.slurm.sources import Sacct
from gridharvest.adapters.fetching import commands
from gridharvest.common.errors import InputError
from tests.support.batch_servers import ssh_settings, until


def source(**settings):
    return Sacct(name="test", type="slurm", **settings)


@pytest.fixture(params=["local", pytest.param("ssh", marks=pytest.mark.server)])
def place(request):
    return {"ssh": ssh_settings()} if request.param == "ssh" else {}


def printed(source, *command, **options):
    with source.run(*command, **options) as output:
        return "".join(output.text_blocks())


def test_arguments_and_variables_stay_text(place):
    words = ["two words", "it's", '"', "$HOME `id` $(id)", "a;b|c&&d>e", "*", "", "-x", "line\nbreak", "é"]
    script = "import json, os, sys; print(json.dumps([os.environ['SETTING'], *sys.argv[1:]]))"
    tools = source(environment={"SETTING": "$a 'b'"}, **place)
    assert json.loads(printed(tools, sys.executable, "-c", script, *words)) == ["$a 'b'", *words]


def test_a_failure_is_told_in_the_tools_own_words(place):
    with pytest.raises(InputError, match=r"sh.* exited with status 3: .*no database"):
        printed(source(**place), "sh", "-c", "echo half a table; echo no database >&2; exit 3")
    with pytest.raises(InputError, match=r"status 127: .*/nowhere/sacct"):
        printed(source(tools="/nowhere", **place), "sacct")


def test_standard_error_is_no_data_and_fails_only_if_it_matches():
    command = ("sh", "-c", "echo table; echo error: lost >&2")
    assert printed(source(), *command) == "table\n"
    with pytest.raises(InputError, match="failed: error: lost"):
        printed(source(), *command, failure="error:")


def test_a_tool_gets_no_input_to_wait_for(place):
    assert printed(source(**place), "cat") == ""


def test_a_slow_tool_is_ended_with_its_children(tmp_path):
    with pytest.raises(InputError, match="took more than 2 s"):
        printed(source(timeout=timedelta(seconds=2)), "sh", "-c", f"sleep 900 & echo $! >{tmp_path}/pid; wait")
    child = int((tmp_path / "pid").read_text())

    def ended():
        try:
            return psutil.Process(child).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert until(ended)


def test_endless_output_is_refused(monkeypatch):
    monkeypatch.setattr(commands, "MAX_OUTPUT_BYTES", 2**20)
    with pytest.raises(InputError, match="wrote over 1 MiB"):
        printed(source(), "sh", "-c", "while head -c 500000 /dev/zero; do sleep 0.05; done")


def test_the_output_is_private_and_does_not_stay():
    with source().run("echo", "jobs") as output:
        assert output.content.parent.stat().st_mode & 0o077 == 0
    assert not output.content.parent.exists()


@pytest.mark.parametrize("settings", [{"ssh": "-V"}, {"ssh": "two words"}, {"environment": {"-i": "x"}}])
def test_a_setting_cannot_become_an_option(settings):
    with pytest.raises(ValidationError):
        source(**settings)


@pytest.mark.server
def test_ssh_never_prompts_or_trusts_an_unknown_host(tmp_path):
    (tmp_path / "no hosts").touch()
    with pytest.raises(InputError, match="Host key verification failed"):
        printed(source(ssh=ssh_settings() | {"known_hosts": tmp_path / "no hosts"}), "true")
    with pytest.raises(InputError, match="Permission denied"):
        printed(source(ssh=ssh_settings() | {"user": "nobody"}), "true")
