from types import SimpleNamespace

import pytest

from course_lib.evals.dataset import load_dataset
from course_lib.evals.online import RequestLog
from course_lib.model.meter import Call, record_call
from course_lib.teaching.traffic import (
    FIRST_PASSENGER_DAY,
    NEW_QUESTIONS,
    cache_answers,
    generate_traffic,
    is_right,
    simulate_feedback,
)


def test_a_days_traffic_is_independent_of_the_requested_range():
    assert generate_traffic(10, 10) == [case for case in generate_traffic(8, 11) if case.day == 10]


def test_korean_and_new_questions_start_with_the_passengers_and_exclude_the_test_split():
    english_questions = {case.input for case in load_dataset(split="dev") if case.slice != "korean"}
    traffic = generate_traffic(1, 14)
    assert min(case.day for case in traffic if case.input not in english_questions) == FIRST_PASSENGER_DAY
    assert {case.input for case in traffic} - {case.input for case in load_dataset(split="dev")} == {*NEW_QUESTIONS}
    assert not NEW_QUESTIONS.keys() & {case.input for case in load_dataset()}


@pytest.mark.parametrize(("output", "verdict", "feedback_rate"), [("Paris", True, 0.1), ("Lyon", False, 0.4)])
def test_feedback_is_accurate_and_has_the_stated_rates(output, verdict, feedback_rate):
    question = "What is the capital of France?"
    ratings = [simulate_feedback(SimpleNamespace(id=str(n), input=question, output=output)) for n in range(2000)]
    assert set(ratings) == {verdict, None} and not is_right(question, None)
    assert ratings.count(verdict) / 2000 == pytest.approx(feedback_rate, abs=0.03)


def test_a_cached_answer_is_logged_with_its_original_usage(tmp_path):
    questions = []

    def answer_question(question):
        questions.append(question)
        record_call(Call(100, 7, 1.5, "recorded"))
        return question.upper()

    serve = RequestLog(tmp_path / "log.jsonl").wrap(cache_answers(answer_question))
    logged = [(request.output, request.completion_tokens, request.seconds) for request in map(serve, "aab")]
    assert logged == [("A", 7, 1.5), ("A", 7, 1.5), ("B", 7, 1.5)] and questions == ["a", "b"]
