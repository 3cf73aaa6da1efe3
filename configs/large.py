"""The recipe of the large weights, on a frozen DINOv2. The values are in `dqpfp_jax/recipes.py`."""

from ml_collections import ConfigDict

from dqpfp_jax import recipes


def get_config() -> ConfigDict:
    return recipes.large()
