"""Self-check questions. Those of lesson 01 are the QUESTIONS of lessons/lesson01.py, and so on."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from course_lib.adapters.translations import _, translate
from course_lib.panels import GREEN, RED, Html, format_inline_code, panel, prose, stack
from course_lib.teaching.lessons import load_lesson

Option = tuple[str, str]  # its text, and the explanation of why it is right or wrong


@dataclass(frozen=True)
class Question:
    """A question with one right option and three wrong ones. `self_check` orders and translates them.

    Question("What is 2 ** 3?", right=("8", "It is 2 * 2 * 2."), wrong={"6": "That is 2 * 3.", ...})
    """

    text: str
    right: Option
    wrong: Mapping[str, str] | Sequence[Option]


def self_check(lesson: str) -> Html:
    """A lesson's questions. Choosing an option opens its explanation; the plain text reveals no answer.

    self_check("01")
    """
    parts = []
    for number, (question, options) in enumerate(load_questions(lesson), 1):
        heading = prose(f"{number}. {translate(question.text)}")
        parts.append(Html(f'<div style="margin:12px 0 4px;font-weight:bold">{heading.markup}</div>', heading.text))
        for letter, option in zip("ABCD", options, strict=False):
            parts.append(_render_option(letter, translate(option[0]), translate(option[1]), option == question.right))
    if not parts:
        raise ValueError(_('Lesson {lesson!r} has no questions. Name a lesson in quotes: "01".').format(lesson=lesson))
    return stack(*parts)


def load_questions(lesson: str) -> list[tuple[Question, list[Option]]]:
    """A lesson's questions, each with its options in display order, which is the same in every run and language.

    question, options = load_questions("01")[0]
    """
    generator, questions = random.Random(lesson), []
    for question in load_lesson(lesson).get("QUESTIONS", []):
        options = list(dict(question.wrong).items())
        options.insert(int(generator.random() * (len(options) + 1)), question.right)
        questions.append((question, options))
    return questions


def _render_option(letter: str, text: str, explanation: str, is_right: bool) -> Html:
    """A <details> element needs no script, style sheet or kernel, so it works in a notebook that is not trusted."""
    label, title = f"{letter}. {text}", _("✓ Right") if is_right else _("✗ Not this one")
    verdict = panel(title, prose(explanation), colour=GREEN if is_right else RED)
    summary = f'<summary style="display:list-item;cursor:pointer;padding:3px 0">{format_inline_code(label)}</summary>'
    return Html(f'<details style="margin-left:16px">{summary}{verdict.markup}</details>', f"   {label}")
