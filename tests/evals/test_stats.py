import itertools
import random
from dataclasses import replace

import pytest

from course_lib.evals import stats
from course_lib.evals.run import Run
from tests.support.runs import make_run

# How the probability of passing varies from case to case, and its mean.
POPULATIONS = {
    "deterministic": (lambda rng: rng.random() < 0.7, 0.7),
    "uniform difficulty": (lambda rng: 0.5, 0.5),
    "bimodal": (lambda rng: rng.betavariate(0.5, 0.5), 0.5),
    "high pass rate": (lambda rng: rng.choices([1, 0, 0.7], [0.85, 0.07, 0.08])[0], 0.906),
}


def sample_outcomes(rng, probabilities, repeats):
    return [[rng.random() < probability for _ in range(repeats)] for probability in probabilities]


@pytest.mark.parametrize("confidence", [0.8, 0.95])
def test_wilson_agrees_with_scipy_and_so_does_the_clustered_interval_without_repeats(confidence):
    from scipy.stats import binomtest

    for passed, n in [(0, 1), (1, 1), (0, 7), (3, 7), (7, 7), (49, 50), (412, 1000)]:
        expected = pytest.approx(tuple(binomtest(passed, n).proportion_ci(confidence, "wilson")), abs=1e-9)
        for actual in (
            stats.wilson(passed, n, confidence),
            stats.pass_rate(make_run([i < passed for i in range(n)]), confidence),
        ):
            assert (actual.low, actual.high) == expected


@pytest.mark.parametrize("passed", [0, 6, 10])
def test_repeats_that_always_agree_add_no_certainty(passed):
    single, repeated = stats.wilson(passed, 10), stats.pass_rate(make_run([[i < passed] * 20 for i in range(10)]))
    assert (repeated.low, repeated.high, repeated.n) == pytest.approx((single.low, single.high, 10))


def test_a_large_clustered_interval_agrees_with_statsmodels():
    api = pytest.importorskip("statsmodels.regression.linear_model")
    rng = random.Random(0)
    groups = sample_outcomes(rng, [rng.betavariate(2, 1) for _ in range(1000)], 4)
    values, cases = [float(x) for group in groups for x in group], [i // 4 for i in range(4000)]
    fit = api.OLS(values, [1.0] * 4000).fit(cov_type="cluster", cov_kwds={"groups": cases})
    actual = stats.estimate_clustered_rate(groups)
    assert (actual.low, actual.high) == pytest.approx(tuple(fit.conf_int()[0]), abs=0.001)


@pytest.mark.parametrize("population", POPULATIONS)
@pytest.mark.parametrize(("n", "repeats"), [(3, 5), (10, 8), (40, 3)])
def test_intervals_cover_the_true_rate(population, n, repeats):
    rng, (sample_probability, true_rate) = random.Random(1), POPULATIONS[population]
    intervals = [
        stats.estimate_clustered_rate(sample_outcomes(rng, [sample_probability(rng) for _ in range(n)], repeats))
        for _ in range(400)
    ]
    assert (
        sum(interval.low <= true_rate <= interval.high for interval in intervals) / 400 >= 0.925
    )  # 95%, less simulation noise


def test_pass_at_k_and_pass_hat_k_equal_a_count_over_every_choice_of_repeats():
    groups = sample_outcomes(random.Random(2), [0, 0.3, 0.6, 0.9, 1], 5)
    for k in range(1, 6):
        subsets = [subset for group in groups for subset in itertools.combinations(group, k)]
        assert stats.pass_at_k(make_run(groups), k) == pytest.approx(sum(map(any, subsets)) / len(subsets))
        assert stats.pass_hat_k(make_run(groups), k) == pytest.approx(sum(map(all, subsets)) / len(subsets))


@pytest.mark.parametrize(("better", "worse"), [(0, 0), (5, 0), (3, 12), (7, 7), (1100, 1200)])
def test_single_runs_get_mcnemars_exact_test(better, worse):
    tables = pytest.importorskip("statsmodels.stats.contingency_tables")
    new, old = [True] * better + [False] * worse + [True], [False] * better + [True] * worse + [True]
    actual = stats.compare(make_run(new), make_run(old))
    assert actual.p_value == pytest.approx(tables.mcnemar([[1, better], [worse, 0]], exact=True).pvalue)
    assert (len(actual.better), len(actual.worse)) == (better, worse)


def test_the_tests_agree_with_scipy():
    from scipy.stats import fisher_exact, permutation_test

    gains = [3, -1, -2, -2, 0, 1, -3, -3, -1]
    expected = permutation_test([gains], sum, permutation_type="samples", alternative="less").pvalue
    assert stats.run_sign_flip_test(gains) == pytest.approx(expected)
    for a, n, b, m in [(12, 30, 80, 100), (0, 5, 5, 5), (9, 9, 1, 4), (480, 1000, 2600, 5000)]:
        expected = fisher_exact([[a, n - a], [b, m - b]], alternative="less").pvalue
        assert stats.fisher_test(stats.wilson(a, n), stats.wilson(b, m)) == pytest.approx(expected)


@pytest.mark.parametrize("repeats", [1, 3])
def test_the_interval_of_a_difference_covers(repeats):
    rng, covered = random.Random(3), 0
    for _ in range(250):
        probabilities = [rng.random() for _ in range(20)]
        new, old = (
            sample_outcomes(rng, [0.7 * probability for probability in probabilities], repeats),
            sample_outcomes(rng, probabilities, repeats),
        )
        change = stats.compare(make_run(new), make_run(old)).difference
        covered += change.low <= -0.15 <= change.high
    assert covered / 250 >= 0.925


def test_cases_are_matched_by_content_even_when_rows_are_reordered_and_renumbered():
    run = make_run([True, True, False, False])
    reordered = [replace(r, case=replace(r.case, id=str(i))) for i, r in enumerate(reversed(run.results))]
    comparison = stats.compare(run, Run("reordered", reordered))
    assert (comparison.better, comparison.worse, comparison.p_value) == ((), (), 1)


def test_only_shared_cases_are_compared_and_having_none_is_refused():
    run = make_run([True, False])
    assert [stats.compare(run, make_run([True] * count)).difference.n for count in (1, 3)] == [1, 2]
    edited = Run("edited", [replace(result, case=replace(result.case, reference="no")) for result in run.results])
    with pytest.raises(ValueError):
        stats.compare(run, edited)


def test_duplicate_inputs_are_matched_by_their_columns():
    def make_duplicates(outcomes, customers):
        results = make_run(outcomes, customer=customers).results
        return Run("duplicates", [replace(result, case=replace(result.case, input="Refund?")) for result in results])

    comparison = stats.compare(make_duplicates([True, False], "ab"), make_duplicates([False, True], "ba"))
    assert (comparison.better, comparison.worse, comparison.difference.n) == ((), (), 2)


@pytest.mark.parametrize(("positive", "negative"), [(0, 2000), (2000, 0), (4900, 5100), (900, 2100)])
def test_truncating_the_tails_keeps_the_p_value(positive, negative):
    from scipy.stats import binom

    expected = binom.cdf(positive, positive + negative, 0.5)
    assert stats.run_sign_flip_test([3] * positive + [-3] * negative) == pytest.approx(expected, abs=1e-150, rel=1e-6)


def test_errors_never_raise_a_rate_and_a_comparison_names_them():
    run = make_run([True, "error", "ungraded", False])
    assert stats.pass_rate(run).value == 0.25
    assert "2 errors or ungraded" in str(stats.compare(make_run([True] * 4), run))


def test_cases_needed_agrees_with_statsmodels():
    proportion = pytest.importorskip("statsmodels.stats.proportion")
    for margin, rate in [(0.05, 0.5), (0.1, 0.8), (0.01, 0.95)]:
        assert 0 <= stats.cases_needed(margin, rate) - proportion.samplesize_confint_proportion(rate, margin) < 1


@pytest.mark.parametrize(
    ("call", "value"),
    [
        (lambda: stats.wilson(10, 8), "passed=10"),
        (lambda: stats.wilson(0, 0), "n=0"),
        (lambda: stats.wilson(1, 2, 95), "confidence=95"),
        (lambda: stats.cases_needed(5), "margin=5"),
        (lambda: stats.pass_rate(make_run([])), None),
        (lambda: stats.pass_hat_k(make_run([True]), 2), "k=2"),
        (lambda: stats.pass_rate_by(make_run([True], topic=["a"]), "slice"), "topic"),
    ],
)
def test_invalid_input_is_refused_with_its_value(call, value):
    with pytest.raises(ValueError, match=value):
        call()
