"""Run a back end's own tools, on this machine or over ssh."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Annotated

from pydantic import Field, model_validator

from gridharvest.adapters.fetching.settings import Settings
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.masking import conceal_named, mask_file, masked
from gridharvest.adapters.source import Source
from gridharvest.common.errors import InputError
from gridharvest.common.yaml_files.reading import FilePath

MAX_OUTPUT_BYTES = 4 * 2**30
_MESSAGE_BYTES = 2**13
_SHOWN_CHARS = 500
_SHORT_MESSAGE_BYTES = 300
_POLL_S = 0.2


class Ssh(Settings):
    """How to reach the machine that has a back end's tools.

    What is left out comes from ~/.ssh/config. The host's key must be known already.
    """

    host: str = Field(pattern=r"^\w[\w.@:%-]*$")
    """A name, an alias or user@host."""
    user: str | None = None
    """The account on that machine."""
    port: int | None = Field(None, ge=1, le=65535)
    """The port of its ssh server."""
    key: FilePath | None = None
    """A private key with no passphrase."""
    known_hosts: FilePath | None = None
    """A file that has the host's key."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_bare_host(cls, value: object) -> object:
        return {"host": value} if isinstance(value, str) else value

    def wrap(self, command: Sequence[str]) -> list[str]:
        """Return the ssh command that runs `command` on the host, with each argument quoted for the remote shell."""
        words = ["ssh", "-T", "-a", "-x", "-o", "BatchMode=yes", "-o", "LogLevel=ERROR"]
        if self.user:
            words += ["-l", self.user]
        if self.port:
            words += ["-p", str(self.port)]
        if self.key:
            words += ["-o", "IdentitiesOnly=yes", "-i", str(self.key)]
        if self.known_hosts:
            words += ["-o", f'UserKnownHostsFile="{self.known_hosts}"']
        return [*words, "--", self.host, shlex.join(command)]


class CommandSource(Source):
    """The base of sources that run a back end's own tools, here or over ssh."""

    ssh: Ssh | None = None
    """Run the tools on another machine: user@host, or {host, user, port, key, known_hosts}."""
    tools: PurePosixPath | None = None
    """The folder of the back end's tools, if they are not on the PATH."""
    environment: dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")], str] = Field(default_factory=dict)
    """Variables that the tools need. Other users can see them in the list of processes."""

    def has_tool(self, tool: str) -> bool:
        """Return whether the settings say where the tools are, or `tool` is on the PATH."""
        return bool(self.ssh or self.tools or shutil.which(tool, path=self.environment.get("PATH")))

    @contextmanager
    def run(
        self, tool: str, *arguments: str, environment: Mapping[str, str] | None = None, failure: str | None = None
    ) -> Iterator[Input]:
        """Run `tool` and give its output, which is deleted when the block ends. `failure` is as for `output_of`."""
        conceal_named(self.environment)
        variables = (f"{name}={value}" for name, value in {**self.environment, **(environment or {})}.items())
        command = ["env", *variables, str(self.tools / tool) if self.tools else tool, *arguments]
        name = f"{tool} on {self.ssh.host}" if self.ssh else tool
        with output_of(name, self.ssh.wrap(command) if self.ssh else command, self.timeout, failure) as output:
            yield output


@contextmanager
def output_of(name: str, command: Sequence[str], timeout: timedelta, failure: str | None = None) -> Iterator[Input]:
    """Run `command` and give its standard output, in a private file that is deleted when the block ends.

    Raises `InputError` in the tool's own words if it exits non-zero or, since some tools hide their failures, if its
    standard error matches the pattern `failure`.
    """
    conceal_named(os.environ)
    with TemporaryDirectory(prefix="gridharvest-") as folder:
        output = Path(folder, "output")
        errors = Path(folder, "errors")
        status = _run_to_files(name, command, timeout, output, errors)
        mask_file(output)
        mask_file(errors)
        complaint = _last_lines(errors)
        if status or (failure and re.search(failure, complaint)):
            ending = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            # Anything longer than a message is records, which may hold command lines and environments.
            printed = _last_lines(output) if output.stat().st_size <= _SHORT_MESSAGE_BYTES else ""
            message = complaint or printed or "no message"
            raise InputError(f"{name} {ending if status else 'failed'}: {masked(message)[-_SHOWN_CHARS:]}")
        yield Input(name, output)


def _run_to_files(name: str, command: Sequence[str], timeout: timedelta, output: Path, errors: Path) -> int:
    """Run `command` and return its exit status. It is killed if it takes too long or writes too much."""
    deadline = time.monotonic() + timeout.total_seconds()
    with output.open("wb") as stdout, errors.open("wb") as stderr:
        try:
            # In a session of its own it has no terminal to prompt on, and can be ended with its children.
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, start_new_session=True
            )
        except (OSError, ValueError) as error:
            raise InputError(f"{name} cannot be started: {error}") from None
    try:
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_S)
            if output.stat().st_size + errors.stat().st_size > MAX_OUTPUT_BYTES:
                raise InputError(f"{name} wrote over {MAX_OUTPUT_BYTES >> 20:,} MiB; ask for a shorter period")
            if process.returncode is not None:
                return process.returncode
            if time.monotonic() > deadline:
                raise InputError(f"{name} took more than {timeout.total_seconds():g} s; `timeout` sets the limit")
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _last_lines(path: Path) -> str:
    """Return the distinct lines at the end of a file, joined into one."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _MESSAGE_BYTES))
        lines = file.read().decode(errors="replace").splitlines()
    return "; ".join(dict.fromkeys(line.strip() for line in lines if line.strip()))
