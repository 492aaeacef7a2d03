import math
import random

import pytest

from course_lib.evals.agreement import Agreement, agreement, corrected_rate


def simulate_verdicts(rng, n, rate, false_pass, false_fail):
    labels = [rng.random() < rate for _ in range(n)]
    return [rng.random() < (1 - false_fail if label else false_pass) for label in labels], labels


def test_kappa_matches_statsmodels():
    inter_rater = pytest.importorskip("statsmodels.stats.inter_rater")
    rng = random.Random(0)
    for _ in range(20):
        verdicts, labels = simulate_verdicts(rng, 80, 0.6, rng.random(), rng.random())
        table, _ = inter_rater.to_table(list(zip(labels, verdicts, strict=True)))
        result = agreement(verdicts, labels)
        assert result.matrix == table[::-1, ::-1].tolist()
        assert result.kappa == pytest.approx(inter_rater.cohens_kappa(table).kappa)


def test_ungraded_verdicts_are_counted_separately():
    result = agreement([0.5, 0.4, None, math.nan], [True] * 4)
    assert result == Agreement(1, 1, 0, 0, ungraded=2)
    assert "50.0% of 2 graded (2 ungraded)" in str(result)
    assert "False passes: n/a" in result._repr_html_()
    assert math.isnan(agreement([True], [True]).kappa)


@pytest.mark.parametrize(
    ("verdicts", "labels"), [([], []), ([1], [1, 0]), ([1], ["No"]), ([1], [None]), ([(1.0, "why")], [1]), ([5], [1])]
)
def test_bad_input_is_refused(verdicts, labels):
    with pytest.raises(ValueError):
        agreement(verdicts, labels)


def test_corrected_rate_is_clipped_and_seeded():
    grader_errors = Agreement(45, 5, 10, 40)
    assert [corrected_rate(observed, grader_errors, n=100).rate for observed in (0.1, 0.95)] == [0, 1]
    assert corrected_rate(0.6, grader_errors, n=100) == corrected_rate(0.6, grader_errors, n=100)
    assert corrected_rate(0.6, grader_errors, n=100) != corrected_rate(0.6, grader_errors, n=100, seed=1)


@pytest.mark.parametrize(
    ("observed", "counts"),
    [
        (0.5, (3, 7, 3, 7)),
        (0.5, (1, 9, 9, 1)),
        (0.5, (9, 1, 0, 0)),
        (62, (9, 1, 1, 9)),
    ],
)
def test_corrected_rate_rejects_an_uninformative_grader_or_an_invalid_rate(observed, counts):
    with pytest.raises(ValueError):
        corrected_rate(observed, Agreement(*counts), n=100)


def test_the_correction_removes_the_bias_and_its_interval_covers():
    rng, results = random.Random(0), []
    for _ in range(150):
        verdicts, _ = simulate_verdicts(rng, 200, 0.6, 0.05, 0.25)  # The grader reports 47% on average.
        grader_errors = agreement(*simulate_verdicts(rng, 100, 0.5, 0.05, 0.25))
        results.append(corrected_rate(sum(verdicts) / 200, grader_errors, n=200))
    assert sum(result.rate for result in results) / 150 == pytest.approx(0.6, abs=0.02)
    assert 0.91 <= sum(result.low <= 0.6 <= result.high for result in results) / 150 <= 0.99
