"""The compiled training step: the only place that knows about `pmap`."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from dqpfp_jax.augment import augment
from dqpfp_jax.datasets.dataset import Batch, GradedBatch
from dqpfp_jax.losses import Loss, gate_loss, loss_terms
from dqpfp_jax.models.contract import (
    Network,
    Variables,
    forward,
    frozen_modules,
    merged,
    pretrained_modules,
    split_by_module,
    takes_execution,
)
from dqpfp_jax.models.interface import Execution
from dqpfp_jax.models.preprocessing import network_inputs, to_unit
from dqpfp_jax.ops.decoys import with_decoys
from dqpfp_jax.ops.formulation import is_tuned
from dqpfp_jax.training.optimiser import adam_update, initial_moments, moving_average
from dqpfp_jax.training.packing import Packed, pack, packed_like, unpack, with_short_sources

AXIS = "devices"

T = TypeVar("T")


class TrainState(NamedTuple):
    params: Any  # those that are trained
    collections: Variables  # what a pass updates by itself, such as "batch_stats"
    frozen: Variables
    moments: optax.OptState
    average: Variables | None = None  # of the parameters and collections over the steps, if one is kept

    @classmethod
    def starting_from(cls, variables: Variables, network: Network, *, averaged: bool = False) -> "TrainState":
        params, collections, frozen = split_variables(variables, network)
        average = jax.tree.map(np.copy, {"params": params, **collections}) if averaged else None
        return cls(params, collections, frozen, jax.device_get(initial_moments(params)), average)

    @property
    def variables(self) -> Variables:
        return merged({"params": self.params}, self.collections, self.frozen)

    @property
    def for_use(self) -> Variables:
        """What is validated, scored and saved as weights."""
        return merged(self.average, self.frozen) if self.average else self.variables

    def packed(self) -> "TrainState":
        """As an accelerator keeps it between steps. On a CPU, with no launches to save, it stays as it is."""
        return self if is_tuned() else self._with_each(pack)

    def unpacked(self) -> "TrainState":
        return self._with_each(unpack)

    def _with_each(self, change: Callable[[Any], Any]) -> "TrainState":
        params, collections, average = map(change, (self.params, self.collections, self.average))
        return TrainState(params, collections, self.frozen, self.moments, average)


def split_variables(variables: Variables, network: Network) -> tuple[Any, Variables, Variables]:
    """As `TrainState` holds them."""
    frozen, collections = split_by_module(variables, frozen_modules(network), levels_above=1)
    return collections.pop("params"), collections, frozen


class Progress(NamedTuple):
    """Passed in, not compiled in, so that one compiled step serves every seed and schedule.

    For several steps, `step` and `learning_rate` are vectors. They count up, and then repeat the last step's.
    """

    seed: Any  # uint32
    step: Any  # uint32
    learning_rate: Any  # float32


class Report(NamedTuple):
    loss: Array
    map_loss: Array
    side_loss: Array  # before its weight
    gate_loss: Array  # the same
    gradient_norm: Array


@dataclasses.dataclass(frozen=True)
class StepOptions:
    loss: str | Loss
    side_loss: str | Loss
    augment: bool
    clip: float
    dtype: str
    accumulation: int
    sync_batch_norm: bool
    remat: bool
    backbone_factor: float = 1.0
    side_weight: float = 1.0
    gate_weight: float = 0.0
    weight_decay: float = 0.0
    average: float = 0.0


def lay_out(rows: np.ndarray, devices: int, accumulation: int) -> np.ndarray:
    """A global batch as [devices, accumulation, pictures]. The device count does not change any micro-batch."""
    return rows.reshape(accumulation, devices, -1, *rows.shape[1:]).swapaxes(0, 1)


def gradients(
    network: Network, options: StepOptions, variables: Variables, batch: Batch, key: Array
) -> tuple[Array, Any, Any]:
    """The global batch's losses, gradients and new collections, from one device's part of `lay_out`.

    The losses are the whole, the map's, the side outputs' and the gate's.
    """
    execution = Execution(AXIS if lax.axis_size(AXIS) > 1 else None, options.sync_batch_norm, options.remat)
    params, collections, frozen = split_variables(variables, network)
    statistics_axis = execution.axis_name if options.sync_batch_norm else None

    def loss_of(params: Any, collections: Any, micro_batch: Batch, key: Array) -> tuple[Array, Any]:
        augment_key, network_key, decoy_key = jax.random.split(key, 3)
        # In float64 the augmentation is too: its last bit depends on the device count, and the network magnifies that.
        rgb, depth, mask = (
            to_unit(each).astype(jnp.promote_types(options.dtype, "float32")) for each in micro_batch[:3]
        )
        first_picture = lax.axis_index(AXIS) * len(rgb)
        depth = with_decoys(depth, key=decoy_key, first_picture=first_picture, axis_name=statistics_axis)
        if options.augment:
            rgb, depth, mask = augment(rgb, depth, mask, key=augment_key, first_picture=first_picture)
        output, updated = forward(
            network,
            merged({"params": params}, collections, frozen),
            *network_inputs(rgb, depth, options.dtype),
            train=True,
            key=network_key,
            execution=execution,
        )
        mask = mask.astype(output.logits.dtype)
        of_map, of_sides = loss_terms(output, mask, loss=options.loss, side_loss=options.side_loss)
        of_gate = jnp.zeros_like(of_map)
        if options.gate_weight and isinstance(micro_batch, GradedBatch) and "alpha" in output.gates:
            of_gate = gate_loss(output.gates["alpha"], micro_batch.depth_quality)
        loss = of_map + options.side_weight * of_sides + options.gate_weight * of_gate
        updated = split_by_module(updated, frozen_modules(network), levels_above=1)[1]
        return loss, (
            jnp.stack([loss, of_map, of_sides, of_gate]),
            jax.tree.map(lambda new, old: new.astype(old.dtype), updated, collections),
        )

    def micro_step(collections: Any, index: Array | int) -> tuple[Any, tuple[Array, Any]]:
        micro_batch = jax.tree.map(lambda array: array[index], batch)
        grads, (loss, collections) = jax.grad(loss_of, has_aux=True)(
            params, collections, micro_batch, jax.random.fold_in(key, index)
        )
        return collections, (loss, grads)

    def accumulate(carry: tuple[Any, Any], index: Array) -> tuple[tuple[Any, Any], Array]:
        collections, (loss, grads) = micro_step(carry[0], index)
        return (collections, jax.tree.map(jnp.add, carry[1], grads)), loss

    if options.accumulation == 1:
        collections, (loss, grads) = micro_step(collections, 0)
    else:
        start = collections, jax.tree.map(jnp.zeros_like, params)
        (collections, totals), losses = lax.scan(accumulate, start, jnp.arange(options.accumulation))
        loss, grads = losses.mean(0), jax.tree.map(lambda total: total / options.accumulation, totals)
    if collections and not (options.sync_batch_norm and takes_execution(network)):  # Each device has its own.
        collections = _mean_over_devices(collections)
    return lax.pmean(loss, AXIS), _mean_over_devices(grads), collections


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
    own = state.unpacked()
    if isinstance(state.params, Packed):
        own = own._replace(params=with_short_sources(own.params))
    losses, grads, collections = gradients(network, options, own.variables, batch, key)
    grads = packed_like(state.params, grads)
    params, moments = adam_update(
        state.params,
        grads,
        state.moments,
        learning_rate=progress.learning_rate,
        clip=options.clip,
        factors=dict.fromkeys(pretrained_modules(network), options.backbone_factor),
        weight_decay=options.weight_decay,
    )
    if average := state.average:
        latest = packed_like(average, {"params": unpack(params), **collections})
        average = moving_average(average, latest, decay=options.average, step=progress.step)
    report = Report(losses[0], losses[1], losses[2], losses[3], jnp.linalg.norm(ravel_pytree(grads)[0]))
    return TrainState(params, packed_like(state.collections, collections), state.frozen, moments, average), report


def _steps(
    network: Network, options: StepOptions, state: TrainState, batch: Batch, progress: Progress
) -> tuple[TrainState, Report]:
    """One step or several. The count is not compiled in, so a dispatch that ends early needs no second program."""
    if jnp.ndim(progress.step) == 0:
        return _step(network, options, state, batch, progress)

    def advance(index: Array, carry: tuple[TrainState, Array]) -> tuple[TrainState, Array]:
        own_batch, step, rate = jax.tree.map(lambda rows: rows[index], (batch, progress.step, progress.learning_rate))
        state, report = _step(network, options, carry[0], own_batch, Progress(progress.seed, step, rate))
        return state, carry[1].at[:, index].set(jnp.stack(report))

    count = (progress.step[-1] - progress.step[0] + 1).astype(np.int32)
    blank = jnp.zeros((len(Report._fields), len(progress.step)), jnp.promote_types(options.dtype, "float32"))
    state, reports = lax.fori_loop(np.int32(0), count, advance, (state, blank))
    return state, Report(*reports)


def local_mesh(devices: Sequence[jax.Device]) -> Mesh:
    return Mesh(np.array(devices), AXIS).local_mesh


def replicate(state: T, devices: Sequence[jax.Device]) -> T:
    """Places the state as the step returns it. Given host arrays first, the step would be compiled twice."""
    return jax.device_put(state, NamedSharding(local_mesh(devices), PartitionSpec()))


def make_step(
    network: Network, options: StepOptions, devices: Sequence[jax.Device]
) -> Callable[[TrainState, Batch, Progress], tuple[TrainState, Report]]:
    """`step(state, batch, progress)`, with this host's rows of `lay_out` as the batch. The state is donated.

    With a `Progress` of several steps, each device has a batch for each, and the report holds vectors.
    """
    return jax.pmap(
        functools.partial(_steps, network, options),
        AXIS,
        in_axes=(None, 0, None),
        out_axes=None,
        donate_argnums=0,
        devices=devices,
    )
