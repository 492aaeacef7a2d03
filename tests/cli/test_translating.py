"""Test the commands that synchronize an edition with the English, and the translation rules."""

import random
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from typer.testing import CliRunner

from course_lib.cli import authoring
from course_lib.cli.authoring import catalogue, editions
from course_lib.teaching import self_check
from course_lib.teaching.widgets import format_placeholder
from tests.support.translation_rules import find_message_faults, find_notebook_faults, find_prose_faults

ENGLISH_PATH, KOREAN_PATH = Path("notebooks/01_a.ipynb"), Path("notebooks/ko/01_a.ipynb")


@pytest.fixture(autouse=True)
def course(tmp_path, monkeypatch):
    for directory in ("notebooks/ko/images", "notebooks/images", "solutions", "course_lib/locale/ko"):
        (tmp_path / directory).mkdir(parents=True)
    monkeypatch.chdir(tmp_path)


def run_command(*arguments):
    result = CliRunner().invoke(authoring.app, arguments)
    assert result.exit_code == 0, result.output or result.exception


def write_english(*cells, path=ENGLISH_PATH):
    """Write `cells` to `path`. A string that contains "=" becomes a code cell, and any other a markdown cell."""
    notebook_cells = [(new_code_cell if "=" in c else new_markdown_cell)(c) if isinstance(c, str) else c for c in cells]
    nbformat.write(new_notebook(cells=notebook_cells), path)


def write_translation(*texts, path=KOREAN_PATH):
    """Replace the source of each to-translate cell with the next of `texts`, and remove the tag."""
    notebook = authoring.read_notebook(path)
    pending_cells = [cell for cell in notebook.cells if "to-translate" in cell.metadata.get("tags", [])]
    for cell, text in zip(pending_cells, texts, strict=True):
        cell.source = text
        cell.metadata.tags.remove("to-translate")
    nbformat.write(notebook, path)
    run_command("exercises")


def read_cells(path=KOREAN_PATH):
    return [" ".join([cell.source, *cell.metadata.get("tags", [])]) for cell in authoring.read_notebook(path).cells]


def start_edition(english, korean):
    write_english(*english)
    run_command("exercises")
    write_translation(*korean)


def test_changed_english_is_reported_until_the_tag_is_removed():
    start_edition(["One thing.", "x = 1", "Two things."], ["하나.", "둘."])
    assert find_notebook_faults(ENGLISH_PATH, "ko") == []
    write_english("One thing.", "x = 2", "Two more things.")
    assert "cell 3 to-translate: '둘.'" in find_notebook_faults(ENGLISH_PATH, "ko")
    for _ in range(2):
        run_command("exercises", "01")
        assert read_cells() == ["하나.", "x = 2", "둘. to-translate"]
        assert find_notebook_faults(ENGLISH_PATH, "ko") == ["cell 3 to-translate: '둘.'"]
    write_translation("둘 더.")
    assert find_notebook_faults(ENGLISH_PATH, "ko") == []


def test_a_translation_is_preserved_when_its_cell_is_moved_or_deleted():
    start_edition(["A", "x = 1", "B", "y = 1", "C"], ["가", "나", "다"])
    write_english("C", "New", "x = 1", "y = 1", "A")
    run_command("exercises")
    assert [cell for cell in read_cells() if cell != "나 to-delete"] == [
        "다",
        "New to-translate",
        "x = 1",
        "y = 1",
        "가",
    ]
    assert "나 to-delete" in read_cells() and any(
        "to-delete" in fault for fault in find_notebook_faults(ENGLISH_PATH, "ko")
    )
    write_english("A", "x = 1", "B", "y = 1", "C")
    run_command("exercises")
    assert read_cells() == ["가", "x = 1", "나", "y = 1", "다"]


def test_no_series_of_edits_loses_a_translation():
    start_edition(["A", "x = 1", "B", "B", "y = 1", "C"], ["가", "나", "다", "라"])
    generator = random.Random(0)
    for _ in range(25):
        write_english(*generator.choices(["A", "B", "C", "D", "E", "x = 1", "y = 1"], k=generator.randrange(1, 8)))
        first_bytes = editions.write_edition(ENGLISH_PATH, "ko").read_bytes()
        assert sorted(cell[0] for cell in read_cells() if not cell.isascii()) == ["가", "나", "다", "라"]
        assert editions.write_edition(ENGLISH_PATH, "ko").read_bytes() == first_bytes


def test_links_target_the_edition_and_fall_back_to_english():
    links = "[a](02_b.ipynb#top) [b](../exercises/01_a.ipynb) [c](../docs/d.md) ![d](images/e.svg) [e](https://a.test/)"
    start_edition([f"See {links}"], [f"참고: {links}"])
    expected = "참고: [a](02_b.ipynb#top) [b](../../exercises/ko/01_a.ipynb) [c](../../docs/d.md) ![d]({}) [e](https://a.test/)"
    assert read_cells() == [expected.format("../images/e.svg")]
    Path("notebooks/ko/images/e.svg").touch()
    run_command("exercises")
    assert read_cells() == [expected.format("images/e.svg")] and find_notebook_faults(ENGLISH_PATH, "ko") == []


def test_inline_code_with_link_syntax_is_unchanged():
    start_edition(["Call `tools[name](...)` now."], ["`tools[name](...)`을 호출하세요."])
    assert read_cells() == ["`tools[name](...)`을 호출하세요."] and find_notebook_faults(ENGLISH_PATH, "ko") == []


def test_korean_exercises_contain_no_solution_and_preserve_edits():
    explanation_cell = new_markdown_cell("Why.", metadata={"tags": ["explanation"]})
    write_english(
        "Task.", "# BEGIN SOLUTION\nx = 42\n# END SOLUTION", explanation_cell, path=Path("solutions/01_a.ipynb")
    )
    run_command("exercises")
    write_translation("문제.", "풀이.", path=Path("solutions/ko/01_a.ipynb"))
    assert read_cells(Path("exercises/ko/01_a.ipynb")) == ["문제.", "x = ...  # replace the dots with your answer"]
    write_english("x = 7", path=Path("exercises/ko/01_a.ipynb"))
    assert "--force" in CliRunner().invoke(authoring.app, ["exercises"]).output
    assert read_cells(Path("exercises/ko/01_a.ipynb")) == ["x = 7"]


def test_stored_questions_and_placeholders_are_translated_and_other_outputs_are_copied():
    def make_output_cell(source, text):
        return new_code_cell(source, outputs=[new_output("display_data", {"text/plain": text})])

    write_english(
        make_output_cell('self_check("01")', self_check("01").text),
        make_output_cell("w()", format_placeholder("move the threshold")),
        make_output_cell("f()", "Question"),
    )
    questions, widget, other = (cell.outputs[0].data for cell in editions.build_edition(ENGLISH_PATH, "ko").cells)
    assert (
        "정답입니다" in questions["text/html"]
        and "임계값" in widget["text/plain"]
        and other["text/plain"] == "Question"
    )


def test_catalogue_updates_preserve_translations():
    def list_pending(**sources):
        for name, texts in sources.items():
            Path(f"course_lib/{name}.py").write_text("\n".join(f"_({text!r})" for text in texts), encoding="utf-8")
        run_command("messages")
        files = sorted(Path("course_lib/locale/ko").glob("*.po"))
        return {path.stem: catalogue.list_untranslated_entries(catalogue.read_catalogue(path)) for path in files}

    texts = ["Sort the list first.", "Undo", "Gone"]
    assert list_pending(lesson01=texts, lesson02=["Undo"]) == {"lesson01": [f"missing: {text}" for text in texts]}
    path = Path("course_lib/locale/ko/lesson01.po")
    entries = catalogue.read_catalogue(path)
    for text, translation in zip(texts, ["정렬", "무르기", "없음"], strict=True):
        entries[text].string = translation
    catalogue.write_catalogue(entries, path)
    assert list_pending() == {"lesson01": []}
    for _ in range(2):
        untranslated = list_pending(lesson01=["Sort the lists first."], panels=["Undo"])
        assert untranslated == {"lesson01": ["fuzzy: Sort the lists first.", "obsolete: Gone"], "shared": []}
    assert all(translation in path.read_text(encoding="utf-8") for translation in ("정렬", "없음"))
    assert "무르기" in path.with_stem("shared").read_text(encoding="utf-8")


def test_a_non_literal_message_is_rejected():
    Path("course_lib/lesson01.py").write_text('\n_(f"{n} cases")', encoding="utf-8")
    assert "line 2" in CliRunner().invoke(authoring.app, ["messages"]).output


@pytest.mark.parametrize(
    ("english", "translation", "expected_fault"),
    [
        ("The **orchestrator** runs.", "**오케스트레이터(orchestrator)**는 돕니다.", "asterisk"),
        ("The **orchestrator** runs.", "**오케스트레이터**(orchestrator)는 돕니다.", None),
        ("Use **`eval`** here.", "**`eval`**을 씁니다.", "asterisk"),
        ("It is *not yet*.", "*'아직'*입니다.", "asterisk"),
        ("Try 2 * 3 and `2 ** 3`.", "2 * 3과 `2 ** 3`을 해 봅니다.", None),
        ("From 3 to 4, or 5 to 6.", "3~4 또는 5~6입니다.", "tildes"),
        ("From 3 to 4, or 5 to 6.", "3\\~4 또는 5\\~6입니다.", None),
        ("It won 3 of 1,068.", "1068개 중 4개입니다.", "numbers"),
        ("It has 1.7 billion, and two of 1,068.", "17억 개이고 1068개 중 2개입니다.", None),
        ("Call `check`.", "`검사`를 호출하세요.", "code"),
        ("See [this](a.ipynb).", "[여기](b.ipynb)를 보세요.", "links"),
        ("- one\n- two", "- 하나와 둘", "list items"),
        ("As it was.", "As it was.", "English"),
        ("Korean.", "\u1112\u1161\u11ab", "NFC"),
    ],
)
def test_prose_rules(english, translation, expected_fault):
    assert [expected_fault in fault for fault in find_prose_faults(english, translation)] == (
        [True] if expected_fault else []
    )


@pytest.mark.parametrize(
    ("translation", "is_valid"),
    [
        ("{rate:.0%}, {n:9}개", True),
        ("{n}개", False),
        ("{n}개 {rate}", False),
        ("{n:7}개 {비율:.0%}", False),
        ("{n:7} {rate:.0%} {", False),
    ],
)
def test_placeholders_must_match(translation, is_valid):
    assert (find_message_faults("{n:7} cases, {rate:.0%}", translation) == []) == is_valid
