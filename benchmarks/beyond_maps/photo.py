"""The time and memory of a 12-megapixel cut-out, from decoded pixels to pixels."""

import resource
import statistics
import time
from pathlib import Path

import cv2
import numpy as np

from dqpfp_jax.io.decoding import decode
from dqpfp_jax.predict import Predictor

PIXELS = 4032 * 3024
RUNS = 3


def measure(predictor: Predictor, file: Path) -> dict[str, str]:
    """A picture of another size is resized. Call it first, since the peak is the whole process's."""
    colours = decode(file, "picture").colours()
    scale = np.sqrt(3 * PIXELS / colours.size)
    colours = cv2.resize(colours, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    share = np.mean(predictor.cutout(colours)[..., 3] > 127)
    figures = {}
    for background in ("transparent", "blur"):
        times = []
        for _ in range(RUNS):
            start = time.perf_counter(), time.process_time()
            predictor.cutout(colours, background=background)
            times.append((time.perf_counter() - start[0], time.process_time() - start[1]))
        wall, busy = map(statistics.median, zip(*times, strict=True))
        figures[f"12 megapixels, {share:.0%} object, {background}"] = f"{wall:.2f} s ({busy:.2f} s of CPU)"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return figures | {"Peak memory of the process": f"{peak / 1e9:.2f} GB"}
