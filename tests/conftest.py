import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture
def store(tmp_path):
    from tests.support.store import Store

    return Store(tmp_path)


@pytest.fixture(autouse=True)
def no_earlier_secrets():
    """A process masks every secret that it has used, and one test's short token would blot another's messages."""
    from gridharvest.adapters import masking

    masking._spellings.clear()
