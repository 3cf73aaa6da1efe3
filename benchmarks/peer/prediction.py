"""The twin as a predictor. It reads its inputs with our code, so that both sides fill the same holes in the depth.

python -m benchmarks.peer.prediction RGB DEPTH OUT STATE_DICT SIZE SETTING DEVICE
"""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from benchmarks.peer import settings
from dqpfp_jax.io.decoding import Source
from dqpfp_jax.io.inputs import DepthOptions, Inputs, read_inputs
from dqpfp_jax.pytorch import DQPFPNet
from dqpfp_jax.pytorch.layers import ConvBN

GPU_BATCH = 20


class Logits(nn.Module):
    def __init__(self, twin: nn.Module) -> None:
        super().__init__()
        self.twin = twin

    def forward(self, rgb: Tensor, depth: Tensor) -> Tensor:
        return self.twin(rgb, depth).logits


class TwinPredictor:
    def __init__(self, state_dict: Path, size: int, setting: str, device: str, batch_size: int = 1) -> None:
        settings.tune_process(setting)
        torch.set_grad_enabled(False)
        self._size, self._setting, self._device, self._batch_size = size, setting, device, batch_size
        self._network = self._packaged(state_dict) if setting == "aot" else self._optimised(state_dict)

    def __call__(self, rgb: Source, depth: Source) -> np.ndarray:
        inputs = self.read(rgb, depth)
        return probabilities(self.logits(*self.tensors([inputs]))[0], inputs)

    def read(self, rgb: Source, depth: Source) -> Inputs:
        return read_inputs(rgb, depth, size=self._size, options=DepthOptions("low"))

    def tensors(self, batch: list[Inputs]) -> tuple[Tensor, Tensor]:
        full = batch + batch[-1:] * (self._batch_size - len(batch))  # Another shape would be compiled anew.
        rgb, depth = np.stack([each.rgb for each in full]), np.stack([each.depth for each in full]) / np.float32(65535)
        on_device = [torch.from_numpy(array).to(self._device) for array in (rgb, depth)]
        return settings.network_inputs(on_device[0], on_device[1], self._setting)

    def logits(self, rgb: Tensor, depth: Tensor) -> np.ndarray:
        with torch.inference_mode(self._setting != "plain"), torch.no_grad():
            return self._network(rgb, depth)[:, 0].cpu().numpy()

    def _packaged(self, state_dict: Path) -> Callable[..., Tensor]:
        """The first process compiles it, and later ones only load it."""
        from torch._inductor import aoti_compile_and_package, package

        file = state_dict.with_name(f"{self._device}-{self._size}-{self._batch_size}-{torch.get_num_threads()}.pt2")
        if not file.exists():
            program = torch.export.export(self._optimised(state_dict), self._blanks())  # type: ignore[arg-type]
            aoti_compile_and_package(program, package_path=str(file), inductor_configs={"freezing": True})
        return package.load_package(str(file), num_runners=os.cpu_count() or 1)

    def _blanks(self) -> tuple[Tensor, Tensor]:
        square = (self._size, self._size)
        return self.tensors([Inputs(np.zeros((*square, 3), np.uint8), np.zeros(square, np.uint16), square)])

    def _optimised(self, state_dict: Path) -> Callable[..., Tensor]:
        twin = load_twin(state_dict)
        if self._setting != "plain":
            for layer in [each for each in twin.modules() if isinstance(each, ConvBN)]:
                layer.conv, layer.bn = fuse_conv_bn_eval(layer.conv, layer.bn), nn.Identity()  # type: ignore[assignment]
        layout = settings.memory_format(self._setting)
        network = Logits(twin).eval().to(self._device, memory_format=layout)  # type: ignore[call-overload]
        if self._setting.startswith("compiled"):
            return settings.compiled(network, self._device, freezing=True, cpp_wrapper=self._device == "cpu")
        if self._setting == "torchscript":
            with warnings.catch_warnings(action="ignore"):  # that the trace holds for one size only
                traced = torch.jit.trace(network, self._blanks(), check_trace=False)
            return torch.jit.optimize_for_inference(traced)
        return network


def frames(frame: tuple[np.ndarray, np.ndarray], state_dict: Path, size: int, setting: str, device: str) -> Iterator:
    """Arrays in and a map out."""
    predictor = TwinPredictor(state_dict, size, setting, device)
    while True:
        yield predictor(*frame)


def forward_passes(
    frame: tuple[np.ndarray, np.ndarray], state_dict: Path, size: int, setting: str, device: str
) -> Iterator:
    """The network and its sigmoid alone."""
    predictor = TwinPredictor(state_dict, size, setting, device)
    tensors = predictor.tensors([predictor.read(*frame)])
    while True:
        yield torch.from_numpy(predictor.logits(*tensors)[0]).sigmoid().numpy()


def predict_folder(rgb: Path, depth: Path, out: Path, state_dict: Path, size: int, setting: str, device: str) -> None:
    """Plain takes one picture at a time. Otherwise a GPU takes batches, and each core of a CPU its own picture."""
    files, is_tuned = sorted(rgb.iterdir()), setting != "plain"
    batch_size = GPU_BATCH if is_tuned and device != "cpu" else 1
    if is_tuned:
        keep_to_one_core()
    predictor = TwinPredictor(state_dict, size, setting, device, batch_size)
    out.mkdir()

    def read(file: Path) -> Inputs:
        return predictor.read(file, depth / f"{file.stem}.png")

    def write(file: Path, logits: np.ndarray, inputs: Inputs) -> None:
        cv2.imwrite(str(out / f"{file.stem}.png"), cv2.convertScaleAbs(probabilities(logits, inputs), alpha=255))

    def predict(file: Path) -> None:
        inputs = read(file)
        write(file, predictor.logits(*predictor.tensors([inputs]))[0], inputs)

    with ThreadPoolExecutor(os.cpu_count() if is_tuned else 1) as pool:
        if batch_size == 1:
            predict(files[0])  # alone, since it may compile
            list(pool.map(predict, files[1:]))
        else:
            everything = list(pool.map(read, files))
            batches = (everything[start : start + batch_size] for start in range(0, len(files), batch_size))
            logits = (each for batch in batches for each in predictor.logits(*predictor.tensors(batch)))
            list(pool.map(write, files, logits, everything))


def keep_to_one_core() -> None:
    cv2.setNumThreads(0)
    torch.set_num_threads(1)


def load_twin(state_dict: Path) -> DQPFPNet:
    twin = DQPFPNet()
    twin.load_state_dict(torch.load(state_dict, weights_only=True))
    return twin.eval()


def probabilities(logits: np.ndarray, inputs: Inputs) -> np.ndarray:
    return torch.from_numpy(cv2.resize(logits, inputs.shape[::-1])).sigmoid_().numpy()


if __name__ == "__main__":
    rgb, depth, out, state_dict = map(Path, sys.argv[1:5])
    predict_folder(rgb, depth, out, state_dict, int(sys.argv[5]), sys.argv[6], sys.argv[7])
