"""How a store is named. This imports nothing heavy, since every command's options need it."""

import os
from pathlib import Path

DEFAULT_STORE = Path("jobs.duckdb")
StorePath = str | os.PathLike[str]
