"""Run a system on every case and grade its outputs."""

import os
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from numbers import Number
from typing import Any

from course_lib.adapters.coroutines import resolve_awaitable
from course_lib.adapters.text_files import remove_control_characters
from course_lib.evals import graders
from course_lib.evals.dataset import Cases, collect_cases
from course_lib.evals.log import Header, list_attempts, open_log
from course_lib.evals.provenance import describe_function, hash_definition
from course_lib.evals.result import Result, grade_result, list_parameters, make_error_result
from course_lib.evals.run import Run, build_run
from course_lib.evals.workers import copy_variables, run_attempt, run_on_executor
from course_lib.model.meter import metered, sum_usage
from course_lib.model.settings import load_settings

Function = Callable[..., Any]


def run_eval(
    system: Function,
    cases: Cases,
    grader: Function = graders.short_answer,
    *,
    repeats: int = 1,
    workers: int = 1,
    timeout: float | None = 600,
    log: str | os.PathLike[str] | None = None,
    resume: bool = False,
    system_version: str | None = None,
    executor: Executor | None = None,
    name: str | None = None,
    progress: bool = True,
) -> Run:
    """Give each case's input to the system, `repeats` times, and grade each output against the reference.

    `timeout` is in seconds, for one attempt. With a `log`, each result is saved when it finishes, and `resume=True`
    continues an interrupted run that has the same `system_version`. An `executor` replaces `workers`.

    run = run_eval(agent, "cases.csv", graders.short_answer, repeats=3, log="runs/agent.jsonl")
    run.summary()["pass_rate"]
    """
    _check_arguments(system, grader, repeats, workers, timeout)
    if resume and log is None:
        raise ValueError("resume=True needs log=, the path of the run to continue.")
    name = name or str(getattr(system, "__name__", type(system).__name__)).replace("<lambda>", "system")
    header = Header(name, repeats, describe_function(system), describe_function(grader), hash_definition(grader))
    attempts = list_attempts(collect_cases(cases), repeats)
    steps = [
        partial(call_system, system, "seed" in list_parameters(system)),
        partial(grade_result, grader, list_parameters(grader)),
    ]
    with ExitStack() as stack:
        if log is not None:
            header = replace(header, settings=_get_resume_settings(system_version))
            attempts, append_result = stack.enter_context(open_log(log, header, attempts, resume))
        results = {(attempt.case.id, attempt.repeat): attempt for attempt in attempts}
        jobs = [attempt for attempt in attempts if attempt.status in ("error", "ungraded")]
        if executor is None and workers > 1:
            executor = ThreadPoolExecutor(workers, initializer=copy_variables, initargs=(copy_context(),))
            stack.callback(executor.shutdown, wait=False)
        finished: Iterable[Result] = (run_attempt(job, steps, timeout) for job in jobs)
        if executor is not None:
            finished = stack.enter_context(closing(run_on_executor(jobs, steps, timeout, executor)))
        for result in _show_progress(finished, name, len(jobs), progress):
            results[result.case.id, result.repeat] = result
            if log is not None:
                append_result(result)
    return replace(build_run(header, list(results.values())), grader_function=grader)


def call_system(system: Function, takes_seed: bool, job: Result) -> Result:
    """Call the system, and record its output, seconds and tokens. A resumed job that has an output keeps it."""
    if job.output is not None:
        return job
    job, start_time = Result(job.case, job.repeat), time.perf_counter()
    with metered() as calls:
        try:
            keywords = {"seed": job.repeat} if takes_seed else {}
            result = _read_response(job, resolve_awaitable(system(job.case.input, **keywords)))
        except BaseException as error:
            result = make_error_result(job, "The system", error)
    # A recorded call returns at once, so it counts for the seconds that it took when it was live.
    recorded_seconds = [call.seconds for call in calls if call.source == "recorded"]
    elapsed = 0.0 if calls and len(recorded_seconds) == len(calls) else time.perf_counter() - start_time
    return replace(result, seconds=elapsed + sum(recorded_seconds), **sum_usage(calls))


def _read_response(job: Result, response: Any) -> Result:
    answer, trace = (response.answer, response.to_dict()) if hasattr(response, "answer") else (response, None)
    if isinstance(error := getattr(response, "error", None), Exception):
        return make_error_result(replace(job, trace=trace), "The system", error)
    if answer is None:
        reason = (trace or {}).get("stopped") or "The system gave no answer: it returned None."
        return Result(job.case, job.repeat, None, 0.0, str(reason), "fail", trace=trace)
    if not isinstance(answer, str | Number):
        raise TypeError(f"A system must return text or a Trace, not a {type(answer).__name__}.")
    return Result(job.case, job.repeat, str(answer), trace=trace)


def _check_arguments(system: Function, grader: Function, repeats: int, workers: int, timeout: float | None) -> None:
    if not callable(system) or not callable(grader):
        raise TypeError("In run_eval(system, cases, grader), system and grader must be functions.")
    if not all(isinstance(count, int) and count >= 1 for count in (repeats, workers)):
        raise ValueError(f"repeats and workers must be integers of at least 1, not {repeats!r} and {workers!r}.")
    if timeout is not None and not timeout > 0:
        raise ValueError(f"timeout must be a number of seconds above 0, or None for no limit, not {timeout!r}.")


def _get_resume_settings(system_version: str | None) -> dict[str, str | None]:
    """The values that must be unchanged when a log is resumed. Variables are hashed, as a URL can hold a secret."""
    variables = load_settings()
    hashes = {name: hash_definition(variables.get(name, "").strip()) for name in ("COURSE_MODEL", "OPENAI_BASE_URL")}
    return {"system_version": system_version, **hashes}


def _show_progress(results: Iterable[Result], name: str, total: int, visible: bool) -> Iterable[Result]:
    """Yield the results under a progress bar. The first ModelError is printed, as it says how to get a model."""
    from tqdm import tqdm

    hidden, error_printed = not visible or bool(os.environ.get("COURSE_QUIET")), False
    for result in tqdm(results, desc=name, total=total, unit="case", delay=2, leave=False, disable=hidden):
        yield result
        if not error_printed and result.status == "error" and "raised ModelError" in result.reason:
            print(remove_control_characters(f"Case {result.case.id}: {result.reason}"), file=sys.stderr)
            error_printed = True
