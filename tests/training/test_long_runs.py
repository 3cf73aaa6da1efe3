"""DQPFPNet at a small size, for as many steps as it takes to tell."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from dqpfp_jax.training import loop

pytestmark = pytest.mark.slow
STATUS = Path("/proc/self/status")


def test_bfloat16_ends_within_a_hundredth_of_float32(processes, tmp_path):
    flags = ["--config=dqpfp", "--config.image_size=64", "--config.optimiser.learning_rate=1e-3"]
    scores = {}
    for dtype in ("bfloat16", "float32"):
        processes.train(tmp_path / dtype, *flags, f"--config.dtype={dtype}").finish()
        scores[dtype] = json.loads((tmp_path / dtype / "results.json").read_text())["test"]["generated scenes"]
    print(scores)
    assert scores["float32"]["s_measure"] > 0.85
    assert scores["bfloat16"]["s_measure"] == pytest.approx(scores["float32"]["s_measure"], abs=0.01)


def print_memory():
    scheduled_rate = loop.scheduled_rate

    def printing(done, **schedule):
        if done % 10 == 0:
            print(re.search(r"VmRSS:.*", STATUS.read_text())[0], flush=True)
        return scheduled_rate(done, **schedule)

    loop.scheduled_rate = printing


@pytest.mark.skipif(not STATUS.exists(), reason="it reads Linux's account of memory")
def test_memory_is_flat_over_2000_steps(processes, tmp_path):
    flags = ["--config=dqpfp", "--config.image_size=32", "--config.batch_size=2", "--config.epochs=200"]
    output = processes.train(tmp_path, *flags, "--config.checkpoint_seconds=3", prepare=print_memory).finish()
    megabytes = np.array(re.findall(r"VmRSS:\s+(\d+) kB", output), float) / 1000
    quarters = np.median(megabytes.reshape(4, 50), axis=1)  # The first includes compiling, and the first saves.
    print(f"Resident MB in each 500 steps: {quarters}, at most {megabytes.reshape(4, 50).max(axis=1)}")
    assert quarters[3] < 1.02 * quarters[1]
