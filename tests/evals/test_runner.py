import asyncio
import multiprocessing
import os
import pickle
import signal
import sqlite3
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from course_lib.evals import workers
from course_lib.evals.dataset import DatasetError
from course_lib.evals.runner import run_eval
from course_lib.model import PromptTooLong, record_usage
from course_lib.model.meter import Call, metered, record_call

CASES = [{"input": letter, "reference": letter.upper()} for letter in "bcdef"]


def list_statuses(run):
    return [result.status for result in run.results]


def make_trace(answer, **fields):
    return SimpleNamespace(answer=answer, to_dict=lambda: {"answer": answer, "stopped": "Out of steps.", **fields})


def test_errors_and_ungraded_cases_count_against_the_pass_rate():
    run = run_eval(str.upper, CASES, lambda output, reference: output == "B" or 1 / 0)
    assert "1 of 5 graded, 4 errors" in str(run)
    assert (run.summary()["pass_rate"], run.summary()["avg_score"], run.failures) == (0.2, 0.2, [])
    assert [result.output for result in run.results] == list("BCDEF")
    run = run.regrade(lambda output, reference: {"B": (None, "unsure"), "C": 0.25}.get(output, True))
    assert run.summary() == dict(pass_rate=0.6, avg_score=0.65, n=5, passed=3, failed=1, errors=0, ungraded=1, graded=4)
    assert list(run.table().status) == ["ungraded", "fail", "pass", "pass", "pass"]


def test_a_graders_error_stays_with_its_case():
    run = run_eval(str.upper, CASES[:3], lambda output, reference: output != "B" or 1 / 0)
    assert list_statuses(run) == ["error", "pass", "pass"]


@pytest.mark.parametrize("verdict", [float("nan"), (1.5, "x"), -1, "1", ("yes", "x"), None, (1, "x", "y"), {}])
def test_an_invalid_grade_is_an_error_and_the_output_is_kept(verdict):
    [result] = run_eval(str.upper, CASES[:1], lambda output, reference: verdict).results
    assert (result.status, result.output, result.score) == ("error", "B", None)


@pytest.mark.parametrize("verdict", [True, 1, 0.5, np.True_, (np.float32(0.75), "x")])
def test_a_grade_can_be_a_bare_score(verdict):
    assert list_statuses(run_eval(str.upper, CASES[:1], lambda output, reference: verdict)) == ["pass"]


def test_a_grader_receives_the_keywords_in_its_signature():
    def grader(output, reference, *, question, trace, case):
        return 1, f"{question} {trace['answer']} {case.id}"

    assert run_eval(lambda text: make_trace("x"), CASES[:1], grader).results[0].reason == "b x 1"


def test_no_answer_is_a_failure_and_an_exception_is_an_error():
    systems = {
        "b": lambda: make_trace(None),
        "c": lambda: 1 / 0,
        "d": sys.exit,
        "e": dict,
        "f": lambda: make_trace("F"),
    }
    run = run_eval(lambda text: systems[text](), CASES)
    assert list_statuses(run) == ["fail", "error", "error", "error", "pass"]
    assert run.failures[0].reason == "Out of steps."
    assert list_statuses(run.regrade(lambda output, reference: True)) == list_statuses(run)


def test_bad_arguments_and_missing_references():
    with pytest.raises(DatasetError):
        run_eval(str.upper, [])
    for options in ({"repeats": 0}, {"workers": 1.5}, {"timeout": 0}):
        with pytest.raises(ValueError, match=next(iter(options))):
            run_eval(str.upper, CASES, **options)
    [result] = run_eval(str.upper, [{"id": "q7", "input": "a", "reference": ""}]).errors
    assert "q7" in result.reason


def test_repeats_are_seeded_and_in_dataset_order():
    def system(text, seed=None):
        time.sleep(0.02 if text == "b" else 0)
        return f"{text}{seed}"

    run = run_eval(system, CASES[:2], repeats=2, workers=4)
    assert [result.output for result in run.results] == ["b0", "b1", "c0", "c1"]


def test_workers_run_concurrently_and_the_default_is_one_thread():
    barrier = threading.Barrier(5, timeout=10)
    assert not run_eval(lambda text: barrier.wait(), CASES, workers=5).errors
    assert len({result.output for result in run_eval(lambda text: threading.get_ident(), CASES).results}) == 1


@pytest.mark.parametrize("options", [{}, {"timeout": None}, {"timeout": float("inf")}])
def test_one_worker_calls_the_system_on_the_calling_thread(options):
    database = sqlite3.connect(":memory:")
    run = run_eval(lambda text: database.execute("select upper(?)", [text]).fetchone()[0], CASES, **options)
    database.close()
    assert run.summary()["passed"] == 5


def test_one_worker_stays_on_a_calling_thread_that_is_not_the_main_one():
    def evaluate():
        return run_eval(lambda text: threading.get_ident(), CASES).results[0].output, threading.get_ident()

    with ThreadPoolExecutor(1) as executor:
        output, thread_id = executor.submit(evaluate).result()
    assert output == str(thread_id)


@pytest.mark.parametrize("options", [{}, {"timeout": None}, {"workers": 2}])
def test_async_systems_and_graders_run_inside_and_outside_an_event_loop(options):
    async def system(text):
        return text.upper()

    async def grader(output, reference):
        return output == reference

    async def evaluate():
        return run_eval(lambda text: system(text), CASES, grader, **options)

    assert run_eval(system, CASES, grader, **options).summary()["passed"] == 5
    assert asyncio.run(evaluate()).summary()["passed"] == 5


@pytest.mark.parametrize("error_type", [asyncio.CancelledError, GeneratorExit, SystemExit, StopIteration, TimeoutError])
@pytest.mark.parametrize("worker_count", [1, 2])
def test_any_exception_is_an_error_of_its_case_only(error_type, worker_count):
    def raise_for(trigger, text):
        if text == trigger:
            raise error_type
        return text.upper()

    run = run_eval(
        lambda text: raise_for("c", text), CASES, lambda output, _: bool(raise_for("E", output)), workers=worker_count
    )
    assert list_statuses(run) == ["pass", "error", "pass", "error", "pass"]


def test_thinking_is_removed_before_a_custom_grader_and_kept_in_the_output():
    run = run_eval(lambda text: "<think>B</think>Daegu", CASES[:1], lambda output, reference: reference in output)
    assert (list_statuses(run), run.results[0].output) == (["fail"], "<think>B</think>Daegu")


def test_unmeasured_usage_is_none_and_a_system_can_report_its_own():
    def system(text):
        record_usage(7, 2, "their-model")
        return text

    unmeasured, measured = run_eval(str.upper, CASES), run_eval(system, CASES)
    assert {(r.prompt_tokens, r.completion_tokens) for r in unmeasured.results} == {(None, None)}
    assert {(r.prompt_tokens, r.completion_tokens) for r in measured.results} == {(7, 2)}
    assert (unmeasured.model, measured.model) == (None, "their-model")


def test_a_run_can_be_pickled_whatever_its_grader():
    run = run_eval(str.upper, CASES, lambda output, reference: True)
    assert pickle.loads(pickle.dumps(run)) == run


def test_recorded_calls_give_tokens_and_repeatable_seconds():
    def system(text):
        record_call(Call(10, 2, 1.5, "recorded"))
        record_call(Call(20, 3, 0.25, "recorded"))
        return text

    def judge(output, reference):
        record_call(Call(99, 99, 9.0, "recorded"))
        return True

    with metered() as calls:
        run = run_eval(system, CASES, judge, workers=3)
    assert {(r.prompt_tokens, r.completion_tokens, r.seconds) for r in run.results} == {(30, 5, 1.75)}
    assert len(calls) == 15


@pytest.mark.parametrize("worker_count", [1, 2])
def test_a_call_that_never_returns_is_an_error_and_the_run_continues(monkeypatch, worker_count):
    monkeypatch.setattr(workers, "GRACE_SECONDS", 0.01)
    release, handler = threading.Event(), signal.getsignal(signal.SIGALRM)

    def system(text):
        if text == "c":
            release.wait()
        return text.upper()

    run = run_eval(system, CASES, lambda output, _: output != "E" or release.wait(), timeout=0.5, workers=worker_count)
    release.set()
    assert list_statuses(run) == ["pass", "error", "pass", "error", "pass"]
    assert [(r.output, r.reason[:10]) for r in run.errors] == [(None, "The system"), ("E", "The grader")]
    assert (signal.getsignal(signal.SIGALRM), signal.getitimer(signal.ITIMER_REAL)) == (handler, (0, 0))


def test_a_timeout_cancels_an_async_call_inside_an_event_loop(monkeypatch):
    monkeypatch.setattr(workers, "GRACE_SECONDS", 0.01)
    cancelled = []

    async def system(text):
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(text)

    async def evaluate():
        return run_eval(system, CASES[:1], timeout=0.3)

    assert (list_statuses(asyncio.run(evaluate())), cancelled) == (["error"], ["b"])


def test_a_late_result_is_discarded_and_cannot_corrupt_the_next_case():
    history = []

    def system(text):
        history.append(text)
        time.sleep(0.6 if text == "b" else 0)
        answer = "".join(history).upper()
        history.clear()
        return answer

    run = run_eval(system, CASES, timeout=0.4)
    assert list_statuses(run) == ["error", "pass", "pass", "pass", "pass"]
    assert run.results[0].output is None


def test_time_in_the_queue_does_not_count():
    with ThreadPoolExecutor(1) as executor:
        executor.submit(time.sleep, 0.8)
        assert run_eval(str.upper, CASES, executor=executor, timeout=0.5).summary()["passed"] == 5


def test_a_printed_run_has_no_terminal_escapes(capsys):
    def system(text):
        raise PromptTooLong("\x1b[2J\x9b31m")

    print(run_eval(system, CASES))
    assert not {"\x1b", "\x9b"} & set("".join(capsys.readouterr()))


def test_a_model_error_is_shown_once_and_a_short_run_shows_nothing(capsys):
    def system(text):
        raise PromptTooLong("Shorten the prompt.")

    run_eval(str.upper, CASES)
    assert capsys.readouterr() == ("", "")
    run = run_eval(system, CASES)
    assert capsys.readouterr().err.count("Shorten the prompt.") == 1
    assert "Shorten the prompt." in str(run)


@pytest.mark.parametrize(
    "message",
    ["bad made-up-in-env", "bad made-up-in-file", "sk-made-up-0000", "Bearer made-up-000000", "?key=made-up-000000"],
)
def test_no_key_reaches_a_log(tmp_path, monkeypatch, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SOME_API_KEY", "made-up-in-env")
    (tmp_path / ".env").write_text("OTHER_TOKEN=made-up-in-file", encoding="utf-8")

    def raise_error(*values):
        raise RuntimeError(message)

    def system(text):
        return raise_error() if text == "b" else make_trace("x", steps=[{"observation": message, "failed": True}])

    run_eval(system, CASES[:2], raise_error, log="log.jsonl")
    text = (tmp_path / "log.jsonl").read_text(encoding="utf-8")
    assert "made-up" not in text
    assert text.count("[hidden]") == 3


def check_worker_processes(executor, log):
    run = run_eval(str.upper, CASES, executor=executor, repeats=2, log=log)
    assert [result.output for result in run.results] == list("BBCCDDEEFF")
    assert run.summary()["passed"] == 10
    assert not run_eval(str.upper, CASES, executor=executor, repeats=2, log=log, resume=True).errors


def test_a_process_pool(tmp_path):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
        check_worker_processes(executor, tmp_path / "log.jsonl")
        assert "pickle" in run_eval(lambda text: text, CASES, executor=executor).errors[0].reason


def test_a_dask_cluster(tmp_path):
    distributed = pytest.importorskip("distributed")
    options = dict(n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", dashboard_address=None)
    options |= dict(scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"})
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        check_worker_processes(client.get_executor(), tmp_path / "log.jsonl")
        run = run_eval(
            lambda text: time.sleep(60) if text == "c" else os.getpid(),
            CASES,
            executor=client.get_executor(),
            timeout=1,
        )
    assert [result.case.input for result in run.errors] == ["c"]
    assert str(os.getpid()) not in {result.output for result in run.results}
