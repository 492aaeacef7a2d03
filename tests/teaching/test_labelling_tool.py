"""The labelling tool, driven through its buttons with no browser. The outputs here are scripted."""

import unicodedata
from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from course_lib import graders, load_run, run_eval
from course_lib.evals.labels import COURSE_LABELS, load_labels
from course_lib.teaching.widgets import lesson09

CASES = [{"input": "a", "reference": ["A", "á"]}, {"input": "b", "reference": "X"}, {"input": "c"}]


@pytest.fixture
def open_tool(monkeypatch):
    def open_widget(run, path):
        widgets = []
        monkeypatch.setattr(lesson09, "show", lambda widget, purpose: widgets.append(widget))
        lesson09.label_outputs(run, path)
        buttons, note, view = widgets[0].children
        clicks = {f"click_{button.description.lower()}": button.click for button in buttons.children}
        return SimpleNamespace(note=note, view=view, **clicks)

    return open_widget


def test_each_click_is_saved_and_a_new_tool_resumes(open_tool, tmp_path):
    run, path = run_eval(str.upper, CASES, repeats=2), tmp_path / "labels.json"
    first = open_tool(run, path)
    assert not path.exists() and "labelled 0 of 3" in first.view.value
    first.note.value = "Close."
    first.click_fail()
    assert [(label.passed, label.note) for label in load_labels(path)] == [(False, "Close.")]
    assert first.note.value == ""
    second = open_tool(run, path)
    assert second.view.value == first.view.value
    for _ in range(3):  # one click more than there are outputs
        second.click_pass()
    assert [label.passed for label in load_labels(path)] == [False, True, True]
    assert "That is all" in second.view.value
    assert run.regrade(partial(graders.human, labels_path=path)).summary()["passed"] == 4


def test_back_changes_a_label_and_a_skipped_output_is_offered_again(open_tool, tmp_path):
    path = tmp_path / "labels.json"
    labelling = open_tool(run_eval(str.upper, CASES), path)
    labelling.click_skip()
    labelling.note.value = "Hm."
    labelling.click_pass()
    labelling.click_back()
    assert "this one Pass" in labelling.view.value and labelling.note.value == "Hm."
    labelling.click_fail()
    assert [label.passed for label in load_labels(path)] == [False]
    labelling.click_pass()
    labelling.click_pass()
    assert sorted(label.output for label in load_labels(path)) == ["A", "B", "C"]


def test_text_is_escaped_and_the_verdict_is_hidden(open_tool, tmp_path):
    output = unicodedata.normalize("NFD", "<img src=x> $1 and $2 서울")
    run_eval(lambda _: output, [{"input": "<b>"}], lambda *_: (1, "SECRET")).save(tmp_path / "run.jsonl")
    labelling = open_tool(load_run(tmp_path / "run.jsonl"), tmp_path / "labels.json")
    assert "&lt;img" in labelling.view.value and "&lt;b&gt;" in labelling.view.value
    assert "SECRET" not in labelling.view.value
    labelling.click_pass()
    assert graders.human(output, question="<b>", labels_path=tmp_path / "labels.json")[0] == 1


def test_a_failed_save_is_shown_and_does_not_advance(open_tool, tmp_path, monkeypatch):
    path = tmp_path / "labels.json"
    labelling = open_tool(run_eval(str.upper, CASES[:1]), path)
    monkeypatch.setattr(lesson09, "save_label", Mock(side_effect=PermissionError("labels.json is read-only")))
    labelling.click_pass()
    assert "labels.json is read-only" in labelling.view.value and "labelled 0 of 1" in labelling.view.value


def test_it_refuses_the_courses_labels_another_file_and_a_run_with_no_outputs(open_tool, tmp_path):
    run = run_eval(str.upper, CASES)
    with pytest.raises(ValueError, match="my_labels.json"):
        open_tool(run, COURSE_LABELS)
    (tmp_path / "notes.json").write_text("[1]", encoding="utf-8")
    with pytest.raises(ValueError, match="notes.json"):
        open_tool(run, tmp_path / "notes.json")
    with pytest.raises(ValueError, match="run.errors"):
        open_tool(run_eval(lambda _: 1 / 0, CASES), tmp_path / "labels.json")
