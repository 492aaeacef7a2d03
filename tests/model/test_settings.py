"""Which server receives which key, and how invalid settings are refused."""

from pathlib import Path

import pytest

from course_lib.model import ModelError, chat
from course_lib.model.redaction import redact_secrets
from course_lib.model.settings import OPENAI_URL, get_configured_server
from tests.support.loopback import HELLO, KEY

pytestmark = pytest.mark.usefixtures("sandbox")

NAMES = {"model": "COURSE_MODEL", "url": "OPENAI_BASE_URL", "key": "OPENAI_API_KEY"}
FIRST_URL, SECOND_URL = "http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1"


def configure(monkeypatch, shell, file):
    for name, value in shell.items():
        monkeypatch.setenv(NAMES.get(name, name), value)
    Path(".env").write_text("".join(f"{NAMES[name]}={value}\n" for name, value in file.items()), encoding="utf-8")


@pytest.mark.parametrize(
    ("shell", "file", "expected"),
    [
        ({"key": "shell"}, {"model": "m", "url": FIRST_URL}, (FIRST_URL, "")),
        ({"key": "shell", "url": SECOND_URL}, {"model": "m", "url": FIRST_URL}, (FIRST_URL, "")),
        ({"key": "shell", "model": "m"}, {"url": FIRST_URL}, (FIRST_URL, "")),
        ({"url": FIRST_URL}, {"model": "m", "key": "file"}, (FIRST_URL, "")),
        ({"model": "m", "url": FIRST_URL}, {"url": SECOND_URL, "key": "file"}, (FIRST_URL, "")),
        ({"key": "shell", "model": "m", "url": FIRST_URL}, {"model": "m", "url": FIRST_URL}, (FIRST_URL, "")),
        ({"key": "shell"}, {"model": "m"}, (OPENAI_URL, "shell")),
        ({"key": "shell"}, {"model": "m", "url": OPENAI_URL + "/"}, (OPENAI_URL, "shell")),
        ({"key": "shell", "url": FIRST_URL}, {"model": "m", "url": FIRST_URL}, (FIRST_URL, "shell")),
        ({"key": "shell", "url": FIRST_URL}, {"model": "m", "key": "file"}, (FIRST_URL, "shell")),
        ({"model": "m"}, {"url": FIRST_URL, "key": "file"}, (FIRST_URL, "file")),
        ({"MY_KEY": "shell"}, {"model": "m", "url": FIRST_URL, "key": "${MY_KEY}"}, (FIRST_URL, "shell")),
    ],
    ids=str,
)
def test_a_key_goes_only_to_the_server_that_it_was_set_with(monkeypatch, shell, file, expected):
    configure(monkeypatch, shell, file)
    server = get_configured_server()
    assert (server.url, server.key) == expected


@pytest.mark.parametrize("file_key", ["", "their-key"])
def test_headers_from_the_shell_do_not_reach_the_server_in_dot_env(loopback_server, monkeypatch, file_key):
    shell = {"key": KEY, "OPENAI_ORG_ID": KEY, "OPENAI_CUSTOM_HEADERS": f"Authorization: {KEY}\nX-Api-Key: {KEY}"}
    configure(monkeypatch, shell, {"model": "m", "url": loopback_server.url, "key": file_key})
    chat(HELLO)
    assert KEY not in str(loopback_server.requests)
    assert loopback_server.requests[0].headers.get("authorization") == (f"Bearer {file_key}" if file_key else None)


@pytest.mark.parametrize(
    "line", [f'OPENAI_API_KEY="{KEY}', f"OPENAI_API_KEY: {KEY}", KEY, f"set OPENAI_API_KEY={KEY}", f"={KEY}"]
)
def test_an_invalid_dot_env_line_is_refused_by_number_without_its_text(line):
    Path(".env").write_text(f"# settings\nOTHER_TOKEN=made-up-987654\n\n\n{line}\n", encoding="utf-8")
    with pytest.raises(ModelError, match="line 5") as caught:
        chat(HELLO)
    assert KEY not in str(caught.value)
    assert redact_secrets("made-up-987654") == "[hidden]"


@pytest.mark.parametrize(
    ("name", "value"),
    [("ALL_PROXY", "socks9://127.0.0.1:1"), ("HTTPS_PROXY", "http://127.0.0.1:port"), ("SSL_CERT_FILE", "missing.pem")],
)
def test_an_unusable_proxy_or_certificate_variable_is_named_on_one_line(monkeypatch, name, value):
    monkeypatch.delenv(name.lower(), raising=False)
    configure(monkeypatch, {"model": "m", "url": "https://127.0.0.2:1/v1", name: value}, {})
    with pytest.raises(ModelError, match=name) as caught:
        chat(HELLO)
    assert "\n" not in str(caught.value)
