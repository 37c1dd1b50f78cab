"""The real DIRAC of tests/servers/dirac."""

import json
import os
import subprocess
from pathlib import Path

import requests

from tests.support.running_server import SERVERS, addresses

FOLDER = SERVERS / "dirac"
PKI = FOLDER / "pki"
PYTHON = FOLDER / "env/bin/python"


def seed(*arguments):
    addresses("dirac")
    script = Path(__file__).parents[2] / "servers/dirac/seed.py"
    environment = os.environ | {
        "DIRACSYSCONFIG": str(FOLDER / "etc/https.cfg"),
        "X509_CERT_DIR": str(PKI / "certificates"),
        "REQUESTS_CA_BUNDLE": str(PKI / "ca.pem"),
    }
    done = subprocess.run([PYTHON, script, *map(str, arguments)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def ask(method, *arguments):
    form = {"method": method, "args": json.dumps(arguments)}
    tls = {"cert": str(PKI / "proxy.pem"), "verify": str(PKI / "ca.pem")}
    return requests.post(addresses("dirac")["https"], data=form, timeout=120, **tls).json()["Value"]


def source(protocol, job_group, **settings):
    return {
        "name": "grid",
        "type": "dirac",
        "url": addresses("dirac")[protocol],
        "proxy": str(PKI / "proxy.pem"),
        "ca": str(PKI / "certificates"),
        "where": {"JobGroup": job_group},
    } | settings
