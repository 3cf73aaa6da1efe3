"""Settings and fixtures that every test shares."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "2"
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real pictures that DQPFP_TEST_DATA names."""
    if "DQPFP_TEST_DATA" not in os.environ:
        pytest.skip("DQPFP_TEST_DATA is not set")
    return Path(os.environ["DQPFP_TEST_DATA"]).resolve()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps decoded datasets out of the user's own cache."""
    os.environ["DQPFP_CACHE"] = str(tmp_path_factory.mktemp("cache"))
