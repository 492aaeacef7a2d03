"""Simulate how often the baseline gate passes, is inconclusive and fails, with its default settings.

    python -m benchmarks.gate

Each case has its own probability of passing, drawn from Beta(0.8, 0.2): the mean is 80%, and two runs of one system
disagree on 16% of the cases. A fall scales every probability, so that the mean decreases by the given amount.
"""

import random
from collections import Counter

from course_lib.evals.dataset import Case
from course_lib.evals.gate import gate
from course_lib.evals.run import Result, Run

BASELINE_RATE = 0.8
STATUSES = ("passed", "inconclusive", "failed")


def simulate_run(rng: random.Random, probabilities: list[float], repeats: int) -> Run:
    """A run in which each case passes with its own probability."""
    results = []
    for index, probability in enumerate(probabilities):
        case = Case(str(index), f"Question {index}")
        results += [Result(case, n, status="pass" if rng.random() < probability else "fail") for n in range(repeats)]
    return Run("simulated", results)


def simulate_verdicts(
    case_count: int, fall: float, repeats: int = 1, baseline_repeats: int = 1, trial_count: int = 2000
) -> dict[str, float]:
    """The fraction of trials with each status, when the true pass rate is `fall` below the baseline's."""
    rng, counts = random.Random(0), Counter[str]()
    for _ in range(trial_count):
        probabilities = [rng.betavariate(BASELINE_RATE, 1 - BASELINE_RATE) for _ in range(case_count)]
        run = simulate_run(rng, [probability * (1 - fall / BASELINE_RATE) for probability in probabilities], repeats)
        counts[gate(run, baseline=simulate_run(rng, probabilities, baseline_repeats)).status] += 1
    return {status: counts[status] / trial_count for status in STATUSES}


def print_table() -> None:
    """Print the table of docs/reporting.md."""
    print("| Cases | No fall | 5-point fall | 10-point fall | 20-point fall |\n|---|---|---|---|---|")
    for case_count in (10, 50, 200):
        rates = [simulate_verdicts(case_count, fall).values() for fall in (0, 0.05, 0.1, 0.2)]
        cells = [" / ".join(f"{100 * rate:.1f}" for rate in cell) for cell in rates]
        print(f"| {case_count} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    print_table()
