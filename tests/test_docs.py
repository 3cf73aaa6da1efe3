"""The manual builds and its Python runs, in a folder outside the checkout."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import pytest

from dqpfp_jax import recipes
from tests.samples import motorcycle

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text("utf-8")
SMALL = 'IMAGE_SIZE, COUNTS, BATCH_SIZE, EPOCHS = 32, {"train": 4, "test": 2}, 2, 1'


def build_site(source, site):
    pytest.importorskip("myst_nb")
    command = [sys.executable, "-m", "sphinx", "-q", "-W", "-c", ROOT / "docs", source, site]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.slow
def test_the_site_builds_without_a_warning(tmp_path):
    built = build_site(ROOT, tmp_path)
    assert built.returncode == 0, built.stderr
    assert 'href="docs/api.html"' in (tmp_path / "index.html").read_text("utf-8")
    assert 'id="dqpfp_jax.Predictor.stream"' in (tmp_path / "docs/api.html").read_text("utf-8")


@pytest.mark.slow
def test_a_broken_link_fails_the_build(tmp_path):
    (tmp_path / "README.md").write_text("# Title\n\n[A page](absent.md), [a heading](README.md#nowhere).\n")
    built = build_site(tmp_path, tmp_path / "site")
    assert built.returncode != 0 and "absent" in built.stderr and "nowhere" in built.stderr


@pytest.mark.slow
def test_the_readmes_python_runs(tmp_path):
    rgb, depth = motorcycle()
    cv2.imwrite(str(tmp_path / "picture.jpg"), rgb[..., ::-1])
    cv2.imwrite(str(tmp_path / "depth.png"), depth)
    program = "\n".join([*re.findall(r"```python\n(.*?)```", README, re.DOTALL), "print(mask.mean(), *rgba.shape)"])
    share, *shape = map(float, subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path).split())
    assert 0.1 < share < 0.6 and shape == [*depth.shape, 4]


@pytest.mark.slow
def test_the_notebook_runs_at_small_sizes(tmp_path):
    nbclient, nbformat = map(pytest.importorskip, ("nbclient", "nbformat"))
    notebook = nbformat.read(shutil.copy(ROOT / "docs/tutorial.ipynb", tmp_path), as_version=4)
    (parameters,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    parameters.source += f"\n{SMALL}"
    nbclient.execute(notebook, cwd=str(tmp_path))
    results = json.loads((tmp_path / "runs/tutorial/results.json").read_text())
    (scores,) = results["test"].values()
    (printed,) = re.findall(r"after: S-measure ([\d.]+)", str(notebook.cells[-2].outputs))
    assert results["steps"] == 2 and float(printed) == pytest.approx(scores["s_measure"], abs=0.002)


def test_the_readme_lists_every_page():
    pages = {f"docs/{file.name}" for file in (ROOT / "docs").iterdir() if file.suffix in (".md", ".rst", ".ipynb")}
    assert pages - set(re.findall(r"^- \[.*?\]\((.*?)\)", README, re.MULTILINE)) == set()


def test_the_manual_names_every_field_of_the_config():
    manual = "".join(file.read_text("utf-8") for file in (ROOT / "docs").glob("*.md"))
    fields = set(recipes.fields(recipes.dqpfp())) - {"recipe"}
    assert [name for name in fields if name not in manual and not name.startswith("model.")] == []
