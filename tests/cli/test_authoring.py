import json

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from typer.testing import CliRunner

from course_lib.cli import authoring

SOLUTION_SOURCE = "def double(n):\n    # BEGIN SOLUTION\n    return 2 * n\n    # END SOLUTION"

# A stub of the model layer: it logs each key, and prints whether the key was already on disk.
SCRIPTED_MODEL = """
import json, os, pathlib
log = pathlib.Path(os.environ["COURSE_RECORD"])
def ask(key):
    known = any(key in file.read_text() for file in log.parent.iterdir())
    with log.open("a") as file:
        file.write(json.dumps({"key": key}) + "\\n")
    print(key, "recorded" if known else "live", flush=True)
    return known
"""


@pytest.fixture
def course(tmp_path, monkeypatch):
    for directory in ("notebooks", "solutions", authoring.RECORDINGS):
        (tmp_path / directory).mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write_notebook(path, *cells):
    nbformat.write(new_notebook(cells=[new_code_cell(c) if isinstance(c, str) else c for c in cells]), path)
    return path


def run_command(*arguments):
    return CliRunner().invoke(authoring.app, arguments)


@pytest.mark.parametrize(
    ("source", "expected_prefix"),
    [
        (SOLUTION_SOURCE, "def double(n):\n    raise NotImplementedError  #"),
        ("# BEGIN SOLUTION\nhalf = 2\nwhole: int = half * 2\n# END SOLUTION", "whole = ...  #"),
        ("# BEGIN SOLUTION\n@tool\ndef shout(text):\n    loud = 2\n# END SOLUTION", "shout = ...  #"),
        ('kinds = {\n    "a: b": 2,  # SOLUTION\n}', 'kinds = {\n    "a: b": ...,\n}'),
    ],
)
def test_solutions_become_stubs(source, expected_prefix):
    assert authoring.remove_solutions(source).startswith(expected_prefix)
    assert "2" not in authoring.remove_solutions(source)


@pytest.mark.parametrize(
    "source",
    [
        "# BEGIN SOLUTION\nx = 1",
        "x = 1  # SOLUTION",
        "# BEGIN SOLUTION\nx = 1\n# BEGIN SOLUTION\ny = 1\n# END SOLUTION",
    ],
)
def test_an_invalid_solution_marker_raises(source):
    with pytest.raises(authoring.AuthoringError, match="marker"):
        authoring.remove_solutions(source)


def test_exercises_are_deterministic_and_contain_no_solution(course):
    generated = []
    for _ in range(2):  # with new random cell ids each time
        solution_cell = new_code_cell(
            SOLUTION_SOURCE, execution_count=1, outputs=[nbformat.v4.new_output("stream", text="secret")]
        )
        explanation_cell = new_markdown_cell("secret", metadata={"tags": ["explanation"]})
        write_notebook(course / "solutions/01_a.ipynb", new_markdown_cell("두 배"), solution_cell, explanation_cell)
        assert run_command("exercises", "01").exit_code == 0
        generated.append((course / "exercises/01_a.ipynb").read_text(encoding="utf-8"))
    assert generated[0] == generated[1]
    assert "두 배" in generated[0] and "secret" not in generated[0] and "2 * n" not in generated[0]


def test_an_edited_exercise_is_overwritten_only_with_force(course):
    write_notebook(course / "solutions/01_a.ipynb", SOLUTION_SOURCE)
    run_command("exercises")
    path = course / "exercises/01_a.ipynb"
    notebook = authoring.read_notebook(path)
    notebook.cells[0].execution_count = 1
    notebook.cells.append(new_code_cell(""))
    assert not authoring.is_edited(notebook)
    notebook.cells[0].source = "my answer"
    nbformat.write(notebook, path)

    result = run_command("exercises")
    assert result.exit_code == 1 and "--force" in result.output
    assert authoring.read_notebook(path).cells[0].source == "my answer"
    assert run_command("exercises", "--force").exit_code == 0
    assert not authoring.is_edited(authoring.read_notebook(path))


@pytest.mark.parametrize("arguments", [("exercises", "77"), ("record", "exercises/77.ipynb")])
def test_the_error_names_an_unknown_notebook(course, arguments):
    result = run_command(*arguments)
    assert result.exit_code == 1 and "77" in result.output


def test_record_keeps_only_replies_used_in_replay(course):
    recordings_directory = course / authoring.RECORDINGS
    (recordings_directory / "notebooks-01_a.jsonl").write_bytes(b'{"key": "stale"}\n')
    (recordings_directory / "notebooks-01_a.jsonl.new").write_bytes(b'{"key": "earlier"}\n{"key": "cut o')
    (recordings_directory / "notebooks-02_gone.jsonl").write_bytes(b'{"key": "orphan"}\n')
    (recordings_directory / "benchmark.jsonl").write_bytes(b'{"key": "other"}\n')
    request_source = "if not ask('zebra'):\n    ask('detour')\nask('apple'); ask('apple');"
    widget_source = "from course_lib.teaching.widgets import picker, verbatim\npicker('Pick', 'ab', verbatim, 'pick')"
    path = write_notebook(course / "notebooks/01_a.ipynb", SCRIPTED_MODEL, request_source, widget_source)

    result = run_command("record")

    assert result.exit_code == 0 and "s from recordings" in result.output
    assert sorted(file.name for file in recordings_directory.iterdir()) == ["benchmark.jsonl", "notebooks-01_a.jsonl"]
    assert (recordings_directory / "notebooks-01_a.jsonl").read_bytes() == b'{"key": "apple"}\n{"key": "zebra"}\n'
    notebook = authoring.read_notebook(path)
    assert [output.text for output in notebook.cells[1].outputs] == ["zebra recorded\napple recorded\napple recorded\n"]
    assert list(notebook.cells[2].outputs[0].data) == ["text/plain"]
    assert set(notebook.metadata) == {"kernelspec", "language_info"}
    assert not any(cell.metadata for cell in notebook.cells)


def test_a_failed_run_preserves_the_notebook_and_replies(course):
    path = write_notebook(course / "notebooks/01_a.ipynb", SCRIPTED_MODEL, "ask('costly'); 1 / 0")
    original_bytes = path.read_bytes()
    result = run_command("record", "notebooks/01_a.ipynb")
    assert result.exit_code == 1 and "ZeroDivisionError" in result.output
    assert path.read_bytes() == original_bytes
    assert json.loads((course / authoring.RECORDINGS / "notebooks-01_a.jsonl.new").read_bytes()) == {"key": "costly"}
