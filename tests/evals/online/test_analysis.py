import random

import pytest

from course_lib.evals import online
from course_lib.evals.online import Request
from tests.support.runs import make_run

CRASH = "crash"


def simulate_traffic(rng, rates, user_count=20, requests_per_user=1):
    """One day for each rate. A user's requests share one outcome, which is the worst case for a test by request."""
    rows = [(day, f"{day}-{user}", rng.random() < rate) for day, rate in enumerate(rates) for user in range(user_count)]
    days, users, outcomes = zip(*rows * requests_per_user, strict=True)
    return make_run(outcomes, day=days, user=users, variant=["AB"[day % 2] for day in days])


def grade_feedback(column, ratings_by_value):
    """A Run with one user for each rating, which is 1, 0, None for no feedback, or CRASH."""
    requests = []
    for value, ratings in ratings_by_value.items():
        for index, rating in enumerate(ratings):
            outcome = {"output": None, "error": "Timed out"} if rating == CRASH else {"output": "a", "feedback": rating}
            requests.append(
                Request(f"{value}-{index}", "q", user=f"{value}-{index}", columns={column: value}, **outcome)
            )
    return online.grade_requests(requests, online.user_feedback)


@pytest.mark.parametrize(("requests_per_user", "window"), [(1, 1), (3, 3)])
def test_the_drift_alarm_keeps_its_false_alarm_rate_over_the_whole_watch(requests_per_user, window):
    rng = random.Random(0)
    runs = (simulate_traffic(rng, [0.7] * 12, requests_per_user=requests_per_user) for _ in range(120))
    drifts = [online.drift_alarm(run, 2, 10, window, 0.1) for run in runs]
    assert sum(map(bool, drifts)) / 120 <= 0.1
    assert sum(min(drift.p_values.values()) <= 0.1 for drift in drifts) / 120 > 0.1  # an uncorrected daily test


def test_the_drift_alarm_names_the_day_of_a_fall_and_ignores_a_rise():
    rng = random.Random(0)
    assert online.drift_alarm(simulate_traffic(rng, [0.85] * 9 + [0.3] * 2, user_count=50)).alarms == ("9", "10")
    drift = online.drift_alarm(simulate_traffic(rng, [0.3] * 9 + [0.85] * 2, user_count=50))
    assert not drift and drift.inconclusive == () and "No alarm" in str(drift)


@pytest.mark.parametrize("shared_users", [["anonymous"], ["0"], ["web", "app"], list("abcde")])
@pytest.mark.parametrize("unaffected_count", [0, 1, 5])
def test_a_collapse_for_a_few_shared_users_is_never_reported_as_no_alarm(shared_users, unaffected_count):
    rows = [(day, user, day < 7) for day in range(14) for user in shared_users * (200 // len(shared_users))]
    rows += [(day, f"{day}-{index}", True) for day in range(14) for index in range(unaffected_count)]
    days, users, outcomes = zip(*rows, strict=True)
    drift = online.drift_alarm(make_run(outcomes, day=days, user=users))
    assert {*drift.alarms, *drift.inconclusive} == set(map(str, range(7, 14)))
    assert "No alarm" not in str(drift)


def test_requests_with_no_user_are_independent():
    days = [day for day in range(9) for _ in range(20)]
    assert online.drift_alarm(make_run([day < 8 for day in days], day=days)).alarms == ("8",)


def test_missing_feedback_raises_no_alarm_and_is_counted():
    usual = [1] * 90 + [CRASH] * 5 + [None] * 5
    ratings = {1: usual, 2: [1] * 10 + [CRASH] * 5 + [None] * 85, 3: [None] * 100, 4: [CRASH] * 5 + [None] * 95}
    drift = online.drift_alarm(grade_feedback("day", ratings), usual_days=1)
    assert drift.alarms == () and drift.inconclusive == ("3", "4")
    assert drift.usual.value == pytest.approx(0.95) == drift.rates["2"].value
    assert list(drift.ungraded.values()) == [5, 280] and "280" in str(drift)


@pytest.mark.parametrize("ratings", [[CRASH] * 50, [CRASH] * 90 + [None] * 10, [CRASH] * 50 + [1] * 10 + [None] * 40])
def test_crashes_raise_an_alarm_however_few_requests_are_rated(ratings):
    assert online.drift_alarm(grade_feedback("day", {1: [1] * 100, 2: ratings}), usual_days=1).alarms == ("2",)


def test_ab_tests_by_user_have_the_stated_coverage_and_false_positive_rate():
    rng = random.Random(0)
    tests = [online.ab_test(simulate_traffic(rng, [0.6, 0.6], user_count=25, requests_per_user=4)) for _ in range(300)]
    assert sum(test.p_value <= 0.05 for test in tests) / 300 <= 0.05
    assert sum(test.difference.low <= 0 <= test.difference.high for test in tests) / 300 >= 0.925


def test_an_ab_test_agrees_with_statsmodels():
    proportion = pytest.importorskip("statsmodels.stats.proportion")
    outcomes = [index < 20 for index in range(50)] + [index < 45 for index in range(60)]
    test = online.ab_test(make_run(outcomes, user=range(110), variant="A" * 50 + "B" * 60))
    expected = proportion.confint_proportions_2indep(45, 60, 20, 50, method="newcomb")
    assert (test.difference.low, test.difference.high) == pytest.approx(expected)
    assert test.p_value < 0.001 and "+35.0" in str(test)


@pytest.mark.parametrize("crash_count", [0, 20])
def test_a_variant_that_is_rated_less_often_is_not_worse(crash_count):
    crashes = [CRASH] * crash_count
    ratings = {"A": [1] * 150 + [None] * 30 + crashes, "B": [1] * 20 + [None] * 160 + crashes}
    test = online.ab_test(grade_feedback("variant", ratings))
    assert test.rates["B"].value == pytest.approx(180 / (180 + crash_count))
    assert test.difference.value == pytest.approx(0) and test.p_value > 0.5
    assert test.ungraded == {"A": 30, "B": 160} and "160" in str(test)


@pytest.mark.parametrize(("ratings", "expected"), [([1] * 50 + [CRASH] * 50, 0.5), ([CRASH] * 100, 0)])
def test_a_variant_that_crashes_is_worse(ratings, expected):
    test = online.ab_test(grade_feedback("variant", {"A": [1] * 50 + [None] * 50, "B": ratings}))
    assert (test.rates["A"].value, test.rates["B"].value) == (1, expected) and test.p_value < 0.001


def test_an_error_in_the_grader_is_not_a_failure_of_the_variant():
    test = online.ab_test(make_run([True] * 30 + ["error"] * 10, user=range(40), variant="A" * 20 + "B" * 20))
    assert test.difference.value == 0 and test.ungraded == {"A": 0, "B": 10}


def test_the_false_positive_rate_holds_with_crashes_and_unequal_rating_rates():
    rng = random.Random(0)

    def simulate_ratings(rating_rate):
        ratings = (int(rng.random() < 0.7) if rng.random() < rating_rate else None for _ in range(100))
        return [CRASH if rng.random() < 0.2 else rating for rating in ratings]

    runs = (grade_feedback("variant", {"A": simulate_ratings(0.9), "B": simulate_ratings(0.2)}) for _ in range(100))
    assert sum(online.ab_test(run).p_value <= 0.05 for run in runs) <= 5


@pytest.mark.parametrize(
    "analyse",
    [
        lambda: online.ab_test(make_run([True] * 2, user="aa", variant="AB")),
        lambda: online.ab_test(make_run([True] * 2, variant="AB")),
        lambda: online.ab_test(make_run([True] * 2, user="ab")),
        lambda: online.ab_test(grade_feedback("variant", {"A": [1, 1], "B": [None, CRASH]})),
        lambda: online.drift_alarm(make_run([True] * 4, day=range(4)), 1, 2),
        lambda: online.drift_alarm(make_run([True] * 4, day=range(4))),
        lambda: online.drift_alarm(make_run([True] * 4, day=range(4)), 1, window=0),
        lambda: online.drift_alarm(make_run(["ungraded"] * 9, day=range(9))),
        lambda: online.drift_alarm(online.grade_requests([Request("1", "q", "a", "3/4/26")]), 1),
    ],
    ids=[
        "a user in both variants",
        "no users",
        "no variants",
        "a variant with no rating",
        "more days than watch_days",
        "fewer days than usual_days",
        "an empty window",
        "nothing graded",
        "an ambiguous date",
    ],
)
def test_a_run_that_cannot_be_analysed_is_refused(analyse):
    with pytest.raises(ValueError):
        analyse()
