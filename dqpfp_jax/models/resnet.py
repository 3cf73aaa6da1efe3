"""ResNet-50 without its classifier, with the stride on the 3 x 3 convolutions as torchvision has it."""

from flax import linen as nn
from jax import Array

from dqpfp_jax.models.interface import Mode
from dqpfp_jax.models.layers import ConvBN

LAYERS = ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2))  # width, blocks, stride


class Bottleneck(nn.Module):
    width: int
    stride: int

    @nn.compact
    def __call__(self, x: Array, mode: Mode) -> Array:
        y = ConvBN(self.width, 1, "relu", name="reduce")(x, mode)
        y = ConvBN(self.width, 3, "relu", self.stride, name="spatial")(y, mode)
        y = ConvBN(4 * self.width, name="expand")(y, mode)
        if x.shape != y.shape:
            x = ConvBN(4 * self.width, stride=self.stride, name="shortcut")(x, mode)
        return nn.relu(x + y)


class ResNet50(nn.Module):
    """Gives the features at strides 2, 4, 8, 16 and 32."""

    @nn.compact
    def __call__(self, x: Array, mode: Mode) -> list[Array]:
        features = [ConvBN(64, 7, "relu", stride=2, name="stem")(x, mode)]
        x = nn.max_pool(features[0], (3, 3), strides=(2, 2), padding=((1, 1), (1, 1)))
        for layer, (width, blocks, stride) in enumerate(LAYERS):
            for index in range(blocks):
                x = mode.run(Bottleneck(width, 1 if index else stride, name=f"layers_{layer}_{index}"), x)
            features.append(x)
        return features
