"""The count of multiply-adds."""

import jax
import jax.numpy as jnp
import pytest
from flax import linen as nn

from dqpfp_jax.models.interface import Output
from dqpfp_jax.models.networks import DQPFPNet
from dqpfp_jax.report.analysis.operations import multiply_adds


class EveryKind(nn.Module):
    @nn.compact
    def __call__(self, rgb, depth, *, train):
        x = nn.Conv(6, (3, 3), strides=2)(rgb)
        x = nn.Conv(6, (5, 5), feature_group_count=6)(x)
        x, _ = jax.lax.scan(lambda x, _: (x @ jnp.eye(6), None), x, length=3)
        x = nn.ConvTranspose(2, (2, 2), strides=(2, 2))(x)
        x = jax.image.resize(jax.image.resize(x, (len(x), 5, 5, 2), "bilinear"), x.shape, "bilinear")
        return Output(nn.Dense(1)(x)[..., 0], (nn.Conv(1, (7, 7))(x)[..., 0],))


def test_a_small_network_has_the_count_that_its_shapes_give():
    strided, depthwise, looped, transposed, dense = 16 * 6 * 27, 16 * 6 * 25, 3 * 16 * 36, 16 * 6 * 4 * 2, 64 * 2
    assert multiply_adds(EveryKind(), 8) == strided + depthwise + looped + transposed + dense


@pytest.mark.slow
def test_the_count_is_pytorchs_for_the_twin():
    torch = pytest.importorskip("torch")
    from torch.utils.flop_counter import FlopCounterMode

    from dqpfp_jax import pytorch

    with FlopCounterMode(display=False) as counter, torch.no_grad():
        pytorch.DQPFPNet().eval()(torch.zeros(1, 3, 256, 256), torch.zeros(1, 1, 256, 256))
    # Here, pooling 16 x 16 x 320 into bins that do not divide it is two matrix products.
    pooling = sum(320 * (bins * 16 * 16 + bins * bins * 16) for bins in (3, 6))
    assert 2 * (multiply_adds(DQPFPNet(), 256) - pooling) == counter.get_total_flops()
