"""Debian's Prometheus and its `promtool`."""

import re
import shutil
import subprocess
from contextlib import contextmanager

import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.support.daemons import wait_for
from tests.support.docs import ROOT
from tests.support.shared import unavailable

PACKAGED = ROOT / "packaging/prometheus"


def _program(name):
    return shutil.which(name) or unavailable(f"{name} is missing; it is in Debian's package prometheus")


def promtool(*arguments, text=None):
    """Fail with its words unless it finds no fault."""
    done = subprocess.run([_program("promtool"), *arguments], input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def series(text, name, *keys, **labels):
    """The values of the series of `gridharvest_<name>` that have these `labels`, by the label or labels `keys`."""
    found = {}
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            if sample.name == f"gridharvest_{name}" and labels.items() <= sample.labels.items():
                key = tuple(sample.labels[key] for key in keys)
                key = key[0] if len(key) == 1 else key
                assert key not in found, sample
                found[key] = sample.value
    return found


@contextmanager
def running_prometheus(folder, target):
    """Scrape `target` each second, and otherwise as shipped. Yields a function that calls its API."""
    shutil.copytree(PACKAGED, folder)
    configuration = folder / "prometheus.yml"
    shipped = configuration.read_text().replace("127.0.0.1:9477", target).replace("interval: 1m", "interval: 1s")
    configuration.write_text("global: {evaluation_interval: 1s}\n" + shipped)
    log = folder / "log"
    command = [_program("prometheus"), f"--config.file={configuration}", f"--storage.tsdb.path={folder}/data"]
    command.append("--web.listen-address=127.0.0.1:0")
    with log.open("w") as file, subprocess.Popen(command, stderr=file) as process:
        try:
            wait_for(lambda: "Server is ready" in log.read_text(), log.read_text)
            (address,) = re.findall(r'"Listening on" address=(\S+)', log.read_text())

            def call(path, **parameters):
                reply = requests.get(f"http://{address}/api/v1/{path}", parameters, timeout=60).json()
                assert reply["status"] == "success", (parameters, reply)
                return reply["data"]

            yield call
        finally:
            process.kill()
