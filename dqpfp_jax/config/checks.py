"""Refuses a config that cannot train, before any time is spent on it."""

import math
from collections.abc import Callable, Collection
from typing import Any

from ml_collections import ConfigDict

from dqpfp_jax import recipes
from dqpfp_jax.config.building import as_record, loss_of, network_of
from dqpfp_jax.errors import InputError
from dqpfp_jax.losses import require_loss
from dqpfp_jax.models.contract import require_contract
from dqpfp_jax.models.layers import ACTIVATIONS
from dqpfp_jax.models.networks import LARGEST_IMAGE_SIZE, NETWORKS
from dqpfp_jax.ops.formulation import FORMULATIONS
from dqpfp_jax.scores import SCORES
from dqpfp_jax.synthetic.compositions import COMPOSITIONS
from dqpfp_jax.synthetic.degradations import DEGRADATIONS
from dqpfp_jax.synthetic.remixes import REMIXES

Rule = tuple[Callable[[Any], Any], str]
PROBABILITY: Rule = (lambda value: 0 <= value <= 1), "a probability from 0 to 1"


def _one_of(choices: Collection[str]) -> Rule:
    return (lambda value: value in choices), f"one of {', '.join(choices)}"


def _at_least(least: int) -> Rule:
    return (lambda value: least <= value < math.inf), f"{least} or more"


RULES: dict[str, Rule] = {
    "dtype": _one_of(("float32", "bfloat16")),
    "precision": _one_of(("default", "high", "highest")),
    "ops": _one_of(FORMULATIONS),
    "steps_per_dispatch": _at_least(1),
    "data.keep_on": _one_of(("auto", "device", "host")),
    "image_size": (lambda size: 8 <= size <= LARGEST_IMAGE_SIZE, f"from 8 to {LARGEST_IMAGE_SIZE}"),
    "seed": (lambda seed: 0 <= seed < 2**32, "from 0 to 2**32 - 1"),
    "batch_size": (lambda size: size >= 2, "2 or more, since BatchNorm turns a single pooled picture into a constant"),
    "data.holdout": (lambda share: 0 <= share < 1, "a share from 0 up to 1"),
    **dict.fromkeys(("epochs", "accumulation", "log_every", "data.scenes_per_epoch", "data.test_scenes"), _at_least(1)),
    "checkpoint_seconds": _at_least(0),
    "optimiser.learning_rate": (lambda rate: 0 < rate < math.inf, "above 0"),
    "optimiser.decay_factor": (lambda factor: 0 < factor <= 1, "above 0 and at most 1"),
    "optimiser.decay_epochs": _at_least(1),
    **dict.fromkeys(("optimiser.warmup_steps", "optimiser.decay_power", "optimiser.clip"), _at_least(0)),
    **dict.fromkeys(("optimiser.backbone_factor", "optimiser.weight_decay", "side_weight"), _at_least(0)),
    **dict.fromkeys(("gate_weight", "data.workers"), _at_least(0)),
    "degrade_severely": PROBABILITY,
    **{f"compose.{name}": PROBABILITY for name in COMPOSITIONS},
    "optimiser.average": (lambda decay: 0 <= decay < 1, "from 0 up to 1, such as 0.999"),
    "validation.every_epochs": (lambda epochs: 0 < epochs < math.inf, "above 0"),
    "validation.score": _one_of(SCORES),
    "validation.patience": _at_least(0),
    **{f"remix.{name}": PROBABILITY for name in REMIXES},
    **{f"degrade.{name}": PROBABILITY for name in DEGRADATIONS},
}
PAPERS_RULES: dict[str, Rule] = {
    "image_size": (lambda size: size % 16 == 0 and size >= 32, "a multiple of 16, and 32 or more"),
    "model.activation": _one_of(ACTIVATIONS),
}


def check_config(config: ConfigDict) -> None:
    """It starts no JAX computation, so it can come before the process is set up."""
    if missing := [name for name in recipes.dqpfp().to_dict() if name not in config]:
        raise InputError(f"the config lacks {', '.join(missing)}. Start from a recipe, such as recipes.dqpfp().")
    _apply(RULES, recipes.fields(config))
    as_record(config)
    if config.validation.patience and not (config.data.validation or config.data.holdout):
        raise InputError("config.validation.patience needs config.data.validation or config.data.holdout")
    if (composed := math.fsum(config.compose.values())) > 1:
        raise InputError(f"the shares in config.compose must add up to 1 or less, not {composed:g}")
    if config.data.rooms and not (config.compose.room or config.compose.table):
        raise InputError("config.data.rooms needs config.compose.room, the share of scenes that are set in them")
    if config.partial_start and not config.initial_weights:
        raise InputError("config.partial_start needs config.initial_weights")
    if isinstance(network := network_of(config), tuple(NETWORKS.values())):
        _apply(
            PAPERS_RULES, {"image_size": config.image_size, "model.activation": getattr(network, "activation", "relu")}
        )
    if config.batch_size % config.accumulation or config.batch_size < 2 * config.accumulation:
        raise InputError(
            f"config.accumulation={config.accumulation} must cut the batch of {config.batch_size} into equal parts"
            " of two pictures or more"
        )


def check_code(config: ConfigDict) -> None:
    """Traces the network and the losses."""
    require_contract(network_of(config), config.image_size)
    for field in recipes.LOSS_FIELDS:
        require_loss(loss_of(config[field]), (config.batch_size, config.image_size, config.image_size))


def _apply(rules: dict[str, Rule], values: dict[str, Any]) -> None:
    for name, value in values.items():
        if name in rules and not rules[name][0](value):
            raise InputError(f"config.{name} must be {rules[name][1]}, not {value!r}")
