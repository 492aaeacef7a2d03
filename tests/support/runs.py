"""Scripted runs for the tests of statistics and reports."""

from course_lib.evals.dataset import Case
from course_lib.evals.run import Result, Run


def make_run(outcomes, name="scripted", **columns):
    """Build a Run from one entry for each case: a bool, a status, or a list of those for its repeats.

    Each keyword argument is a dataset column, as a list with one value for each case.
    """
    results = []
    for index, entry in enumerate(outcomes):
        case = Case(str(index), f"Question {index}", "yes", {key: values[index] for key, values in columns.items()})
        for repeat, outcome in enumerate(entry if isinstance(entry, list) else [entry]):
            status = outcome if isinstance(outcome, str) else "pass" if outcome else "fail"
            score = {"pass": 1.0, "fail": 0.0}.get(status)
            results.append(Result(case, repeat, "yes" if score else "no", score, f"scripted {status}", status))
    return Run(name, results)


def make_paired_runs(better=0, worse=0, unchanged=0):
    """Build a run and its baseline with these case counts. The unchanged cases pass in both."""
    run = make_run([True] * better + [False] * worse + [True] * unchanged)
    return run, make_run([False] * better + [True] * worse + [True] * unchanged, "baseline")
