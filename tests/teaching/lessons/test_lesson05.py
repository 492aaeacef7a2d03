"""Lesson 05: sample answers to its exercises, the claims in its prose, and its widgets."""

import pandas as pd
import pytest

from tests.support.stored_lessons import Lesson

KINDS = dict(zip("ABCDEF", ["test", "benchmark", "eval", "test", "eval", "benchmark"], strict=True))
BOUNDARY_FARES = {3: 0, 4: 38, 15: 38, 16: 84}


def make_fare_test(prices):
    def test_fare(fare):
        for age, price in prices.items():
            assert fare(age) == price

    return test_fare


def assert_all_fares(fare):
    assert [fare(age) for age in range(100)] == [0] * 4 + [38] * 12 + [84] * 84


def make_summarizer(
    is_pass=lambda s: s >= 0.5, is_graded=lambda s: s is not None, divide_by_graded=False, reject_empty=True
):
    def summarize_scores(scores):
        if reject_empty and not scores:
            raise ValueError("no scores")
        graded_scores = [score for score in scores if is_graded(score)]
        n = len(graded_scores if divide_by_graded else scores) or 1
        rates = {"pass_rate": sum(map(is_pass, graded_scores)) / n, "avg_score": sum(graded_scores) / n}
        return rates | {"n": len(scores), "ungraded": len(scores) - len(graded_scores)}

    return summarize_scores


def summarize_with_pandas(scores):
    if not scores:
        raise ValueError("no scores")
    column = pd.Series(scores, dtype=float)
    rates = {"pass_rate": column.ge(0.5).mean(), "avg_score": column.fillna(0).mean()}
    return rates | {"n": len(column), "ungraded": column.isna().sum(), "best": column.max()}


def make_run_differ(convert_score=lambda score: score >= 0.5, has_same_cases=lambda old, new: old.keys() == new.keys()):
    def diff_runs(before, after):
        old, new = ({result["id"]: convert_score(result["score"]) for result in run} for run in (before, after))
        if not has_same_cases(old, new):
            raise ValueError("different cases")
        ids = sorted(old.keys() & new.keys())
        return {"broken": [i for i in ids if new[i] < old[i]], "fixed": [i for i in ids if new[i] > old[i]]}

    return diff_runs


def diff_by_index(before, after):
    pairs = [(old["id"], old["score"] >= 0.5, new["score"] >= 0.5) for old, new in zip(before, after, strict=True)]
    return {"fixed": [i for i, old, new in pairs if new > old], "broken": [i for i, old, new in pairs if new < old]}


WRONG = {
    "05.1": [KINDS | {"C": "benchmark"}, KINDS | {"D": "eval"}, KINDS | {"F": "eval"}, KINDS | {"B": ...}, ["test"]],
    "05.2": [
        make_fare_test({}),
        make_fare_test({2: 0, 10: 38, 40: 84}),
        make_fare_test({0: 0, 4: 38, 16: 84}),
        make_fare_test(BOUNDARY_FARES | {16: 38}),
        lambda fare: all(fare(age) == price for age, price in BOUNDARY_FARES.items()),
    ],
    "05.3": [
        make_summarizer(divide_by_graded=True),
        make_summarizer(is_graded=bool),
        make_summarizer(is_pass=lambda score: score > 0.5),
        make_summarizer(is_pass=lambda score: score),
        make_summarizer(reject_empty=False),
    ],
    "05.4": [
        diff_by_index,
        make_run_differ(convert_score=float),
        make_run_differ(has_same_cases=lambda old, new: True),
        make_run_differ(has_same_cases=lambda old, new: len(old) == len(new)),
    ],
}
ALSO_RIGHT = {
    "05.1": [KINDS | {"A": "Test ", "C": "evaluation"}],
    "05.2": [assert_all_fares, make_fare_test(BOUNDARY_FARES)],
    "05.3": [make_summarizer(), summarize_with_pandas],
    "05.4": [make_run_differ()],
}


LESSON = Lesson("05_what_is_an_eval")
CLAIMS = [
    ("Full marks.", "8 of 8 right"),
    ("It cannot say", "I don't have real-time data"),
    ("Not one of the 40.", "{'pass_rate': 0.0, 'avg_score': 0.0, 'n': 40}"),
    ("Both are right", "wanted 1794: The Old Lighthouse on Veldra was built in 1794."),
    ("From 0% to 77.5%", "{'pass_rate': 0.775, 'avg_score': 0.775, 'n': 40}"),
    ("right answers with a comma", "wanted 18760: The combined population of Tessermouth and Marrowfen is"),
    ("right answers with a comma", "= 18,760. wanted 11300: The seaweed sheep"),
    ("went on to halve it", '{"expr": "38 / 2"}'),
    ("33 of 40, or 82.5%", "short_answer: 82.5%"),
]


@pytest.mark.parametrize(("prose_text", "expected_output"), CLAIMS)
def test_prose_matches_output(prose_text, expected_output):
    LESSON.check(prose_text, expected_output)


@pytest.mark.browser
def test_claims_are_sorted_and_counted(browser, expect):
    page = browser("notebooks/05_what_is_an_eval.ipynb")
    views = page.locator(".course-view")

    def select_kind(claim_index, kind):
        page.get_by_role("button", name=kind, exact=True).nth(claim_index).click()
        return expect(views.nth(claim_index))

    expect(views.last).to_contain_text("0 of 6 sorted")
    select_kind(0, "Eval").to_contain_text("Not an eval")
    select_kind(0, "Benchmark").to_contain_text("Yes, a benchmark")
    select_kind(1, "Test").to_contain_text("a single failure is a bug")
    expect(views.last).to_contain_text("2 of 6 sorted")
