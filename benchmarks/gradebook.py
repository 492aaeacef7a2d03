"""Time the whole gradebook command on simulated classes of 30 and 300: python -m benchmarks.gradebook"""

import csv
import json
import os
import platform
import random
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

from course_lib.teaching.checks import VERDICT_MIME, grade_answer

ROOT = Path(__file__).parent.parent


@cache
def build_wrong_verdict(exercise: str, answer: int | None) -> dict[str, object]:
    return grade_answer(exercise, lambda *arguments, **keywords: answer)._repr_mimebundle_()


def create_submissions(class_directory: Path, learner_count: int) -> int:
    """Give each learner a copy of the course, with every exercise checked. Returns how many checks say "right"."""
    rng, expected_solved_count = random.Random(learner_count), 0
    course_directory = class_directory / ".course"  # hard-linked into each copy, to save disk space
    for name in ("notebooks", "solutions", "exercises"):
        shutil.copytree(ROOT / name, course_directory / name)
    for index in range(learner_count):
        learner_directory = shutil.copytree(
            course_directory, class_directory / f"learner {index:03}", copy_function=os.link
        )
        for solution in sorted(course_directory.glob("solutions/*.ipynb")):
            notebook = json.loads(solution.read_bytes())
            notebook["metadata"]["agent_course"] = {"version": 1}
            for output in (output for cell in notebook["cells"] for output in cell.get("outputs", [])):
                if verdict := output.get("data", {}).get(VERDICT_MIME):
                    if rng.random() < 0.2:
                        output["data"] = build_wrong_verdict(verdict["exercise"], rng.choice([None, 0]))
                    expected_solved_count += output["data"][VERDICT_MIME]["state"] == "right"
            (target := learner_directory / "exercises" / solution.name).unlink(missing_ok=True)
            target.write_text(json.dumps(notebook, indent=1), encoding="utf-8")
    return expected_solved_count


def time_gradebook(learner_count: int) -> tuple[float, float]:
    """The best of three runs, from Python's start to its exit: wall-clock seconds and CPU seconds (0 on Windows)."""
    with tempfile.TemporaryDirectory() as output_directory:
        class_directory, timings = Path(output_directory, "class"), []
        expected_solved_count = create_submissions(class_directory, learner_count)
        command = [sys.executable, "-c", "from course_lib.cli import main; main()", "gradebook", str(class_directory)]
        for _ in range(3):
            start_time, start_cpu_time = time.perf_counter(), sum(os.times()[2:4])
            subprocess.run([*command, "--out", output_directory], check=True, capture_output=True)
            timings.append((time.perf_counter() - start_time, sum(os.times()[2:4]) - start_cpu_time))
        with Path(output_directory, "gradebook.csv").open(encoding="utf-8-sig", newline="") as file:
            solved_counts = [int(row["solved"]) for row in csv.DictReader(file)]
        assert (len(solved_counts), sum(solved_counts)) == (learner_count, expected_solved_count)
        wall_seconds, cpu_seconds = map(min, zip(*timings, strict=True))
        notebook_count = len(list(class_directory.glob("learner*/exercises/**/*.ipynb")))
    label = f"{learner_count} learners, {notebook_count:,} exercise notebooks"
    print(f"{label}: {wall_seconds:.2f} s, {cpu_seconds:.2f} s of CPU")
    return wall_seconds, cpu_seconds


def main() -> int:
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
    small_seconds, large_seconds = time_gradebook(30)[0], time_gradebook(300)[0]
    rows = [
        (f"30 learners: {small_seconds:.2f} s", "under 5", small_seconds < 5),
        (
            f"300 learners: {large_seconds / small_seconds:.1f} times that",
            "at most 10",
            large_seconds <= 10 * small_seconds,
        ),
    ]
    for measurement, target, is_met in rows:
        print(f"{measurement} (target {target}: {'met' if is_met else 'MISSED'})")
    return 0 if all(is_met for _, _, is_met in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
