"""Follow the accounting logs of PBS Pro, OpenPBS or Torque, and ask its tools for the rules and the queue."""

import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from gridharvest.adapters.backends.pbs import queues
from gridharvest.adapters.backends.pbs.formats import LOG, read
from gridharvest.adapters.backends.pbs.rules import listings, sched_files
from gridharvest.adapters.backends.pbs.rules.objects import Objects
from gridharvest.adapters.contract import Batch, Cursor, Format
from gridharvest.adapters.fetching.following.source import FollowedSource
from gridharvest.adapters.fetching.rule_commands import RuleCommands
from gridharvest.adapters.fetching.this_host import setting_in, tool_settings
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.rules import Listing
from gridharvest.adapters.source import QueueSource
from gridharvest.common.errors import InputError
from gridharvest.common.yaml_files.reading import FilePath

_TORQUE_HOME = "/var/spool/torque"


class PbsSource(FollowedSource, RuleCommands, QueueSource):
    example = """\
- name: pbs-cluster
  type: pbs                 # PBS Pro, OpenPBS or Torque
  path: /var/spool/pbs/server_priv/accounting
"""
    formats = (LOG,)

    type: Literal["pbs"]
    scaled_durations: bool = False
    """Whether the nodes multiply their times by `$wallmult` and `$cputmult`. Needed for factors below 1."""
    sched_priv: FilePath | None = None
    """The folder with sched_config and resource_group. By default it is the one beside the logs' server_priv."""

    @classmethod
    def on_this_host(cls) -> Iterator[dict[str, Any]]:
        configured = setting_in(Path(os.environ.get("PBS_CONF_FILE", "/etc/pbs.conf")), "PBS_HOME")
        home = Path(os.environ.get("PBS_HOME") or configured or _TORQUE_HOME)
        # Only root may look inside server_priv, and `check` will say so.
        if os.access(home / "server_priv", os.F_OK):
            settings = tool_settings(("qmgr", "qstat", "pbsnodes"), ("PBS_CONF_FILE",))
            without_queue = {} if configured else {"watch_queue": False}
            yield {"path": str(home / "server_priv" / "accounting")} | settings | without_queue

    def read(self, format: Format, inputs: Sequence[Input], notes: dict[str, Any]) -> Iterator[Batch]:
        waiting = notes.setdefault("waiting", {})
        dependencies = notes.setdefault("dependencies", {})
        return read(inputs, self.read_options, waiting, dependencies, scaled=self.scaled_durations)

    def fetch_rules(self, cursor: Cursor, now: datetime) -> Iterator[Listing | InputError]:
        if not self.wants_rules("qmgr"):
            return
        with self.run("qmgr", "-c", "print server") as server:
            printed = Objects()
            printed.add(server)
            if listings.is_torque(printed.one("server")):
                commands = [["pbsnodes", "-a"]]
            else:
                commands = [["qmgr", "-c", "list sched"], ["pbsnodes", "-av"]]
            known = [server, *self._scheduler_files()]

            def read_all(outputs: Sequence[Input], zone: str, cluster: str | None) -> list[Listing]:
                return listings.read([*known, *outputs], zone, cluster, now)

            yield from self.listings_of(read_all, *commands)

    @property
    def has_queue(self) -> bool:
        # Grid Engine and Slurm's wrappers have a qstat too.
        return self.watch_queue if "watch_queue" in self.model_fields_set else self.has_tool("qmgr")

    def fetch_queue(self, now: datetime) -> Iterator[Batch]:
        try:
            with self.run("qstat", "-f", "-t", "-F", "json", environment={"TZ": "UTC0"}) as output:
                yield from queues.batches([output], local_clock=False)
        except InputError as error:
            if "invalid option" in str(error):
                raise InputError("this qstat prints no JSON, as Torque's does not; set `watch_queue: false`") from None
            raise

    def _scheduler_files(self) -> list[Input]:
        """Return sched_config and resource_group, where they can be read."""
        beside_logs = (folder.with_name("sched_priv") for folder in self.path.parents if folder.name == "server_priv")
        folder = self.sched_priv or next(beside_logs, None)
        paths: list[Path] = [folder / "sched_config", folder / "resource_group"] if folder else []
        if self.sched_priv and not os.access(paths[0], os.R_OK):
            raise InputError(f"{paths[0]} cannot be read")
        files = [Input(str(path), path) for path in paths if os.access(path, os.R_OK)]
        return [file for file in files if sched_files.is_policy(file) or sched_files.is_tree(file)]


SOURCES = [PbsSource]
