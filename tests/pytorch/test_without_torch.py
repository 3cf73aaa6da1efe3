import sys

import pytest

import dqpfp_jax
from dqpfp_jax.cli import main


@pytest.mark.parametrize("command", ["parity", "export --weights=in --to=pytorch --out=out"])
def test_the_error_names_the_extra(command, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "torch", None)  # which is how Python marks a module as absent
    for name in [name for name in sys.modules if name.startswith(("dqpfp_jax.pytorch", "dqpfp_jax.export"))]:
        monkeypatch.delitem(sys.modules, name)
    for name in ("pytorch", "export"):
        monkeypatch.delitem(vars(dqpfp_jax), name, raising=False)
    assert main(command.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "`torch` extra" in line
