"""Refuses a config that cannot train, before any time is spent on it."""

import math
from collections.abc import Callable, Collection
from typing import Any

from ml_collections import ConfigDict

from dqpfp_jax import recipes
from dqpfp_jax.data.degradations import DEGRADATIONS
from dqpfp_jax.data.remixes import REMIXES
from dqpfp_jax.errors import InputError
from dqpfp_jax.losses import LOSSES
from dqpfp_jax.models.layers import ACTIVATIONS
from dqpfp_jax.models.networks import NETWORKS
from dqpfp_jax.ops.formulation import FORMULATIONS

Rule = tuple[Callable[[Any], Any], str]
LARGEST_IMAGE_SIZE = 2048
PROBABILITY: Rule = (lambda value: 0 <= value <= 1), "a probability from 0 to 1"


def _one_of(choices: Collection[str]) -> Rule:
    return (lambda value: value in choices), f"one of {', '.join(choices)}"


def _at_least(least: int) -> Rule:
    return (lambda value: least <= value < math.inf), f"{least} or more"


RULES: dict[str, Rule] = {
    "network": _one_of(NETWORKS),
    "model.activation": _one_of(ACTIVATIONS),
    "loss": _one_of(LOSSES),
    "side_loss": _one_of(LOSSES),
    "dtype": _one_of(("float32", "bfloat16")),
    "precision": _one_of(("default", "high", "highest")),
    "ops": _one_of(FORMULATIONS),
    "image_size": (
        lambda size: size % 16 == 0 and 32 <= size <= LARGEST_IMAGE_SIZE,
        f"a multiple of 16 from 32 to {LARGEST_IMAGE_SIZE}",
    ),
    "seed": (lambda seed: 0 <= seed < 2**32, "from 0 to 2**32 - 1"),
    "batch_size": (lambda size: size >= 2, "2 or more, since BatchNorm turns a single pooled picture into a constant"),
    "data.holdout": (lambda share: 0 <= share < 1, "a share from 0 up to 1"),
    **dict.fromkeys(("epochs", "accumulation", "log_every", "data.scenes_per_epoch", "data.test_scenes"), _at_least(1)),
    "checkpoint_seconds": _at_least(0),
    "optimiser.learning_rate": (lambda rate: 0 < rate < math.inf, "above 0"),
    "optimiser.decay_factor": (lambda factor: 0 < factor <= 1, "above 0 and at most 1"),
    "optimiser.decay_epochs": _at_least(1),
    **dict.fromkeys(("optimiser.warmup_steps", "optimiser.decay_power", "optimiser.clip"), _at_least(0)),
    "optimiser.backbone_factor": _at_least(0),
    **{f"remix.{name}": PROBABILITY for name in REMIXES},
    **{f"degrade.{name}": PROBABILITY for name in DEGRADATIONS},
}


def check_config(config: ConfigDict) -> None:
    for name, value in recipes.fields(config).items():
        if name in RULES and not RULES[name][0](value):
            raise InputError(f"config.{name} must be {RULES[name][1]}, not {value!r}")
    if config.batch_size % config.accumulation or config.batch_size < 2 * config.accumulation:
        raise InputError(
            f"config.accumulation={config.accumulation} must cut the batch of {config.batch_size} into equal parts"
            " of two pictures or more"
        )
