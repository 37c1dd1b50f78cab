"""Find a server that its `tests/servers/<name>/up.sh` started."""

import json
import os
from pathlib import Path

from tests.support.shared import unavailable

SERVERS = Path(os.environ.get("GRIDHARVEST_SERVERS", "/srv/gridharvest-servers"))


def addresses(name):
    ready = SERVERS / name / "ready.json"
    if not os.access(ready, os.R_OK):
        unavailable(f"{name} is not running; start it with tests/servers/{name}/up.sh")
    return json.loads(ready.read_text())
