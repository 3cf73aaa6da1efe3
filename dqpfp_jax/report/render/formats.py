"""Tables for the terminal, Markdown and LaTeX. Whatever a user named stays text in each."""

import re
import textwrap
from collections.abc import Callable, Sequence

from dqpfp_jax.report.render.tables import TICK, Cell, Table

_LATEX_WORDS = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
    "`": "textasciigrave",
    "'": "textquotesingle",
    "†": "textdagger",
    "±": "textpm",
}
_LATEX = {
    **{character: f"\\{word}{{}}" for character, word in _LATEX_WORDS.items()},
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # or they would be read as part of a row's \\
    TICK: r"$\surd$",
}
_MOST_FLOATS = 16  # LaTeX can keep only so many waiting for a page.
_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage[a4paper,margin=2cm]{geometry}
\usepackage{booktabs,graphicx}"""


def caption_of(table: Table, mark: str = "Bold") -> str:
    is_marked = any(cell.is_marked for row in table.rows for cell in row.cells)
    return f"{mark}: {table.mark_means}. {table.caption}".strip() if is_marked else table.caption


def as_text(table: Table) -> str:
    lines = _grid(table, str, lambda cell: f"{cell.value}{'*' * cell.is_marked} {cell.detail}")
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    rows = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    return "\n".join(filter(None, [table.title, *rows, textwrap.fill(caption_of(table, "*"), 110)]))


def as_markdown(tables: Sequence[Table], notes: Sequence[str]) -> str:
    def cell_text(cell: Cell) -> str:
        return f"{'**' * cell.is_marked}{cell.value}{'**' * cell.is_marked} {cell.detail}"

    blocks = ["\n".join(f"- {_markdown(note)}" for note in notes)]
    for table in tables:
        head, *body = _grid(table, _markdown, cell_text)
        lines = [head, ["---", *[":-:"] * len(table.settings), *["--:"] * len(table.headings)], *body]
        grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        blocks += [f"## {_markdown(table.title)}", grid, _markdown(caption_of(table))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_latex(table: Table) -> str:
    """A float that needs booktabs and graphicx. It shrinks if it is wider than the line."""
    head, *body = _grid(table._replace(groups=()), _latex, lambda cell: _latex_cell(cell, bool(table.groups)))
    lines = [r"\toprule"]
    if table.groups:
        span, first = len(table.headings) // len(table.groups), 2 + len(table.settings)
        groups = "".join(rf" & \multicolumn{{{span}}}{{c}}{{{_latex(group)}}}" for group in table.groups)
        lines.append(" &" * len(table.settings) + groups + r" \\")
        lines.append("".join(rf"\cmidrule(lr){{{at}-{at + span - 1}}}" for at in range(first, len(head) + 1, span)))
    lines += [" & ".join(head) + r" \\", r"\midrule"]
    for row, line in zip(table.rows, body, strict=True):
        lines += [r"\midrule"] * row.is_quoted + [" & ".join(line) + r" \\"]
    return "\n".join(
        [
            r"\begin{table}[!htbp]",
            r"\centering",
            rf"\caption{{{_latex(f'{table.title}. {caption_of(table)}'.strip())}}}",
            r"\medskip",
            *[r"\setlength{\tabcolsep}{3pt}"] * bool(table.groups),
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{'l' * len(head)}}}",
            *lines,
            r"\bottomrule",
            r"\end{tabular}}",
            "\\end{table}\n",
        ]
    )


def as_latex_document(tables: Sequence[Table], notes: Sequence[str]) -> str:
    floats = [
        as_latex(table) + "\\clearpage\n" * (number % _MOST_FLOATS == 0) for number, table in enumerate(tables, 1)
    ]
    body = "\n".join([*(f"\\noindent {_latex(note)}\n" for note in notes), *floats])
    # pdfLaTeX stops at a character that it has no glyph for. Its number is shown instead.
    stand_ins = [
        rf"\ifdefined\DeclareUnicodeCharacter\ifcsname u8:\detokenize{{{character}}}\endcsname\else"
        rf"\DeclareUnicodeCharacter{{{ord(character):04X}}}{{(U+{ord(character):04X})}}\fi\fi"
        for character in sorted(set(body))
        if not character.isascii()
    ]
    return "\n".join([_PREAMBLE, *stand_ins, r"\begin{document}", body, "\\end{document}\n"])


def _grid(table: Table, escape: Callable[[str], str], cell_text: Callable[[Cell], str]) -> list[list[str]]:
    """The line of headings, then the rows. The first heading of a group carries the group's name."""
    headings = list(table.headings)
    for number, group in enumerate(table.groups):
        first = number * len(headings) // len(table.groups)
        headings[first] = f"{group}: {headings[first]}"
    rows = [
        [*map(escape, [row.label, *row.settings]), *(cell_text(cell).strip() for cell in row.cells)]
        for row in table.rows
    ]
    return [["Method", *map(escape, [*table.settings, *headings])], *rows]


def _markdown(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]<>|&$~#@]|^[-+]|:(?=\S)", r"\\\g<0>", " ".join(text.split()))
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", text)  # or it would start a list


def _latex(text: str) -> str:
    escaped = " ".join(text.split()).translate(str.maketrans(_LATEX))
    return re.sub(r"([-,])(?=\1)", r"\1{}", escaped)  # no ligatures


def _latex_cell(cell: Cell, is_stacked: bool) -> str:
    value, detail = (re.sub(r"[-+]", r"$\g<0>$", _latex(text)) for text in (cell.value, cell.detail))
    value = rf"\textbf{{{value}}}" if cell.is_marked else value
    if detail and is_stacked:
        return rf"\begin{{tabular}}[t]{{@{{}}l@{{}}}}{value}\\[-3pt]\scriptsize {detail}\end{{tabular}}"
    return rf"{value} {{\footnotesize {detail}}}" if detail else value
