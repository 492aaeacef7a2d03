import pytest

from course_lib.evals import online
from course_lib.evals.dataset import Case


def make_trace(*observations, failed=False):
    return {"steps": [{"reply": "Action: ...", "observation": text, "failed": failed} for text in observations]}


@pytest.mark.parametrize(
    ("output", "score"),
    [
        ("The Marlow ferry carries 1200 people.", 1),
        ("According to the page, it is 3.33.", 1),
        ("Marlow's ferry opened in 1987, and costs 4.50.", 1),
        ("Marlow의 정원은 1,200명입니다.", 1),
        ("It carries 120 people.", 0),
        ("It is 3.4.", 0),
        ("Oslo.", 0),
        ("It is run by Ana Keller.", 0),
        ("정원은 1300명입니다.", 0),
    ],
)
def test_grounded(output, score):
    trace = make_trace("Marlow ferry: 1,200 people, fare 4.5.", "3.3333333")
    assert online.grounded(output, question="What opened in 1987?", trace=trace)[0] == score


@pytest.mark.parametrize(
    ("thought", "expr", "result", "score"),
    [
        ("", "84 * 5", "420", 1),
        ("", "84 * 0.05", "4.2", 1),
        ("", "84 / 2", "42", 1),
        ("84 + 5 = 89", "89 * 5", "445", 1),
        ("84 + 5 = 90", "90 * 5", "450", 0),
        ("", "84 * 19", "1596", 0),
        ("", "1911", "1911", 0),
    ],
)
def test_a_calculator_does_not_ground_a_number_that_the_model_invented(thought, expr, result, score):
    trace = make_trace("A ticket costs 84 crowns.")
    trace["steps"].append({"reply": thought, "tool": "Calculator", "arguments": {"expr": expr}, "observation": result})
    assert online.grounded(f"It is {result}.", question="And for 5?", trace=trace)[0] == score


def test_an_equation_in_the_answer_is_grounded_when_it_is_right_and_its_numbers_are():
    outputs = ["1,200 - 84 = 1,116.", "1,200 / 84 = 14.3", "1,200 - 84 = 1,126", "1,300 - 84 = 1,216", "84 / 0 = 9"]
    trace = make_trace("1,200 seats at 84 crowns")
    assert [online.grounded(output, question="q", trace=trace)[0] for output in outputs] == [1, 1, 0, 0, 0]


def test_an_agent_that_recovers_from_an_error_looks_sound():
    trace = {"steps": make_trace("Error: no", failed=True)["steps"] + make_trace("42")["steps"]}
    assert online.looks_sound("42", question="q", trace=trace)[0] == 1


def test_failed_steps_ground_nothing_and_no_trace_is_ungraded():
    trace = make_trace("Error: cannot read 42", failed=True)
    assert online.grounded("42", question="q", trace=trace)[0] == online.no_failed_step("42", trace=trace)[0] == 0
    assert online.no_failed_step("42", trace=make_trace("42"))[0] == 1
    assert online.grounded("42", question="q", trace=None)[0] is online.no_failed_step("42", trace=None)[0] is None


def test_answered():
    outputs = [" ", "I don’t know.", "Sorry, I could not find it.", "찾을 수 없습니다.", "96", "No, it cannot fly."]
    assert [online.answered(output)[0] for output in outputs] == [0, 0, 0, 0, 1, 1]
    assert (
        online.answered("The fare is not specified.")[0] == online.answered("얼마예요?", question="얼마예요?")[0] == 0
    )


@pytest.mark.parametrize(
    ("observation", "output", "score"),
    [
        ("It is -5 outside.", "It is 5.", 0),
        ("It is 5 outside.", "It is -5.", 0),
        ("It is -5 outside.", "It is minus five.", 1),
        ("There are twenty-one.", "21", 1),
        ("There are 21.", "Twenty-one.", 1),
        ("There are 21.", "There are twenty-two.", 0),
        ("There are 21.", "That one has 21.", 1),
        ("7300", r"\boxed{7{,}300}", 1),
        ("7 and 300", r"\boxed{7{,}300}", 0),
        (r"\frac{1}{8}", "8", 0),
        ("30,000원", "3만 원입니다", 1),
        ("It leaves at 21:40.", "At 9:40 PM.", 1),
        ("It leaves at 21:40.", "At 21:45.", 0),
        ("It takes 3-5 days.", "5 days", 1),
        ("10 and 15", "10 - 15 = -5", 1),
        ("84 crowns for 2", "84/2 = 42", 1),
        ("21", "<think>Oslo has 99?</think>21", 1),
    ],
)
def test_grounded_reads_numbers_like_the_other_graders(observation, output, score):
    assert online.grounded(output, question="q", trace=make_trace(observation))[0] == score


def test_thinking_is_neither_an_answer_nor_a_refusal():
    assert [online.answered(output)[0] for output in ("<think>It is 42", "<think>I don't know.</think>42")] == [0, 1]


def grade_feedback(feedback):
    return online.user_feedback("", case=Case("1", "Q", None, {"feedback": feedback}))[0]


def test_user_feedback_reads_thumbs_and_scores_from_0_to_1():
    assert (
        list(map(grade_feedback, [True, " Up", "👍", 1, "1.0", 0.25, "down", False, 0, 0.0]))
        == [1] * 5 + [0.25] + [0] * 4
    )
    assert list(map(grade_feedback, [None, "", float("nan")])) == [None] * 3


@pytest.mark.parametrize("feedback", [2, 5, "4", 1.5, -1, 10, "4 stars", "4/5", "great", float("inf")])
def test_user_feedback_rejects_a_value_on_another_scale(feedback):
    with pytest.raises(ValueError, match=str(feedback)):
        grade_feedback(feedback)
