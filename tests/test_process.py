"""The process-wide settings."""

import os
import subprocess
import sys
from unittest import mock

import jax
import pytest

from dqpfp_jax import process

PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"


@pytest.fixture
def environment(monkeypatch):
    """The settings end here, and not in the tests' own process."""
    monkeypatch.setattr(process, "keep_freed_memory", lambda: None)
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    with mock.patch.dict(os.environ, {"XLA_FLAGS": ""}):
        os.environ.pop(PREALLOCATE, None)
        yield os.environ


def test_a_newer_jax_gets_only_the_flags_that_it_knows(environment, monkeypatch):
    known = "--xla_cpu_enable_fast_math=false"
    monkeypatch.setattr(process, "cpu_flags", lambda: ["--xla_cpu_since_removed=1", known])
    monkeypatch.setattr(process, "NEWEST_TESTED_JAX", (0, 1))
    process.tune_process(keep_compiled=False)
    assert environment["XLA_FLAGS"].split() == [known]
    subprocess.run([sys.executable, "-c", "import jax; jax.devices('cpu')"], check=True)


def test_the_installed_jax_knows_our_flags_if_it_counts_as_tested(environment, monkeypatch):
    process.tune_process(save_memory=True, keep_compiled=False)
    monkeypatch.setattr(process, "NEWEST_TESTED_JAX", (0, 1))
    assert process.is_known_flag(environment["XLA_FLAGS"])


def test_only_training_takes_the_gpus_memory_at_once_and_the_user_decides(environment):
    process.tune_process(keep_compiled=False, preallocate=True)
    assert PREALLOCATE not in environment
    process.tune_process(keep_compiled=False)
    assert environment[PREALLOCATE] == "false"
    environment[PREALLOCATE] = "true"
    process.tune_process(keep_compiled=False)
    assert environment[PREALLOCATE] == "true"
