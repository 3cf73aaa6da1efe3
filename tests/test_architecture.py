"""What may import what."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "dqpfp_jax"
PAGE = (PACKAGE.parent / "docs" / "architecture.md").read_text().partition("\n## ")[0]
ROWS = [set(re.findall(r"`(\w+)/?`", cell)) for cell in re.findall(r"^\| (`.*?) \|", PAGE, re.MULTILINE)]
ROWS[-1].add("__init__")


def test_each_row_imports_only_from_the_rows_above():
    row_of = {name: number for number, row in enumerate(ROWS) for name in row}
    upward = []
    for file in PACKAGE.rglob("*.py"):
        owner = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".") for alias in node.names]
                used = {name[1] for name in names if name[0] == "dqpfp_jax"} - {owner}
                upward += [(file.name, other) for other in used if row_of[other] >= row_of[owner]]
    assert upward == []


@pytest.mark.parametrize(
    ("statement", "absent"),
    [
        ("import dqpfp_jax.cli, dqpfp_jax.commands.evaluate", {"jax"}),
        ("from dqpfp_jax import *", {"torch", "tensorflow_datasets", "orbax", "matplotlib"}),
    ],
)
def test_imports_stay_light(statement, absent):
    loaded = subprocess.check_output([sys.executable, "-c", f"{statement}; import sys; print(*sys.modules)"], text=True)
    assert not absent & set(loaded.split())
