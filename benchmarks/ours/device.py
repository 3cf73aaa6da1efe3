"""The device that JAX finds, and the most that it can compute and stream."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp

from dqpfp_jax.process import tune_process
from dqpfp_jax.training.logs.memory import memory_limit


def describe() -> Iterator[dict[str, str | int | None]]:
    first = jax.local_devices()[0]
    kind = {"platform": first.platform, "device": first.device_kind}
    yield {**kind, "devices": jax.local_device_count(), "device_bytes": memory_limit(first)}


def matrix_products(side: int, dtype: str) -> Iterator[None]:
    tune_process()
    matrix, multiply = jax.random.normal(jax.random.key(0), (side, side), dtype), jax.jit(jnp.matmul)
    while True:
        multiply(matrix, matrix).block_until_ready()
        yield


def increments(count: int) -> Iterator[None]:
    """Reads and writes `count` floats in place."""
    tune_process()
    values, increment = jnp.zeros(count), jax.jit(lambda values: values + 1, donate_argnums=0)
    while True:
        values = increment(values).block_until_ready()
        yield
