"""Lesson 04: sample answers to its exercises, the claims in its prose, and its widgets."""

import pytest

from course_lib import (
    Agent,
    FinalAnswer,
    ReplyError,
    ToolCall,
    ToolError,
    calculator,
    load_dataset,
    parse_reply,
    search_web,
)
from course_lib.agent.loop import TAKEN_BACK
from course_lib.agent.prompt import asked, observed, said
from course_lib.model import Reply
from course_lib.teaching.checks.attempts import Scripted
from course_lib.teaching.lessons.lesson04 import FAIL, MAKE_UP, PASS_ON, build_move_tree, list_arrows
from tests.support import ROOT
from tests.support.stored_lessons import Lesson

LAST_CHANCE = {"role": "user", "content": "No more tools. Write the Final Answer now."}
DROPPED = "Observation: (dropped)"


def make_dispatcher(
    format_result=lambda result: "Done." if result is None else str(result), caught_errors=Exception, call_count=1
):
    def dispatch_call(call, registry):
        if (selected_tool := registry.get(call.name)) is None:
            return f"Error: try {list(registry)}"
        try:
            return format_result([selected_tool(**call.arguments) for _ in range(call_count)][-1])
        except caught_errors as error:
            return f"Error: {error if isinstance(error, ToolError) else repr(error)}"

    return dispatch_call


def dispatch_with_broad_key_error_handler(call, registry):
    try:
        return make_dispatcher(caught_errors=ToolError)(call, {call.name: registry[call.name]})
    except KeyError:
        return f"Error: try {list(registry)}"


def make_agent_loop(
    keeps_replies=True,
    sends_last_chance=True,
    runs_last_call=False,
    extra_steps=0,
    caught_errors=(ReplyError, ToolError),
    includes_error=True,
):
    def run_loop(model, tools, question, max_steps):
        messages, remaining_steps = [asked(question)], max_steps + extra_steps
        while remaining_steps:
            remaining_steps -= 1
            reply = model(messages if remaining_steps or not sends_last_chance else [*messages, LAST_CHANCE])
            try:
                parsed_reply = parse_reply(reply, tools)
                if isinstance(parsed_reply, FinalAnswer):
                    return parsed_reply.text
                result = (remaining_steps or runs_last_call) and next(t for t in tools if t.name == parsed_reply.name)(
                    **parsed_reply.arguments
                )
            except caught_errors as error:
                result = f"Error: {error if includes_error else 'Try again.'}"
            messages = [*messages, *[said(reply)] * keeps_replies, observed(result)]

    return run_loop


def has_repeated_suffix(history, max_length=99):
    reversed_history = history[::-1]
    return any(
        reversed_history[:size] == reversed_history[size : 2 * size]
        for size in range(1, min(max_length, len(history)) + 1)
    )


def make_budget_trimmer(
    keep_count=1, min_length=22, in_place=False, newest_first=False, roles=("user",), raises_on_overflow=True
):
    def trim_messages(messages, budget):
        def exceeds_budget():
            return len("".join(message["content"] for message in messages)) > budget

        messages = list(messages) if in_place else [dict(message) for message in messages]
        observations = [m for m in messages if m["role"] in roles and m["content"].startswith("Observation:")]
        for message in observations[: len(observations) - keep_count][:: -1 if newest_first else 1]:
            if exceeds_budget() and len(message["content"]) > min_length:
                message["content"] = DROPPED
        if exceeds_budget() and raises_on_overflow:
            raise ValueError("Too long.")
        return messages

    return trim_messages


WRONG = {
    "04.1": [
        make_dispatcher(format_result=lambda result: str(result or "Done.")),
        make_dispatcher(format_result=lambda result: "Done." if result is None else result),
        make_dispatcher(caught_errors=ToolError),
        make_dispatcher(call_count=2),
        make_dispatcher(format_result=lambda result: "Done." if result is None else repr(result)),
        make_dispatcher(caught_errors=(ToolError, KeyError, ValueError)),
        dispatch_with_broad_key_error_handler,
    ],
    "04.2": [
        make_agent_loop(keeps_replies=False),
        make_agent_loop(sends_last_chance=False),
        make_agent_loop(runs_last_call=True),
        make_agent_loop(extra_steps=1),
        make_agent_loop(caught_errors=ToolError),
        make_agent_loop(caught_errors=ReplyError),
        make_agent_loop(includes_error=False),
        lambda model, tools, *arguments: make_agent_loop()(model, tools[:1], *arguments),
    ],
    "04.3": [
        lambda history: has_repeated_suffix(history, max_length=1),
        lambda history: has_repeated_suffix(history, max_length=2),
        lambda history: has_repeated_suffix([call for call, _ in history]),
        lambda history: has_repeated_suffix([observation for _, observation in history]),
        lambda history: bool(history) and history[-1] in history[:-1],
        lambda history: any(has_repeated_suffix(history[:end]) for end in range(len(history) + 1)),
    ],
    "04.4": [
        make_budget_trimmer(keep_count=0),
        make_budget_trimmer(min_length=0),
        make_budget_trimmer(in_place=True),
        make_budget_trimmer(newest_first=True),
        make_budget_trimmer(roles=("user", "assistant")),
        make_budget_trimmer(raises_on_overflow=False),
        lambda messages, budget: make_budget_trimmer(keep_count=int(messages[-1]["role"] == "user"))(messages, budget),
    ],
}
ALSO_RIGHT = {
    "04.1": [make_dispatcher()],
    "04.2": [make_agent_loop()],
    "04.3": [has_repeated_suffix],
    "04.4": [make_budget_trimmer()],
}


LESSON = Lesson("04_orchestrator")
CLAIMS = [
    ("There is the price, 28 crowns", "boathouse for 28 crowns an hour"),
    ("searches for the observation itself", '{"query": "Rowing boats can be hired'),
    ("That is 6 times 28", "'You will pay 168 crowns.'"),
    ("a price of 15 dollars", "A 6-hour rental costs 15 dollars."),
    ("did not search again", "Try again.\nStep 2: 372\nYou will pay 372 dollars."),
    ("3 of 8, against 6 of 8", "Searched again in 6 of 8: The tool did not respond."),
    ("3 of 8, against 6 of 8", "Searched again in 3 of 8: The search did not respond."),
    ("Only the step limit ends it", "Step 3: Error: The tool did not respond. Try again.\nNone"),
    ("a failed step came round again", "the same step failed twice"),
    ("it sends the same messages", "It sent what we sent by hand: True"),
    ("Not a murmur", "Final Answer: You will pay 1000 crowns."),
    ("About four in five", "55 of 68 solved"),
    ("1 question in 68", "2 of 68 runs met an error; 1 of those"),
    ("the orchestrator told it to answer", "The same call would give the same result"),
    ("passes 4 of the 6", "6 of 12 runs were taken back; 4 of those then passed"),
    ("and 1966 is right", "Final Answer: 물별항의 붉은 등대는 1966년에"),
    ("won 1 question and lost 2", "Only with it: ['two-step-07'] Only without it: ['two-step-08', 'two-step-11']"),
    ("slightly fewer tokens", "Sentences 6 of 8 solved, 1513 tokens"),
    ("Whole pages solved two more", "Pages 8 of 8 solved, 1445 tokens"),
    ("in 2 of 24 searches", "22 of 24, in 39 words"),
    ("halve the reading", "24 of 24, in 74 words"),
    ("a pear tart that nobody ordered", '{"expr": "14 * 19 + 62"}'),
]


@pytest.mark.parametrize(("prose_text", "expected_output"), CLAIMS)
def test_prose_matches_output(prose_text, expected_output):
    LESSON.check(prose_text, expected_output)


def test_what_taking_back_rescued():
    agent = Agent([search_web(), calculator])
    traces = [agent.run(case.input) for case in load_dataset(split="dev") if case.slice == "korean"]
    retried = [trace for trace in traces if any(step.observation == TAKEN_BACK for step in trace.steps)]
    assert "would have ended at the repeat" in LESSON.prose
    assert all(trace.steps[0].reply == trace.steps[1].reply and "Translate" in str(trace) for trace in retried)
    assert "one only by luck" in LESSON.prose
    assert "The walk to the Lorne Falls is 85 steps." in [trace.answer for trace in retried]


def test_the_figures_on_real_passages_are_the_benchmarks():
    page = (ROOT / "docs" / "benchmarks.md").read_text(encoding="utf-8")
    assert "30 of 40 with the reminder and 24 without" in LESSON.prose and "and 25 from whole" in LESSON.prose
    assert all(row in page for row in ("both | 30 of 40", "repeated | 24 of 40", "sentences | 25 of 40"))


CALL = ToolCall("Calculator", {"expr": "6 * 7"}).render()


def echo_tool_result(messages):
    """Call the calculator until a result comes back, then repeat that result."""
    last_line = messages[-1]["content"].splitlines()[0]
    observation = last_line.removeprefix("Observation: ")
    return Reply(f"Final Answer: {observation}" if observation.isdigit() else CALL)


def test_each_move_sends_what_it_says_and_every_move_sequence_terminates():
    root = build_move_tree(echo_tool_result, [], [calculator], "What is 6 times 7?", {"Calculator": "41"})
    assert "Final Answer: 42" in root.moves[PASS_ON].page.text
    assert "Final Answer: 41" in root.moves[MAKE_UP].page.text
    assert "Final Answer: 42" in root.moves[FAIL].moves[PASS_ON].page.text
    leaf = root.moves[FAIL].moves[FAIL]
    assert "step limit" in leaf.page.text and not leaf.moves


def test_a_cut_off_reply_is_not_taken_as_the_answer():
    root = build_move_tree(lambda messages: Reply("Final Answer: 4", cut_off=True), [], [calculator], "6 times 7?", {})
    assert "cut off" in root.moves[PASS_ON].page.text


def test_the_diagram_has_no_arrow_to_a_tool_that_did_not_run():
    model = Scripted([Reply(CALL), Reply(CALL), Reply("Final Answer: 42")])
    arrows = list_arrows(Agent([calculator], model=model).run("What is 6 times 7?"))
    assert [text for _, target, text in arrows if target == "Tools"] == ["Calculator: 6 * 7"]
    assert arrows[-1] == ("Orchestrator", "You", "42")


@pytest.mark.browser
def test_stepping_through_a_trace_and_playing_the_orchestrator(browser, expect):
    page = browser("notebooks/04_orchestrator.ipynb")
    game, trace = (expect(page.locator(".course-view").nth(index)) for index in range(2))

    def get_button(name):
        return page.locator(".jp-OutputArea").get_by_role("button", name=name, exact=True)

    trace.to_contain_text("Message 1 of")
    expect(get_button("Back")).to_be_disabled()
    get_button("Next").click()
    trace.to_contain_text("SearchWeb")
    get_button("Next").click()
    trace.to_contain_text("The orchestrator ran the call")
    get_button("Back").click()
    trace.to_contain_text("Message 2 of")
    page.get_by_label("Question", exact=True).select_option(index=1)
    trace.to_contain_text("Message 1 of")

    get_button("Report a failure").click()
    game.to_contain_text("The tool did not respond")
    get_button("Undo").click()
    game.not_to_contain_text("The tool did not respond")
    get_button("Send the real result").click()
    game.to_contain_text("28 crowns")
    get_button("Make up a result").click()
    game.to_contain_text("The model has answered")
    expect(get_button("Send the real result")).to_be_disabled()
