"""How long datasets of several sizes take to open, and how much memory that needs. Linux only.

python benchmarks/startup.py [--counts 2500 25000]
"""

import argparse
import multiprocessing
import os
import re
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from dqpfp_jax.datasets.loading import open_datasets
from dqpfp_jax.io.inputs import DepthOptions

IMAGE_SIZE = 256
BATCH_SIZE = 10


def write_triples(folder: Path, count: int, width: int, height: int) -> None:
    """Copies of one textured picture, with 16-bit depth that has holes."""
    rng = np.random.default_rng(0)
    y, x = np.indices((height, width)) / np.array([height, width])[:, None, None]
    inside = np.hypot(x - 0.5, y - 0.5) < 0.25
    depth = (np.where(inside, 900, 3000) - 500 * y) * (rng.random(inside.shape) > 0.03)
    files = {
        "RGB/{}.jpg": cv2.resize(rng.integers(0, 256, (height // 4, width // 4, 3), np.uint8), (width, height)),
        "depth/{}.png": depth.astype(np.uint16),
        "GT/{}.png": inside * np.uint8(255),
    }
    for pattern, pixels in files.items():
        content = cv2.imencode(Path(pattern).suffix, pixels)[1].tobytes()
        (folder / pattern).parent.mkdir(parents=True)
        for stem in range(count):
            (folder / pattern.format(stem)).write_bytes(content)


def unreclaimable_bytes() -> int:
    """Resident memory that no file backs. The system takes mapped files' pages back when it needs them."""
    fields = re.findall(r"Rss(?:Anon|Shmem):\s+(\d+) kB", Path("/proc/self/status").read_text())
    return 1024 * sum(map(int, fields))


def start(folder: Path) -> tuple[float, float, int]:
    """Seconds to open the dataset, pictures a second over a shuffled epoch, and peak bytes."""
    readings = [unreclaimable_bytes()]

    def watch() -> None:
        while True:
            readings.append(unreclaimable_bytes())
            time.sleep(0.05)

    threading.Thread(target=watch, daemon=True).start()
    began = time.perf_counter()
    (dataset,) = open_datasets(str(folder), split="train", size=IMAGE_SIZE, options=DepthOptions())
    opened = time.perf_counter()
    for indices in np.array_split(np.random.default_rng(0).permutation(len(dataset)), len(dataset) // BATCH_SIZE):
        dataset.take(indices)
    return opened - began, len(dataset) / (time.perf_counter() - opened), max(readings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[2500, 25000])
    parser.add_argument("--pixels", type=int, nargs=2, default=[320, 240], metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--scratch", help="a folder on a disk with 0.5 GB free for each 1,000 triples")
    arguments = parser.parse_args()
    print("| Triples | First start | Second start | Pictures a second | Peak unreclaimable memory |")
    print("|---|---|---|---|---|")
    for count in arguments.counts:
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
            os.environ["DQPFP_CACHE"] = str(Path(scratch, "cache"))
            folder = Path(scratch, "data")
            write_triples(folder, count, *arguments.pixels)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh_process:
                (first, _, first_peak), (second, rate, second_peak) = fresh_process.map(start, [folder, folder])
        peak = max(first_peak, second_peak) / 1e9
        print(f"| {count:,} | {first:.1f} s | {second:.1f} s | {rate:,.0f} | {peak:.2f} GB |", flush=True)


if __name__ == "__main__":
    main()
