"""Drift detection and A/B tests. The unit of evidence is the user, since one user's requests are correlated."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from course_lib.evals.result import Result
from course_lib.evals.run import Run
from course_lib.evals.stats import Estimate, check_fraction, estimate_clustered_rate, fisher_test, group_results, wilson


@dataclass(frozen=True, repr=False)
class Drift:
    """The usual pass rate, and each later day's rate and p-value. A p-value of at most `limit` is an alarm.

    drift_alarm(run).alarms  # ("2026-03-11", "2026-03-12")
    """

    usual: Estimate
    rates: dict[str, Estimate]
    p_values: dict[str, float]
    limit: float
    inconclusive: tuple[str, ...]  # the days with no alarm and too few users to detect even a fall to 0%
    ungraded: dict[str, int]  # the number of requests left out of the usual days and of the watched days

    @property
    def alarms(self) -> tuple[str, ...]:
        return tuple(day for day, p_value in self.p_values.items() if p_value <= self.limit)

    def __bool__(self) -> bool:
        return bool(self.alarms)

    def __repr__(self) -> str:
        text = f"No alarm in {len(self.rates)} days. The usual pass rate is {self.usual}."
        if self.alarms:
            day = self.alarms[0]
            text = f"Alarm on day {day}: the pass rate fell to {self.rates[day]} from the usual {self.usual}."
        elif self.inconclusive:
            text = (
                f"Too little evidence: on days {', '.join(self.inconclusive)}, too few users sent the graded requests "
                "to detect their fall to 0%. Give each visitor a separate user=, grade more requests, or raise window."
            )
        return text + _describe_ungraded(self.ungraded)


@dataclass(frozen=True, repr=False)
class ABTest:
    """Each variant's pass rate by user, the second rate minus the first, and a two-sided p-value.

    plot_rates(ab_test(run).rates, "B is no better than A")
    """

    rates: dict[str, Estimate]
    difference: Estimate
    p_value: float
    ungraded: dict[str, int]  # the number of requests left out of each variant

    def __repr__(self) -> str:
        (first, first_rate), (second, second_rate), change = *self.rates.items(), self.difference
        return (
            f"{first}: {first_rate}\n{second}: {second_rate}\n{second} minus {first}: {100 * change.value:+.1f} points "
            f"(95% interval {100 * change.low:+.1f} to {100 * change.high:+.1f}), p = {self.p_value:.2g}"
        ) + _describe_ungraded(self.ungraded)


def drift_alarm(
    run: Run, usual_days: int = 7, watch_days: int = 30, window: int = 1, false_alarm: float = 0.05
) -> Drift:
    """Test each day (pooled over the last `window` days) for a fall from the pass rate of the first `usual_days`.

    Each day is tested at `false_alarm / watch_days` (the Bonferroni correction). When nothing has changed, the
    probability of any alarm in the whole watch is therefore at most `false_alarm`.

    drift_alarm(grade_requests(log.read()), usual_days=5, watch_days=14)
    """
    check_fraction("false_alarm", false_alarm)
    by_day = group_results(run, "day")
    if invalid_days := [day for day in by_day if not re.fullmatch(r"\d+|\d{4}-\d\d-\d\d", day)]:
        raise ValueError(f"Each request needs a time such as 2026-03-01T09:30 or a day number, not {invalid_days[0]}.")
    days = sorted(by_day, key=lambda day: (len(day), day))
    if min(usual_days, watch_days, window) < 1 or not usual_days <= len(days) <= usual_days + watch_days:
        raise ValueError(
            f"The log has {len(days)} days. It needs usual_days={usual_days}, then at most watch_days={watch_days}, "
            f"and these and window={window} must be at least 1. Change them, or start a new watch."
        )

    def pool_results(pooled_days: list[str]) -> list[Result]:
        return [result for day in pooled_days for result in by_day[day]]

    usual_results, watched_days, limit = pool_results(days[:usual_days]), days[usual_days:], false_alarm / watch_days
    usual = _estimate_group_rate(usual_results, "the usual days")
    usual_users = min(usual.n, _count_effective_users(usual_results))
    rates, p_values, inconclusive = {}, {}, []
    for end, day in enumerate(watched_days, 1):
        results = pool_results(watched_days[max(0, end - window) : end])
        if (rate := _estimate_user_rate(results)) is None:
            inconclusive.append(day)
            continue
        rates[day], p_values[day] = rate, fisher_test(rate, usual)
        total_failure = wilson(0, min(rate.n, _count_effective_users(results)))
        is_detectable = (
            rate.value and fisher_test(total_failure, wilson(usual.value * usual_users, usual_users)) <= limit
        )
        if p_values[day] > limit and not is_detectable:
            inconclusive.append(day)
    periods = {"the usual days": usual_results, "the watched days": pool_results(watched_days)}
    return Drift(usual, rates, p_values, limit, tuple(inconclusive), _count_ungraded(periods))


def ab_test(run: Run, column: str = "variant") -> ABTest:
    """Compare two variants by user. Fix the sample size first and test once, as each extra test adds false positives.

    ab_test(grade_requests(log.read()))
    """
    variants = dict(sorted(group_results(run, column).items()))
    if len(variants) != 2 or "(none)" in variants:
        raise ValueError(f"Every request needs one of two values in column {column!r}, which has {list(variants)[:5]}.")
    first_users, second_users = ({each.case.columns.get("user") for each in results} for results in variants.values())
    if None in first_users | second_users:
        raise ValueError("An A/B test is analysed by user, and some requests have none. Log each with user=.")
    if shared_users := first_users & second_users:
        raise ValueError(f"{len(shared_users)} users saw both variants. Select each one's with assign(user, name).")
    rates = {name: _estimate_group_rate(results, f"variant {name}") for name, results in variants.items()}
    a, b = rates.values()
    difference = b.value - a.value  # Newcombe's interval for it combines the two Wilson intervals
    low = difference - math.hypot(b.value - b.low, a.high - a.value)
    high = difference + math.hypot(b.high - b.value, a.value - a.low)
    p_value = min(1.0, 2 * fisher_test(a, b), 2 * fisher_test(b, a))
    return ABTest(rates, Estimate(difference, low, high, a.n + b.n), p_value, _count_ungraded(variants))


def _is_ungraded(result: Result) -> bool:
    """Whether the system answered and the grader gave no score. A crash has no output, and counts as a failure."""
    return result.output is not None and result.score is None


def _group_by_user(results: Iterable[Result], get_outcome: Callable[[Result], bool]) -> list[list[bool]]:
    outcomes = defaultdict(list)
    for result in results:
        outcomes[result.case.columns.get("user") or result.case].append(get_outcome(result))
    return list(outcomes.values())


def _estimate_user_rate(results: list[Result]) -> Estimate | None:
    """The pass rate by user, without the ungraded results. It is None when all of them are ungraded."""
    if not (counted := [result for result in results if not _is_ungraded(result)]):
        return None
    graded = [result for result in counted if result.output is not None]
    if len(counted) in (len(results), len(graded)):  # nothing is ungraded, or nothing crashed
        return estimate_clustered_rate(_group_by_user(counted, lambda result: result.passed))
    # Every crash is seen but only some answers are graded, so pooling them would penalise a rarely rated variant.
    # Instead the crashes are scaled down to their true share. With no graded answer, one is assumed to pass.
    answer_rate = estimate_clustered_rate(_group_by_user(results, lambda result: result.output is not None))
    graded_rate = _estimate_user_rate(graded) or wilson(1, 1)
    return wilson(graded_rate.value * graded_rate.n, graded_rate.n / answer_rate.value)


def _estimate_group_rate(results: list[Result], name: str) -> Estimate:
    outputs = [result for result in results if result.output is not None]
    if (rate := _estimate_user_rate(results)) is None or (outputs and all(map(_is_ungraded, outputs))):
        raise ValueError(f"The grader scored no output of {name}, so use another. Its reason: {outputs[0].reason}")
    return rate


def _count_effective_users(results: list[Result]) -> int:
    """Kish's effective sample size: the user count if all send equally many requests, and 1 if one sends nearly all."""
    counts = [sum(flags) for flags in _group_by_user(results, lambda result: not _is_ungraded(result))]
    return round(sum(counts) ** 2 / sum(count**2 for count in counts))


def _count_ungraded(groups: dict[str, list[Result]]) -> dict[str, int]:
    return {name: sum(map(_is_ungraded, results)) for name, results in groups.items()}


def _describe_ungraded(counts: dict[str, int]) -> str:
    text = ", ".join(f"{count} from {name}" for name, count in counts.items())
    return f"\nUngraded requests left out: {text}." if any(counts.values()) else ""
