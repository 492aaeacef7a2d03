"""A class runs one lesson concurrently, from recordings: python -m benchmarks.classroom. Linux only."""

import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from statistics import median
from threading import Barrier, BrokenBarrierError

import nbformat
import psutil
import typer
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

from course_lib.cli import launch


def run_lesson(lesson: Path, socket_path: Path, barrier: Barrier) -> float:
    """Seconds to start a kernel and run the lesson. The kernel then waits for the others, as a learner's would."""
    start_time = time.perf_counter()
    manager = AsyncKernelManager(kernel_name="python3", transport="ipc", ip=str(socket_path))
    client = NotebookClient(nbformat.read(lesson, as_version=4), km=manager, timeout=1800, startup_timeout=600)
    environment = os.environ | {"COURSE_LIVE": "0", "COURSE_MODEL": ""}
    with client.setup_kernel(cwd=str(lesson.parent), env=environment, cleanup_kc=True):
        try:
            for index, cell in enumerate(client.nb.cells):
                client.execute_cell(cell, index)
        except Exception:
            barrier.abort()
            raise
        seconds = time.perf_counter() - start_time
        with suppress(BrokenBarrierError):  # another kernel failed, and its thread raises the error
            barrier.wait(1800)
    return seconds


def measure_memory_megabytes() -> float:
    """The memory of all kernels, as proportional set size: a page that several share is counted once."""
    total_bytes = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):  # the process has exited
            total_bytes += process.memory_full_info().pss
    return total_bytes / 1e6


def main(lesson: str = "11_online_eval", seats: int = 30) -> None:
    notebook = launch.get_course_directory() / "notebooks" / f"{lesson}.ipynb"
    memory_samples: list[float] = []
    barrier = Barrier(seats, action=lambda: memory_samples.append(measure_memory_megabytes()))
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(seats) as executor:
        futures = [
            executor.submit(run_lesson, notebook, Path(directory, str(index)), barrier) for index in range(seats)
        ]
        while wait(futures, timeout=3).not_done:
            memory_samples.append(measure_memory_megabytes())
        seconds = [future.result() for future in futures]
    print(f"{seats} kernels ran {lesson} on {os.cpu_count()} cores, with no error")
    print(f"Seconds: first {min(seconds):.0f}, median {median(seconds):.0f}, last {max(seconds):.0f}")
    print(f"Processor time: {(os.times().children_user + os.times().children_system) / seats:.1f} s a kernel")
    print(f"Peak memory: {max(memory_samples):,.0f} MB, or {max(memory_samples) / seats:.0f} MB a kernel")


if __name__ == "__main__":
    typer.run(main)
