import unicodedata

import pytest

from course_lib.evals import online
from course_lib.evals.dataset import Case, load_dataset, save_dataset
from course_lib.evals.online import Request


def test_samples_are_stable_nested_and_independent_of_assignment():
    requests = [Request(str(index), "q", "a") for index in range(4000)]
    small, large = ({request.id for request in online.sample(requests, rate)} for rate in (0.1, 0.5))
    assert small < large and len(small) == pytest.approx(400, abs=60)
    assert {request.id for request in online.sample(requests[::-1], 0.1)} == small
    assert (online.sample(requests, 0), online.sample(requests, 1)) == ([], requests)
    variant_b = {request.id for request in requests if online.assign(request.id, "sample") == "B"}
    assert len(variant_b & large) == pytest.approx(1000, abs=90)
    assert sum(online.assign(user, "another", 0.2) == "B" for user in variant_b) == pytest.approx(400, abs=60)


def test_sampling_and_assignment_are_the_same_in_every_process_and_release():
    requests = [Request(str(index), "q", "a") for index in range(12)]
    assert [int(request.id) for request in online.sample(requests, 0.5)] == [0, 1, 6, 8, 10, 11]
    assert "".join(online.assign(user, "prompt") for user in range(12)) == "ABABAABABBAB"
    names = [f"민수{number}" for number in range(20)]
    assert all(online.assign(name, "x") == online.assign(unicodedata.normalize("NFD", name), "x") for name in names)


@pytest.mark.parametrize(
    ("function", "arguments", "parameter"),
    [
        (online.sample, ([], 10), "rate"),
        (online.assign, (None, "x"), "user"),
        (online.grade_requests, ([],), "requests"),
    ],
)
def test_an_invalid_argument_is_refused_by_name(function, arguments, parameter):
    with pytest.raises(ValueError, match=parameter):
        function(*arguments)


def test_requests_without_feedback_are_ungraded_and_not_failures():
    requests = [Request(str(index), "q", "a", feedback=score) for index, score in enumerate([1, 1, 1, 0] + [None] * 16)]
    run = online.grade_requests(requests, online.user_feedback)
    assert len(run.failures) == 1 and "4 of 20 graded, 16 ungraded" in str(run)
    assert "20 of 20" in str(run.regrade(online.answered))


def test_failures_are_promoted_once_and_with_no_reference(tmp_path):
    inputs = ["Who runs it?", "who  runs it", "Known already?", " "]
    requests = [Request(str(index), text, "I do not know.") for index, text in enumerate(inputs)]
    requests += [Request("fine", "Fine?", "Yes."), Request("crash", "Crash?", None, error="Timed out")]
    promoted = online.promote(online.grade_requests(requests), [Case("1", "known already", "x")])
    save_dataset(promoted, tmp_path / "new.jsonl")
    cases = load_dataset(tmp_path / "new.jsonl")
    assert [(case.input, case.reference) for case in cases] == [("Who runs it?", None), ("Crash?", None)]
    assert cases[0].failed_output == "I do not know."
    assert online.promote(online.grade_requests(requests[:2]), cases) == []
