"""Trains DQPFPNet in JAX and in PyTorch from the same weights on the same batches, and plots both losses.

Each side draws its own RReLU slopes, so the curves cannot coincide. The yardstick is how far another seed moves them.
Needs the `torch` extra.
"""

import argparse
import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import jax
import matplotlib.pyplot as plt
import numpy as np
import torch
from ml_collections import ConfigDict
from tqdm import tqdm

from dqpfp_jax import recipes
from dqpfp_jax.config.building import network_of
from dqpfp_jax.datasets.dataset import Batch
from dqpfp_jax.models.networks import Variables, random_variables
from dqpfp_jax.parity.inputs import Pictures
from dqpfp_jax.pytorch.convert import to_twin
from dqpfp_jax.pytorch.losses import total_loss
from dqpfp_jax.synthetic.scenes import Scenes
from dqpfp_jax.training.loop import schedule_of, step_options
from dqpfp_jax.training.optimiser import scheduled_rate
from dqpfp_jax.training.step import Progress, TrainState, lay_out, make_step, replicate
from dqpfp_jax.weights.imagenet import with_imagenet_backbones

WINDOW = 20  # steps in a mean
SIDES = ("JAX", "PyTorch")


def jax_losses(config: ConfigDict, variables: Variables, batches: Sequence[Batch]) -> Iterator[float]:
    options = dataclasses.replace(step_options(config), augment=False)
    train_step = make_step(network_of(config), options, jax.devices()[:1])
    state = replicate(TrainState.starting_from(variables, network_of(config)), jax.devices()[:1])
    for step, batch in enumerate(batches):
        rate = scheduled_rate(step, steps=len(batches), steps_per_epoch=1, **schedule_of(config))
        progress = Progress(np.uint32(config.seed), np.uint32(step), np.float32(rate))
        state, report = train_step(state, Batch(*(lay_out(rows, 1, 1) for rows in batch)), progress)
        yield float(report.loss)


def torch_losses(config: ConfigDict, variables: Variables, batches: Sequence[Batch]) -> Iterator[float]:
    torch.manual_seed(config.seed)
    twin = to_twin(network_of(config), variables).train()
    adam = torch.optim.Adam(twin.parameters(), config.optimiser.learning_rate)
    decay = torch.optim.lr_scheduler.PolynomialLR(adam, len(batches), config.optimiser.decay_power)
    for batch in batches:
        rgb, depth, mask = Pictures.of(batch).for_twin()
        loss = total_loss(twin(rgb, depth), mask, config.loss, config.side_loss)
        adam.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_value_(twin.parameters(), config.optimiser.clip)
        adam.step()
        decay.step()
        yield loss.item()


def train_both(seed: int, steps: int, size: int) -> list[list[float]]:
    config = recipes.override(recipes.dqpfp(), {"seed": seed})
    network = network_of(config)
    variables = with_imagenet_backbones(network, random_variables(network, seed))
    scenes = Scenes("curves", steps * config.batch_size, size, seed)
    batches = [scenes.take(indices) for indices in np.arange(len(scenes)).reshape(steps, -1)]
    return [
        list(tqdm(losses(config, variables, batches), f"seed {seed}, {side}", steps, disable=None))
        for side, losses in zip(SIDES, (jax_losses, torch_losses), strict=True)
    ]


def gaps(curves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean distance at each step between the sides on one seed, and between two seeds on one side."""
    between_seeds = [first - second for first, second in itertools.combinations(curves, 2)]
    return np.abs(curves[:, 0] - curves[:, 1]).mean(0), np.abs(between_seeds).mean((0, 1))


def plot(curves: np.ndarray, file: str) -> None:
    steps = WINDOW + np.arange(curves.shape[-1])
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
    for seed, pair in enumerate(curves):
        for side, curve, style in zip(SIDES, pair, ("-", "--"), strict=True):
            left.plot(steps, curve, style, color=f"C{seed}", linewidth=1.2, label=f"seed {seed}, {side}")
    labels = ("JAX against PyTorch, same seed", "seed against seed, same side")
    for gap, label, colour in zip(gaps(curves), labels, ("black", "darkgrey"), strict=True):
        right.plot(steps, gap, color=colour, label=label)
    left.set(xlabel="step", ylabel=f"loss, mean of {WINDOW} steps")
    right.margins(y=0.2)  # room for the legend
    right.set(xlabel="step", ylabel="mean distance between curves", ylim=0)
    for axes in (left, right):
        axes.legend(frameon=False)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(file, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--size", type=int, default=96)
    parser.add_argument("--out", default="curves.png")
    args = parser.parse_args()
    if args.seeds < 2 or args.steps < WINDOW:
        parser.error(f"a comparison needs 2 seeds and {WINDOW} steps at least")

    losses = np.array([train_both(seed, args.steps, args.size) for seed in range(args.seeds)])
    curves = np.lib.stride_tricks.sliding_window_view(losses, WINDOW, axis=-1).mean(-1)  # [seed, side, step]
    for seed, pair in enumerate(curves):
        for side, curve in zip(SIDES, pair, strict=True):
            print(f"seed {seed}, {side}: {curve[0]:.4f} over the first {WINDOW} steps, {curve[-1]:.4f} over the last")
    between_sides, between_seeds = gaps(curves)
    for name, gap in (("sides", between_sides), ("seeds", between_seeds)):
        print(f"Distance between {name}: {gap.mean():.4f} on average, from {gap.min():.4f} to {gap.max():.4f}")
    print(f"The sides are closer than the seeds at {np.mean(between_sides < between_seeds):.0%} of the steps.")
    plot(curves, args.out)


if __name__ == "__main__":
    main()
