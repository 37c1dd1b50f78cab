"""Harvest HTCondor from its history files, or with its own commands."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from datetime import datetime
from typing import Any, Literal

from gridharvest.adapters.backends.htcondor import formats, inventories, queues
from gridharvest.adapters.backends.htcondor.records import ATTRIBUTES
from gridharvest.adapters.backends.htcondor.rules import pool, slots
from gridharvest.adapters.contract import Batch, Cursor, Format, Host
from gridharvest.adapters.fetching.following.pieces import Framing
from gridharvest.adapters.fetching.following.source import FollowedSource
from gridharvest.adapters.fetching.rule_commands import RuleCommands
from gridharvest.adapters.fetching.this_host import tool_settings
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.rules import Listing
from gridharvest.adapters.source import Fetched, QueueSource
from gridharvest.common.errors import InputError

_PER_JOB_FILE = re.compile(r"(^|/)history\.(\d+\.\d+|[^/]*#\d+\.\d+#\d+)$")
# What tells one record from all others, even after ids were reset or a job ran again.
_KEY = ("ClusterId", "ProcId", "QDate", "EnteredCurrentStatus")
_KEY_LINE = re.compile(r"^\d+ -?\d+ \d+ \d+$", re.MULTILINE)
_READ_FAILURE = r"(?i)(error|cannot|could not|can't|unable to) (open|read)|permission denied"
RULE_COMMANDS = {
    "settings": ("condor_config_val", "-negotiator", "-dump", "-expand"),
    "slots": ("condor_status", "-long", "-attributes", ",".join(slots.ATTRIBUTES)),
    "priorities": ("condor_userprio", "-allusers", "-long"),
}


class _Pool(RuleCommands, QueueSource):
    """The base of the sources that may ask HTCondor's tools for the rules and the queue."""

    def fetch_queue(self, now: datetime) -> Iterator[Batch]:
        # Streamed, so that condor_q need not hold the whole queue in order to sort it.
        command = (
            self._queue_tool,
            "-allusers",
            "-stream-results",
            "-long",
            "-attributes",
            ",".join(queues.ATTRIBUTES),
        )
        # Factories come first: a job that is made in between is then in the second listing, rather than in neither.
        with self.run(*command, "-factory") as factories, self.run(*command) as jobs:
            yield from queues.LONG.read([factories, jobs], self.read_options)

    @property
    def _queue_tool(self) -> str:
        return "condor_q"

    def fetch_rules(self, cursor: Cursor, now: datetime) -> Iterator[Listing | InputError]:
        """Yield the rules in what can be fetched. Quotas and shares depend on the settings and the slots."""
        if not self.rules:
            return
        failed = set()
        with ExitStack() as stack:
            outputs = []
            for subject, command in RULE_COMMANDS.items():
                try:
                    outputs.append(stack.enter_context(self.run(*command)))
                except InputError as error:
                    failed.add(subject)
                    yield error
            # A pool of pilots may have no slots for a while.
            listings = pool.read([output for output in outputs if output.head.strip()], "UTC", None)
        yield from (
            listing for listing in listings if listing.topic in ("scheduler", "nodes") or not failed - {"priorities"}
        )


class HistoryFiles(FollowedSource, _Pool):
    example = """\
- name: pool-files
  type: htcondor-files
  path: /var/lib/condor/spool/history   # or an epoch history, or the PER_JOB_HISTORY_DIR
"""
    formats = (formats.LONG, formats.JSON)

    type: Literal["htcondor-files"]
    rules: bool = False
    """Whether each harvest also fetches the rules of the pool that HTCondor's tools talk to."""
    watch_queue: bool = False
    """Whether to read the running and waiting jobs of the schedd that condor_q talks to."""

    def framing(self, format: Format, log: Input) -> Framing | None:
        # A per-job file has no banner, and appears whole by a rename.
        if format is formats.JSON or _PER_JOB_FILE.search(log.name):
            return None
        return Framing(formats.whole_ads)


class History(_Pool):
    """Harvests one schedd with `condor_history`.

    A job enters the history when it leaves the queue, which may be days after it ended. So the cursor is not a time but
    the newest record seen, and `condor_history` reads back only as far as that.
    """

    example = """\
- name: pool
  type: htcondor
  # ssh: accounting@submit.example.org  # without it, condor_history runs here
  # ce: true                            # an HTCondor-CE
"""

    type: Literal["htcondor"]
    ce: bool = False
    """Ask an HTCondor-CE, with condor_ce_history."""
    epochs: bool = False
    """Read the epoch history too, which has a record for each run of a job that ran more than once."""
    rules: bool = True
    """Whether each harvest also fetches the pool's scheduling rules. A CE has none."""

    @classmethod
    def on_this_host(cls) -> Iterator[dict[str, Any]]:
        if shutil.which("condor_history"):
            yield tool_settings(("condor_history", "condor_q", "condor_status"), ("CONDOR_CONFIG",))

    def check(self) -> str:
        # Each history is tried. That of the jobs comes last, and is the one reported.
        for options in self._histories.values():
            newest = self._newest(options)
        if newest is None:
            return f"{self._tool} answers, but its history is empty"
        return f"{self._tool} answers; the newest job is {newest[0]}.{newest[1]}"

    def fetch(self, cursor: Cursor, now: datetime) -> Iterator[Fetched]:
        for history, options in self._histories.items():
            last = cursor.get(history)
            newest = self._newest(options)
            if newest is None or newest == last:
                continue
            gap = None
            if last:
                choice = ["-since", _matching(last)]
                if self._newest([*options, "-constraint", _matching(last)]) is None:
                    gap = (
                        f"job {last[0]}.{last[1]}, the last one harvested, has been rotated out of the history, "
                        "and later ones may have been too; harvest more often, or raise MAX_HISTORY_ROTATIONS"
                    )
            else:
                choice = ["-constraint", _ended_since(self.since)] if self.since else []
            cursor = cursor | {history: newest}
            yield Fetched(self._batches(*options, *choice), cursor, gap)

    def fetch_again(self, since: datetime, until: datetime) -> Iterator[Batch]:
        for options in self._histories.values():
            yield from self._batches(*options, "-constraint", _ended_since(since))

    def inventory(self) -> Iterable[Host]:
        if self.ce:
            return ()
        with self.run("condor_status", "-long", "-attributes", ",".join(inventories.ATTRIBUTES)) as output:
            return list(inventories.read(output))

    def fetch_rules(self, cursor: Cursor, now: datetime) -> Iterator[Listing | InputError]:
        if not self.ce:
            yield from super().fetch_rules(cursor, now)

    @property
    def _tool(self) -> str:
        return "condor_ce_history" if self.ce else "condor_history"

    @property
    def _queue_tool(self) -> str:
        return "condor_ce_q" if self.ce else "condor_q"

    @property
    def _histories(self) -> dict[str, list[str]]:
        """The options that select each history. Epochs come first, since a job's final record knows more."""
        return {"epochs": ["-epochs"], "jobs": []} if self.epochs else {"jobs": []}

    def _newest(self, options: list[str]) -> list[int] | None:
        """Return the values of `_KEY` in the newest record that `options` select, or None if there is none."""
        with self.run(self._tool, *options, "-limit", "1", "-af", *_KEY, failure=_READ_FAILURE) as output:
            found = _KEY_LINE.search(output.head)
            if not found and "undefined" in output.head:
                raise InputError(f"{output.name}: the newest record lacks one of {', '.join(_KEY)}")
        return [int(number) for number in found[0].split()] if found else None

    def _batches(self, *options: str) -> Iterator[Batch]:
        attributes = ",".join(ATTRIBUTES)
        with self.run(self._tool, *options, "-long", "-attributes", attributes, failure=_READ_FAILURE) as output:
            yield from formats.LONG.read([output], self.read_options)


def _matching(key: list[int]) -> str:
    """Return the ClassAd expression that selects the record with this key."""
    return " && ".join(f"{name} == {value:d}" for name, value in zip(_KEY, key, strict=True))


def _ended_since(instant: datetime) -> str:
    return f"EnteredCurrentStatus >= {int(instant.timestamp())} || EpochWriteDate >= {int(instant.timestamp())}"


SOURCES = [History, HistoryFiles]
