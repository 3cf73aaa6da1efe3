"""A network that compiles in a second, for tests of the code around the networks."""

from typing import ClassVar

import jax.numpy as jnp
from flax import linen as nn

from dqpfp_jax import recipes
from dqpfp_jax.models.interface import Execution, Mode, Output, logit_map
from dqpfp_jax.models.layers import Conv, ConvBN, SeparableConv


class Tiny(nn.Module):
    activation: str = "rrelu"

    pretrained: ClassVar = {}

    @nn.compact
    def __call__(self, rgb, depth, *, train, execution=Execution()):
        mode = Mode.of(self, train, execution)
        x = ConvBN(8, 3, self.activation, stride=2, name="stem")(jnp.concatenate([rgb, depth], -1), mode)
        x = mode.run(SeparableConv(8, self.activation, name="block"), x)
        return Output(logit_map(Conv(1, name="logit")(x), rgb), (), {})


def get_config():
    """Twelve steps of the tiny network on generated scenes."""
    config = recipes.dqpfp()
    with config.unlocked():
        del config.model
        config.model = {"activation": "rrelu"}
    changes = {"network": "Tiny", "image_size": 32, "batch_size": 4, "epochs": 6, "log_every": 5}
    return recipes.override(
        config, changes | {"data.scenes_per_epoch": 8, "data.test_scenes": 11, "optimiser.learning_rate": 0.03}
    )
