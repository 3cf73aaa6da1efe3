"""Builds the manual as a website. From the repository's root: sphinx-build -W -c docs . site

The pages are the same Markdown files that are read in the repository, with the README as the front page.
"""

import re
from pathlib import Path

from sphinx.application import Sphinx

project = html_title = "dqpfp-jax"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["*.md", "docs/*.md", "docs/*.rst", "docs/*.ipynb", "examples/README.md"]
exclude_patterns = [".*", "build", "datasets", "runs", "site"]

myst_heading_anchors = 3
nb_execution_mode = "off"

default_role = "code"
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented"
napoleon_use_ivar = True

html_theme = "furo"
html_show_copyright = html_copy_source = False


def add_sidebar(_: Sphinx, page: str, source: list[str]) -> None:
    """The sidebar has the same sections and pages as the README's list of the manual."""
    if page == root_doc:
        for section in source[0].partition("\n## Manual\n")[2].partition("\n## ")[0].split("\n### ")[1:]:
            pages = "\n".join(re.findall(r"^- \[.*?\]\((.*?)\)", section, re.MULTILINE))
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {section.splitlines()[0]}\n\n{pages}\n```\n"


def add_index(app: Sphinx, error: Exception | None) -> None:
    if not error:
        Path(app.outdir, "index.html").write_bytes(Path(app.outdir, f"{root_doc}.html").read_bytes())


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_sidebar)
    app.connect("build-finished", add_index)
