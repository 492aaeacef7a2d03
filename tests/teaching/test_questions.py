import html
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from course_lib.teaching import questions, self_check
from course_lib.teaching.lessons import lesson01
from course_lib.teaching.questions import Question, load_questions

LESSONS = sorted(path.stem.removeprefix("lesson") for path in Path(lesson01.__file__).parent.glob("lesson*.py"))
ALL_QUESTIONS = [pair for lesson in LESSONS for pair in load_questions(lesson)]


@pytest.mark.parametrize("lesson", LESSONS)
def test_a_lesson_has_two_or_three_questions_with_four_explained_options(lesson):
    assert len(load_questions(lesson)) in (2, 3)
    for question, options in load_questions(lesson):
        assert (
            len({text for text, explanation in options})
            == len({explanation for text, explanation in options})
            == len(options)
            == 4
        )
        assert all(len(explanation.split()) >= 5 for text, explanation in options), question.text


@pytest.mark.parametrize("lesson", LESSONS)
def test_each_option_opens_its_own_explanation_and_one_is_right(lesson):
    blocks = re.findall(r"<details [^>]*><summary.*?>(.*?)</summary>(.*?)</details>", self_check(lesson).markup)
    rendered = [[html.unescape(re.sub("<.*?>", "", part)) for part in block] for block in blocks]
    expected = [
        (option, option == question.right) for question, options in load_questions(lesson) for option in options
    ]
    for (summary, body), ((text, explanation), is_right) in zip(rendered, expected, strict=True):
        assert summary[3:] == text.replace("`", "")
        assert body == ("✓ Right" if is_right else "✗ Not this one") + explanation.replace("`", "")


def test_the_plain_text_is_the_same_whichever_option_is_right(monkeypatch):
    original = self_check("01")
    modified_questions = [
        (replace(question, right=next(iter(question.wrong.items()))), options)
        for question, options in load_questions("01")
    ]
    monkeypatch.setattr(questions, "load_questions", lambda lesson: modified_questions)
    assert self_check("01").text == original.text and self_check("01").markup != original.markup
    assert not any(
        explanation in original.text for question, options in modified_questions for text, explanation in options
    )


def test_correct_options_are_balanced_by_index():
    index_counts = Counter(options.index(question.right) for question, options in ALL_QUESTIONS)
    assert all(0.12 <= index_counts[index] / len(ALL_QUESTIONS) <= 0.38 for index in range(4)), index_counts


def test_correct_options_are_balanced_by_length_rank():
    rank_counts = Counter(
        sum(len(text) > len(question.right[0]) for text, explanation in options) for question, options in ALL_QUESTIONS
    )
    assert all(0.12 <= rank_counts[rank] / len(ALL_QUESTIONS) <= 0.38 for rank in range(4)), (
        f"0 is the longest: {rank_counts}"
    )


def test_question_text_is_escaped(monkeypatch):
    markup_option = ("<b>$1 or $2", "<i>why")
    monkeypatch.setattr(
        lesson01,
        "QUESTIONS",
        [
            Question(
                "<u>한글?", markup_option, [(f"{markup_option[0]} {number}", markup_option[1]) for number in range(3)]
            )
        ],
    )
    assert not re.search(r"<u>|<i>|<b>\$|\$1", self_check("01").markup)


@pytest.mark.parametrize("lesson", ["99", "1", 1, "01.1", ""])
def test_an_unknown_lesson_raises(lesson):
    with pytest.raises(ValueError, match='in quotes: "01"'):
        self_check(lesson)
