"""Stopping a run, and reading what it wrote."""

import collections
import json
import signal

import pytest
from tensorboardX.proto.event_pb2 import Event

from dqpfp_jax import train
from dqpfp_jax.training import loop
from tests.training.faults import signal_at


def train_until(step, config, workdir, monkeypatch, number=signal.SIGTERM, lag=0):
    with monkeypatch.context() as patch, pytest.raises(loop.Interrupted, match=f"saved at step {step}"):
        signal_at(step - lag, number, patch.setattr)
        train(config, workdir)


def steps_logged(workdir):
    file = workdir / "metrics.jsonl"
    return file.read_bytes().count(b"\n") if file.exists() else 0


def logged(workdir):
    """Without what depends on the machine."""
    lines = map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines())
    return [{key: line[key] for key in line if key not in ("input_wait_seconds", "memory_bytes")} for line in lines]


def outcome(workdir):
    return (workdir / "weights.safetensors").read_bytes(), logged(workdir)


def records(content):
    while content:
        length = int.from_bytes(content[:8], "little")
        yield content[12 : 12 + length]
        content = content[16 + length :]


def tensorboard_steps(workdir):
    """Each tag's steps, as a reader that forgets nothing would find them."""
    steps = collections.defaultdict(list)
    for file in sorted((workdir / "tensorboard").glob("*tfevents*")):
        for event in map(Event.FromString, records(file.read_bytes())):
            for value in event.summary.value:
                steps[value.tag].append(event.step)
    return steps
