"""A scratch store, driven through the public API."""

import subprocess
import sys
from contextlib import chdir
from datetime import UTC, datetime
from threading import current_thread, main_thread

from click.testing import CliRunner

import gridharvest
from gridharvest.cli.main import main


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def run_cli(*arguments, cwd=".", input=None, **process_options):
    """Run the command, and return its `returncode`, `stdout` and `stderr`.

    Loading the libraries takes longer than most commands, so it runs in this process unless it needs one of its own.
    """
    words = list(map(str, arguments))
    if process_options or words[0] in ("daemon", "probe") or current_thread() is not main_thread():
        command = [sys.executable, "-m", "gridharvest", *words]
        return subprocess.run(command, cwd=cwd, input=input, capture_output=True, text=True, **process_options)
    with chdir(cwd):
        result = CliRunner().invoke(main, words, input=input, catch_exceptions=False)
    return subprocess.CompletedProcess(words, result.exit_code, result.stdout, result.stderr)


class Store:
    def __init__(self, folder):
        self.folder = folder
        self.path = folder / "jobs.duckdb"

    def load(self, *paths, **options):
        return gridharvest.import_files(paths, self.path, **options)

    def load_text(self, content, name="input.log", **options):
        file = self.folder / name
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return self.load(file, **options)

    def connect(self):
        return gridharvest.connect(self.path)

    def rows(self, query):
        with self.connect() as connection:
            result = connection.sql(query)
            return [dict(zip(result.columns, row, strict=True)) for row in result.fetchall()]

    def value(self, query):
        (row,) = self.rows(query)
        (value,) = row.values()
        return value

    def jobs(self):
        return self.rows("FROM jobs ORDER BY job_id, attempt, submitted_at")

    def job(self, job_id=None):
        """The one job with this id, or the only job."""
        (job,) = (job for job in self.jobs() if job_id in (None, job["job_id"]))
        return job

    def cli(self, *arguments, **options):
        return run_cli(*arguments, "--store", self.path, cwd=self.folder, **options)


def assert_has(row, **expected):
    assert {name: row[name] for name in expected} == expected
