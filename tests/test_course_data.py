"""The course's pages are well formed, and each case's reference follows from its pages or its arithmetic."""

import ast
import json
import operator
import re
import unicodedata
from collections import Counter
from fractions import Fraction
from itertools import combinations

import pytest

from tests.support import ROOT

DATA = ROOT / "course_lib" / "data"
FILES = {path: path.read_text(encoding="utf-8") for path in sorted(DATA.glob("pages/*/*.md"))}
PAGES = {text.splitlines()[0].removeprefix("# "): text for text in FILES.values()}
CASES = [json.loads(line) for line in (DATA / "cases.jsonl").read_text(encoding="utf-8").splitlines()]

SLICE_SIZES = {"look-up": 48, "arithmetic": 24, "two-step": 32, "no-tool": 16, "unanswerable": 16, "korean": 24}
OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def parametrize_cases(predicate):
    return pytest.mark.parametrize("case", [case for case in CASES if predicate(case)], ids=lambda case: case["id"])


def get_references(case):
    return [case["reference"]] if isinstance(case["reference"], str) else case["reference"]


def get_cited_text(case):
    return "\n".join(PAGES[title] for title in case["pages"])


def find_numbers(text):
    return {Fraction(number.replace(",", "")) for number in re.findall(r"\d+(?:,\d{3})*(?:\.\d+)?", text)}


def contains_phrase(phrase, text):
    """Whether the phrase, or its plural, is in the text as whole words: 38 is not in 1838, but is in 38명."""
    return bool(re.search(rf"(?<![a-z\d])(?<!\d[,.:]){re.escape(phrase)}s?(?![a-z\d]|[,.:]\d)", text, re.IGNORECASE))


def evaluate_expression(node):
    if isinstance(node, ast.Constant):
        return Fraction(str(node.value))
    return OPERATORS[type(node.op)](evaluate_expression(node.left), evaluate_expression(node.right))


def is_korean(text):
    return bool(re.search("[가-힣]", text))


def test_a_phrase_matches_only_whole_words():
    assert (
        contains_phrase("38", "It costs 38.")
        and contains_phrase("38", "단원은 38명")
        and contains_phrase("Monday", "on Mondays")
    )
    assert not any(contains_phrase("38", text) for text in ["in 1838", "380", "38,000", "6:38", "1.38"])
    assert not contains_phrase("elm", "a helmet")


def test_pages_have_distinct_titles_in_both_languages():
    assert Counter(path.parent.name for path in FILES) == {"en": 62, "ko": 20}
    assert len(PAGES) == len(FILES)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_page_is_a_title_and_a_few_sentences(path):
    text = FILES[path]
    title, blank, body = text.splitlines()
    assert re.fullmatch(r"[a-z0-9-]+", path.stem)
    assert title.startswith("# ") and blank == ""
    assert 4 <= len(re.split(r"(?<=\.) ", body)) <= 7
    assert is_korean(body) == (path.parent.name == "ko")
    assert unicodedata.is_normalized("NFC", text)


def test_ids_are_unique():
    assert len({case["id"] for case in CASES}) == len(CASES)


def test_each_slice_is_half_dev_and_half_test():
    expected = {(name, split): size // 2 for name, size in SLICE_SIZES.items() for split in ("dev", "test")}
    assert Counter((case["slice"], case["split"]) for case in CASES) == expected


def test_no_page_is_cited_in_both_splits():
    dev, test = (
        {title for case in CASES if case["split"] == split for title in case["pages"]} for split in ("dev", "test")
    )
    assert not dev & test


def test_no_two_questions_are_nearly_the_same():
    words = {case["id"]: set(re.findall(r"\w+", case["input"].lower())) for case in CASES}
    similar_pairs = [
        (a, b) for a, b in combinations(words, 2) if len(words[a] & words[b]) / len(words[a] | words[b]) > 0.6
    ]
    assert not similar_pairs


@parametrize_cases(lambda case: True)
def test_a_case_is_consistent_with_its_slice(case):
    assert list(case) == ["id", "input", "reference", "slice", "split", "pages", "expr", "tools"]
    assert re.fullmatch(rf"{case['slice']}-\d\d", case["id"])
    assert get_references(case) and all(isinstance(reference, str) and reference for reference in get_references(case))
    assert not any(contains_phrase(reference, case["input"]) for reference in get_references(case))
    assert is_korean(case["input"]) == is_korean(get_cited_text(case)) == (case["slice"] == "korean")
    assert bool(case["pages"]) == (case["slice"] in ("look-up", "two-step", "korean"))
    if case["slice"] != "korean":
        assert bool(case["expr"]) == (case["slice"] in ("arithmetic", "two-step"))
    is_required = {"SearchWeb": case["pages"] or case["slice"] == "unanswerable", "Calculator": case["expr"]}
    assert case["tools"] == [name for name, required in is_required.items() if required]


@parametrize_cases(lambda case: case["pages"] and not case["expr"])
def test_a_looked_up_reference_is_on_its_page(case):
    """The first reference is the page's wording; any others are other ways to write it."""
    assert all(contains_phrase(get_references(case)[0], PAGES[title]) for title in case["pages"])


@parametrize_cases(lambda case: case["expr"])
def test_a_calculated_reference_is_the_value_of_its_expression(case):
    assert evaluate_expression(ast.parse(case["expr"], mode="eval").body) == Fraction(case["reference"])


@parametrize_cases(lambda case: case["expr"] and not case["pages"])
def test_an_arithmetic_case_uses_the_numbers_in_its_question(case):
    assert find_numbers(case["expr"]) - {100} == find_numbers(case["input"])  # a percentage adds 100


@parametrize_cases(lambda case: case["expr"] and case["pages"])
def test_a_two_step_case_needs_its_pages_and_the_calculation(case):
    page_numbers = find_numbers(case["expr"]) - find_numbers(case["input"])
    assert page_numbers <= find_numbers(get_cited_text(case))
    assert all(page_numbers & find_numbers(PAGES[title]) for title in case["pages"])
    assert Fraction(case["reference"]) not in find_numbers(get_cited_text(case))


@parametrize_cases(lambda case: case["slice"] == "unanswerable")
def test_quoting_a_page_never_matches_an_unanswerable_reference(case):
    assert "I don't know" in case["reference"]
    assert not any(contains_phrase(reference, text) for reference in case["reference"] for text in PAGES.values())
