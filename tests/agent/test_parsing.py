import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from course_lib.agent.calculator import calculator
from course_lib.agent.parsing import FinalAnswer, ReplyError, ToolCall, UnknownToolError, parse_reply
from course_lib.agent.tools import tool
from tests.support import ROOT


@tool(name="SearchWeb")
def search_web(query: str) -> str:
    """Search."""


@tool(name="WriteNote")
def write_note(title: str, body: str) -> str:
    """Save a note."""


TOOLS = [search_web, calculator, write_note]
# The minimum number of right results in each file. The other rows may be refused, but never misread.
MIN_RIGHT_COUNTS = {
    "course_lib/data/replies.jsonl": 62,
    "tests/cases/replies_held_out.jsonl": 145,
    "tests/cases/replies_more.jsonl": 85,
    "tests/cases/replies_rare.jsonl": 75,
}


def read_rows(path):
    return [json.loads(line) for line in (ROOT / path).read_text(encoding="utf-8").splitlines()]


def try_parse(text, tools=TOOLS):
    try:
        return parse_reply(text, tools)
    except ReplyError as error:
        return error


def classify_result(row):
    result, expected = try_parse(row["text"]), row["expect"]
    if isinstance(result, ReplyError):
        return "right" if expected["type"] == "error" else "refused"
    if isinstance(result, FinalAnswer):
        return "right" if expected["type"] == "final" and expected["contains"] in result.text else "misread"
    return "right" if result == ToolCall(expected.get("name"), expected.get("arguments")) else "misread"


@pytest.mark.parametrize("path", MIN_RIGHT_COUNTS)
def test_labelled_replies_are_never_misread(path):
    verdicts = {row["id"]: classify_result(row) for row in read_rows(path)}
    assert [row_id for row_id, verdict in verdicts.items() if verdict == "misread"] == []
    assert list(verdicts.values()).count("right") >= MIN_RIGHT_COUNTS[path]


def test_recorded_calls_are_read():
    rows = [row for path in ROOT.glob("course_lib/data/recordings/*.jsonl") for row in read_rows(path)]
    texts = {choice["message"].get("content") or "" for row in rows for choice in row["response"].get("choices", [])}
    pattern = r'^Action: (\{"action": "(?:SearchWeb|Calculator)", "action_input": \{.*\}\})$'
    calls = {text: json.loads(match[1]) for text in texts if (match := re.search(pattern, text, re.M))}
    assert len(calls) > 200
    for text, request in calls.items():
        assert parse_reply(text, TOOLS) == ToolCall(request["action"], request["action_input"])


FRAGMENTS = ['"', "'", "\\", "\n", "\t", "\f", "{", "}", "]", "“", "imes", "rac", "C:", "emp", "\\n", "\\_", " ", "```"]
FRAGMENTS += ["<think>", "</think>", "Action:", "Final Answer:", "Observation:", "//", "한", "\u1112\u1161", "🌧"]
TEXTS = st.text(max_size=8) | st.lists(st.sampled_from(FRAGMENTS), max_size=8).map("".join)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=4)
CALLS = st.builds(ToolCall, st.sampled_from([t.name for t in TOOLS]), st.dictionaries(TEXTS, VALUES, max_size=3))


@settings(derandomize=True)
@given(CALLS)
def test_a_rendered_call_parses_back(call):
    assert "\n" not in call.render()
    assert json.loads(call.render().removeprefix("Action: "))["action_input"] == call.arguments
    assert parse_reply(call.render(), TOOLS) == call


@settings(derandomize=True)
@given(CALLS, st.sampled_from(["Action: {}", "{}", "Action:\n```json\n[{}]", "Let me see. {}"]))
def test_no_prefix_of_a_call_is_a_call(call, template):
    text = template.format(call.render().removeprefix("Action: "))
    for end in range(text.index("{") + 1, len(text)):
        assert isinstance(try_parse(text[:end]), ReplyError), text[:end]


@settings(derandomize=True)
@given(TEXTS, TEXTS)
def test_removing_a_trailing_comma_preserves_strings(title, body):
    call = ToolCall("WriteNote", {"title": title, "body": body})
    assert parse_reply(call.render()[:-1] + ",}", TOOLS) == call


@settings(derandomize=True)
@given(st.lists(st.sampled_from([*FRAGMENTS, "Action Input:", "Calculator", '"action":', "[", "1", ","]), max_size=12))
def test_any_text_is_read_or_refused(fragments):
    assert isinstance(try_parse("".join(fragments)), ToolCall | FinalAnswer | ReplyError)


@pytest.mark.parametrize("fragment", ["{", "[", '"', "Action:", "<think>", " ", "\\", '{"a":', "\n", "{a:1} "])
def test_a_megabyte_of_noise_is_never_a_call(fragment):
    assert isinstance(try_parse("Action: " + fragment * (1_000_000 // len(fragment))), ReplyError)


@pytest.mark.parametrize("depth", [60, 500, 100_000])
def test_deep_nesting_is_refused(depth):
    text = 'Action: {"action": "SearchWeb", "action_input": {"query": ' + "[" * depth + "]" * depth + "}}"
    assert isinstance(try_parse(text), ReplyError)


@settings(derandomize=True)
@given(TEXTS, st.sampled_from(["", "Thought: Search.\n", "Thought: Done. Final Answer: 4\n", "Thought: <think>\n"]))
def test_the_fast_path_agrees_with_the_general_path(query, thought):
    text = thought + ToolCall("SearchWeb", {"query": query}).render()
    assert repr(try_parse(text)) == repr(try_parse(" " + text))  # leading whitespace bypasses the fast path


def test_a_long_call_is_read():
    call = ToolCall("WriteNote", {"title": "Long", "body": 'a {"line"}\n' * 100_000})
    assert parse_reply(call.render(), TOOLS) == call


@pytest.mark.parametrize("number", ["NaN", "-Infinity", "1e999", "9" * 5000, "007", "2 + 2"])
def test_numbers_that_json_cannot_hold_are_refused(number):
    assert isinstance(
        try_parse('Action: {"action": "Calculator", "action_input": {"expr": ' + number + "}}"), ReplyError
    )


@pytest.mark.parametrize(
    "query", [r'"docs\new\img.png"', '"a" + "b"', '"27" screen"', r'"\ud83d"', '"a", "query": "b"']
)
def test_a_string_that_is_ambiguous_is_refused(query):
    assert isinstance(
        try_parse('Action: {"action": "SearchWeb", "action_input": {"query": ' + query + "}}"), ReplyError
    )


def test_an_argument_beside_the_input_is_not_dropped():
    text = 'Action: {"action": "WriteNote", "action_input": {"title": "a"}, "body": "b"}'
    assert "body" in str(try_parse(text)) and isinstance(try_parse(text), ReplyError)


@tool(name="clock.now")
def get_time() -> str:
    """Tell the time."""


@pytest.mark.parametrize(
    "text",
    [
        'Action: {"action": "clock.now"}',
        'Action: {"action": "Clock.Now", "action_input": ""}',
        '{"name": "clock.now", "arguments": "{}"}',
        "Action: clock.now\nAction Input: None",
        "Action: clock.now\nAction Input:\nObservation: noon",
    ],
)
def test_a_tool_with_a_dot_and_no_parameters(text):
    assert parse_reply(text, [get_time]) == ToolCall("clock.now", {})


def test_messages_are_short_and_name_only_the_available_tools():
    assert "clock.now" in str(try_parse(ToolCall("Calculator", {"expr": "1"}).render(), [get_time]))
    rows = [row for path in MIN_RIGHT_COUNTS for row in read_rows(path)]
    errors = [error for row in rows if isinstance(error := try_parse(row["text"], [get_time]), ReplyError)]
    assert len(errors) > 100
    for error in errors:
        assert len(str(error)) < 200 and not any(t.name in str(error) for t in TOOLS)


def test_checking_arguments_is_left_to_the_tool():
    call = ToolCall("WriteNote", {"title": 3, "colour": "red"})
    assert parse_reply(call.render(), TOOLS) == call


@pytest.mark.parametrize(
    "text",
    ["Final Answer: **42**", "**Final Answer:** **42**", "<think>41?</think>\n**42**", "final answer:**42**\r\n"],
)
def test_the_answer_is_only_what_follows_the_label(text):
    assert parse_reply(text, TOOLS) == FinalAnswer("**42**")


@pytest.mark.parametrize("action_input", ["{que", '{"query": "a', '{"query": "a"} b', " "])
def test_a_broken_object_is_not_taken_for_a_bare_string(action_input):
    assert isinstance(try_parse(json.dumps({"action": "SearchWeb", "action_input": action_input})), ReplyError)


@pytest.mark.parametrize(
    "text",
    [
        'Action: {"action": "Translate", "text": "a"}',
        "Action: whois\nAction Input: a",
        '{"name": "f", "arguments": {}}',
    ],
)
def test_an_unknown_tool_has_its_own_error_type(text):
    assert isinstance(try_parse(text), UnknownToolError)


@pytest.mark.parametrize(
    "text",
    [
        'Action: {"action": "Calculator", "action_input": {"expr": 17 // 5\n}}',
        'Action: {"action": "SearchWeb", "action_input": {"query": "tag "#a" b"\n}}',
        'Action: {"action": "SearchWeb", "action_input": {"query": "use "}}" in a template"}}',
        'Action: {"action": "SearchWeb", "parameters": {"query": "a"}, "input": "b"}',
        "Action: SearchWeb\nAction Input: query: tides",
        "Action: SearchWeb\nAction Input: first line\n\nsecond line",
        'Action: SearchWeb\nAction Input: [{"query": "tides"}]',
        '{"name": "SearchWeb", "description": "Search.", "parameters": {"type": "object", "properties": {}}}',
        '<|channel|>analysis<|message|>Maybe\n{"action": "SearchWeb", "action_input": "draft"}',
        '[THINK]Maybe\nAction: {"action": "SearchWeb", "action_input": "draft"}[/THINK]It is 4.',
    ],
)
def test_an_ambiguous_call_is_refused(text):
    assert isinstance(try_parse(text), ReplyError)


@tool(name="tide")
def get_tide(port: str) -> str:
    """Give the time of high tide."""


OTHER_CALL_SYNTAXES = [
    '[TOOL_CALLS]tide[ARGS]{"port": "Ollowby"}',
    '[TOOL_CALLS] [{"name": "tide", "arguments": {"port": "Ollowby"}}]',
    '[tide(port="Ollowby")]',
    '<function=tide>{"port": "Ollowby"}</function>',
    '<|channel|>commentary to=functions.tide<|message|>{"port": "Ollowby"}',
    'assistantcommentary to=functions.tide json{"port": "Ollowby"}',
    '<|tool_call>call:tide{port:<|"|>Ollowby<|"|>}<tool_call|>',
    "<start_function_call>call:tide{port:<escape>Ollowby<escape>}<end_function_call>",
    '```tool_code\nprint(default_api.tide(port="Ollowby"))\n```',
    '<｜DSML｜function_calls>\n<｜DSML｜invoke name="tide">\n<｜DSML｜parameter name="port">Ollowby',
    '<｜tool▁call▁begin｜>function<｜tool▁sep｜>tide\n```json\n{"port": "Ollowby"}\n```',
    "<tool_call>\n<function=tide>\n<parameter=port>\nOllowby\n</parameter>\n</function>\n</tool_call>",
    "<tool_call>tide\n<arg_key>port</arg_key>\n<arg_value>Ollowby</arg_value>\n</tool_call>",
    '<minimax:tool_call><invoke name="tide"><parameter name="port">Ollowby</parameter></invoke>',
    '<|tool_call_begin|>functions.tide:0<|tool_call_argument_begin|>{"port": "Ollowby"}',
    'functools[{"name": "tide", "arguments": {"port": "Ollowby"}}]',
    '<|START_ACTION|>[{"tool_name": "tide", "parameters": {"port": "Ollowby"}}]<|END_ACTION|>',
    '>>>tide\n{"port": "Ollowby"}',
    '✿FUNCTION✿: tide\n✿ARGS✿: {"port": "Ollowby"}',
    "<tide><port>Ollowby</port></tide>",
    '<tide port="Ollowby"/>',
    '{"tide": {"port": "Ollowby"}}',
    '{"command": "tide", "port": "Ollowby"}',
    "tool: tide\nport: Ollowby",
    "tide:\n  port: Ollowby",
    "tide[Ollowby]",
    "Tide(Ollowby)",
    'tide.call(port="Ollowby")',
    "tide --port=Ollowby",
    '[get_weather(city="Ollowby")]',
]


@pytest.mark.parametrize("template", ["{}", "I will look that up. {}", "One moment.\n{}\nFinal Answer: At noon."])
@pytest.mark.parametrize("call", OTHER_CALL_SYNTAXES)
def test_a_call_in_another_syntax_is_never_the_answer(call, template):
    result = try_parse(template.format(call), [get_tide])
    assert isinstance(result, ReplyError) or result == ToolCall("tide", {"port": "Ollowby"})


@pytest.mark.parametrize(
    "text",
    [
        "The tide is high at noon.",
        "High tide: 06:10. Low tide: 12:25.",
        "The tide (a spring tide) peaks at noon.",
        'I used the "tide" tool and `Calculator`.',
        "I used one tool: Calculator.",
        "Check the next tide(s) before you sail.",
        "Calculator(계산기)를 쓰지 않아도 됩니다.",
        "**Tide**\nHigh: 06:10",
        "Use riptide(x) from the library, if x < 3 and y > 2.",
        'The forecast is {"tide": "high", "wind": 3}.',
        "| tide | time |\n|---|---|\n| high | 06:10 |",
        "See [the tide](https://example.org/tide) table.",
    ],
)
def test_prose_that_mentions_a_tool_is_the_answer(text):
    assert parse_reply(text, [get_tide, calculator]) == FinalAnswer(text)
