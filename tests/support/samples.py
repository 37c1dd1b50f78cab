"""Made-up files for the contract suite. Each back end lists its own in `tests/adapters/<name>/samples.py`."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path


@dataclass(frozen=True)
class Sample:
    """`content` holds `jobs` finished jobs. `broken` is the same with one unreadable record more."""

    name: str
    format: str
    content: str | bytes
    jobs: int
    broken: str | bytes
    broken_position: int

    @property
    def data(self):
        return self.content.encode() if isinstance(self.content, str) else self.content


def all_samples():
    files = sorted((Path(__file__).parents[1] / "adapters").glob("*/samples.py"))
    modules = [import_module(f"tests.adapters.{file.parent.name}.samples") for file in files]
    return [sample for module in modules for sample in module.SAMPLES]
