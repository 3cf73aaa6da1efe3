"""Turns a checkpoint of DFM-Net's authors into a weights file."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from dqpfp_jax.weights import Weights, save_weights
from examples.dfmnet.checkpoint import IMAGE_SIZE, to_variables
from examples.dfmnet.network import DFMNet

CLASSIC_SETS = ("NJU2K", "NLPR")
TERMS = (
    "DFM-Net's repository, https://github.com/zwbx/DFM-Net, is under the MIT License, Copyright (c) 2021 zwbx. It links"
    " to its checkpoints, and states no separate terms for them.",
    "DFM-Net's authors ask that research which uses their repository cite their paper.",
)
CREDIT = (
    "DFM-Net is the work of Wenbo Zhang, Ge-Peng Ji, Zhuo Wang, Keren Fu and Qijun Zhao: Depth Quality-Inspired Feature"
    " Manipulation for Efficient RGB-D Salient Object Detection, ACM Multimedia 2021, pages 731-740.",
    "Their code starts the RGB backbone from torchvision's pretrained MobileNetV2.",
)


def read_state_dict(file: Path) -> dict[str, np.ndarray]:
    with file.open("rb") as stream:
        try:
            state = torch.load(stream, map_location="cpu", weights_only=True)
        except Exception as error:  # A damaged pickle can raise nearly anything.
            raise ValueError(f"{file} is damaged, or is not a PyTorch file that holds tensors alone") from error
    if not isinstance(state, dict) or not all(isinstance(value, torch.Tensor) for value in state.values()):
        raise ValueError(f"{file} is not a state dict, which maps names to tensors")
    return {str(key): tensor.detach().float().numpy() for key, tensor in state.items()}


def convert(checkpoint: Path, out: Path, trained_on: Sequence[str] = CLASSIC_SETS) -> None:
    if os.path.lexists(out):
        raise FileExistsError(f"{out} exists already. Choose another name.")
    variables = to_variables(read_state_dict(checkpoint))
    # The authors' repository names its training sets, and does not count their pictures.
    training = {"datasets": [{"name": name} for name in trained_on]}
    out.parent.mkdir(parents=True, exist_ok=True)
    save_weights(out, Weights(DFMNet(), variables, IMAGE_SIZE, training, terms=TERMS, credit=CREDIT))


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m examples.dfmnet.convert", description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="the authors' .pth file")
    parser.add_argument("out", type=Path, help="a new .safetensors file")
    parser.add_argument(
        "--trained-on",
        nargs="+",
        default=CLASSIC_SETS,
        metavar="NAME",
        help="the training sets to record (default: NJU2K NLPR, those of the authors' classic benchmark)",
    )
    arguments = parser.parse_args(argv)
    try:
        convert(arguments.checkpoint, arguments.out, arguments.trained_on)
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(f"Wrote {arguments.out}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
