"""Either paper's ablations, as `--config=configs/ablations.py:NAME`. The table is in `dqpfp_jax/recipes.py`."""

from ml_collections import ConfigDict

from dqpfp_jax import recipes


def get_config(name: str = "") -> ConfigDict:
    return recipes.recipe(name)
