import pytest

from gridharvest.common.errors import SimulationError
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.site_files import read_site_file, write_site_file
from tests.simulator.paper import site_with
from tests.support.docs import code_blocks
from tests.support.random_sites import Draw

(EXAMPLE,) = code_blocks("docs/site-file.md", "yaml")


@pytest.fixture
def read(tmp_path):
    def read(old="", new=""):
        assert old in EXAMPLE
        (tmp_path / "site.yaml").write_text(EXAMPLE.replace(old, new))
        return read_site_file(tmp_path / "site.yaml")

    return read


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("c[01-04],g1", "c[01-04],g13", r"partitions\[1\].nodes: the site has no node or node type 'g13'"),
        ("nodes: c17", "nodes: C17", r"downtime\[1\].nodes: .* did you mean c17"),
        ("c[01-04],g1", "c[04-01]", "cannot read the node list"),
        ("c[01-04],g1", "c[1-99999][1-99999]", "far more nodes than the site has"),
        ("nodes: c17", "nodes: c17,c18", "c18: unknown key; inside { }, put quotes"),
        ("g[9-12]", "g[1-999999999999]", r"nodes\[2\].names: .* more than 2,000,000 nodes"),
        ("g[9-12]", "g[8-11]", "g8 is in the types a100 and h100"),
        ('"g[7-8]"', "g[7-8]", "put quotes around a node list"),
        ("nodes: [a100, h100]", "nodes: [g[1-8], h100]", "put quotes around a node list"),
        ("partition: debug", "partition: Debug", "not among the site's partitions; did you mean debug"),
        ("account: biology", "qos: high", "'high' is not among the site's qos"),
        ("account: biology", "account: biology, group: physics", "give only one"),
        ("{per: user, jobs: 2}", "{queue: gpu, jobs: 2}", "a cap written here is on debug"),
        ("theory, parent: physics", "theory, parent: fysics", r"accounts\[2\].parent: .* did you mean physics"),
        ("shares: 60", "parent: atlas", "physics > atlas > physics is a circle"),
        ("preempts: [normal]", "preempts: [urgent]", "urgent > urgent is a circle"),
        ("preempts: [normal]", "preempts: [low]", "'low' is not among"),
        ("name: theory", "name: atlas", "two accounts have the name 'atlas'"),
        ("tier: 0", "default: true", "batch is the default already"),
        ("gpus: 16}", "gpu: 16}", "did you mean gpus"),
        ("{cores: 3000}", "{resources: {matlap: 3}}", "did you mean matlab"),
        ("{cores: 3000}", "{resources: {memory_gib: 3}}", "have their own keys"),
        ("{scratch: 900}", "{GPUs: 4}", "have their own keys"),
        ("{matlab: 20}", "{scratch: 20}", "also a resource of the node type cpu"),
    ],
)
def test_a_mistake_is_named_with_its_line(read, old, new, message):
    line = EXAMPLE[: EXAMPLE.index(old)].count("\n") + 1
    with pytest.raises(SimulationError, match=rf"site.yaml, line {line}: .*{message}"):
        read(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("memory_gib: 256", "memory_gib: 256G"),
        ("memory_gib: 256", "memory_gib: 262144 MB"),
        ("memory_gib: 1T", "Memory_GiB: 1024"),
        ("[epyc, ib]", "epyc,ib"),
        ("preempts: [normal]", "preempts: normal"),
        ("preempt_mode: requeue", "preempt_mode: REQUEUE"),
        ("names: g[1-8]", 'names: ["g[1-8]"]'),
        ("nodes: c[01-04],g1", 'nodes: ["c[01-04],g1"]'),
        ("account: biology", "group: biology"),
        ("partition: debug", "Partition: debug"),
    ],
)
def test_other_spellings_mean_the_same(read, old, new):
    assert read(old, new) == read()


def test_slurm_s_words_and_plain_lists_are_understood(read):
    assert read("per: user, gpus", "per: Account, gpus").qos[0].limits[0].per == "group"
    assert read("{ann: 3, bob: 1}", "[ann, 007]").accounts[1].users == {"ann": 1, "007": 1}


@pytest.mark.parametrize("name", ["0123", "1.10", "no", "2026-01-01"])
def test_a_name_may_look_like_anything_else(read, tmp_path, name):
    for word, key in (("physics", "accounts"), ("debug", "partitions"), ("normal", "qos"), ("biology", "accounts")):
        site = read(word, name)
        assert name in [each.name for each in getattr(site, key)]
        assert rewritten(site, tmp_path) == site.model_dump()


def test_a_very_deep_tree_of_accounts_is_refused():
    accounts = [{"name": "0"}] + [{"name": str(level), "parent": str(level - 1)} for level in range(1, 20_000)]
    with pytest.raises(ValueError, match="at most 100 levels deep"):
        site_with(accounts=accounts)


def rewritten(site: Site, folder):
    write_site_file(site, folder / "written.yaml")
    return read_site_file(folder / "written.yaml").model_dump()


@pytest.mark.parametrize("seed", range(10))
def test_a_site_with_every_feature_is_read_as_it_was_written(tmp_path, seed):
    site = Draw(seed, 1).site()
    assert rewritten(site, tmp_path) == site.model_dump()


def test_what_was_changed_in_place_is_written(read, tmp_path):
    site = site_with()
    site.accounts.extend(read().accounts)
    site.scheduler.weights.age = 5
    site.licences["matlab"] = 2
    assert rewritten(site, tmp_path) == site.model_dump()
