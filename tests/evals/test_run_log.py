import functools
import itertools
import json
import os
import subprocess
import sys

import pytest

from course_lib.evals import graders
from course_lib.evals.gate import gate
from course_lib.evals.labels import Label, save_label
from course_lib.evals.log import LogError
from course_lib.evals.run import load_run
from course_lib.evals.runner import run_eval
from course_lib.model import record_usage
from tests.support import ROOT

CASES = [{"input": letter, "reference": [letter.upper(), "서울"], "slice": "s"} for letter in "bcdef"]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "runs" / "log.jsonl"


def test_the_log_alone_rebuilds_the_run(log, tmp_path):
    run = run_eval(lambda text: text.upper() + " 한글\u2028\r\n\ud800", CASES, repeats=2, workers=3, log=log)
    run.save(tmp_path / "saved.jsonl")
    assert load_run(log) == load_run(tmp_path / "saved.jsonl") == run
    assert run.finished


def test_a_system_that_counts_its_calls_resumes_without_a_call(log):
    calls, counter = [], itertools.count()

    def system(text):
        calls.append(text)
        return next(counter)

    run = run_eval(system, CASES[:1], repeats=3, log=log)
    assert [result.output for result in run.results] == ["0", "1", "2"]
    calls.clear()
    assert run_eval(system, CASES[:1], repeats=3, log=log, resume=True) == run
    assert calls == []


def test_resuming_retries_errors_and_keeps_outputs(log):
    calls, graded = [], []

    def system(text):
        calls.append(text)
        return 1 / 0 if calls == ["b"] else text.upper()

    def grader(output, reference):
        graded.append(output)
        return 1 / 0 if graded == ["C"] else True

    assert run_eval(system, CASES, grader, log=log).summary()["errors"] == 2
    assert run_eval(system, CASES, grader, log=log, resume=True).summary()["passed"] == 5
    assert calls == list("bcdefb")
    assert load_run(log).summary()["passed"] == 5


def test_a_log_cut_at_any_byte_is_unfinished_and_resumes(log, tmp_path):
    run_eval(lambda text: "서울", CASES[:2], log=log)
    content = log.read_bytes()
    for size in range(content.index(b"\n"), len(content) - 1, 23):
        log.write_bytes(content[:size])
        run = load_run(log)
        assert (run.finished, run.summary()["n"]) == (False, 2)
        assert run.summary()["pass_rate"] <= 0.5
        run.regrade(graders.contains).save(tmp_path / "saved.jsonl")
        assert load_run(tmp_path / "saved.jsonl").missing == run.missing
        run_eval(lambda text: "서울", CASES[:2], log=log, resume=True)
        assert load_run(log).summary()["passed"] == 2


def test_an_interrupt_keeps_what_was_finished(log):
    def system(text):
        if text == "d":
            raise KeyboardInterrupt
        return text.upper()

    with pytest.raises(KeyboardInterrupt):
        run_eval(system, CASES, log=log)
    assert "2 of 5 passed" in str(load_run(log))
    assert "unfinished, 3 never ran" in str(load_run(log))


SCRIPT = """
import sys, time
from course_lib.evals.runner import run_eval
from course_lib.evals import workers
workers.GRACE_SECONDS = 0.01

def system(text):
    print(text, flush=True)
    if text == sys.stdin.readline().strip():
        time.sleep(600)
    return text.upper()

cases = [{"input": letter, "reference": letter.upper()} for letter in "bcdef"]
run_eval(system, cases, log=sys.argv[1], timeout=float(sys.argv[2]), resume=True)
"""


def test_kill_loses_nothing_and_a_hung_case_lets_the_process_exit(log):
    def start_process(timeout, hash_seed):
        command = [sys.executable, "-c", SCRIPT, log, timeout]
        env = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8", env=env)

    with start_process("600", "1") as process:
        try:
            print("d\nd\nd", file=process.stdin, flush=True)
            assert [process.stdout.readline() for _ in range(3)] == ["b\n", "c\n", "d\n"]
            with pytest.raises(LogError):
                run_eval(str.upper, CASES, log=log)
        finally:
            process.kill()
    assert (load_run(log).summary()["passed"], load_run(log).missing) == (2, 3)
    with start_process("0.5", "2") as process:
        assert process.communicate("d\n", timeout=60)[0].split() == ["d", "e", "f"]
    assert [result.status for result in load_run(log).results] == ["pass", "pass", "error", "pass", "pass"]


def test_an_existing_log_is_neither_reused_nor_overwritten_without_resume(log):
    run_eval(str.upper, CASES, log=log)
    content = log.read_bytes()
    with pytest.raises(LogError, match="resume=True"):
        run_eval(str.upper, CASES, log=log)
    assert log.read_bytes() == content
    with pytest.raises(ValueError, match="log="):
        run_eval(str.upper, CASES, resume=True)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("system", {"system": str.lower}),
        ("grader", {"grader": graders.contains}),
        ("repeats", {"repeats": 2}),
        ("system_version", {"system_version": "v2"}),
        ("system_version", {"system_version": None}),
        ("dataset", {"cases": [CASES[0] | {"reference": "Z"}, *CASES[1:]]}),
        ("dataset", {"cases": CASES[1:]}),
    ],
)
def test_resuming_refuses_a_changed_argument_by_name(log, name, change):
    evaluate = functools.partial(run_eval, system=str.upper, cases=CASES, log=log, system_version="v1", resume=True)
    evaluate()
    content = log.read_bytes()
    with pytest.raises(LogError, match=name):
        evaluate(**change)
    assert log.read_bytes() == content


@pytest.mark.parametrize("variable", ["COURSE_MODEL", "OPENAI_BASE_URL"])
def test_resuming_refuses_another_model_or_server(log, monkeypatch, variable):
    monkeypatch.setenv("COURSE_MODEL", "first")
    run_eval(str.upper, CASES, log=log)
    monkeypatch.setenv(variable, "http://127.0.0.1:1/v1")
    with pytest.raises(LogError, match=variable):
        run_eval(str.upper, CASES, log=log, resume=True)


def test_resuming_with_an_edited_grader_grades_every_output_again(log):
    calls = []

    def system(text):
        calls.append(text)
        return text.upper()

    assert run_eval(system, CASES, functools.partial(graders.regex, pattern="."), log=log).summary()["passed"] == 5
    run = run_eval(system, CASES, functools.partial(graders.regex, pattern="B"), log=log, resume=True)
    assert (run.summary()["passed"], load_run(log), calls) == (1, run, list("bcdef"))


def test_resuming_grades_outputs_that_were_labelled_meanwhile(log, tmp_path):
    grader = functools.partial(graders.human, labels_path=tmp_path / "labels.json")
    assert run_eval(str.upper, CASES[:1], grader, log=log).summary()["ungraded"] == 1
    save_label(tmp_path / "labels.json", Label("b", "B", passed=True))
    assert run_eval(str.upper, CASES[:1], grader, log=log, resume=True).summary()["passed"] == 1


def test_the_log_names_the_system_grader_and_model(log):
    def answer(text, api_key):
        record_usage(1, 1, "their-model")
        return "3"

    system, grader = functools.partial(answer, api_key="hunter2"), functools.partial(graders.numeric, tolerance=0.5)
    run_eval(system, [{"input": "a", "reference": "3"}], grader, log=log)
    run = load_run(log)
    assert (run.system, run.grader, run.model) == ("answer(api_key=...)", "numeric(tolerance=0.5)", "their-model")
    assert run.regrade(graders.contains).grader == "contains"


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_version_1_log_opens_whole_and_is_not_resumed(log, release):
    content = (ROOT / f"tests/fixtures/run-log-{release}.jsonl").read_bytes()
    log.parent.mkdir()
    log.write_bytes(content)
    run = load_run(log)
    assert [result.status for result in run.results] == ["pass"] * 4 + ["error"] * 2 + ["fail"] * 2
    assert [result.prompt_tokens for result in run.results[::2]] == [None, 10, None, None]
    traced = run.results[3]
    assert (traced.case.reference, traced.case.slice, traced.repeat) == (("Seoul", "서울"), "cities", 1)
    assert (traced.output, traced.seconds, traced.trace) == ("서울", 1.5, {"answer": "서울", "steps": []})
    with pytest.raises(LogError, match="new log"):
        run_eval(str.upper, [result.case for result in run.results[::2]], repeats=2, log=log, resume=True)
    assert log.read_bytes() == content


def test_saving_and_resuming_keep_the_file_mode(log):
    run = run_eval(str.upper, CASES, log=log)
    log.chmod(0o600)
    run_eval(str.upper, CASES, log=log, resume=True)
    run.save(log)
    assert log.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("content", [b"my notes", b'{"input": "a"}\n', b"[1]\n", b"\xff\x00\x80", b"\nlater"])
def test_a_file_that_is_not_a_log_is_not_changed(tmp_path, content):
    path = tmp_path / "notes.txt"
    path.write_bytes(content)
    for function in (load_run, run_eval(str.upper, CASES).save, lambda path: run_eval(str.upper, CASES, log=path)):
        with pytest.raises(LogError):
            function(path)
    assert path.read_bytes() == content


def test_an_invalid_line_and_a_newer_version_are_refused(log):
    run_eval(str.upper, CASES, log=log)
    header, *rest = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join([header, b"oops\n", *rest]))
    with pytest.raises(LogError, match="line 2"):
        load_run(log)
    log.write_bytes(json.dumps(json.loads(header) | {"version": 3}).encode())
    with pytest.raises(LogError, match="3"):
        load_run(log)


def test_a_grader_that_changed_through_its_state_is_not_trusted(log, tmp_path):
    accepted = set("BCDEF")

    def grade(output, reference):
        return output in accepted

    run_eval(str.upper, CASES, grade, log=log).save(tmp_path / "baseline.jsonl")
    accepted.remove("B")
    assert run_eval(str.upper, CASES, grade, log=log, resume=True).summary()["passed"] == 4
    with pytest.raises(ValueError, match="regrade"):
        gate(load_run(log), baseline=load_run(tmp_path / "baseline.jsonl"))


def test_saving_replaces_a_saved_run_but_not_the_log_of_another_run(log, tmp_path):
    first_run, second_run = run_eval(str.upper, CASES, log=log), run_eval(str.lower, CASES)
    with pytest.raises(LogError):
        second_run.save(log)
    first_run.save(tmp_path / "baseline.jsonl")
    second_run.save(tmp_path / "baseline.jsonl")
    assert (load_run(log), load_run(tmp_path / "baseline.jsonl")) == (first_run, second_run)
