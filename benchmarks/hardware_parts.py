"""What `hardware.py` runs, with the most telling parts first."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import pictures
from benchmarks.workers import Side

ON_CPU, ON_DEVICE = "gradients on the CPU", "gradients on the device"
DTYPES = ("float32", "bfloat16")
PEERS = {"gpu": ("graphed", "channels-last"), "cpu": ("channels-last",), "tpu": ()}
GPU_FLAGS = {
    "convolutions in the CUDA graph": "--xla_gpu_enable_command_buffer=+CONVOLUTION --xla_gpu_graph_min_graph_size=1"
}
CHECKED_SIZE = 128
SEVERAL_STEPS = 8


class Part(NamedTuple):
    side: Side
    changes: Mapping[str, Any]  # to the recipe

    @property
    def is_peer(self) -> bool:
        return self.side.work.startswith("benchmarks.peer")


def parts(hardware: Mapping[str, Any], scratch: Path, batch_size: int | None, image_size: int | None) -> list[Part]:
    platform = hardware["platform"]
    on_cpu = platform == "cpu"
    batch_size, image_size = batch_size or (4 if on_cpu else 10), image_size or (32 if on_cpu else 256)
    steps, settling = (SEVERAL_STEPS, 0.0) if on_cpu else (3 * SEVERAL_STEPS, 0.3)
    recipe = {"recipe": "dqpfp", "pretrained": "none", "batch_size": batch_size, "image_size": image_size}

    def check(name: str, ops: str) -> Part:
        changes = recipe | {"image_size": min(image_size, CHECKED_SIZE), "ops": ops}
        arguments = {"changes": changes, "on_cpu": name == ON_CPU}
        return Part(Side(name, "benchmarks.ours.gradients:loss_and_gradients", arguments, units=0), changes)

    def ours(name: str, dtype: str, devices: int = 1, **fields: Any) -> Part:
        changes = recipe | {"dtype": dtype, "batch_size": batch_size * devices} | fields
        arguments = {"changes": changes, "steps": steps, "most_devices": devices}
        return Part(
            Side(f"{name}, {dtype}", "benchmarks.ours.training:bare_steps", arguments, steps, settling), changes
        )

    def with_flags(name: str, dtype: str) -> Part:
        side, changes = ours(name, dtype)
        arguments = {**side.arguments, "xla_flags": GPU_FLAGS[name]}
        return Part(
            dataclasses.replace(side, work="benchmarks.ours.training:steps_with_flags", arguments=arguments), changes
        )

    def peer(setting: str, dtype: str) -> Part:
        changes = recipe | {"dtype": dtype}
        arguments = {"changes": changes, "steps": steps, "setting": setting, "device": "cpu" if on_cpu else "cuda"}
        side = Side(f"PyTorch {setting}, {dtype}", "benchmarks.peer.training:recipe_steps", arguments, steps, settling)
        return Part(side, changes)

    def whole_run(dtype: str) -> Part:
        changes, epoch = recipe | {"dtype": dtype, "data.near": "low"}, steps if on_cpu else 4 * steps
        pictures.write_files(scratch, 2 * batch_size, 320, 240)
        arguments = {"changes": changes, "steps": epoch, "folder": scratch}
        return Part(Side(f"train.py, {dtype}", "benchmarks.ours.launch:epochs", arguments, epoch, settling), changes)

    own, other = ("tuned", "plain") if on_cpu else ("plain", "stock")
    counts = sorted({hardware["devices"], *(2**power for power in range(hardware["devices"].bit_length()))} - {1})
    return [
        check(ON_CPU, "tuned"),
        check(ON_DEVICE, "plain"),
        *(ours(f"{own} operations", dtype, ops=own) for dtype in DTYPES),
        *(peer(setting, dtype) for setting in PEERS[platform] for dtype in DTYPES),
        *(ours(f"{count} devices", "float32", count) for count in reversed(counts)),
        *(ours(f"{other} operations", dtype, ops=other) for dtype in DTYPES),
        whole_run("float32"),
        *(with_flags(name, dtype) for name in GPU_FLAGS for dtype in DTYPES if platform == "gpu"),
        ours(f"{SEVERAL_STEPS} steps a dispatch", "float32", steps_per_dispatch=SEVERAL_STEPS),
    ]
