"""Lesson 15: the claims in its prose, and its widgets."""

import json
import re

import pytest

from course_lib.teaching import nq301
from tests.support import ROOT
from tests.support.stored_lessons import Lesson

NAME = "15_graders_against_people"
LESSON = Lesson(NAME)
RECORDING = ROOT / "course_lib" / "data" / "recordings" / f"notebooks-{NAME}.jsonl"
CLAIMS = [
    ("no better than the wrong person's", "False 0.50 The mayor of Tessermouth is Odile Varnock. False 0.50 Odile"),
    ("last and last but one", "DPR 45.8 52.3 2.1 InstructGPT few-shot 33.9 50.5 3.2 InstructGPT zero-shot 12.6"),
    ("from 12.6% to 71.4%", "InstructGPT zero-shot 12.6 27.5 71.4"),
    ("2.7 points, and both intervals include zero", "FiD-KD 2.7% (95% interval -"),
    ("2.7 points, and both intervals include zero", "EMDR2 2.7% (95% interval -"),
    ("27 of EMDR2's outputs", "{'EMDR2': 27"),
    ("About three times in four", "short_answer 1490 76.3%"),
    ("more often than `short_answer` does", "overlap 1490 79.3% 10.5% 29.2% 0.59 short_answer 1490 76.3%"),
    ("10.5% against 4.5%", "overlap 1490 79.3% 10.5% 29.2% 0.59 short_answer 1490 76.3% 4.5%"),
    ("fails 39.6% of the right answers", "short_answer 1490 76.3% 4.5% 39.6%"),
    ("agree on 86.9%", "another person 1483 86.9%"),
    ("much too narrow", "73.8% to 82.8%, n=151) By row: 78.4% (95% interval 75.3% to 81.2%, n=746)"),
    ("ahead of `short_answer`, by about 7 points", "GPT-4 minus short_answer: 7.1% (95% interval 3.2%"),
    ("so is BEM, by about 4", "BEM minus short_answer: 4.2% (95% interval 1.1%"),
    ("2.7 points, with an interval that includes zero", "overlap minus short_answer: 2.7% (95% interval -"),
    ("Of the 176 false fails, 104", "104 of 176 false fails"),
    (f"The other {176 - 104} do share a word", "104 of 176 false fails"),
    ("8 of the 16 false passes", "8 of 16 false passes"),
    ("and it is 0.52", "on dev is 0.52"),
    ("77.2% of these answers", "judge 281 77.2%"),
    ("`short_answer` on 82.2%", "short_answer 281 82.2%"),
    ("could still be chance", "judge minus short_answer: -5.0% (95% interval -11.5% to 1.8%, n=60)"),
    ("GPT-4, at 87.1%", "GPT-4 280 87.1%"),
    ("71.2%, against 74.7%", "embedding 281 74.7% 16.7% 34.3% 0.49 embedding, tuned 281 71.2%"),
    ("on only 9 questions", "9 test questions"),
    ("The two score the same", "numeric 43 88.4% 0.0% 26.3% 0.76 short_answer 43 88.4%"),
]


@pytest.mark.parametrize(("prose_text", "expected_output"), CLAIMS)
def test_prose_matches_output(prose_text, expected_output):
    LESSON.check(prose_text, expected_output)


def extract_figures(code, name):
    """The numbers in a row of a cell's table, which pandas may have printed in two pieces."""
    rows = re.findall(rf"(?<!& )(?<!\S){re.escape(name)}((?: [\d.]+%?)+)", LESSON.printed(code))
    return [float(figure.rstrip("%")) for figure in "".join(rows).split()]


@pytest.mark.parametrize(
    ("system", "exact_f1_people"),
    [
        ("InstructGPT zero-shot", [12.6, 27.5, 71.4]),
        ("InstructGPT few-shot", [33.9, 50.5, 75.7]),
        ("DPR", [45.8, 52.3, 58.5]),
        ("FiD", [47.8, 55.4, 64.5]),
    ],
)
def test_the_systems_scores_are_reproduced(system, exact_f1_people):
    assert extract_figures("def by_people", system)[:3] == pytest.approx(exact_f1_people, abs=0.5)


def test_exact_match_ranks_11th_the_system_that_people_rank_first():
    assert extract_figures("def by_people", "InstructGPT few-shot")[3:] == [11, 1]


@pytest.mark.parametrize(
    ("grader", "agrees", "kappa"),
    [
        ("always pass", 54.8, 0.0),
        ("exact_match", 55.7, 0.17),
        ("contains", 72.8, 0.47),
        ("overlap", 79.7, None),
        ("BEM", 80.6, 0.62),
        ("GPT-4", 84.8, 0.70),
        ("another person", 86.9, 0.73),
    ],
)
def test_the_graders_agreement_is_reproduced(grader, agrees, kappa):
    row = extract_figures("answers.person2" if grader == "another person" else "def table", grader)
    assert row[1] == pytest.approx(agrees, abs=0.5)
    assert kappa in (None, row[-1])


def test_short_answer_takes_most_from_the_language_model():
    LESSON.check("about 23 points from each InstructGPT system, and from 8 to 15", "lost by short_answer")
    rows = {system: extract_figures("held_out =", system) for system in nq301.SYSTEMS}
    lost = {system: round(row[-1]) for system, row in rows.items()}
    assert lost.pop("InstructGPT zero-shot") == lost.pop("InstructGPT few-shot") == 23
    assert (min(lost.values()), max(lost.values())) == (8, 15)
    people, _, short_answer = rows.pop("InstructGPT zero-shot")[:3]
    assert sum(row[0] < people for row in rows.values()) == 4
    assert all(row[2] > short_answer for row in rows.values())


def test_the_table_in_the_docs_is_the_lessons():
    text = (ROOT / "docs" / "benchmarks.md").read_text(encoding="utf-8").partition("### With a model")[2]
    rows = re.findall(r"^\| ([^|]+) \| (\S+%) \| (\S+% to \S+%) \| (\S+%) \| (\S+%) \| (\d\.\d\d) \|$", text, re.M)
    assert len(rows) == 6
    for name, agrees, interval, *rest in rows:
        name = name.replace("`", "")
        assert re.search(rf"{name} \d+ {agrees} {' '.join(rest)}", LESSON.printed("graders.judge"))
        assert f"{name}: {agrees} (95% interval {interval}, n=60)" in LESSON.printed()


def test_the_recording_is_small_and_holds_only_verdicts_and_vectors():
    assert RECORDING.stat().st_size < 1_500_000
    for entry in map(json.loads, RECORDING.read_bytes().splitlines()):
        assert entry.keys() == {"key", "seconds", "response"}  # of the request, only its hash
        assert entry["response"].keys() <= {"object", "model", "choices", "data", "usage"}
        assert all(choice["message"]["content"] in ("Yes", "No") for choice in entry["response"].get("choices", []))
        assert all(item.keys() == {"object", "embedding", "index"} for item in entry["response"].get("data", []))


def list_phrases(text):
    """Every run of three words."""
    words = re.findall(r"\w+", text.lower())
    return set(zip(words, words[1:], words[2:], strict=False))


def list_strings(value):
    if isinstance(value, dict):
        return " ".join(list_strings(item) for key, item in value.items() if key not in ("image/png", "embedding"))
    return " ".join(map(list_strings, value)) if isinstance(value, list) else str(value)


@pytest.mark.data
def test_no_question_or_answer_is_stored(data_dir):
    rows = [*nq301.load_answers(), *nq301.load_outputs()]
    texts = {text for row in rows for text in (row.question, row.output, *row.references)}
    # An answer of a word or two, or one with no letters, can turn up in any prose or table by chance.
    distinctive_phrases = {
        text: list_phrases(text) for text in texts if list_phrases(text) and re.search("[A-Za-z]", text)
    }
    assert {row.question for row in rows} <= distinctive_phrases.keys()

    def found(stored):
        stored_phrases = list_phrases(list_strings(stored))
        return [text for text, phrases in distinctive_phrases.items() if phrases <= stored_phrases]

    assert rows[0].question in found({"text": [f"0  {rows[0].question.upper()}?\n"]})
    for path in ROOT.glob(f"notebooks/**/{NAME}.ipynb"):
        assert found(json.loads(path.read_bytes())) == [], path
    assert found(list(map(json.loads, RECORDING.read_bytes().splitlines()))) == []


@pytest.mark.browser
@pytest.mark.data
def test_each_graders_errors_can_be_read_in_turn(data_dir, browser, expect):
    page = browser("notebooks/15_graders_against_people.ipynb")
    view = expect(page.locator(".course-view"))
    view.to_contain_text("Answer 1 of 176")
    view.to_contain_text("People accepted it")

    page.get_by_role("button", name="Next answer").click()
    view.to_contain_text("Answer 2 of 176")

    page.get_by_label("Error", exact=True).select_option("False passes")
    view.to_contain_text("Answer 1 of 16")
    view.to_contain_text("People rejected it")

    page.get_by_label("Grader", exact=True).select_option("GPT-4")
    view.not_to_contain_text("Answer 1 of 16")
