"""DFM-Net, as its authors' released code computes it."""

from flax import linen as nn
from jax import Array

from dqpfp_jax import Output
from examples.dfmnet.backbones import DEPTH_LEVELS, RGB_LEVELS, Level
from examples.dfmnet.decoder import Decoder
from examples.dfmnet.gates import DHA, DQW
from examples.dfmnet.layers import ConvBN
from examples.dfmnet.resampling import resize


class DFMNet(nn.Module):
    @nn.compact
    def __call__(self, rgb: Array, depth: Array, *, train: bool) -> Output:
        """Takes normalised [N, H, W, 3], and [N, H, W, 1] in 0..1 with near high."""
        size = rgb.shape[1:3]
        depths = []
        for level, blocks in enumerate(DEPTH_LEVELS, 1):
            depth = Level(blocks, nn.relu, name=f"depth_{level}")(depth, train)
            depths.append(depth)

        rgb_levels = [Level(blocks, nn.relu6, name=f"rgb_{level}") for level, blocks in enumerate(RGB_LEVELS, 1)]
        x = rgb_levels[0](ConvBN(32, 3, stride=2, activation=nn.relu6, name="rgb_stem")(rgb, train), train)
        alpha = DQW(name="dqw")(x, depths[0], train)
        beta = DHA(name="dha")(x, depths[0], depths[-1], train)

        fused = []
        for index, feature in enumerate(depths):
            if index > 0:
                x = rgb_levels[index](x, train)
            # fused = rgb + alpha beta depth, which is also the input of the next RGB level.
            x += alpha[:, None, None, index, None] * resize(beta[..., index, None], feature.shape[1:3]) * feature
            fused.append(x)

        # The depth head ends in BatchNorm and ReLU, as the authors wrote it.
        heads = Decoder(name="decoder")(fused, train), ConvBN(1, name="depth_head")(depths[-1], train)
        logits, depth_logits = (resize(head.astype("float32"), size)[..., 0] for head in heads)
        return Output(logits, (depth_logits,), {"alpha": alpha, "beta": beta})
