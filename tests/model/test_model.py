"""Who answers a request: a recording, the local model or a configured server. Every reply here is scripted."""

import base64
import json
import struct
from pathlib import Path

import openai
import pytest

from course_lib.model import (
    EMBEDDING_MODEL,
    MODEL,
    Call,
    ModelError,
    PromptTooLong,
    Reply,
    chat,
    client,
    embed,
    local,
    metered,
    recordings,
)
from course_lib.model.settings import get_configured_server
from tests.support.loopback import HELLO, KEY, add_recording, make_completion_response

pytestmark = pytest.mark.usefixtures("sandbox")

REQUEST = {"model": MODEL, "messages": HELLO, "temperature": 0.0, "max_tokens": 256}
STOPPED = REQUEST | {"stop": ["END"]}


def test_a_recording_answers_through_the_real_sdk_and_keeps_its_cost():
    add_recording(REQUEST, make_completion_response("안녕"))
    with metered() as outer, metered() as inner:
        assert chat(HELLO) == Reply("안녕")
    assert isinstance(client(), openai.OpenAI)
    assert outer == inner == [Call(11, 3, 1.5, "recorded", MODEL)]


def test_a_recording_comes_before_the_local_model(ollama):
    add_recording(REQUEST, make_completion_response("recorded"))
    assert chat(HELLO).text == "recorded"
    assert ollama.requests == []


def test_the_key_of_a_request_never_changes():
    """A new key would orphan every recording."""
    assert recordings.key(STOPPED) == "f40c771fe91ae3b0c27c715a"


@pytest.mark.parametrize(
    "spelling",
    [
        {"temperature": 0},
        {"stop": "END"},
        {"max_tokens": None, "max_completion_tokens": 256},
        {"n": 1, "seed": None, "stream": False},
        {"user": "me", "store": False, "metadata": {"a": "b"}},
        {"messages": [{"content": "Hello", "name": None, "role": "user"}]},
        {"extra_headers": {"X-Other": "1"}, "timeout": 5},
    ],
    ids=str,
)
def test_another_spelling_finds_the_same_recording(spelling):
    add_recording(STOPPED, make_completion_response("recorded"))
    assert client().chat.completions.create(**STOPPED | spelling).choices[0].message.content == "recorded"


@pytest.mark.parametrize(
    "change",
    [
        {"temperature": 0.7},
        {"seed": 0},
        {"stop": ["end"]},
        {"max_tokens": 255},
        {"messages": [{"role": "user", "content": "Hello "}]},
        {"messages": [{"role": "system", "content": "Hello"}]},
        {"response_format": {"type": "json_object"}},
        {"tools": [{"type": "function", "function": {"name": "f"}}]},
    ],
    ids=str,
)
def test_a_different_request_misses_the_recordings(change):
    add_recording(STOPPED, make_completion_response("recorded"))
    with pytest.raises(ModelError):
        client().chat.completions.create(**STOPPED | change)


def test_a_miss_is_two_plain_lines_that_name_the_command():
    with pytest.raises(ModelError) as caught:
        chat(HELLO)
    _, second = caught.value._render_traceback_()
    assert second.endswith("agent-course model")


def test_a_miss_goes_to_the_local_model_and_nothing_is_written(ollama, sandbox):
    before = set(sandbox.rglob("*"))
    with metered() as calls:
        assert [chat(HELLO).text, chat(HELLO).text] == ["scripted"] * 2
    assert [call.source for call in calls] == ["live", "live"]
    assert [request.body for request in ollama.requests] == [REQUEST] * 2
    assert set(sandbox.rglob("*")) == before


def test_course_live_0_keeps_to_the_recordings(ollama, monkeypatch):
    monkeypatch.setenv("COURSE_LIVE", "0")
    with pytest.raises(ModelError, match="recordings"):
        chat(HELLO)
    assert ollama.requests == []


def test_an_ollama_without_our_model_is_not_asked(ollama):
    ollama.models = ["llama3"]
    with pytest.raises(ModelError, match="agent-course model"):
        chat(HELLO)
    assert ollama.requests == []


def test_recording_keeps_the_reply_and_its_cost_and_no_key(ollama, sandbox, monkeypatch):
    log = sandbox / "recordings" / "lesson.jsonl.new"
    monkeypatch.setenv("COURSE_RECORD", str(log))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    client().with_options(api_key=KEY).chat.completions.create(**REQUEST)
    entry = json.loads(log.read_text(encoding="utf-8"))
    assert set(entry) == {"key", "seconds", "response"}
    assert KEY not in str(entry)
    recordings.load_recordings.cache_clear()
    with metered() as calls:
        assert chat(HELLO).text == "scripted"
    assert calls == [Call(11, 3, entry["seconds"], "recorded", MODEL)]


def test_a_configured_model_neither_reads_nor_writes_recordings(configured_server, sandbox, monkeypatch):
    add_recording(REQUEST, make_completion_response("recorded"))
    monkeypatch.setenv("COURSE_RECORD", str(sandbox / "log"))
    assert chat(HELLO).text == "scripted"
    assert configured_server.requests[0].body == REQUEST | {"model": "their-model"}
    assert configured_server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert not (sandbox / "log").exists()


def test_a_truncated_last_line_is_skipped_and_other_corruption_is_an_error():
    (recordings.RECORDING_DIRECTORY / "a.jsonl.new").write_bytes(b'{"key": "ab')
    add_recording(REQUEST, make_completion_response("recorded"))
    assert chat(HELLO).text == "recorded"
    (recordings.RECORDING_DIRECTORY / "b.jsonl").write_bytes(b"<<<<<<< HEAD\n")
    recordings.load_recordings.cache_clear()
    with pytest.raises(ModelError, match="recordings"):
        chat(HELLO)


def make_unrelated_variables(url):
    names = ["OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_WEBHOOK_SECRET"]
    headers = f"Authorization: Bearer {KEY}\nX-Api-Key: {KEY}"
    others = {"OPENAI_BASE_URL": f"{url}/stray", "OPENAI_CUSTOM_HEADERS": headers, "COURSE_EMBEDDING_MODEL": KEY}
    return dict.fromkeys(names, KEY) | others


@pytest.mark.parametrize("where", ["environment", ".env"])
def test_a_key_that_happens_to_be_set_is_sent_nowhere(ollama, monkeypatch, where):
    variables = make_unrelated_variables(ollama.url)
    if where == ".env":
        Path(".env").write_text("".join(f'{k}="{v}"\n' for k, v in variables.items()), encoding="utf-8")
    else:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
    ollama.replies = [make_completion_response("scripted"), (200, {"data": [{"embedding": [1.0]}]})]
    chat(HELLO)
    embed(["ferry"])
    assert [request.path for request in ollama.requests] == ["/v1/chat/completions", "/v1/embeddings"]
    assert KEY not in str(ollama.requests)


def test_a_key_that_happens_to_be_set_is_not_spent_on_a_miss(loopback_server, monkeypatch):
    for name, value in make_unrelated_variables(loopback_server.url).items():
        monkeypatch.setenv(name, value)
    for model in (MODEL, "gpt-4o"):
        with pytest.raises(ModelError, match="agent-course model|COURSE_MODEL"):
            client().chat.completions.create(model=model, messages=HELLO)
    assert loopback_server.requests == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp949"])
def test_a_dot_env_file_above_the_notebook_chooses_the_model(loopback_server, monkeypatch, encoding):
    lines = [
        "# 모델 설정",
        "COURSE_MODEL=theirs",
        f"OPENAI_BASE_URL = {loopback_server.url}",
        f'OPENAI_API_KEY="{KEY}"',
    ]
    Path(".env").write_bytes("\r\n".join(lines).encode(encoding))
    monkeypatch.setenv("OPENAI_API_KEY", "meant-for-another-server")
    monkeypatch.chdir("bin")
    chat(HELLO)
    assert loopback_server.requests[0].body["model"] == "theirs"
    assert loopback_server.requests[0].headers["authorization"] == f"Bearer {KEY}"


def test_an_empty_course_model_in_the_environment_overrules_dot_env(monkeypatch):
    Path(".env").write_text(f"COURSE_MODEL=theirs\nOPENAI_API_KEY={KEY}", encoding="utf-8")
    server = get_configured_server()
    assert (server.url, server.context) == ("https://api.openai.com/v1", None)
    assert KEY not in repr(server)
    monkeypatch.setenv("COURSE_MODEL", "")
    assert get_configured_server() is None


def test_the_local_settings_may_stand_in_dot_env(monkeypatch):
    Path(".env").write_text("COURSE_HOME=~/big\nCOURSE_OLLAMA_PORT=11500\nCOURSE_LIVE=0", encoding="utf-8")
    assert local.get_home_directory().name == "home"  # the environment wins
    monkeypatch.delenv("COURSE_HOME")
    monkeypatch.delenv("COURSE_OLLAMA_PORT")
    assert (local.get_home_directory(), local.get_address(), local.is_enabled()) == (
        Path.home() / "big",
        "127.0.0.1:11500",
        False,
    )


@pytest.mark.parametrize(
    "variables, expected_name",
    [
        ({"OPENAI_BASE_URL": "", "OPENAI_API_KEY": ""}, "COURSE_MODEL"),
        ({"OPENAI_API_KEY": f"“{KEY}”"}, "OPENAI_API_KEY"),
        ({"OPENAI_API_KEY": f"{KEY}\nmore"}, "OPENAI_API_KEY"),
        ({"COURSE_CONTEXT": "8k"}, "COURSE_CONTEXT"),
        ({"COURSE_CONTEXT": "0"}, "COURSE_CONTEXT"),
        *[
            ({"OPENAI_BASE_URL": url}, "OPENAI_BASE_URL")
            for url in ["localhost:8000/v1", "http://", "http:/localhost", "http://localhost:port/v1", "http://[::1"]
            + ["http://localhost:99999", "htp://localhost", '"http://localhost"', "http://local host", KEY]
        ],
    ],
    ids=str,
)
def test_a_bad_setting_is_named_without_showing_the_key(configured_server, monkeypatch, variables, expected_name):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ModelError, match=expected_name) as caught:
        get_configured_server()
    assert KEY not in str(caught.value)


@pytest.mark.parametrize("port", ["http", "0", "70000", "127.0.0.1:11500"])
def test_a_bad_port_is_named(monkeypatch, port):
    monkeypatch.setenv("COURSE_OLLAMA_PORT", port)
    with pytest.raises(ModelError, match="COURSE_OLLAMA_PORT"):
        local.get_address()


@pytest.mark.parametrize("messages", ["Hello", ["Hello"], HELLO[0]], ids=str)
def test_messages_of_the_wrong_shape_get_an_example(messages):
    with pytest.raises(ModelError, match='"role": "user"'):
        chat(messages)


def test_other_endpoints_are_refused_by_name():
    with pytest.raises(ModelError, match="not /responses"):
        client().responses.create(model=MODEL, input="Hello")


def test_closing_a_client_does_not_break_the_next():
    add_recording(REQUEST, make_completion_response("recorded"))
    with client() as first_client:
        first_client.chat.completions.create(**REQUEST)
    assert chat(HELLO).text == "recorded"


def test_a_stream_is_served_from_the_same_recording():
    add_recording(REQUEST, make_completion_response("one\n\ntwo\u2028셋", "length"))
    (chunk,) = client().chat.completions.create(**REQUEST, stream=True, stream_options={"include_usage": True})
    assert (chunk.choices[0].delta.content, chunk.choices[0].finish_reason) == ("one\n\ntwo\u2028셋", "length")
    assert chunk.usage.prompt_tokens == 11


def test_a_stream_carries_tool_calls(configured_server):
    calls = [{"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}} for name in "fg"]
    configured_server.replies = [make_completion_response(None, "tool_calls", tool_calls=calls)]
    with client().chat.completions.stream(**REQUEST) as stream:
        message = stream.get_final_completion().choices[0].message
    assert [(call.function.name, call.function.arguments) for call in message.tool_calls] == [("f", "{}"), ("g", "{}")]
    assert "stream" not in configured_server.requests[0].body


def test_embeddings_are_read_packed_or_plain(ollama):
    packed = base64.b64encode(struct.pack("<2f", 0.5, -1.0)).decode()
    ollama.replies = [(200, {"data": [{"embedding": form}]}) for form in (packed, [0.25, 2.0])]
    assert embed(["ferry", "배"]) == [[0.5, -1.0], [0.25, 2.0]]
    assert [(each.body["model"], each.body["input"]) for each in ollama.requests] == [
        (EMBEDDING_MODEL, "ferry"),
        (EMBEDDING_MODEL, "배"),
    ]


def test_one_string_is_not_embedded_letter_by_letter():
    with pytest.raises(TypeError, match="list"):
        embed("ferry")


def test_embeddings_go_to_a_configured_server_only_when_a_model_is_named_for_them(configured_server, monkeypatch):
    configured_server.replies = [(200, {"data": [{"embedding": [1.0]}]})]
    with pytest.raises(ModelError, match="recordings"):
        embed(["ferry"])
    monkeypatch.setenv("COURSE_EMBEDDING_MODEL", "their-embedder")
    assert embed(["ferry"]) == [[1.0]]
    assert [request.body["model"] for request in configured_server.requests] == ["their-embedder"]


def make_long_messages(count):
    return [{"role": "user", "content": "word " * count}]


def test_the_local_model_is_never_sent_a_prompt_that_it_would_cut(ollama):
    chat(make_long_messages(7800))
    for messages, max_tokens in [
        (make_long_messages(8000), 256),
        (make_long_messages(4000) * 2, 256),
        (make_long_messages(200), 8000),
        (make_long_messages(10**6), 1),
    ]:
        with pytest.raises(PromptTooLong, match="8,192 tokens"):
            chat(messages, max_tokens=max_tokens)
    assert len(ollama.requests) == 1
