"""What a report writes: names stay text in every format, and nothing else in the folder is touched."""

import csv
import io
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from dqpfp_jax.errors import InputError
from dqpfp_jax.report.folder import file_stems, refuse_foreign_folder, write_files
from dqpfp_jax.report.render.formats import as_latex_document, as_markdown
from dqpfp_jax.report.render.spreadsheets import as_csv
from dqpfp_jax.report.render.tables import TICK, Cell, Row, Table
from dqpfp_jax.runtime.guard import Guard

NAMES = ["=1+1", "_a&b%c", "<i>x</i>", r"$\bad{$", "[a|b]", "*@#~^--"]
SET, STEM = "-R&D_<1>%", "@<b>$_$"
needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext"
)


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.addresses = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text.strip())


def parse_markdown(text):
    return Parsed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))


def text_of(pdf):
    return subprocess.check_output(["pdftotext", "-layout", pdf, "-"]).decode(errors="replace")


def compile_latex(source, folder):
    (folder / "test.tex").write_text(source, "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "test.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout[-1500:]
    return text_of(folder / "test.pdf")


@pytest.fixture(scope="module")
def out(tmp_path_factory, write_planes, report):
    root, stems = tmp_path_factory.mktemp("names"), [STEM, *range(10)]
    methods = []
    for number, name in enumerate(NAMES):
        methods.append(f"{name}={root / str(number)}")
        write_planes(root / str(number) / SET, stems, noise=20 + 20 * number)
    write_planes(root / "0/other", stems, noise=20)
    sets = [write_planes(root / "GT" / name, stems) for name in (SET, "other")]
    assert report(*methods, "--test", sets[0].parent, "--picture", f"{STEM}", "--out", root / "out") == 0
    return root / "out"


def test_the_page_shows_names_as_text_and_needs_no_other_file(out):
    page = Parsed((out / "index.html").read_text("utf-8"))
    assert {*NAMES, SET, STEM} <= set(page.texts)
    assert not page.tags & {"i", "script", "link"}
    assert {address[0] if address[0] == "#" else address[:11] for address in page.addresses} == {"#", "data:image/"}


def test_the_page_puts_the_worst_pictures_first(out, read_csv):
    lines = [line for line in read_csv(out / "pictures.csv") if line["test_set"] == "other"]
    expected = [f"S {score:.3f}" for score in sorted(float(line["s_measure"]) for line in lines)[:8]]
    section = Parsed((out / "index.html").read_text("utf-8").split('id="set-2"')[1])
    assert [text for text in section.texts if text.startswith("S 0.")] == expected


def test_markdown_and_csv_keep_names_as_text(out, read_csv):
    assert set(NAMES) <= set(parse_markdown((out / "tables.md").read_text("utf-8")).texts)
    line = read_csv(out / "pictures.csv")[10]
    assert (line["method"], line["test_set"], line["picture"]) == ("'=1+1", f"'{SET}", f"'{STEM}")
    assert min(float(line["difference"]) for line in read_csv(out / "differences.csv")) < 0


@needs_latex
def test_latex_compiles_and_it_and_the_figures_show_the_names(out, tmp_path):
    for text in (
        compile_latex((out / "tables.tex").read_text("utf-8"), tmp_path),
        text_of(out / "figures/curves-R-D-1.pdf"),
    ):
        assert [name for name in [*NAMES, SET] if name not in text] == []


@needs_latex
def test_latex_takes_any_character(tmp_path):
    names = [*map(chr, range(33, 127)), "é ł ß", "\N{GREEK SMALL LETTER ALPHA}", "深度"]
    tables = [
        Table(
            name,
            ["S"],
            [Row(name, [Cell("-0.1", "± 0.2", True)], settings=[name, TICK])] * 2,
            name,
            "",
            [name],
            [name] * 2,
        )
        for name in names
    ]
    assert "U+6DF1" in compile_latex(as_latex_document(tables, names), tmp_path)


awkward = st.text("ab1. _*`<>&;|\\[]()!#=+-@~$:/\"'\n", min_size=1, max_size=12).filter(str.strip)


@given(awkward)
def test_any_name_survives_markdown(name):
    parsed = parse_markdown(as_markdown([Table(name, ["S"], [Row(name, [Cell("1")])], name)], [name]))
    assert [text for text in parsed.texts if text] == [
        (shown := " ".join(name.split())),
        shown,
        "Method",
        "S",
        shown,
        "1",
        shown,
    ]


@given(awkward)
def test_any_name_is_inert_in_csv(name):
    _, (cell, number) = csv.reader(io.StringIO(as_csv([{"name": name, "number": -1.5}])))
    assert cell in (name, f"'{name}") and cell.lstrip()[0] not in "=+-@"
    assert number == "-1.5"


@given(st.lists(st.text("aA2-/é", max_size=3), max_size=8))
def test_file_names_differ_even_without_letter_case(names):
    stems = file_stems(names)
    assert len({stem.lower() for stem in stems}) == len(names)
    assert all(stem.replace("-", "").isalnum() and stem.isascii() for stem in stems)


def test_a_report_replaces_its_own_files_only(tmp_path):
    write_files(tmp_path, {"index.html": b"1", "figures/old.png": b"1"}, Guard())
    (tmp_path / "figures/mine.png").write_bytes(b"mine")
    refuse_foreign_folder(tmp_path, Guard())
    write_files(tmp_path, {"index.html": b"2"}, Guard())
    assert [file.name for file in (tmp_path / "figures").iterdir()] == ["mine.png"]
    with pytest.raises(InputError, match=r"mine\.png exists already"):
        write_files(tmp_path, {"index.html": b"3", "figures/mine.png": b"3"}, Guard())
    assert (tmp_path / "index.html").read_bytes() == b"2"
    (tmp_path / "index.html").write_bytes(b"edited")
    with pytest.raises(InputError, match=r"index\.html has been edited"):
        refuse_foreign_folder(tmp_path, Guard())


def test_an_interrupted_report_can_be_written_again(tmp_path, monkeypatch):
    write_files(tmp_path, {"a.md": b"1", "b.md": b"1"}, Guard())

    def fill_disk(file, content):
        file.write_bytes(content)
        raise OSError("full")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr("dqpfp_jax.runtime.guard.write_atomically", fill_disk)
        write_files(tmp_path, {"a.md": b"2", "b.md": b"2"}, Guard())
    write_files(tmp_path, {"a.md": b"3", "b.md": b"3"}, Guard())
    assert (tmp_path / "b.md").read_bytes() == b"3"


@pytest.mark.parametrize(("name", "message"), [(".", "is not a report"), ("index.html", "is a file")])
def test_another_folder_is_refused(tmp_path, report, capsys, name, message):
    (tmp_path / "index.html").write_text("mine")
    assert report("maps", "--test", "GT", "--out", tmp_path / name) == 1
    assert message in capsys.readouterr().err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_letters_that_the_font_lacks_give_one_note(tmp_path, write_planes, report, capsys):
    maps, masks = write_planes(tmp_path / "方法", noise=40), write_planes(tmp_path / "GT")
    assert report(maps, "--test", masks, "--out", tmp_path / "out") == 0
    printed = capsys.readouterr()
    assert printed.out.count("font lacks") == 1 and not printed.err
    assert report(maps, "--test", masks, "--out", masks, "--overwrite") == 1
    assert "holds input files" in capsys.readouterr().err
