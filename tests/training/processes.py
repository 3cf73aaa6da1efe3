"""Real processes, forked from one that has done the slow imports. Hosts meet on the loopback address only."""

import atexit
import contextlib
import multiprocessing
import os
import socket
import sys
import time

import jax

from dqpfp_jax.cli import main
from dqpfp_jax.models.networks import NETWORKS
from dqpfp_jax.training import joining
from tests.training import tiny

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["dqpfp_jax.training.run", "dqpfp_jax.commands.train", "pytest"])
PATIENCE_SECONDS = 10
HUNG_SECONDS = 600


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def _run(output, devices, function, *args):
    with output.open("ab") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    NETWORKS["Tiny"] = tiny.Tiny
    joining.PATIENCE_SECONDS = PATIENCE_SECONDS
    jax.config.update("jax_num_cpu_devices", devices)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    try:
        sys.exit(function(*args))
    finally:
        atexit._run_exitfuncs()  # as a program does, and a forked process does not: JAX leaves its hosts here


def _train(prepare, flags):
    if prepare:
        prepare()
    return main(["train", f"--config={tiny.__file__}", *flags])


class Child:
    def __init__(self, output, devices, function, *args):
        output.touch()
        self._output = output
        self.process = CONTEXT.Process(target=_run, args=(output, devices, function, *args))
        self.process.start()

    @property
    def output(self):
        return self._output.read_text()

    def wait_until(self, condition):
        deadline = time.monotonic() + HUNG_SECONDS
        while not condition():
            assert self.process.is_alive() and time.monotonic() < deadline, self.output
            time.sleep(0.005)

    def status(self):
        self.process.join(HUNG_SECONDS)
        assert self.process.exitcode is not None, f"It hangs:\n{self.output}"
        return self.process.exitcode

    def finish(self):
        assert self.status() == 0, self.output
        return self.output

    def kill(self):
        self.process.kill()
        self.process.join()


class Processes(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder

    def start(self, function, *args, devices=1):
        child = Child(self._folder / f"{len(list(self._folder.iterdir()))}.txt", devices, function, *args)
        self.callback(child.kill)
        return child

    def train(self, workdir, *flags, devices=1, prepare=None):
        """`dqpfp train` on the tiny network, after `prepare` has run in its process."""
        return self.start(_train, prepare, [f"--workdir={workdir}", "--hosts=1", *flags], devices=devices)

    def train_on_two_hosts(self, workdir, *flags, devices=(1, 1), prepare=(None, None), second_flags=()):
        flags = (*flags, f"--coordinator={free_address()}", "--hosts=2")
        return [
            self.train(workdir, *flags, f"--rank={rank}", *own, devices=devices[rank], prepare=prepare[rank])
            for rank, own in enumerate([(), second_flags])
        ]
