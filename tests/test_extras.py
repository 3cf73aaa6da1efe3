"""What the extras resolve to on a Linux machine. It reads the package index's metadata, and installs nothing."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"] | {
    "requirements.txt": [line for line in (ROOT / "requirements.txt").read_text().splitlines() if line[:1].isalpha()]
}
WITH_TORCH = ["torch", "onnx", "test", "benchmarks"]

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("python", ["3.11", "3.12"])]


def cuda_versions(python, *extras):
    pytest.importorskip("uv")
    requirements = PROJECT["dependencies"] + [line for extra in extras for line in EXTRAS[extra]]
    target = [f"--python-version={python}", "--python-platform=x86_64-manylinux_2_28"]
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--no-annotate", *target]
    pins = subprocess.check_output(command, input="\n".join(requirements), text=True, cwd=ROOT)
    return set(re.findall(r"^(?:nvidia-\S+-cu|jax-cuda|nvidia-cuda-runtime==)(\d\d)", pins, re.MULTILINE))


@pytest.mark.parametrize("extra", ["cuda", *WITH_TORCH])
def test_each_extra_alone_takes_cuda_13_so_any_order_does(python, extra):
    assert cuda_versions(python, extra) == {"13"}


@pytest.mark.parametrize(("extra", "version"), [("cuda", "13"), ("requirements.txt", "13"), ("cuda12", "12")])
@pytest.mark.parametrize("others", [["torch"], WITH_TORCH], ids=",".join)
def test_extras_together_take_one_version(python, extra, version, others):
    assert cuda_versions(python, extra, *others) == {version}
