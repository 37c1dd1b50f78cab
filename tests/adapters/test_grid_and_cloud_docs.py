import pytest

from gridharvest.harvester.configuration.model import load_configuration
from tests.support.docs import code_blocks


@pytest.mark.parametrize("page", ["dirac", "openstack", "opennebula"])
def test_the_examples_of_grids_and_clouds_are_valid(tmp_path, page):
    examples = code_blocks(f"docs/sources/{page}.md", "yaml")
    assert examples
    for example in examples:
        (tmp_path / "gridharvest.yaml").write_text(example)
        sources = load_configuration(tmp_path / "gridharvest.yaml").chosen_sources(())
        assert len(sources) == example.count("- name:")
