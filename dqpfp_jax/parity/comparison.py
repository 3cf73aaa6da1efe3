"""Runs JAX and the twin on the same weights, pictures and RReLU slopes, and measures how far they differ."""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import torch
from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict
from torch import Tensor, nn

from dqpfp_jax import recipes
from dqpfp_jax.config.building import loss_of, network_of
from dqpfp_jax.config.checks import check_config
from dqpfp_jax.losses import require_loss
from dqpfp_jax.models.contract import Variables, is_inside, pretrained_modules, require_contract
from dqpfp_jax.models.networks import classes_in
from dqpfp_jax.ops.formulation import formulation
from dqpfp_jax.parity import flax_side
from dqpfp_jax.parity.differences import (
    Arrays,
    Check,
    by_module,
    norm_of,
    of_range,
    of_range_in_any_layout,
    of_whole_norm,
)
from dqpfp_jax.parity.flax_side import Recording, Step
from dqpfp_jax.parity.inputs import Pictures, generated_batch, lifelike_variables
from dqpfp_jax.parity.table import as_json, as_table, first_divergence
from dqpfp_jax.parity.twin_loss import OwnTwinLoss, total_twin_loss
from dqpfp_jax.parity.twin_side import record_twin
from dqpfp_jax.pytorch.layers import Saliency
from dqpfp_jax.pytorch.pairs import OwnTwin, Pair
from dqpfp_jax.weights import Weights

FLOAT32_TOLERANCE = 1e-4
FLOAT64_TOLERANCE = 1e-8
ADAM_STEPS = 3
UNCLIPPED_NORM = "(norm)"
DROPOUT_NOTE = "Dropout was switched off on both sides."
VARIANCE_NOTE = "Flax's own BatchNorm keeps a biased running variance, so the twin's was made to as well."


@dataclasses.dataclass(frozen=True)
class Comparison:
    """The result of `compare`. Printing it gives the table of `dqpfp parity`."""

    checks: list[Check]
    notes: list[str]

    @property
    def ok(self) -> bool:
        """Whether every difference is within its tolerance."""
        return first_divergence(self.checks) is None

    def as_json(self) -> dict[str, Any]:
        return as_json(self.checks, self.notes)

    def __str__(self) -> str:
        return as_table(self.checks, self.notes)


def compare(
    config: ConfigDict,
    weights: Weights | None = None,
    *,
    twin: OwnTwin = None,
    twin_loss: OwnTwinLoss = None,
    twin_side_loss: OwnTwinLoss = None,
) -> Comparison:
    """Compares a Flax network with its PyTorch twin, in evaluation and in training, at the config's sizes.

    If you pass `weights`, their network is used instead of the config's.
    """
    check_config(config)
    network, loss = (
        weights.network if weights else network_of(config),
        total_twin_loss(config, twin_loss, twin_side_loss),
    )
    if classes_in(network):
        require_contract(network, config.image_size)
    for field in recipes.LOSS_FIELDS:
        require_loss(loss_of(config[field]), (config.batch_size, config.image_size, config.image_size))
    pair = Pair(network, config.image_size, twin)
    variables = weights.variables if weights else lifelike_variables(network, config, pair.own_twin)
    evaluation = compare_evaluation(pair, variables, config)
    training = compare_training(pair, variables, config, loss)
    return Comparison([evaluation, *training.checks], training.notes)


def compare_evaluation(pair: Pair, variables: Variables, config: ConfigDict) -> Check:
    """In float32, as a network is used."""
    twin, pictures = pair.to_twin(variables), Pictures.generate(config.batch_size, config.image_size, config.seed)
    with jax.default_matmul_precision("highest"), formulation(config.ops):
        ours = flax_side.evaluation(pair.network, variables, pictures.rgb, pictures.depth)
    with torch.no_grad():
        output, theirs = record_twin(twin, ours.inputs)
    return Check("evaluation", "float32", FLOAT32_TOLERANCE, _activation_errors(pair, ours, output, theirs))


def compare_training(
    pair: Pair, variables: Variables, config: ConfigDict, loss: Callable[[Saliency, Tensor], Tensor]
) -> Comparison:
    """In float64, since float32 rounding flips ReLUs, and Adam turns a gradient of pure rounding into a full step."""
    batch, clip = generated_batch(config.batch_size, config.image_size, config.seed), config.optimiser.clip
    mask = Pictures.of(batch, "float64").for_twin()[2]
    twin = pair.to_twin(variables).double().train()
    adam = _twin_adam(pair, twin, variables["params"], config.optimiser)
    errors: dict[str, dict[str, float]] = {}
    with (
        jax.default_device(flax_side.float64_device()),
        jax.enable_x64(),
        jax.default_matmul_precision("highest"),
        formulation(config.ops),
    ):
        for step in flax_side.training(pair.network, variables, batch, config, ADAM_STEPS):
            ours = step.recording
            biased = [pair.module_name(path) for path in ours.stock_batch_norms]
            output, theirs = record_twin(twin, ours.inputs, ours.rrelu_seed, biased)
            twin_loss = loss(output, mask)
            twin_loss.backward()
            if not errors:
                modules = list(theirs)
                errors = {
                    "training": _activation_errors(pair, ours, output, theirs),
                    "statistics": _statistics_errors(pair, step.variables, twin, modules),
                    "loss": {"loss": of_range(np.asarray(step.loss), twin_loss.detach().numpy())},
                    "gradients": _gradient_errors(pair, step, twin, clip, modules[::-1]),
                }
            if clip:
                nn.utils.clip_grad_value_(twin.parameters(), clip)
            adam.step()
            adam.zero_grad()
        del adam
        errors["adam"] = _weight_errors(pair, step.variables, twin, variables, modules)
    notes = [DROPOUT_NOTE] * (pair.own_twin is not None) + [VARIANCE_NOTE] * bool(biased)
    return Comparison([Check(name, "float64", FLOAT64_TOLERANCE, each) for name, each in errors.items()], notes)


def _twin_adam(pair: Pair, twin: nn.Module, params: Any, optimiser: ConfigDict) -> torch.optim.AdamW:
    """Backbones take a share of the rate, and only kernels decay."""
    backbones, settings = pretrained_modules(pair.network), {}
    for path, param in flatten_dict(params).items():
        rate = optimiser.learning_rate * (optimiser.backbone_factor if is_inside(path, backbones) else 1)
        settings[pair.links["params", *path].key] = rate, optimiser.weight_decay * (param.ndim > 1)
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in twin.named_parameters():
        groups.setdefault(settings.get(name, (optimiser.learning_rate, 0)), []).append(parameter)
    return torch.optim.AdamW(
        [{"params": each, "lr": rate, "weight_decay": decay} for (rate, decay), each in groups.items()]
    )


def _activation_errors(pair: Pair, ours: Recording, output: Saliency, theirs: Arrays) -> dict[str, float]:
    outputs = {pair.module_name(path): each for path, each in ours.outputs.items()}
    errors = {name: of_range_in_any_layout(outputs[name], each) for name, each in theirs.items() if name in outputs}
    for index, (one, other) in enumerate(itertools.zip_longest(ours.maps, [output.logits, *output.side_logits])):
        error = math.inf if one is None or other is None else of_range(one, other.detach().numpy())
        errors[f"side_logits.{index - 1}" if index else "logits"] = error
    return errors


def _statistics_errors(pair: Pair, variables: Variables, twin: nn.Module, modules: list[str]) -> dict[str, float]:
    ours = pair.torch_arrays({name: tree for name, tree in variables.items() if name != "params"})
    theirs = twin.state_dict()
    return {
        module: max(of_range(ours[key], theirs[key].numpy()) for key in keys)
        for module, keys in by_module(ours, modules).items()
    }


def _gradient_errors(pair: Pair, step: Step, twin: nn.Module, clip: float, modules: list[str]) -> dict[str, float]:
    """The step shows its gradients clipped, and the norm that they had before. A frozen parameter's is zero."""
    ours, state = pair.torch_arrays({"params": step.first_gradients()}), twin.state_dict(keep_vars=True)
    keys = pair.torch_arrays({"params": step.variables["params"]})
    theirs = {key: np.zeros(state[key].shape) if state[key].grad is None else state[key].grad.numpy() for key in keys}
    norm_error = of_range(np.asarray(step.gradient_norm), np.asarray(norm_of(theirs.values())))
    if clip:
        theirs = {key: gradient.clip(-clip, clip) for key, gradient in theirs.items()}
    ours |= {key: np.zeros(gradient.shape) for key, gradient in theirs.items() if key not in ours}
    return of_whole_norm(ours, theirs, norm_of(theirs.values()), modules) | {UNCLIPPED_NORM: norm_error}


def _weight_errors(
    pair: Pair, variables: Variables, twin: nn.Module, initial: Variables, modules: list[str]
) -> dict[str, float]:
    """Relative to how far Adam moved the weights. Their own size would hide a wrong step."""
    ours, state = pair.torch_arrays({"params": variables["params"]}), twin.state_dict()
    theirs = {key: state[key].numpy() for key in ours}
    moved = norm_of(theirs[key] - start for key, start in pair.torch_arrays({"params": initial["params"]}).items())
    return of_whole_norm(ours, theirs, moved, modules)
