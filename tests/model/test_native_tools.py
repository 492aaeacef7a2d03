"""The API's own `tools=`: the template, its update, the recordings, and LangChain on top of them."""

import json
import os
import subprocess
import sys
import urllib.request

import pytest

from benchmarks.systems import build_langchain_native_agent
from course_lib import MODEL, ModelError, calculator, client, search_web
from course_lib.cli import doctor
from course_lib.cli.model_command import is_up_to_date
from course_lib.model import PromptTooLong, local
from course_lib.teaching.lessons.lesson12 import make_call_reply, make_tool_message
from tests.support import ROOT
from tests.support.loopback import HELLO, KEY, add_recording, make_completion_response, make_error_response
from tests.support.stored_lessons import Lesson

TOOLS = [{"type": "function", "function": calculator.schema}]
CALL = make_call_reply(("a", "Calculator", '{"expr":"6 * 7"}'))
smollm2_only = pytest.mark.skipif(MODEL != "course-smollm2", reason="asserts the format of SmolLM2's Modelfile")


def send_with_tools(messages, **options):
    return client().chat.completions.create(model=MODEL, messages=messages, tools=TOOLS, **options).choices[0].message


def test_a_call_finds_its_recording_however_it_is_written_back(sandbox):
    add_recording({"model": MODEL, "messages": [*HELLO, CALL], "tools": TOOLS}, make_completion_response("kept"))
    spaced = make_call_reply(("a", "Calculator", '{ "expr": "6 \\u002a 7" }'), text="")
    spaced["tool_calls"][0]["index"] = 0
    assert send_with_tools([*HELLO, spaced]).content == "kept"
    for other in [
        make_call_reply(("a", "Calculator", '{"expr":"6*7"}')),
        make_call_reply(("a", "SearchWeb", '{"expr":"6 * 7"}')),
        make_call_reply(("b", "Calculator", '{"expr":"6 * 7"}')),
        make_call_reply(("a", "Calculator", '{"expr":')),
        CALL | {"content": "Let me see."},
        CALL | {"tool_calls": ["nonsense"]},
    ]:
        with pytest.raises(ModelError):
            send_with_tools([*HELLO, other])


def test_a_model_with_the_old_template_names_the_command_that_updates_it(ollama):
    ollama.replies = [make_error_response(400, f"{MODEL}:latest does not support tools")]
    with pytest.raises(ModelError, match="agent-course model"):
        send_with_tools(HELLO)
    assert is_up_to_date()
    ollama.template = "{{ range .Messages }}{{ .Content }}{{ end }}"
    assert list(doctor._check_model()) == [("FAULT", local.OUTDATED)]


def test_the_question_that_the_template_repeats_counts_towards_the_context(ollama):
    question = {"role": "user", "content": "word " * 3000}
    send_with_tools([question, CALL, make_tool_message("a", "42")])
    with pytest.raises(PromptTooLong):
        send_with_tools([question, CALL, make_tool_message("a", "42"), CALL, make_tool_message("a", "42")])


def test_the_benchmarks_langchain_agent_runs_a_call_and_gives_up_at_the_limit(ollama):
    system = build_langchain_native_agent(search_web([{"title": "Fog", "text": "It is foggy."}]))
    ollama.replies = [
        make_completion_response(None, "tool_calls", tool_calls=CALL["tool_calls"]),
        make_completion_response("42"),
    ]
    assert system("What is 6 * 7?") == "42"
    assert ollama.requests[-1].body["messages"][-1] == make_tool_message("a", "42")
    ollama.replies = [
        make_completion_response(None, "tool_calls", tool_calls=[CALL["tool_calls"][0] | {"id": call_id}])
        for call_id in "abcdefg"
    ]
    assert system("What is 6 * 7?") is None


def test_the_lessons_langchain_sends_no_key_and_no_trace(ollama):
    """Every address that the environment offers is the scripted server, which would note a request to it."""
    markers = ("def result_of", "sdk = client()", "ChatOpenAI(", "def calculate", "create_agent(")
    cells = [cell.source for cell in Lesson("12_frameworks").cells if cell.cell_type == "code"]
    code = [
        "from pathlib import Path; from course_lib.model import recordings; recordings.RECORDING_DIRECTORY = Path()",
        "QUESTION, AS_STEP, specs = 'Hello', {}, []",  # in place of the cells that are left out
        *(cell for cell in cells if any(part in cell for part in markers)),
        "from langchain_core.tracers.langchain import wait_for_all_tracers; wait_for_all_tracers()",
        "assert llm.openai_api_key.get_secret_value() == llm.root_async_client.api_key == 'unused'",
        "assert llm.root_async_client.base_url.host == 'course.invalid'",
    ]
    environment = {"OPENAI_API_KEY": KEY, "LANGSMITH_API_KEY": KEY, "LANGSMITH_TRACING": "true"}
    environment |= dict.fromkeys(["OPENAI_BASE_URL", "OPENAI_API_BASE", "LANGSMITH_ENDPOINT"], f"{ollama.url}/other")
    environment |= {"PYTHONPATH": str(ROOT)}
    process = subprocess.run(
        [sys.executable, "-c", "\n".join(code)], env=os.environ | environment, capture_output=True, timeout=90
    )
    assert (process.returncode, process.stderr) == (0, b"")
    assert [request.path for request in ollama.requests] == ["/v1/chat/completions"] * 2  # the poem, the question
    assert KEY not in repr(ollama.requests)


@pytest.fixture
def live():
    local.start_server()
    assert is_up_to_date(), local.OUTDATED


def render_prompt(messages, **options):
    """The prompt that Ollama would give the model."""
    body = json.dumps({"model": MODEL, "messages": messages, "_debug_render_only": True, **options}).encode()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{local.get_address()}/v1/chat/completions", body) as response:
        return json.load(response)["_debug_info"]["rendered_template"]


@smollm2_only
@pytest.mark.live
@pytest.mark.parametrize("roles", [["user"], ["system", "user", "assistant", "user"], ["user", "assistant", "tool"]])
def test_without_tools_a_prompt_is_the_publishers_plain_format(live, roles):
    turns = [(role, f" 서울 {role}\n") for role in roles]
    default = [("system", "You are a helpful AI assistant named SmolLM, trained by Hugging Face")]
    expected_turns = turns if roles[0] == "system" else default + turns
    markers = (
        "".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in expected_turns) + "<|im_start|>assistant\n"
    )
    assert render_prompt([{"role": role, "content": text} for role, text in turns]) == markers


@smollm2_only
@pytest.mark.live
def test_with_tools_a_prompt_holds_the_schemas_calls_and_results(live):
    calls = make_call_reply(("a", "Calculator", '{"expr":"6 * 7"}'), ("b", "Calculator", '{"expr":"1","x":[2]}'))
    messages = [
        {"role": "system", "content": "Be brief."},
        *HELLO,
        calls,
        make_tool_message("a", "42"),
        make_tool_message("b", "1"),
    ]
    prompt = render_prompt(messages, tools=TOOLS)
    assert prompt.count("Be brief.") == 1 and calculator.description in prompt
    assert json.loads(prompt.rpartition("<tool_call>")[2].partition("</tool_call>")[0]) == [
        {"name": "Calculator", "arguments": {"expr": "6 * 7"}},
        {"name": "Calculator", "arguments": {"expr": "1", "x": [2]}},
    ]
    assert "returned:\n42\n" in prompt and prompt.endswith("Hello<|im_end|>\n<|im_start|>assistant\n")


@pytest.mark.live
def test_the_model_calls_a_tool_and_then_answers(live):
    question = {"role": "user", "content": "What is 4817 times 392?"}
    reply = send_with_tools([question], temperature=0, max_tokens=64)
    (call,) = reply.tool_calls
    observed = make_tool_message(call.id, calculator(**json.loads(call.function.arguments)))
    answer = send_with_tools([question, reply, observed], temperature=0, max_tokens=64)
    assert not answer.tool_calls and "1888264" in answer.content.replace(",", "")
