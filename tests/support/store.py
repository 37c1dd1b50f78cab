"""A scratch store, driven through the public API."""

import subprocess
import sys
from datetime import UTC, datetime

import gridharvest


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def run_cli(*arguments, **options):
    """Run the real command in a process of its own."""
    command = [sys.executable, "-m", "gridharvest", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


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
