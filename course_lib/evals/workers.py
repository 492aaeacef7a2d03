"""Run attempts within a timeout: one at a time on the calling thread, or concurrently on an executor."""

import queue
import signal
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor, Future
from contextlib import suppress
from contextvars import Context, copy_context
from dataclasses import replace
from functools import partial

from course_lib.evals.result import Result, make_error_result

Steps = Sequence[Callable[[Result], Result]]  # call the system, then grade its output
GRACE_SECONDS = 3.0  # a late call may return within this time, and so leave the system's state consistent
MAX_PENDING = 1000  # futures on an executor at one time


class AttemptTimeout(KeyboardInterrupt):
    """Interrupts a call in the way that Ctrl-C does, so `except Exception` in the system does not catch it."""


def call_with_alarm(function: Callable[[], None], seconds: float) -> None:
    """Call `function` on this thread and interrupt it after `seconds`. Only the main thread on Unix has alarms."""
    if not hasattr(signal, "setitimer") or threading.current_thread() is not threading.main_thread():
        return function()

    def raise_timeout(*signal_arguments: object) -> None:
        raise AttemptTimeout

    previous_handler = signal.signal(signal.SIGALRM, raise_timeout)
    previous_timer = signal.setitimer(signal.ITIMER_REAL, seconds, 1)  # it repeats, in case the system catches one
    with suppress(AttemptTimeout):
        try:
            function()
        finally:
            signal.setitimer(signal.ITIMER_REAL, *previous_timer)
            signal.signal(signal.SIGALRM, previous_handler)


def call_in_thread(function: Callable[[], None], seconds: float) -> None:
    """Wait at most `seconds` for `function`. It runs on a daemon thread, which does not keep the process alive."""
    future: Future[None] = Future()

    def run_function() -> None:
        try:
            function()
            future.set_result(None)
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=[run_function], daemon=True).start()
    with suppress(TimeoutError):
        future.result(seconds)


def run_attempt(
    job: Result, steps: Steps, timeout: float | None, call: Callable[..., None] = call_with_alarm
) -> Result:
    """Apply the steps to `job`. A step that ends after `timeout` seconds makes an error, and its value is discarded."""
    progress, start_time = [job], time.monotonic()

    def run_steps() -> None:
        for step in steps:
            result = step(progress[-1])
            if timeout is not None and time.monotonic() - start_time > timeout:
                return
            progress.append(result)

    if timeout is None or timeout > threading.TIMEOUT_MAX:
        run_steps()
        return progress[-1]
    call(run_steps, timeout + GRACE_SECONDS)
    if len(progress) > len(steps):
        return progress[-1]
    result = progress[-1]
    reason = f"The {'system' if result.output is None else 'grader'} exceeded timeout={timeout:g} seconds."
    return replace(result, status="error", score=None, reason=reason, seconds=result.seconds or timeout)


def run_on_executor(
    jobs: list[Result], steps: Steps, timeout: float | None, executor: Executor
) -> Generator[Result, None, None]:
    """Yield each job's result as it finishes. The timeout starts in the worker, so time in a queue is not counted."""
    unsubmitted, pending = deque(jobs), dict[Future[Result], Result]()
    finished: queue.SimpleQueue[Future[Result]] = queue.SimpleQueue()
    try:
        while unsubmitted or pending:
            while unsubmitted and len(pending) < MAX_PENDING and finished.empty():
                job = unsubmitted.popleft()
                try:
                    future = executor.submit(partial(_run_remote_attempt, job, steps, timeout), uuid.uuid4().hex)
                except Exception as error:
                    future = Future()
                    future.set_exception(error)
                pending[future] = job
                future.add_done_callback(finished.put)
            with suppress(queue.Empty):
                future = finished.get(timeout=0.2)  # on Windows, Ctrl-C cannot interrupt a wait with no timeout
                job, failure = pending.pop(future), future.exception()
                yield make_error_result(job, "The executor", failure) if failure else future.result()
    finally:
        for future in pending:
            future.cancel()


def copy_variables(context: Context) -> None:
    """Give a worker thread the context variables of the thread that started the run, such as its meters."""
    for variable, value in context.items():
        variable.set(value)


def _run_remote_attempt(job: Result, steps: Steps, timeout: float | None, task_id: str) -> Result:
    """`task_id` makes each call unique, because Dask shares one result between calls with equal arguments."""
    return run_attempt(job, steps, timeout, call_in_thread)
