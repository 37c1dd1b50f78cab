import json
import os
import shutil

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=50)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="Also run the tests that are marked long, as CI=true does.")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not (item.config.getoption("--all") or os.environ.get("CI") == "true"):
        pytest.skip("long; --all runs it")


@pytest.fixture
def store(tmp_path):
    from tests.support.store import Store

    return Store(tmp_path)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's store and what the command printed. Tests that write take a copy."""
    from tests.support.store import Store, run_cli

    folder = tmp_path_factory.mktemp("demo")
    result = run_cli("demo", "--out", folder, "--json")
    assert result.returncode == 0, result.stderr
    return Store(folder), json.loads(result.stdout)


@pytest.fixture(autouse=True)
def no_earlier_secrets():
    """A process masks every secret that it has used, and one test's short token would blot another's messages."""
    from gridharvest.adapters import masking

    masking._spellings.clear()


@pytest.fixture(scope="session", autouse=True)
def new_stores_begin_as_a_copy(tmp_path_factory):
    """Making a store's views takes longer than most tests, so it is done once. Other processes make their own."""
    from gridharvest.store import publication

    with publication.publishing(blank := tmp_path_factory.mktemp("blank") / "jobs.duckdb"):
        pass
    copy, migrate = publication._copy, publication.migrate

    def copy_or_blank(store, draft):
        copied = copy(store, draft)
        if not store.exists():
            shutil.copyfile(blank, draft)
        return copied

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(publication, "_copy", copy_or_blank)
        patch.setattr(
            publication, "migrate", lambda connection, store: migrate(connection, store) or not store.exists()
        )
        yield
