"""Settings and fixtures that every test shares."""

import functools
import os
from pathlib import Path

import cv2
import jax
import numpy as np
import pytest
from hypothesis import settings

from dqpfp_jax import recipes
from dqpfp_jax.config.building import network_of
from dqpfp_jax.models.networks import random_variables
from dqpfp_jax.process import cpu_flags, take_memory_as_needed
from dqpfp_jax.synthetic.scenes import Scenes

os.environ["XLA_FLAGS"] = " ".join(cpu_flags())
os.environ["JAX_PLATFORMS"] = PLATFORMS = os.environ.get("DQPFP_TEST_PLATFORMS", "cpu")
jax.config.update("jax_platforms", PLATFORMS)
if PLATFORMS != "cpu":  # The tests' processes share the device, and their tolerances are those of true float32.
    take_memory_as_needed()
    os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
    jax.config.update("jax_default_matmul_precision", "highest")
    os.environ["XLA_FLAGS"] += " --xla_gpu_deterministic_ops=true"  # Resumed runs are compared to the bit.
jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_numpy_rank_promotion", "raise")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real pictures that DQPFP_TEST_DATA names."""
    if not (folder := os.environ.get("DQPFP_TEST_DATA")) or not Path(folder).is_dir():
        pytest.skip("DQPFP_TEST_DATA names no folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps decoded datasets out of the user's own cache."""
    os.environ["DQPFP_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module", autouse=True)
def quick_compiler(request):
    """The quick tier runs most programs only a few times, so optimising them takes longer than it saves."""
    is_quick = request.config.option.markexpr == "not slow" and request.path.parent.name not in ("ops", "predict")
    jax.config.update("jax_disable_most_optimizations", is_quick)
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = str(is_quick)


@pytest.fixture(autouse=True)
def untouched_process(monkeypatch):
    """A command that is called inside the tests' process must not change its allocator or JAX's settings."""
    for command in ("train", "predict", "plan"):
        monkeypatch.setattr(f"dqpfp_jax.commands.{command}.tune_process", lambda **_: None)
    monkeypatch.setattr("dqpfp_jax.commands.train.keep_compiled_programs", lambda: None)


@pytest.fixture(scope="session")
def write_scenes():
    """Saves generated scenes as a dataset, 80 x 60 with 16-bit depth where near is low."""

    def write(folder, count, seed=0):
        scenes = Scenes("files", 10 * count, 64, seed)
        clear = [index for index in range(len(scenes)) if scenes.kind(index) == "plain"][:count]
        for index, (rgb, depth, mask) in enumerate(zip(*scenes.take(np.array(clear)), strict=True)):
            for role, pixels in {"RGB": rgb, "depth": 5000 - depth // 16, "GT": mask}.items():
                (folder / role).mkdir(parents=True, exist_ok=True)
                cv2.imwrite(str(folder / role / f"{index}.png"), cv2.resize(pixels, (80, 60)))
        return folder

    return write


@pytest.fixture(scope="session")
def fresh():
    """A recipe's network and its variables before training."""

    @functools.cache
    def build(name):
        network = network_of(recipes.recipe(name))
        return network, random_variables(network, seed=0)

    return build
