"""The compiled training step: the only place that knows about `pmap`."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from dqpfp_jax.augment import augment
from dqpfp_jax.data.dataset import Batch
from dqpfp_jax.losses import total_loss
from dqpfp_jax.models.interface import Execution
from dqpfp_jax.models.networks import Network, Variables
from dqpfp_jax.models.preprocessing import network_inputs, to_unit
from dqpfp_jax.optimiser import adam_update, initial_moments

AXIS = "devices"


class TrainState(NamedTuple):
    params: Any
    batch_stats: Any
    moments: optax.OptState

    @classmethod
    def starting_from(cls, variables: Variables) -> "TrainState":
        return cls(variables["params"], variables["batch_stats"], jax.device_get(initial_moments(variables["params"])))

    @property
    def variables(self) -> Variables:
        return {"params": self.params, "batch_stats": self.batch_stats}


class Progress(NamedTuple):
    """Passed in, not compiled in, so that one compiled step serves every seed and schedule."""

    seed: np.uint32
    step: np.uint32
    learning_rate: np.float32


class Report(NamedTuple):
    loss: Array
    gradient_norm: Array


@dataclasses.dataclass(frozen=True)
class StepOptions:
    loss: str
    side_loss: str
    augment: bool
    clip: float
    dtype: str
    accumulation: int
    sync_batch_norm: bool
    remat: bool
    backbone_factor: float = 1.0


def lay_out(rows: np.ndarray, devices: int, accumulation: int) -> np.ndarray:
    """A global batch as [devices, accumulation, pictures]. The device count does not change any micro-batch."""
    return rows.reshape(accumulation, devices, -1, *rows.shape[1:]).swapaxes(0, 1)


def gradients(
    network: Network, options: StepOptions, variables: Variables, batch: Batch, key: Array
) -> tuple[Array, Any, Any]:
    """The global batch's loss, gradients and new running statistics, from one device's part of `lay_out`."""
    execution = Execution(AXIS if lax.axis_size(AXIS) > 1 else None, options.sync_batch_norm, options.remat)

    def loss_of(params: Any, batch_stats: Any, micro_batch: Batch, key: Array) -> tuple[Array, Any]:
        augment_key, rrelu_key = jax.random.split(key)
        # In float64 the augmentation is too: its last bit depends on the device count, and the network magnifies that.
        rgb, depth, mask = (to_unit(each).astype(jnp.promote_types(options.dtype, "float32")) for each in micro_batch)
        if options.augment:
            rgb, depth, mask = augment(rgb, depth, mask, key=augment_key, first_picture=lax.axis_index(AXIS) * len(rgb))
        output, updated = network.apply(
            {"params": params, "batch_stats": batch_stats},
            *network_inputs(rgb, depth, options.dtype),
            train=True,
            execution=execution,
            rngs={"rrelu": rrelu_key},
            mutable="batch_stats",
        )
        loss = total_loss(output, mask.astype(output.logits.dtype), loss=options.loss, side_loss=options.side_loss)
        return loss, updated["batch_stats"]

    def micro_step(batch_stats: Any, index: Array | int) -> tuple[Any, tuple[Array, Any]]:
        micro_batch = jax.tree.map(lambda array: array[index], batch)
        (loss, batch_stats), grads = jax.value_and_grad(loss_of, has_aux=True)(
            variables["params"], batch_stats, micro_batch, jax.random.fold_in(key, index)
        )
        return batch_stats, (loss, grads)

    def accumulate(carry: tuple[Any, Any], index: Array) -> tuple[tuple[Any, Any], Array]:
        batch_stats, (loss, grads) = micro_step(carry[0], index)
        return (batch_stats, jax.tree.map(jnp.add, carry[1], grads)), loss

    if options.accumulation == 1:
        batch_stats, (loss, grads) = micro_step(variables["batch_stats"], 0)
    else:
        start = variables["batch_stats"], jax.tree.map(jnp.zeros_like, variables["params"])
        (batch_stats, totals), losses = lax.scan(accumulate, start, jnp.arange(options.accumulation))
        loss, grads = losses.mean(), jax.tree.map(lambda total: total / options.accumulation, totals)
    if not options.sync_batch_norm:
        batch_stats = _mean_over_devices(batch_stats)
    return lax.pmean(loss, AXIS), _mean_over_devices(grads), batch_stats


def _mean_over_devices(tree: Any) -> Any:
    """In one exchange, instead of one for each array."""
    if lax.axis_size(AXIS) == 1:
        return tree
    vector, unravel = ravel_pytree(tree)
    return unravel(lax.pmean(vector, AXIS))


def _step(
    network: Network, options: StepOptions, state: TrainState, batch: Batch, progress: Progress
) -> tuple[TrainState, Report]:
    key = jax.random.fold_in(jax.random.key(progress.seed), progress.step)
    loss, grads, batch_stats = gradients(network, options, state.variables, batch, key)
    params, moments = adam_update(
        state.params,
        grads,
        state.moments,
        learning_rate=progress.learning_rate,
        clip=options.clip,
        factors=dict.fromkeys(network.pretrained, options.backbone_factor),
    )
    report = Report(loss, jnp.linalg.norm(ravel_pytree(grads)[0]))
    return TrainState(params, batch_stats, moments), report


def replicate(state: TrainState, devices: Sequence[jax.Device]) -> TrainState:
    """Places the state as the step returns it. Given host arrays first, the step would be compiled twice."""
    return jax.device_put(state, NamedSharding(Mesh(np.array(devices), AXIS).local_mesh, PartitionSpec()))


def make_step(
    network: Network, options: StepOptions, devices: Sequence[jax.Device]
) -> Callable[[TrainState, Batch, Progress], tuple[TrainState, Report]]:
    """`step(state, batch, progress)`, with this host's rows of `lay_out` as the batch. The state is donated."""
    return jax.pmap(
        functools.partial(_step, network, options),
        AXIS,
        in_axes=(None, 0, None),
        out_axes=None,
        donate_argnums=0,
        devices=devices,
    )
