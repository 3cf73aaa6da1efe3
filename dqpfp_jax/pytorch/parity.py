"""Runs JAX and the twin on the same weights, pictures and RReLU slopes, and measures how far they differ."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax import Array
from ml_collections import ConfigDict
from torch import nn

from dqpfp_jax import losses
from dqpfp_jax.models.networks import Network, Variables
from dqpfp_jax.ops.formulation import formulation
from dqpfp_jax.optimiser import adam_update, initial_moments
from dqpfp_jax.pytorch import losses as twin_losses
from dqpfp_jax.pytorch.convert import to_twin, torch_arrays
from dqpfp_jax.pytorch.differences import Arrays, Check, by_module, norm_of, of_range, of_whole_norm
from dqpfp_jax.pytorch.recording import record_jax, record_twin, rrelu_seed
from dqpfp_jax.pytorch.specimens import Pictures

FLOAT32_TOLERANCE = 1e-4
FLOAT64_TOLERANCE = 1e-8
ADAM_STEPS = 3


def compare_evaluation(network: Network, variables: Variables, config: ConfigDict) -> Check:
    """In float32, as a network is used."""
    pictures = Pictures.generate(config.batch_size, config.image_size, config.seed)
    with jax.default_matmul_precision("highest"), formulation(config.ops):
        _, ours, _ = _record(network, variables, pictures)
    with torch.no_grad():
        _, theirs = record_twin(to_twin(network, variables), pictures)
    return Check("evaluation", "float32", FLOAT32_TOLERANCE, _activation_errors(ours, theirs))


def compare_training(network: Network, variables: Variables, config: ConfigDict) -> list[Check]:
    """In float64, since float32 rounding flips ReLUs, and Adam turns a gradient of pure rounding into a full step."""
    pictures = Pictures.generate(config.batch_size, config.image_size, config.seed, "float64")
    rate, clip, loss_names = config.optimiser.learning_rate, config.optimiser.clip, (config.loss, config.side_loss)
    twin = to_twin(network, variables).double().train()
    adam = torch.optim.Adam(twin.parameters(), rate)

    with jax.enable_x64(), jax.default_matmul_precision("highest"), formulation(config.ops):
        params, stats = (jax.tree.map(_to_float64, variables[kind]) for kind in ("params", "batch_stats"))
        moments = initial_moments(params)
        for step, key in enumerate(jax.random.split(jax.random.key(config.seed), ADAM_STEPS)):
            (loss, (ours, stats)), grads = _gradients(params, stats, pictures, key, network, config.remat, *loss_names)
            output, theirs = record_twin(twin, pictures, rrelu_seed(network, key))
            twin_loss = twin_losses.total_loss(output, pictures.for_twin()[2], *loss_names)
            twin_loss.backward()
            if step == 0:
                modules = list(theirs)
                errors = {
                    "training": _activation_errors(ours, theirs),
                    "statistics": _statistics_errors(stats, twin, modules),
                    "loss": {"loss": of_range(np.asarray(loss), twin_loss.detach().numpy())},
                    "gradients": _gradient_errors(grads, twin, modules[::-1]),
                }
            if clip:
                nn.utils.clip_grad_value_(twin.parameters(), clip)
            adam.step()
            adam.zero_grad()
            params, moments = _adam_update(params, grads, moments, learning_rate=rate, clip=clip)
            del grads  # for CFDNet, each such copy is most of a gigabyte

    del adam, moments
    errors["adam"] = _weight_errors(params, twin, variables["params"], modules)
    return [Check(name, "float64", FLOAT64_TOLERANCE, each) for name, each in errors.items()]


_to_float64 = functools.partial(np.asarray, dtype=np.float64)
_record = jax.jit(record_jax, static_argnums=0)
_adam_update = jax.jit(adam_update, static_argnames="clip", donate_argnames=("params", "moments"))


@functools.partial(jax.jit, static_argnums=(4, 5, 6, 7))
@functools.partial(jax.value_and_grad, has_aux=True)
def _gradients(
    params: Any, stats: Any, pictures: Pictures, key: Array, network: Network, remat: bool, loss: str, side_loss: str
) -> tuple[Array, tuple[dict[str, Array], Any]]:
    output, outputs, stats = record_jax(network, {"params": params, "batch_stats": stats}, pictures, key, remat)
    return losses.total_loss(output, jnp.squeeze(pictures.mask, -1), loss=loss, side_loss=side_loss), (outputs, stats)


def _activation_errors(ours: dict[str, Array], theirs: Arrays) -> dict[str, float]:
    return {name: of_range(np.asarray(ours[name]), output) for name, output in theirs.items() if name in ours}


def _statistics_errors(stats: Any, twin: nn.Module, modules: list[str]) -> dict[str, float]:
    ours, theirs = torch_arrays({"batch_stats": stats}), twin.state_dict()
    return {
        module: max(of_range(ours[key], theirs[key].numpy()) for key in keys)
        for module, keys in by_module(ours, modules).items()
    }


def _gradient_errors(grads: Any, twin: nn.Module, modules: list[str]) -> dict[str, float]:
    theirs = {
        name: np.zeros(parameter.shape) if parameter.grad is None else parameter.grad.numpy()
        for name, parameter in twin.named_parameters()
    }
    return of_whole_norm(torch_arrays({"params": grads}), theirs, norm_of(theirs.values()), modules)


def _weight_errors(params: Any, twin: nn.Module, initial_params: Any, modules: list[str]) -> dict[str, float]:
    """Relative to how far Adam moved the weights. Their own size would hide a wrong step."""
    theirs = {name: parameter.detach().numpy() for name, parameter in twin.named_parameters()}
    moved = norm_of(theirs[name] - start for name, start in torch_arrays({"params": initial_params}).items())
    return of_whole_norm(torch_arrays({"params": params}), theirs, moved, modules)
