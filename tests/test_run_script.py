"""`./run`, with stand-ins for Python, pip and the NVIDIA driver."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

PYTHON = """
[[ $1 == --version ]] && { echo "Python VERSION.1"; exit; }
mkdir -p "$3/bin" "$3/lib/pythonVERSION/site-packages"
cp "$0" "$3/bin/python"
[[ -z $NO_ENSUREPIP ]] && cp "$(dirname "$0")/pip" "$3/bin/pip"
"""
# Like pip, it keeps a PyTorch that is there, and removes nothing unasked.
PIP = """
cd "$(dirname "$0")"/../lib/*/site-packages
if [[ $1 == uninstall ]]; then
  for name in "${@:4}"; do rm -r "$name"-*; done
  exit
fi
[[ -z $NO_WHEELS ]] || exit 1
extras=; [[ $4 =~ \\[(.*)\\]$ ]] && extras=${BASH_REMATCH[1]}
echo "$extras" >>"$LOG"
add() { for name; do mkdir -p "$name-1.dist-info"; done; }
case ,$extras, in
  *,cuda12,*) add jax_cuda12_plugin nvidia_cudnn_cu12 torch ;;
  *,cuda,*) add jax_cuda13_plugin nvidia_cudnn_cu13 torch ;;
esac
if [[ $extras =~ test|torch|onnx && ! -e torch-1.dist-info ]]; then add torch nvidia_cudnn_cu13; fi
"""
NVIDIA_SMI = """
[[ -n $DRIVER ]] || exit 9
if [[ $1 == *compute_cap ]]; then echo 9.0; echo "${CAPABILITY:-9.0}"; else echo "$DRIVER"; fi
"""


class Clone:
    def __init__(self, folder):
        self.folder, self.venv = folder, folder / ".venv"
        (folder / "bin").mkdir(parents=True)
        shutil.copy(Path(__file__).parents[1] / "run", folder)
        (folder / "pyproject.toml").touch()
        os.utime(folder / "pyproject.toml", (0, 0))
        pythons = {f"python{version}": PYTHON.replace("VERSION", version) for version in ("3.10", "3.11", "3.99")}
        programs = {**pythons, "python3": pythons["python3.11"], "pip": PIP, "nvidia-smi": NVIDIA_SMI, "pytest": ""}
        for name, text in programs.items():
            (folder / "bin" / name).write_text(f"#!/usr/bin/env bash\n{text}")
            (folder / "bin" / name).chmod(0o755)

    def run(self, command="true", **variables):
        """The error, if it fails."""
        places = {"LOG": self.folder / "log", "PCI_DEVICES": self.folder / "pci"}
        environment = {"PATH": f"{self.folder / 'bin'}:{os.defpath}", **places, **variables}
        result = subprocess.run([self.folder / "run", command], env=environment, capture_output=True, text=True)
        return result.returncode and (result.stderr or "failed")

    def users_environment(self, folder, version, *packages):
        subprocess.run([self.folder / f"bin/python{version}", "-m", "venv", folder], check=True)
        for package in packages:
            (folder / f"lib/python{version}/site-packages/{package}-1.dist-info").mkdir()
        return folder

    def installs(self):
        return (self.folder / "log").read_text().splitlines()

    def packages(self):
        return {path.name.partition("-")[0] for path in self.venv.glob("lib/*/site-packages/*")}


@pytest.fixture
def clone(tmp_path):
    return Clone(tmp_path / "my clone")


@pytest.mark.parametrize(
    ("variables", "extras"),
    [
        ({}, ""),
        ({"DRIVER": "580.65.06"}, "cuda"),
        ({"DRIVER": "575.57"}, "cuda12"),
        ({"DRIVER": "unknown"}, "cuda12"),
        ({"DRIVER": "580.65", "CAPABILITY": "7.0"}, "cuda12"),
        ({"DRIVER": "535.1", "EXTRAS": "cuda,onnx"}, "onnx,cuda12"),
        ({"DRIVER": "590.1", "EXTRAS": "cuda12"}, "cuda12"),
        ({"EXTRAS": "cuda"}, "cuda"),
    ],
)
def test_the_driver_chooses_the_cuda_version_once(clone, variables, extras):
    assert clone.run(**variables) == clone.run(**variables) == 0
    assert clone.installs() == [extras]


@pytest.mark.parametrize("first", ["", "535.1", "580.1"])
@pytest.mark.parametrize("second", ["", "535.1", "580.1"])
@pytest.mark.parametrize("commands", [("true", "pytest"), ("pytest", "true")])
def test_no_order_of_calls_leaves_two_cuda_versions(clone, first, second, commands):
    for driver, command in [*zip((first, second), commands, strict=True)] * 2:
        assert clone.run(command, DRIVER=driver) == 0
        assert len({"nvidia_cudnn_cu12", "nvidia_cudnn_cu13"} & clone.packages()) <= 1
        assert driver != "535.1" or "jax_cuda12_plugin" in clone.packages()
        assert command != "pytest" or "torch" in clone.packages()


def test_a_mixed_environment_is_mended_unless_it_is_the_users(clone, tmp_path):
    mixed = ("jax_cuda12_plugin", "nvidia_cudnn_cu12", "nvidia_cudnn_cu13", "torch", "numpy")
    own = clone.users_environment(tmp_path / "own", "3.11", *mixed)
    assert "Set VENV to a new folder" in clone.run(DRIVER="580.1", VENV=own)
    assert len(list(own.rglob("*.dist-info"))) == len(mixed)
    clone.users_environment(clone.venv, "3.11", *mixed)
    assert clone.run(DRIVER="580.1") == 0
    assert clone.packages() == {"jax_cuda13_plugin", "nvidia_cudnn_cu13", "torch", "numpy"}


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        ({"PYTHON": "python3.10"}, "needs Python 3.11 or newer, and python3.10 is 3.10"),
        ({"PYTHON": "absent"}, "absent does not run"),
        ({"NO_ENSUREPIP": "1"}, "failed"),
        ({"PYTHON": "python3.99", "NO_WHEELS": "1"}, "Installing"),
    ],
)
def test_it_recovers_from_a_failed_attempt(clone, attempt, message):
    assert message in clone.run(**attempt)
    assert clone.run(PYTHON="python3.11") == 0
    assert [path.name for path in (clone.venv / "lib").iterdir()] == ["python3.11"]


def test_a_folder_that_it_did_not_make_is_never_deleted(clone):
    old = clone.users_environment(clone.venv, "3.10", "mine")
    assert "has Python 3.10, and dqpfp-jax needs 3.11" in clone.run()
    assert clone.packages() == {"mine"}
    assert clone.run(VENV=old / "lib", NO_ENSUREPIP="1")
    clone.run(VENV=old / "lib")
    assert clone.packages() == {"mine"}


@pytest.mark.parametrize(("device", "extras"), [("0x0063", "tpu"), ("0x0042", "")])
def test_a_tpu_is_told_from_a_cloud_network_card(clone, device, extras):
    (slot := clone.folder / "pci/0000:00:04.0").mkdir(parents=True)
    (slot / "vendor").write_text("0x1ae0\n")
    (slot / "device").write_text(f"{device}\n")
    assert clone.run() == 0
    assert clone.installs() == [extras]
