"""`agent-course slides`. tests/browser/test_slides_shown.py looks at the result."""

import re

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from typer.testing import CliRunner

from course_lib.cli import app, launch
from course_lib.cli.slides import render_slides


def write_lesson(path, *cells):
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(new_notebook(cells=list(cells)), path)
    return path


def make_output_cell(text):
    return new_code_cell("ask()", outputs=[new_output("stream", text=text)])


def find_sections(page):
    return re.findall(r"<section>(.*?)</section>", page, re.S)


@pytest.fixture
def course(tmp_path, monkeypatch):
    """An installed course with two lessons, a translation and a picture, seen from another directory."""
    for name in ("00_start_here", "04_loop", "xx/00_start_here"):
        write_lesson(tmp_path / f"wheel/notebooks/{name}.ipynb", new_markdown_cell(f"# 강의 {name}"))
    monkeypatch.setattr(launch, "PACKED_LESSONS", tmp_path / "wheel")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "arguments, written",
    [
        ([], ["slides/00_start_here.html", "slides/04_loop.html"]),
        (["4"], ["slides/04_loop.html"]),
        (["wheel/notebooks/04_loop.ipynb", "--out", "talk"], ["talk/04_loop.html"]),
        (["--lang", "xx"], ["slides/xx/00_start_here.html"]),
    ],
)
def test_the_command_writes_a_file_for_each_lesson(course, arguments, written):
    assert CliRunner().invoke(app, ["slides", *arguments]).exit_code == 0
    assert sorted(path.relative_to(course).as_posix() for path in course.rglob("*.html")) == written
    assert "<h1>강의" in (course / written[0]).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "arguments, expected_message",
    [
        (["04", "99"], "Choose from: 00_start_here, 04_loop."),
        (["--lang", "fr"], "Choose from: en, xx."),
        (["damaged.ipynb"], "Cannot read"),
        (["no_picture.ipynb"], "gone.svg"),
        (["empty.ipynb"], "no cells"),
    ],
)
def test_bad_input_is_named(course, arguments, expected_message):
    (course / "damaged.ipynb").write_text("{", encoding="utf-8")
    write_lesson(course / "no_picture.ipynb", new_markdown_cell("![A loop](gone.svg)"))
    write_lesson(course / "empty.ipynb")
    result = CliRunner().invoke(app, ["slides", *arguments])
    assert result.exit_code == 2 and expected_message in result.output and not (course / "slides").exists()


@pytest.mark.parametrize("label", ["**Predict:**", "**예측해 보기:**"])
def test_slides_break_at_headings_and_before_the_answer_to_a_predict(tmp_path, label):
    opening = new_markdown_cell(f"# One\n\n```\n## no heading\n```\n\n## Two\n\n{label} what now?")
    page = render_slides(
        write_lesson(
            tmp_path / "a.ipynb",
            opening,
            new_code_cell("x = 1"),
            make_output_cell("surprise"),
            make_output_cell("more"),
        )
    )
    one, two, answer = find_sections(page)
    assert "no heading" in one and "what now?" in two and "ask" in two and "surprise" not in two
    assert "surprise" in answer and "more" in answer


def test_a_models_text_stays_text(tmp_path):
    text = "</section><img src=x> **{{ 7 * 7 }}** $1 and $2"
    result = new_code_cell("reply", outputs=[new_output("execute_result", {"text/plain": text})])
    (only,) = find_sections(render_slides(write_lesson(tmp_path / "a.ipynb", make_output_cell(text), result)))
    assert only.count("&lt;/section&gt;&lt;img src=x&gt; **{{ 7 * 7 }}** $1 and $2") == 2


def test_pictures_are_embedded_and_links_to_other_files_become_text(tmp_path):
    (tmp_path / "a.svg").write_text("<svg/>", encoding="utf-8")
    page = render_slides(
        write_lesson(tmp_path / "xx/a.ipynb", new_markdown_cell("![A loop](../a.svg) [Next](05.ipynb)"))
    )
    assert '<img src="data:image/svg+xml;base64,PHN2Zy8+" alt="A loop" /> Next' in page


def test_the_command_replaces_its_own_slides_and_keeps_edited_ones(course):
    assert [CliRunner().invoke(app, ["slides", "04"]).exit_code for _ in range(2)] == [0, 0]
    (course / "slides/04_loop.html").write_text("my version", encoding="utf-8")
    result = CliRunner().invoke(app, ["slides", "04"])
    assert result.exit_code == 2 and "was edited" in result.output
    assert (course / "slides/04_loop.html").read_text(encoding="utf-8") == "my version"
