"""Flax's evaluation and the real training step, with each module's output kept and dropout off.

The outputs leave the compiled step as one more collection of variables, so the step itself is training's own.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from flax import linen as nn
from flax.traverse_util import flatten_dict
from jax import Array
from ml_collections import ConfigDict

from dqpfp_jax.datasets.dataset import Batch
from dqpfp_jax.errors import InputError
from dqpfp_jax.models.contract import Network, Variables, as_output, blank_inputs, forward
from dqpfp_jax.models.interface import Mode
from dqpfp_jax.models.layers import BatchNorm
from dqpfp_jax.training.loop import step_options
from dqpfp_jax.training.step import Progress, StepOptions, TrainState, lay_out, make_step, replicate

RECORDED = "recorded"
ADAM_FIRST_WEIGHT = 1 - 0.9  # Adam's first moment after one step, as a share of the gradient

Path = tuple[str, ...]


class Recording(NamedTuple):
    """What one pass took and gave."""

    inputs: tuple[np.ndarray, np.ndarray]
    maps: list[np.ndarray]  # the logits, then the side logits
    outputs: dict[Path, np.ndarray]
    rrelu_seed: np.ndarray | None
    stock_batch_norms: list[Path]

    @classmethod
    def of(cls, collection: Variables) -> "Recording":
        kinds: dict[str, dict[Path, Any]] = {"(output)": {}, "(seed)": {}, "(stock)": {}}
        for path, value in flatten_dict(jax.tree.map(np.array, collection)).items():
            kinds.setdefault(path[-1], {})[path[:-1]] = value
        seed = next(iter(kinds["(seed)"].values()), None)
        return cls(kinds["(inputs)"][()], kinds["(maps)"][()], kinds["(output)"], seed, list(kinds["(stock)"]))


class Step(NamedTuple):
    """The state is valid until the next step is asked for."""

    state: TrainState
    recording: Recording
    loss: float
    gradient_norm: float

    @property
    def variables(self) -> Variables:
        return {name: tree for name, tree in self.state.variables.items() if name != RECORDED}

    def first_gradients(self) -> Any:
        """As Adam took them, so clipped. It holds for the first step alone."""
        leaves, structure = jax.tree.flatten(self.state.params)
        vector = np.asarray(optax.tree_utils.tree_get(self.state.moments, "mu")) / ADAM_FIRST_WEIGHT
        parts = np.split(vector, np.cumsum([leaf.size for leaf in leaves])[:-1])
        return jax.tree.unflatten(
            structure, [part.reshape(leaf.shape) for part, leaf in zip(parts, leaves, strict=True)]
        )


def evaluation(network: Network, variables: Variables, rgb: np.ndarray, depth: np.ndarray) -> Recording:
    return Recording.of(_evaluation(network, variables, rgb, depth))


def float64_device() -> jax.Device:
    """A TPU has no float64, so its host's CPU runs the TPU's formulation."""
    if jax.default_backend() != "tpu":
        return jax.local_devices()[0]
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError as error:
        raise InputError("training is compared in float64, which a TPU lacks. Set JAX_PLATFORMS=tpu,cpu.") from error


def training(network: Network, variables: Variables, batch: Batch, config: ConfigDict, steps: int) -> Iterator[Step]:
    """Steps on one batch, in float64. Call it with 64-bit types enabled, and `float64_device` the default."""
    options = dataclasses.replace(step_options(config), augment=False, accumulation=1, dtype="float64")
    variables = jax.tree.map(lambda x: np.asarray(x, np.float64 if x.dtype.kind == "f" else x.dtype), variables)
    shapes = _training_pass.eval_shape(network, variables, config.image_size, config.batch_size)
    variables[RECORDED] = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    state = replicate(TrainState.starting_from(variables, network), [float64_device()])
    del variables  # for CFDNet, each such copy is most of a gigabyte
    rows = Batch(*(lay_out(each, devices=1, accumulation=1) for each in batch))
    rate: Any = np.float64(config.optimiser.learning_rate)  # float32 would round its product with backbone_factor
    for number in range(steps):
        with nn.intercept_methods(_record):
            state, report = _step(network, options)(
                state, rows, Progress(np.uint32(config.seed), np.uint32(number), rate)
            )
        yield Step(state, Recording.of(state.collections[RECORDED]), float(report.loss), float(report.gradient_norm))


@functools.lru_cache(maxsize=2)
def _step(network: Network, options: StepOptions) -> Callable[..., Any]:
    return make_step(network, options, [float64_device()])


@functools.partial(jax.jit, static_argnums=0)
def _evaluation(network: Network, variables: Variables, rgb: Array, depth: Array) -> Variables:
    with nn.intercept_methods(_record):  # Asked for intermediates, a layer keeps its convolution and BatchNorm apart.
        return network.apply(variables, rgb, depth, train=False, mutable=[RECORDED, "intermediates"])[1][RECORDED]


@functools.partial(jax.jit, static_argnums=(0, 2, 3))
def _training_pass(network: Network, variables: Variables, image_size: int, batch_size: int) -> Variables:
    inputs = blank_inputs(image_size, batch_size, "float64")
    with nn.intercept_methods(_record):
        return forward(network, variables | {RECORDED: {}}, *inputs, train=True, key=jax.random.key(0))[1][RECORDED]


def _record(call: Callable[..., Any], args: Any, keywords: Any, context: nn.module.InterceptorContext) -> Any:
    module = context.module
    if context.method_name != "__call__":
        return call(*args, **keywords)
    if isinstance(module, nn.Dropout):
        return args[0] if args else keywords["inputs"]
    if isinstance(module, nn.MultiHeadDotProductAttention):
        object.__setattr__(module, "dropout_rate", 0.0)  # on this pass's own clone
    returned = call(*args, **keywords)
    if module.scope is None or not module.is_mutable_collection(RECORDED):
        return returned
    keep = functools.partial(module.put_variable, RECORDED)
    modes = [each for each in (*args, *keywords.values()) if isinstance(each, Mode)]
    if "train" in keywords and not module.path and len(args) == 2:
        output = as_output(module, returned, args[0])
        keep("(inputs)", tuple(args))
        keep("(maps)", [output.logits, *output.side_logits])
    elif isinstance(returned, Array) and not isinstance(module, BatchNorm):  # Ours includes the activation.
        keep("(output)", returned)
    if modes and modes[0].seed is not None:
        keep("(seed)", modes[0].seed)
    if isinstance(module, nn.BatchNorm):
        keep("(stock)", jax.numpy.zeros(()))
    return returned
