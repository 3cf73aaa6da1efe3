import sys

import pytest

import dqpfp_jax
from dqpfp_jax.cli import main


@pytest.mark.parametrize(
    ("command", "extra"),
    [("parity", "torch"), ("export --to=pytorch --out=out", "torch"), ("export --to=onnx --out=out", "onnx")],
)
def test_the_error_names_the_extra(command, extra, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "torch", None)  # which is how Python marks a module as absent
    for name in [name for name in sys.modules if name.startswith(("dqpfp_jax.pytorch", "dqpfp_jax.export"))]:
        monkeypatch.delitem(sys.modules, name)
    for name in ("pytorch", "export"):
        monkeypatch.delitem(vars(dqpfp_jax), name, raising=False)
    assert main(command.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert f"`{extra}` extra" in line
