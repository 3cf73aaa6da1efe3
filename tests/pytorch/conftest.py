import functools

import pytest

from dqpfp_jax import recipes
from dqpfp_jax.models.networks import random_variables
from dqpfp_jax.settings import network_of


@pytest.fixture(scope="session")
def fresh():
    """A recipe's network and its variables before training."""

    @functools.cache
    def build(name):
        network = network_of(recipes.recipe(name))
        return network, random_variables(network, seed=0)

    return build
