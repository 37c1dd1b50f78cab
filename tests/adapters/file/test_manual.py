import pytest
import yaml

from tests.adapters.apel.samples import MESSAGE
from tests.adapters.arc.samples import DUMP, database
from tests.adapters.lsf.samples import LOG as LSF
from tests.adapters.pbs.samples import LOG as PBS
from tests.adapters.sge.samples import LOG as SGE
from tests.support.docs import code_blocks
from tests.support.sources import harvest

pytestmark = pytest.mark.long

TWO_JOBS = {"pbs": PBS, "sge": SGE, "lsf": LSF, "apel": MESSAGE, "log-files": "nr,seconds\n1,5\n2,6\n"}


@pytest.mark.parametrize("page", [*TWO_JOBS, "arc"])
def test_the_settings_on_each_page_harvest(store, page):
    (block,) = code_blocks(f"docs/sources/{page}.md", "yaml")
    (source,) = yaml.safe_load(block)["sources"]
    (store.folder / "log").write_bytes(TWO_JOBS[page].encode() if page in TWO_JOBS else database(DUMP))
    assert harvest(store, source | {"path": "log"}).added == 2
