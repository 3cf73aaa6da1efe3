import pytest

from dqpfp_jax.models.networks import NETWORKS
from dqpfp_jax.training import loop
from tests.training import tiny
from tests.training.processes import Processes

STEPS = {}


@pytest.fixture(autouse=True)
def in_step(monkeypatch):
    """On every device, a run stops at the very step of its signal."""
    monkeypatch.setattr(loop, "lookahead", lambda _: (0, 1))


@pytest.fixture
def config(monkeypatch):
    """Twelve steps of the tiny network, whose step is compiled once for all tests."""
    make_step = loop.make_step

    def cached(network, options, devices):
        return STEPS.setdefault((repr(network), options, len(devices)), make_step(network, options, devices))

    monkeypatch.setattr(loop, "make_step", cached)
    monkeypatch.setitem(NETWORKS, "Tiny", tiny.Tiny)
    return tiny.get_config()


@pytest.fixture
def processes(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("output")) as started:
        yield started
