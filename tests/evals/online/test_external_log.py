import json

import pytest

from course_lib.adapters.spreadsheets import DatasetError
from course_lib.evals import online

JSON_ROW = {"input": "질문", "output": "007", "user": 5, "time": "2026-03-01T09:00Z", "feedback": False, "error": False}
CSV_TEXT = "Export\nQuestion;Response;User ID;Timestamp;Feedback\n\n질문;007;5;2026-03-01;down\n"


def write_ratings(path, ratings):
    if path.suffix == ".csv":
        lines = ["input,output,feedback", *(f"q,a,{'' if rating is None else rating}" for rating in ratings)]
    else:
        lines = [json.dumps({"input": "q", "output": "a", "feedback": rating}) for rating in ratings]
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("name", "content"), [("a.csv", CSV_TEXT.encode("utf-8-sig")), ("b.jsonl", json.dumps(JSON_ROW).encode())]
)
def test_an_external_log_is_read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    (request,) = online.load_requests(tmp_path / name)
    assert (request.input, request.output, request.user, request.day) == ("질문", "007", "5", "2026-03-01")
    assert request.prompt_tokens is None
    assert online.grade_requests([request]).results[0].status == "pass"
    assert online.grade_requests([request], online.user_feedback).results[0].status == "fail"


@pytest.mark.parametrize("text", ["input,said\na,b\n", "input,output,seconds\na,b,slow\n"])
def test_an_invalid_log_is_refused_by_name(tmp_path, text):
    (tmp_path / "log.csv").write_text(text, encoding="utf-8")
    with pytest.raises(DatasetError, match="log.csv"):
        online.load_requests(tmp_path / "log.csv")


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl"])
@pytest.mark.parametrize("ratings", [[1, 1, 5], [1, None, 2], [1, -1], [0, 100], ["1", "4.5"]])
def test_feedback_on_an_unstated_scale_is_refused(tmp_path, name, ratings):
    with pytest.raises(DatasetError, match="feedback_range"):
        online.load_requests(write_ratings(tmp_path / name, ratings))


def test_a_request_built_with_a_star_rating_is_refused():
    with pytest.raises(ValueError, match="r1"):
        online.Request("r1", "q", "a", feedback=4)


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl"])
@pytest.mark.parametrize(
    ("feedback_range", "ratings", "expected"),
    [
        ((1, 5), [1, 2, 5, None], [0, 0.25, 1, None]),
        ((-1, 1), [-1, 1], [0, 1]),
        ((5, 1), [1, 4], [1, 0.25]),
        ((0, 1), [0, 0.75, "up"], [0, 0.75, 1]),
    ],
)
def test_feedback_is_read_on_the_stated_scale(tmp_path, name, feedback_range, ratings, expected):
    requests = online.load_requests(write_ratings(tmp_path / name, ratings), feedback_range)
    assert [result.score for result in online.grade_requests(requests, online.user_feedback).results] == expected


@pytest.mark.parametrize("feedback_range", [(1, 5), (3, 3)])
def test_a_scale_that_does_not_hold_the_ratings_is_refused(tmp_path, feedback_range):
    with pytest.raises(ValueError, match="feedback_range"):
        online.load_requests(write_ratings(tmp_path / "log.csv", [3, 10]), feedback_range)
