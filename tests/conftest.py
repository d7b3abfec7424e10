import pytest
from hypothesis import settings

from tests.support.needs import SHARED_DATA, need

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    need(SHARED_DATA.is_dir(), "the public data sets are not in ../shared/data")
    return SHARED_DATA
