"""Measure the runner against its targets, side by side with pydantic-evals: python -m benchmarks.runner (Unix)"""

import multiprocessing
import platform
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from course_lib.evals.runner import run_eval

SIZES = 10, 10_000, 100_000


def echo_text(text: str) -> str:
    return text


async def echo_text_async(text: str) -> str:
    return text


def echo_text_slowly(text: str) -> str:
    time.sleep(0.05)
    return text


def grade_equality(output: str, reference: str) -> tuple[float, str]:
    return float(output == reference), "compared"


def time_run(n: int, system: Callable[[str], str] = echo_text, *, log: bool = False, workers: int = 1) -> float:
    """Seconds for a run of n cases, with default settings otherwise. Checking the cases is part of the time."""
    cases = [{"input": f"question {i}", "reference": f"question {i}"} for i in range(n)]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "log.jsonl") if log else None
        start_time = time.perf_counter()
        run = run_eval(system, cases, grade_equality, log=path, workers=workers, progress=False)
        seconds = time.perf_counter() - start_time
    assert run.summary()["passed"] == n
    return seconds


def time_peer_run(n: int) -> float:
    """The same run in pydantic-evals. It gets an async system, which spares it a thread, and cases built in advance."""
    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import EqualsExpected

    cases = [Case(inputs=f"question {i}", expected_output=f"question {i}") for i in range(n)]
    dataset = Dataset(name="echo", cases=cases, evaluators=[EqualsExpected()])
    start_time = time.perf_counter()
    report = dataset.evaluate_sync(echo_text_async, progress=False)
    seconds = time.perf_counter() - start_time
    assert sum(case.assertions["EqualsExpected"].value for case in report.cases) == n
    return seconds


def measure_scaling() -> tuple[float, float, float]:
    """Seconds for 10,000 and for 100,000 logged cases, and this process's peak memory in MB."""
    small, large = (min(time_run(n, log=True) for _ in range(2)) for n in (10_000, 100_000))
    return small, large, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def time_command(case_count: int) -> tuple[float, float]:
    """Seconds and peak MB of `agent-course eval` on a CSV, with a baseline, the default grader and the whole report."""
    command = [sys.executable, "-c", "from course_lib.cli import main; main()", "eval", "cases.csv"]
    command += ["--system", "app.py:answer"]
    rows = [f"Question {index}?,{index},slice {index % 7}" for index in range(case_count)]
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "cases.csv").write_text("\n".join(["Question,Answer,Slice", *rows]), encoding="utf-8")
        Path(directory, "app.py").write_text("def answer(text): return f'It is {text[9:-1]}.'", encoding="utf-8")
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
        start_time = time.perf_counter()
        subprocess.run([*command, "--baseline=eval-runs/run-001.jsonl"], cwd=directory, check=True, capture_output=True)
        seconds = time.perf_counter() - start_time
    return seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> int:
    (tiny_command, _), (small_command, small_memory), (large_command, large_memory) = map(time_command, SIZES)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        small, large, megabytes = executor.submit(measure_scaling).result()
    n = 1000
    rounds = [(time_run(n), time_run(n, log=True), time_peer_run(n)) for _ in range(7)]
    plain, logged, peer = (min(column) / n * 1000 for column in zip(*rounds, strict=True))
    speedup = time_run(160, echo_text_slowly) / min(time_run(160, echo_text_slowly, workers=16) for _ in range(3))
    growth = large / small / 10

    print(f"Python {platform.python_version()}, {platform.machine()}, {multiprocessing.cpu_count()} cores")
    print(f"pydantic-evals: {peer:.3f} ms a case")
    rows = [
        (f"Overhead: {plain:.3f} ms a case, {plain / peer:.2f} of theirs", "at most 0.5", plain <= peer / 2),
        (f"With the log: {logged:.3f} ms a case, {logged / peer:.2f} of theirs", "below 1", logged < peer),
        (
            f"100,000 cases: {large:.1f} s, a case taking {growth:.2f} times that of 10,000",
            "at most 1.5",
            growth <= 1.5,
        ),
        (f"100,000 cases: {megabytes:.0f} MB at the peak", "below 500", megabytes < 500),
        (
            f"The command: {tiny_command:.1f} s for 10 cases, {small_command:.1f} s and {small_memory:.0f} MB for "
            f"10,000, {large_command:.1f} s and {large_memory:.0f} MB for 100,000",
            "at most 15 times each",
            large_command <= 15 * small_command and large_memory <= 15 * small_memory,
        ),
        (f"16 workers on a 50 ms system: {speedup:.1f} times one", "at least 14", speedup >= 14),
    ]
    for figure, target, is_met in rows:
        print(f"{figure} (target {target}: {'met' if is_met else 'MISSED'})")
    return 0 if all(is_met for _, _, is_met in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
