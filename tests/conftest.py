"""Settings and fixtures that every test shares."""

import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from dqpfp_jax.process import cpu_flags

os.environ["XLA_FLAGS"] = " ".join(cpu_flags())
os.environ["JAX_PLATFORMS"] = "cpu"
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_numpy_rank_promotion", "raise")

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
