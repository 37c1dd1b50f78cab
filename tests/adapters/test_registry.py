import subprocess
import sys


def test_importing_files_loads_nothing_that_only_live_sources_need():
    script = """
import sys
import gridharvest.harvester.importing.jobs
from gridharvest.adapters.registry import formats
formats()
print(sorted({"pydantic", "requests"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
