"""DQPFPNet from pictures without depth: the recipe of the starter weights. The values are in `dqpfp_jax/recipes.py`."""

from ml_collections import ConfigDict

from dqpfp_jax import recipes


def get_config() -> ConfigDict:
    return recipes.starter()
