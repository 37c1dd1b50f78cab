import pytest

from gridharvest.adapters.backends.slurm.sources import ENDED_STATES, FIELDS
from gridharvest.harvester.configuration.model import load_configuration
from tests.support.docs import code_blocks


def test_the_documented_dump_is_the_one_that_a_harvest_asks_for():
    (command,) = (block for block in code_blocks("docs/sources/slurm.md", "sh") if "sacct --allusers" in block)
    assert {f"--format={FIELDS}", f"--state={ENDED_STATES}"} <= set(command.split())


@pytest.mark.parametrize(("page", "count"), [("slurm", 3), ("htcondor", 4)])
def test_the_example_configurations_are_valid(tmp_path, page, count):
    (example,) = code_blocks(f"docs/sources/{page}.md", "yaml")
    (tmp_path / "gridharvest.yaml").write_text(example)
    assert len(load_configuration(tmp_path / "gridharvest.yaml").sources) == count
