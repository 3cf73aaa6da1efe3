"""The statistics by which BatchNorm standardises each channel."""

from typing import NamedTuple

from jax import Array, lax

EPSILON = 1e-5


class Moments(NamedTuple):
    mean: Array  # [C]
    variance: Array  # [C]

    @property
    def inverse_deviation(self) -> Array:
        return lax.rsqrt(self.variance + EPSILON)
