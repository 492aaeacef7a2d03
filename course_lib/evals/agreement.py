"""A grader's agreement with labels, and the correction of a pass rate for its errors."""

import html
import math
import random
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from course_lib.evals.result import PASS_MARK


def _compute_ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.nan


@dataclass(frozen=True)
class Agreement:
    """A confusion matrix, and the rates that follow from it. A rate with a zero denominator is nan.

    >>> Agreement(true_passes=45, false_fails=5, false_passes=10, true_fails=40).accuracy
    0.85
    """

    true_passes: int
    false_fails: int
    false_passes: int
    true_fails: int
    ungraded: int = 0

    @property
    def matrix(self) -> list[list[int]]:
        """Rows are the label (pass, fail); columns are the grader's verdict (pass, fail)."""
        return [[self.true_passes, self.false_fails], [self.false_passes, self.true_fails]]

    @property
    def n(self) -> int:
        """How many outputs have both a verdict and a label."""
        return sum(map(sum, self.matrix))

    @property
    def accuracy(self) -> float:
        """The fraction of verdicts that equal their label."""
        return _compute_ratio(self.true_passes + self.true_fails, self.n)

    @property
    def false_pass_rate(self) -> float:
        """Of the outputs labelled fail, the fraction that the grader passed."""
        return _compute_ratio(self.false_passes, self.false_passes + self.true_fails)

    @property
    def false_fail_rate(self) -> float:
        """Of the outputs labelled pass, the fraction that the grader failed."""
        return _compute_ratio(self.false_fails, self.false_fails + self.true_passes)

    @property
    def kappa(self) -> float:
        """Cohen's kappa: 1 is perfect agreement, and 0 is what guessing at the same pass rate would get."""
        grader_rate = _compute_ratio(self.true_passes + self.false_passes, self.n)
        label_rate = _compute_ratio(self.true_passes + self.false_fails, self.n)
        chance = grader_rate * label_rate + (1 - grader_rate) * (1 - label_rate)
        return _compute_ratio(self.accuracy - chance, 1 - chance)

    def __str__(self) -> str:
        return (
            "               grader passes  grader fails\n"
            f"labelled pass  {self.true_passes:13}  {self.false_fails:12}\n"
            f"labelled fail  {self.false_passes:13}  {self.true_fails:12}\n"
            f"Agrees on {self.accuracy:.1%} of {self.n} graded ({self.ungraded} ungraded); kappa {self.kappa:.2f}.\n"
            f"False passes: {self.false_pass_rate:.1%} of those labelled fail.\n"
            f"False fails: {self.false_fail_rate:.1%} of those labelled pass."
        ).replace("nan%", "n/a").replace("nan", "n/a")  # fmt: skip

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def _convert_to_verdict(score: float | None) -> bool | None:
    if score is None or score != score:  # pandas turns None into nan, the one value that differs from itself.
        return None
    if isinstance(score, str | tuple) or not 0 <= score <= 1:
        raise ValueError(f"Expected True, False or a score from 0 to 1, not {score!r}.")
    return bool(score >= PASS_MARK)


def agreement(verdicts: Iterable[float | None], labels: Iterable[float]) -> Agreement:
    """Compare a grader's verdicts (True, False, scores, or None for ungraded) with labels in the same order.

    >>> agreement([1.0, 1.0, 0.0, None], [True, False, False, True])
    Agreement(true_passes=1, false_fails=0, false_passes=1, true_fails=1, ungraded=1)
    """
    actual, expected = list(map(_convert_to_verdict, verdicts)), list(map(_convert_to_verdict, labels))
    if len(actual) != len(expected) or not expected:
        raise ValueError(f"Got {len(actual)} verdicts and {len(expected)} labels. Give one of each for every output.")
    if None in expected:
        raise ValueError(f"labels[{expected.index(None)}] is missing. Label that output, or remove it from both lists.")
    count = Counter(zip(expected, actual, strict=True))
    return Agreement(count[True, True], count[True, False], count[False, True], count[False, False], actual.count(None))


@dataclass(frozen=True)
class CorrectedRate:
    """What `corrected_rate` returns. It prints as "60.0% (95% interval 48.1% to 71.9%)"."""

    rate: float
    low: float
    high: float

    def __repr__(self) -> str:
        return f"{self.rate:.1%} (95% interval {self.low:.1%} to {self.high:.1%})"


def corrected_rate(observed: float, agreement: Agreement, *, n: int, seed: int = 0) -> CorrectedRate:
    """The pass rate that the labeller would have found, given that the grader passed `observed` of `n` cases.

    This is the Rogan-Gladen correction. The interval covers the sampling error of both the cases and the labels.

    >>> round(corrected_rate(0.62, Agreement(45, 5, 10, 40), n=200).rate, 2)
    0.6
    """
    if not 0 <= observed <= 1 or n < 1:
        raise ValueError(f"observed must be from 0 to 1 and n at least 1, not observed={observed} and n={n}.")
    (true_passes, false_fails), (false_passes, true_fails) = agreement.matrix
    if math.isnan(agreement.false_pass_rate + agreement.false_fail_rate):
        raise ValueError("The labels must include both passes and fails. Label more outputs.")
    if true_passes * true_fails <= false_passes * false_fails:
        raise ValueError("This grader is no better than chance, so its rate cannot be corrected. Use another grader.")

    def correct_rate(passed: float, false_pass: float, false_fail: float, fallback: float = 0.0) -> float:
        youden_index = 1 - false_pass - false_fail
        return min(1.0, max(0.0, (passed - false_pass) / youden_index)) if youden_index > 0 else fallback

    def sample_rate(successes: float, failures: float) -> float:
        # The Jeffreys prior of 0.5 keeps a count of 0 from giving a rate of exactly 0.
        return rng.betavariate(successes + 0.5, failures + 0.5)

    rng = random.Random(seed)
    counts = (observed * n, (1 - observed) * n), (false_passes, true_fails), (false_fails, true_passes)
    draws = [[sample_rate(*pair) for pair in counts] for _ in range(2000)]
    rate = correct_rate(observed, agreement.false_pass_rate, agreement.false_fail_rate)
    low = sorted(correct_rate(a, b, c, fallback=0.0) for a, b, c in draws)[50]
    high = sorted(correct_rate(a, b, c, fallback=1.0) for a, b, c in draws)[-51]
    return CorrectedRate(rate, min(low, rate), max(high, rate))
