"""`dqpfp plan`, and the programs that an H100 would run, compiled without one."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from dqpfp_jax import recipes
from dqpfp_jax.cli import main
from dqpfp_jax.ops.formulation import formulation
from dqpfp_jax.ops.pooling import adaptive_mean
from dqpfp_jax.plan import gpus, plan
from dqpfp_jax.plan.compiling import compiled_step, memory_bytes
from dqpfp_jax.plan.gpus import WITHOUT_A_DEVICE, absent_devices, has_cuda_compiler
from dqpfp_jax.plan.kernels import count_launches

TINY = ["--config.network=tests.training.tiny:Tiny", "--config.image_size=16", "--config.batch_size=4"]
needs_cuda = pytest.mark.skipif(not has_cuda_compiler(), reason="JAX's CUDA plugin is not installed")


@needs_cuda
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "dtype", "devices", "most_kernels", "most_collectives", "most_gigabytes"),
    [
        ("dqpfp", "float32", 1, 1900, 0, 1.8),
        ("dqpfp", "bfloat16", 1, 1900, 0, 1.1),
        ("dqpfp", "float32", 8, 2400, 239, 0.55),
        ("cfd", "float32", 1, 4000, 0, 15.4),
        ("cfd", "float32", 8, 4500, 400, 6),
    ],
)
def test_the_step_on_h100s(name, dtype, devices, most_kernels, most_collectives, most_gigabytes):
    config = recipes.override(recipes.recipe(name), {"dtype": dtype, "batch_size": 10 if devices == 1 else 16})
    # The kernels are the same however well their machine code is optimised.
    options = WITHOUT_A_DEVICE | {"xla_backend_optimization_level": 0}
    compiled = compiled_step(config, absent_devices("h100", devices), options)
    kernels, collectives = count_launches(compiled.as_text())
    print(f"{name} in {dtype} on {devices}: {kernels} kernels, {collectives} collectives, {memory_bytes(compiled):,} B")
    assert 500 < kernels <= most_kernels
    assert devices - 1 <= collectives <= most_collectives
    assert memory_bytes(compiled) <= 1e9 * most_gigabytes


@needs_cuda
def test_pooling_into_uneven_bins_compiles_in_deterministic_mode():
    sharding = jax.NamedSharding(jax.sharding.Mesh(absent_devices("h100", 1), "devices"), jax.P())
    function = jax.value_and_grad(lambda x: jnp.square(adaptive_mean(x, (6, 6))).sum())
    with formulation("plain"):
        lowered = jax.jit(function).lower(jax.ShapeDtypeStruct((10, 16, 16, 320), np.float32, sharding=sharding))
    assert count_launches(lowered.compile(WITHOUT_A_DEVICE | {"xla_gpu_deterministic_ops": True}).as_text())[0] > 0


def test_a_loop_counts_once_for_each_round_and_an_exchange_is_no_kernel():
    def launches(rounds):
        def body(_, x):
            return lax.psum(jnp.sin(x), "devices")

        function = jax.pmap(lambda x: lax.fori_loop(0, rounds, body, x), "devices", devices=jax.devices("cpu"))
        return np.array(count_launches(jax.jit(function).lower(np.ones((2, 8), "f")).compile().as_text()))

    five, six = launches(5), launches(6)
    assert (five[1], six[1]) == (5, 6)
    assert 1 <= six[0] - five[0] <= 5  # the sine, and the loop's counter


def test_the_plan_for_this_machine_counts_what_pytorch_counts(capsys):
    torch = pytest.importorskip("torch")
    from torch.utils.flop_counter import FlopCounterMode

    assert main(["plan", *TINY, "--config.loss=bce", "--json"]) == 0
    needs = json.loads(capsys.readouterr().out)
    layers = [torch.nn.Conv2d(4, 8, 3, 2, 1, bias=False), torch.nn.Conv2d(8, 8, 3, 1, 1, groups=8, bias=False)]
    layers += [torch.nn.Conv2d(8, 8, 1, bias=False), torch.nn.Conv2d(8, 1, 1)]
    forward, x = [], torch.zeros(4, 4, 16, 16)
    for layer in layers:
        with FlopCounterMode(display=False) as counter:
            x = layer(x)
        forward.append(counter.get_total_flops())
    assert needs["operations"] == 3 * sum(forward) - forward[0]  # The picture needs no gradient.
    assert needs["parameters"] == sum(each.numel() for layer in layers for each in layer.parameters()) + 3 * 2 * 8
    assert needs["devices"] == jax.local_device_count() and needs["fits"]
    assert (needs["collectives"] > 0) == (needs["devices"] > 1)
    assert 3 * 4 * needs["parameters"] < needs["memory_bytes"] < needs["available_bytes"]


@needs_cuda
@pytest.mark.slow
def test_a_plan_says_what_does_not_fit_and_which_devices_would_idle():
    config = recipes.with_network(recipes.dqpfp(), "tests.training.tiny:Tiny")
    needs = plan(recipes.override(config, {"image_size": 1024, "batch_size": 2046}), gpu="a100", devices=4)
    assert not needs.fits and needs.devices == 3
    assert all(words in str(needs) for words in ("A100", "Fits         no", "To use all 4", "config.accumulation"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--devices=0"], "--devices must be 1 or more"),
        (["--devices=99"], "--gpu h100"),
        (["--gpu=h100"], "pip install"),
    ],
)
def test_refusals(flags, message, capsys, monkeypatch):
    monkeypatch.setattr(gpus, "has_cuda_compiler", lambda: False)
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    assert main(["plan", *TINY, *flags]) == 1
    assert message in capsys.readouterr().err
