"""What the figures share: their look, and the files that they become."""

import contextlib
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from dqpfp_jax.report.inputs.methods import Method

WIDTH = 7.0  # inches: two columns of a journal
STYLE: dict[str, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.3,
    **{f"{axis}tick.labelsize": 7 for axis in "xy"},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Publishers refuse Type 3.
    "text.parse_math": False,  # A $ in a name is a $.
    "savefig.dpi": 300,
}
# Okabe and Ito's colours, which colour-blind readers can tell apart. The dashes do the same in grey print.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("-", (0, (4, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (1, 1.2)))
_PAGE_WIDTH = 1800  # pixels
_MISSING_LETTERS = "Glyph .* missing from|Matplotlib currently does not support"


class RenderedFigure(NamedTuple):
    """A finished figure."""

    name: str  # of its files
    caption: str
    pdf: bytes
    png: bytes
    preview: bytes  # a smaller WebP, for the page


@contextlib.contextmanager
def noting_missing_letters(notes: list[str]) -> Iterator[None]:
    """Matplotlib warns of each letter that its font lacks, in each figure. That becomes one note."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", _MISSING_LETTERS)
        yield
    others = [each for each in caught if not re.match(_MISSING_LETTERS, str(each.message))]
    for each in others:
        warnings.showwarning(each.message, each.category, each.filename, each.lineno)
    if len(others) < len(caught):
        notes.append("The figures' font lacks some letters of the names, and shows boxes in their place.")


def finish(figure: Figure, name: str, caption: str) -> RenderedFigure:
    pdf, png = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", bbox_inches="tight", pad_inches=0.03)
    figure.set_layout_engine("none")  # It is laid out now.
    figure.savefig(pdf, format="pdf", bbox_inches="tight", pad_inches=0.03, metadata={"CreationDate": None})
    with Image.open(png) as picture:
        picture.thumbnail((_PAGE_WIDTH, 8 * _PAGE_WIDTH))
        return RenderedFigure(name, caption, pdf.getvalue(), png.getvalue(), as_webp(picture))


def as_webp(picture: Image.Image) -> bytes:
    content = io.BytesIO()
    picture.convert("RGB").save(content, "WEBP", quality=85, method=2)
    return content.getvalue()


def line_style(method: Method, methods: Sequence[Method]) -> dict[str, Any]:
    """A method looks the same in every figure."""
    number = methods.index(method)
    return {"color": _COLOURS[number % len(_COLOURS)], "linestyle": _DASHES[number % len(_DASHES)]}


def add_legend(figure: Figure, labels: dict[Method, str], methods: Sequence[Method]) -> None:
    """Below the plots, which keep their size however many methods there are."""
    columns = max(1, min(len(labels), 110 // (10 + max(map(len, labels.values())))))
    lines = [Line2D([], [], **line_style(method, methods)) for method in labels]
    legend = figure.legend(lines, ["M"] * len(lines), loc="outside lower center", ncols=columns, handlelength=2.8)
    for text, label in zip(legend.get_texts(), labels.values(), strict=True):
        text.set_text(label)  # Matplotlib may drop a label that it is given with a leading underscore.
    figure.set_figheight(figure.get_figheight() + 0.17 * -(-len(labels) // columns))
