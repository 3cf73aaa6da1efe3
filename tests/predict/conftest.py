import dataclasses

import pytest

from dqpfp_jax import Predictor
from dqpfp_jax.weights import load_weights
from tests.samples import FIRST_STARTER


@pytest.fixture(scope="package")
def small_weights():
    """The starter's variables on a small input, marked as trained on either polarity and without depth."""
    training = {"config": {"degrade": {"inversion": 0.5, "none": 0.2}}}
    return dataclasses.replace(load_weights(FIRST_STARTER), image_size=64, training=training)


@pytest.fixture(scope="package")
def predictor(small_weights):
    return Predictor(small_weights)
