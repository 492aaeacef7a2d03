"""Write the gradebook: a CSV, and a heat map in one HTML file."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from course_lib.cli.gradebook.learners import Learner, load_all_exercises
from course_lib.teaching.checks import Exercise, Verdict
from course_lib.teaching.saved import STATE_SYMBOLS

CSV, HTML = "gradebook.csv", "gradebook.html"
HTML_HEADER = "<!doctype html>\n<!-- agent-course gradebook, version 1 -->"


@dataclass(frozen=True)
class FailureSummary:
    """An exercise, the learners whose check says "not yet", and the failure that most of those share."""

    exercise: Exercise
    stuck: list[str]
    solved: int
    failure: Verdict
    failure_count: int


def summarize_failures(learners: list[Learner]) -> list[FailureSummary]:
    """The exercises that someone is stuck on, those with the most people first."""
    summaries = []
    for key, exercise in load_all_exercises().items():
        results = {each.name: each.results[key] for each in learners}
        stuck = {
            name: result.verdict for name, result in results.items() if result.state == "not yet" and result.verdict
        }
        if stuck:
            ((kind, failure_count),) = Counter(map(_get_failure_key, stuck.values())).most_common(1)
            ((failure, _count),) = Counter(
                each for each in stuck.values() if _get_failure_key(each) == kind
            ).most_common(1)
            solved = sum(result.state == "right" for result in results.values())
            summaries.append(FailureSummary(exercise, list(stuck), solved, failure, failure_count))
    return sorted(summaries, key=lambda summary: -len(summary.stuck))


def check_overwrite(output_directory: Path) -> None:
    """Only a gradebook may be replaced. The page holds its CSV's hash, so marks typed into that are safe too."""
    csv_path, html_path = output_directory / CSV, output_directory / HTML
    page = html_path.read_text(encoding="utf-8", errors="replace") if html_path.exists() else ""
    advice = "so nothing was written. Move it away, or choose another directory with --out."
    if html_path.exists() and not page.startswith(HTML_HEADER):
        raise FileExistsError(f"{html_path} is not a gradebook, {advice}")
    if csv_path.exists() and _format_checksum_comment(csv_path) not in page:
        raise FileExistsError(f"{csv_path} has been edited, or does not belong to a {HTML} beside it, {advice}")


def write_gradebook(learners: list[Learner], output_directory: Path, rerun: bool) -> None:
    """Write both files into the directory `output_directory`."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    from course_lib.evals.report import save_csv
    from course_lib.evals.tables import build_text_table

    exercises = load_all_exercises()
    totals = Counter((key, result.state) for each in learners for key, result in each.results.items())
    started_lessons = {key[:2] for key, state in totals if state not in ("missing", "not attempted")}
    jinja = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    page = jinja.get_template("heat_map.html.j2").render(
        learners=learners,
        exercises=[
            exercise for key, exercise in exercises.items() if key[:2] in started_lessons or not started_lessons
        ],
        summaries=summarize_failures(learners),
        totals=totals,
        symbols=STATE_SYMBOLS,
        rerun=rerun,
    )
    rows = [
        [each.name, each.solved, *(result.state for result in each.results.values()), " ".join(each.notes)]
        for each in learners
    ]
    csv_path, html_path = output_directory / CSV, output_directory / HTML
    check_overwrite(output_directory)
    output_directory.mkdir(parents=True, exist_ok=True)
    csv_path.unlink(missing_ok=True)  # verified as unedited above, even if save_csv has no checksum file for it
    # A spreadsheet would turn a bare 01.1 into the number 1.1.
    save_csv(
        build_text_table(rows, ["learner", "solved", *(f"exercise {key}" for key in exercises), "notes"]),
        csv_path,
    )
    html_path.write_text(
        f"{HTML_HEADER}\n{_format_checksum_comment(csv_path)}\n{page}",
        encoding="utf-8",
        errors="backslashreplace",
    )


def _get_failure_key(verdict: Verdict) -> tuple[str, str, str]:
    """Two learners fail in the same way when the same test stops them, whatever their code gave."""
    return verdict.given, verdict.wanted, verdict.note


def _format_checksum_comment(path: Path) -> str:
    return f"<!-- {CSV}: {hashlib.sha256(path.read_bytes()).hexdigest()} -->"
