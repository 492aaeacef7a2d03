import itertools
import random
import re
from dataclasses import replace
from fractions import Fraction

import pytest

from benchmarks.gate import simulate_verdicts
from course_lib import graders, load_dataset, load_run, run_eval
from course_lib.evals.dataset import Case
from course_lib.evals.gate import check_gate_settings, gate
from course_lib.evals.report import dashboard
from course_lib.evals.run import Run
from course_lib.evals.stats import compare
from tests.support.runs import make_paired_runs, make_run

SECRET = "k9Zq/7x+Lm<2>Vb&4Tt"


def run_gate_on_counts(better, worse, unchanged, **options):
    run, baseline = make_paired_runs(better, worse, unchanged)
    return gate(run, baseline=baseline, **options)


def list_cases(run):
    return list(dict.fromkeys(result.case for result in run.results))


def run_echo_eval(rows, grader=graders.exact_match):
    return run_eval(lambda text: text, rows, grader)


def get_unshared_inputs(verdict):
    return {kind: [case.input for case in cases] for kind, cases in verdict.unshared_cases.items()}


@pytest.mark.parametrize(("threshold", "status", "code"), [(0.7, "passed", 0), (0.8, "passed", 0), (0.81, "failed", 1)])
def test_the_threshold_is_compared_with_the_measured_rate(threshold, status, code):
    verdict = gate(make_run([True] * 8 + [False] * 2), threshold)
    assert (verdict.status, verdict.exit_code, bool(verdict)) == (status, code, code == 0)
    assert "80.0%" in str(verdict) and "inside the interval" in str(verdict)


@pytest.mark.parametrize(
    ("passed", "total", "threshold"),
    [(1599, 2000, 0.8), (2, 3, 0.6667), (2, 3, 0.66666), (1, 3, 0.3333), (2999, 3000, 1), (1, 16, 0.0625)]
    + [(1, 3, 0.33333334), (1601, 2000, 0.8005), (1, 3000, 0.0001), (29, 100, 0.29)],
)
def test_the_printed_rate_is_on_the_correct_side_of_the_printed_threshold(passed, total, threshold):
    verdict = gate(make_run([index < passed for index in range(total)]), threshold)
    rate, limit = re.search(r"([\d.]+)% \(.*threshold of ([\d.]+)%", str(verdict)).groups()
    assert (
        verdict.passed == (Fraction(rate) >= Fraction(limit)) == (Fraction(passed, total) >= Fraction(str(threshold)))
    )


@pytest.mark.parametrize("status", ["error", "ungraded"])
def test_no_gate_passes_on_a_broken_run_or_baseline(status):
    broken, complete = make_run([True] * 9 + [status]), make_run([True] * 10)
    for verdict in (gate(broken), gate(broken, 0), gate(broken, baseline=complete), gate(complete, baseline=broken)):
        assert (verdict.status, verdict.exit_code, bool(verdict)) == ("broken", 2, False)
        assert f"case 9: scripted {status}" in str(verdict)


def test_empty_and_unfinished_runs_are_broken():
    assert gate(make_run([]), 0).status == "broken"
    assert gate(replace(make_run([True, "error"]), missing=1), 0).status == "broken"


def test_a_gate_with_no_requirement_does_not_pass():
    verdict = gate(make_run([False], critical=["no"]))
    assert (verdict.status, bool(verdict)) == ("not set", False)


@pytest.mark.parametrize(
    ("better", "worse", "unchanged", "margin", "status", "code"),
    [
        (0, 4, 0, 0.05, "inconclusive", 3),
        (0, 4, 4, 0.05, "inconclusive", 3),
        (0, 4, 46, 0.05, "inconclusive", 3),
        (0, 4, 46, 0.2, "passed", 0),
        (0, 5, 45, 0.05, "failed", 1),
        (0, 0, 4, 0.05, "passed", 0),
        (2, 2, 0, 0, "passed", 0),
        (50, 0, 0, 0.05, "passed", 0),
        (1, 3, 196, 0.05, "passed", 0),
        (1, 3, 196, 0, "inconclusive", 3),
        (0, 10, 990, 0.05, "failed", 1),  # significant, although within the margin
    ],
)
def test_the_baseline_rule(better, worse, unchanged, margin, status, code):
    verdict = run_gate_on_counts(better, worse, unchanged, margin=margin)
    assert (verdict.status, verdict.exit_code, bool(verdict)) == (status, code, code == 0)


def test_the_most_severe_check_decides():
    assert run_gate_on_counts(0, 5, 45, threshold=0.8).status == "failed"
    assert run_gate_on_counts(0, 4, 46, threshold=0.8).status == "inconclusive"
    assert run_gate_on_counts(0, 4, 46, threshold=0.95).status == "failed"
    assert run_gate_on_counts(0, 0, 50, threshold=0.8).status == "passed"


@pytest.mark.parametrize("counts", [(0, 1, 0), (0, 1, 1), (0, 1, 9), (0, 1, 49), (1, 2, 7), (1, 3, 64), (4, 5, 41)])
def test_the_stated_case_count_settles_an_inconclusive_verdict(counts):
    required_count = int(re.search(r"About (\d+)", str(run_gate_on_counts(*counts)))[1])
    factor = -(-required_count // sum(counts))
    assert run_gate_on_counts(*(count * factor for count in counts)).status in ("passed", "failed")
    assert run_gate_on_counts(*(count * (factor // 2) for count in counts)).status == "inconclusive"


@pytest.mark.parametrize(("repeats", "baseline_repeats"), [(1, 1), (3, 3), (8, 8), (4, 1), (1, 4), (5, 3)])
def test_failing_one_more_result_never_improves_the_verdict(repeats, baseline_repeats):
    rng, statuses = random.Random(0), set()
    for _ in range(25):
        count = rng.choice([2, 4, 10, 30])
        old = [[rng.random() < rate] * baseline_repeats for rate in rng.choices([0.85, 1], k=count)]
        baseline, outcomes = make_run(old), [[True] * repeats for _ in range(count)]
        options = {"margin": rng.choice([0, 0.05, 0.2, 0.6]), "false_alarm": rng.choice([0.01, 0.05, 0.2])}
        attempts = rng.sample(list(itertools.product(range(count), range(repeats))), min(count * repeats, 20))
        verdicts = []
        for index, repeat in attempts:
            outcomes[index][repeat] = False
            verdicts.append(gate(make_run(outcomes), baseline=baseline, **options).status)
        assert verdicts == sorted(verdicts, key=["passed", "inconclusive", "failed"].index)
        statuses.update(verdicts)
    assert statuses == {"passed", "inconclusive", "failed"}


def test_a_failing_repeat_that_reduces_the_variance_does_not_pass_the_gate():
    baseline = make_run([[False] * 20] + [[True] * 20] * 39)
    other_outcomes = [[False] * 2 + [True] * 18] * 12 + [[True] * 20] * 27
    runs = [make_run([[False] * failures + [True] * (20 - failures), *other_outcomes]) for failures in range(21)]
    limits = [compare(run, baseline).difference.low for run in runs]
    assert limits == sorted(limits, reverse=True)


def test_without_repeats_a_failure_never_raises_the_lower_limit_of_an_undecided_fall():
    for total in (1, 2, 3, 4, 5, 6, 8, 12, 20):
        pairs = [(better, worse) for better in range(total + 1) for worse in range(total + 1 - better)]
        comparisons = {pair: compare(*make_paired_runs(*pair, total - sum(pair))) for pair in pairs}
        for (better, worse), before in comparisons.items():
            for after in filter(None, map(comparisons.get, [(better - 1, worse), (better, worse + 1)])):
                assert after.p_worse < 0.001 or after.difference.low <= before.difference.low


@pytest.mark.parametrize(("repeats", "baseline_repeats"), [(1, 1), (3, 3), (5, 1), (1, 5)])
def test_simulated_false_alarms_stay_within_the_stated_rate(repeats, baseline_repeats):
    assert simulate_verdicts(30, 0, repeats, baseline_repeats, 300)["failed"] <= 0.065  # 5% plus simulation noise
    assert simulate_verdicts(30, 0.5, repeats, baseline_repeats, 30)["failed"] >= 0.9


@pytest.mark.parametrize("failing_repeat", range(3))
def test_every_repeat_counts_against_a_baseline_with_fewer(failing_repeat):
    run = make_run([[repeat != failing_repeat for repeat in range(3)]] * 20)
    verdict = gate(run, baseline=make_run([True] * 20))
    assert (verdict.status, verdict.comparison.difference.value) == ("failed", pytest.approx(-1 / 3))


@pytest.mark.parametrize("flag", [True, 1, 1.0, "TRUE", " Yes ", "y", "1", "X", "✓", "✔️", "critical", "예"])
def test_a_critical_case_fails_the_gate_on_any_repeat(flag):
    run = make_run([[True] * 3] * 11 + [[True, True, False]], critical=[""] * 11 + [flag])
    for verdict in (gate(run), gate(run, 0.9), gate(run, baseline=run)):
        assert verdict.status == "failed" and re.search(r"Critical.*\b11\b", str(verdict))


@pytest.mark.parametrize("flag", [False, 0, 0.0, None, float("nan"), "", " ", "FALSE", "No", "n", "0", "-", "아니요"])
def test_a_case_that_is_not_critical_may_fail(flag):
    assert gate(make_run([True, False], critical=["yes", flag])).status == "passed"


@pytest.mark.parametrize("flag", ["maybe", "high", "o", "?", 2, 0.5, "yes/no", "not critical", ["yes", "no"]])
def test_an_unclear_critical_value_is_refused(flag):
    run = make_run([True, True], critical=["yes", flag])
    with pytest.raises(ValueError, match="Case 1"):
        gate(run)
    with pytest.raises(ValueError, match="Case 1"):
        check_gate_settings(list_cases(run), None, None, 0.05, None)


def test_a_spreadsheet_can_mark_a_case_critical(tmp_path):
    (tmp_path / "cases.csv").write_text("Question,Answer,Critical\na,a,\nb,refused,x\n", encoding="utf-8")
    assert gate(run_echo_eval(load_dataset(tmp_path / "cases.csv")), 0.5).status == "failed"


def test_a_floor_fails_the_gate_whatever_the_average():
    run = make_run([True] * 23 + [False] * 2, slice=[2024] * 21 + ["refunds"] * 4)
    verdict = gate(run, 0.9, floors={"refunds": 0.75, 2024: 1})
    assert verdict.status == "failed" and re.search(r"refunds.*50\.0%.*75%", str(verdict))
    assert gate(run, floors={"refunds": 0.5}).status == "passed"


@pytest.mark.parametrize(
    "settings",
    [
        {"threshold": 80},
        {"threshold": float("nan")},
        {"margin": 5},
        {"margin": -0.05},
        {"floors": {"a": 90}},
        {"floors": {"misspelled": 0.9}},
        {"baseline": make_run([])},
        {"baseline": Run("other", make_run([True] * 4).results[2:])},
    ],
)
def test_invalid_settings_are_refused_before_and_after_a_run(settings):
    run = make_run([True, True], slice=["a", "b"])
    settings = {"threshold": None, "baseline": None, "margin": 0.05, "floors": None} | settings
    with pytest.raises(ValueError):
        check_gate_settings(list_cases(run), **settings)
    with pytest.raises(ValueError):
        gate(run, **settings)


def test_a_baseline_is_unusable_only_if_a_shared_case_has_an_error():
    run, baseline = make_run([True] * 2), make_run([True, True, "error"])
    check_gate_settings(list_cases(run), None, baseline, 0.05, None)
    assert gate(run, baseline=baseline).status == "passed"
    with pytest.raises(ValueError, match="case 2"):
        check_gate_settings(list_cases(baseline), None, baseline, 0.05, None)


def test_shared_cases_are_compared_and_the_others_are_listed_when_ids_are_row_numbers():
    rows = [{"input": text, "reference": text} for text in "abcdefg"]
    edited_rows = [{"input": "z", "reference": "z"}, {"input": "b", "reference": "corrected"}, *rows[2:]]
    verdict = gate(run_echo_eval(edited_rows[::-1]), baseline=run_echo_eval(rows))
    assert (verdict.status, verdict.comparison.difference.n) == ("passed", 5)
    assert get_unshared_inputs(verdict) == {"new": ["z"], "changed": ["b"], "removed": ["a"]}


def test_a_reworded_case_with_a_named_id_is_changed():
    cases = [Case(f"case-{text}", text, text) for text in "abc"]
    verdict = gate(run_echo_eval([replace(cases[0], input="A"), *cases[1:]]), baseline=run_echo_eval(cases))
    assert get_unshared_inputs(verdict) == {"new": [], "changed": ["A"], "removed": []}
    assert "case-a" in str(verdict)


@pytest.mark.parametrize(("count", "baseline_count"), [(2, 300), (300, 2)])
def test_few_shared_cases_are_inconclusive_and_long_lists_are_truncated(count, baseline_count):
    verdict = gate(make_run([True] * count), baseline=make_run([True] * baseline_count))
    assert verdict.status == "inconclusive" and "288 more" in str(verdict) and len(str(verdict)) < 700


def test_a_minority_of_shared_cases_passes_when_it_rules_out_the_margin():
    assert gate(make_run([True] * 100), baseline=make_run([True] * 300)).status == "passed"


def test_a_baseline_is_regraded_even_when_the_graders_have_the_same_name(tmp_path):
    def build_grader(expected):
        return lambda output, reference: output == expected

    rows = [{"input": str(index), "reference": "right"} for index in range(20)]
    run_eval(lambda text: "right", rows, build_grader("never"), name="last week", log=tmp_path / "old.jsonl")
    run = run_eval(lambda text: "right" if int(text) < 10 else "wrong", rows, build_grader("right"))
    baseline = load_run(tmp_path / "old.jsonl")
    verdict = gate(run, baseline=baseline)
    assert (verdict.status, verdict.comparison.difference.value) == ("failed", -0.5)
    assert "last week" in str(verdict) and run.grader in str(verdict)
    assert compare(run, baseline).difference.value == 0.5


def test_a_dashboard_grades_only_the_shared_baseline_outputs_that_differ():
    graded_outputs = []

    def record_and_pass(output, reference):
        graded_outputs.append(output)
        return True

    rows = [{"input": text} for text in "abcd"]
    baseline = run_eval(lambda text: text.replace("a", "old a"), rows, record_and_pass, repeats=2)
    run = run_echo_eval(rows[:3], record_and_pass)
    graded_outputs.clear()
    assert dashboard(run, baseline=baseline).verdict.passed and graded_outputs == ["old a"] * 2


def test_a_different_trace_is_regraded_with_the_current_columns():
    def check_tool(output, reference, trace, case):
        return trace["tool"] == case.tool

    def make_traced_run(tool):
        (result,) = make_run([True], tool=[tool]).results
        return Run(tool, [replace(result, trace={"tool": tool})]).regrade(check_tool)

    assert gate(make_traced_run("search"), baseline=make_traced_run("guess")).comparison.difference.value == 1


@pytest.mark.parametrize("fields", [{"grader": "contains"}, {"grader": None}, {"grader_hash": "edited"}])
def test_logs_from_different_graders_are_refused_until_regraded(tmp_path, fields):
    run_echo_eval([{"input": "a", "reference": "a"}]).save(tmp_path / "run.jsonl")
    run = load_run(tmp_path / "run.jsonl")
    assert gate(run, baseline=run).passed
    with pytest.raises(ValueError, match="exact_match"):
        gate(run, baseline=replace(run, **fields))
    assert gate(run.regrade(graders.exact_match), baseline=replace(run, **fields)).passed


@pytest.mark.parametrize("status", ["fail", "error"])
@pytest.mark.parametrize("padding", [0, 55, 115, 495])
def test_a_verdict_has_no_secret_or_terminal_escape(monkeypatch, status, padding):
    monkeypatch.setenv("SERVICE_API_KEY", SECRET)
    text = f"{'.' * padding}{SECRET}\x1b[2J\x9b\r\ud83d"
    first, second = make_run([True, status], slice=[text] * 2, critical=["no", "yes"]).results
    results = [first, replace(second, case=replace(second.case, id=text), reason=text)]
    run = Run(text, results, grader=text)
    printed = str(gate(run, baseline=replace(run, results=[first]), floors={text: 1}))
    assert SECRET[:4] not in printed and printed.replace("\n", "").isprintable()
