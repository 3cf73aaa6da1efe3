"""Times the training step with tuned and with stock operations, each in a process of its own.

python benchmarks/step.py [--ops tuned plain] [--steps 10] [--config=RECIPE] [--config.FIELD=VALUE ...]
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import jax
import numpy as np
from ml_collections import ConfigDict

from dqpfp_jax.data.scenes import Scenes
from dqpfp_jax.models.networks import random_variables
from dqpfp_jax.ops.formulation import formulation
from dqpfp_jax.process import tune_process
from dqpfp_jax.settings import network_of, parse_config
from dqpfp_jax.training.devices import choose_devices
from dqpfp_jax.training.loop import batch_at, step_options
from dqpfp_jax.training.step import Progress, TrainState, make_step, replicate


def measure(config: ConfigDict, ops: str, steps: int) -> tuple[float, str]:
    """The median time of a whole step (augmentation, loss, gradient and Adam), and a line that describes it."""
    tune_process(save_memory=config.remat)
    jax.config.update("jax_enable_compilation_cache", False)
    network, (devices, device_line) = network_of(config), choose_devices(jax.local_devices(), config)
    state = replicate(TrainState.starting_from(random_variables(network, config.seed)), devices)
    batch = batch_at(0, config, Scenes("benchmark", config.batch_size, config.image_size, seed=0), len(devices))
    step = make_step(network, step_options(config), devices)
    seconds = []
    with formulation(ops):
        for number in range(1 + steps):
            progress = Progress(np.uint32(0), np.uint32(number), np.float32(config.optimiser.learning_rate))
            start = time.perf_counter()
            state, _ = jax.block_until_ready(step(state, batch, progress))
            seconds.append(time.perf_counter() - start)
    first, *rest = seconds
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return statistics.median(rest), (
        f"{ops}: {statistics.median(rest):.3f} s a step ({min(rest):.3f} to {max(rest):.3f}), first step {first:.0f} s,"
        f" peak host memory {peak / 1e9:.1f} GB. JAX {jax.__version__}. {device_line}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", nargs="+", choices=("tuned", "plain"), default=["tuned", "plain"])
    parser.add_argument("--steps", type=int, default=10, help="how many to time, after the first")
    config, args = parse_config(parser, sys.argv[1:])
    medians = {}
    for ops in args.ops:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            medians[ops], line = process.submit(measure, config, ops, args.steps).result()
        print(line, flush=True)
    if len(medians) == 2:
        print(f"Tuned is {medians['plain'] / medians['tuned']:.1f} times as fast as plain.")


if __name__ == "__main__":
    main()
