"""Make reports, site files, site figures and forecasts, each in a process that takes its memory with it."""

import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from gridharvest.common.access import give_result_access
from gridharvest.common.atomic_files import make_folder, replace_durably
from gridharvest.harvester.configuration.scheduling import Refresh
from gridharvest.store.files.sidecars import work_folder


@dataclass(frozen=True)
class Task:
    """A file to keep fresh, and the `command` that writes it: report, calibrate or metrics.

    Another `module` is run in place of the command line, and needs no command.
    """

    command: str | None
    settings: Refresh
    options: tuple[str, ...] = ()
    longest_s: float = 4 * 3600
    module: str = "gridharvest"

    @property
    def name(self) -> str:
        return f"{self.command} {self.settings.out}"

    @property
    def every(self) -> timedelta:
        return self.settings.every or timedelta(days=1)

    def is_overdue(self) -> bool:
        """Return whether the file is missing or older than its interval, as it may be when the daemon starts."""
        try:
            age_s = time.time() - self.settings.out.stat().st_mtime
        except OSError:
            return True
        return not self.settings.cron and age_s > self.every.total_seconds()


class Refreshing:
    """One run of a task, which starts at once. The old file stays until the new one is whole."""

    def __init__(self, task: Task, store: Path) -> None:
        self.task = task
        self._store = store
        self._began = time.monotonic()
        with ExitStack() as stack:
            make_folder(task.settings.out.resolve().parent, store)
            folder = stack.enter_context(work_folder(task.settings.out))
            self._draft = folder / task.settings.out.name
            self._messages = folder / "messages.log"
            command = [sys.executable, "-m", task.module, *filter(None, [task.command])]
            command += [f"--store={store}", f"--out={self._draft}", *task.options]
            if task.settings.site:
                command.append(f"--site={task.settings.site}")
            with self._messages.open("wb") as messages:
                self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=messages, stderr=messages)
            self._cleanup = stack.pop_all()

    def is_over(self) -> bool:
        """Return whether the process has ended or has run out of time."""
        return self._process.poll() is not None or time.monotonic() - self._began > self.task.longest_s

    def finish(self) -> None:
        """Put the file in its place, or raise OSError with the reason why there is none."""
        try:
            if self._process.poll() != 0:
                last_words = self._messages.read_text(errors="replace").strip().splitlines()[-1:]
                raise ChildProcessError(last_words[0] if last_words else "it was killed or took too long")
            give_result_access(self._draft, self.task.settings.out, self._store)
            replace_durably(self._draft, self.task.settings.out.resolve())
        finally:
            self.cancel()

    def cancel(self) -> None:
        """End the process, and delete what it has written."""
        self._process.kill()
        self._process.wait()
        self._cleanup.close()
